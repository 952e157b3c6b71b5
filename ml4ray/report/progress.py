"""A run's events as a live table on a terminal, or as a few lines a minute in a log."""

import threading
import time
from collections.abc import Sequence
from typing import Any, Self, TextIO

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from ml4ray.events import Event
from ml4ray.report.text import duration, number, printable

LINE_SECONDS = 20
STAGES = {
    "shards": "Encoding the table on the workers",
    "hyperparameter_search": "Searching",
    "full_fits": "Fitting the best settings in full",
    "all_rows": "Training the winners on all rows",
    "ag_fit": "Building the predictor",
    "evaluate": "Scoring on unseen rows",
    "refit": "Refitting on all rows",
    "publish": "Writing the run",
}
STUDY_COLUMNS = ("Spec", "Trials", "Best score", "State", "Time left")


def study_rows(progress: dict[str, Any]) -> Sequence[tuple[str, ...]]:
    """Return each study's cells under `STUDY_COLUMNS`, from a progress event's data."""
    rows = []
    left = "-" if progress["seconds_left"] is None else duration(progress["seconds_left"])
    for name, study in progress["studies"].items():
        failed = f", {study['failed']} failed" if study["failed"] else ""
        trials, phase = f"{study['done']}/{study['total']}{failed}", study["phase"]
        rows.append((name, trials, number(study["best"]), phase, "-" if phase == "done" else left))
    return rows


def status_line(progress: dict[str, Any]) -> str:
    if not progress["cpus"]:
        return "Waiting for a node with CPUs"
    parts = [
        f"{name} {trials} best {best}" + ("" if phase == "searching" else f" ({phase})")
        for name, trials, best, phase, _ in study_rows(progress)
    ]
    busy = sum(study["busy_cores"] for study in progress["studies"].values())
    parts.append(f"{min(busy, progress['cpus'])}/{progress['cpus']} cores")
    if progress["seconds_left"] is not None:
        parts.append(f"{duration(progress['seconds_left'])} left")
    return " | ".join(parts)


class ProgressDisplay:
    """An observer of events. While open, it also says that a long stage is still going."""

    def __init__(self, stream: TextIO) -> None:
        self._console = Console(file=stream, soft_wrap=True)
        self._live = Live(console=self._console, transient=True, refresh_per_second=2)
        self._status = "Reading the data"
        self._origin = self._printed = time.time()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.update(Text(f"{self._status}..."))
            self._live.start(refresh=True)
        else:
            threading.Thread(target=self._repeat_status, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._live.stop()

    def __call__(self, event: Event) -> None:
        self._origin, data = time.time() - event.seconds, event.data
        if event.kind == "progress":
            self._status = status_line(data)
            self._live.update(self._table(data) if data["cpus"] else Text(self._status))
        elif event.kind == "stage" and data["status"] == "started" and data["name"] in STAGES:
            self._status = f"Still {STAGES[data['name']].lower()}"
            self._live.update(Text(""))
            self._line(STAGES[data["name"]])
        elif event.kind == "stage" and data.get("reason") == "finished_earlier":
            self._line("The search had already finished; its winners are reused")
        elif event.kind == "warning":
            self._line(f"Warning: {data['message']}", "yellow")
        elif event.kind == "note":
            self._line(data["message"])

    def _line(self, text: str, style: str = "") -> None:
        self._printed = time.time()
        line = f"[{duration(self._printed - self._origin)}] {text}"
        self._console.print(Text(printable(line), style))

    def _repeat_status(self) -> None:
        while not self._closed.wait(1):
            if time.time() - self._printed >= LINE_SECONDS:
                self._line(self._status)

    @staticmethod
    def _table(progress: dict[str, Any]) -> Table:
        table = Table(*STUDY_COLUMNS, box=None)
        for row in study_rows(progress):
            table.add_row(*map(Text, row))
        return table
