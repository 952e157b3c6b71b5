"""A run's clock, and the one place that its events go through."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ml4ray.errors import Cancelled
from ml4ray.events import Event, Kind, Observer
from ml4ray.fits.records import FitResult
from ml4ray.runs.fingerprint import Fingerprint
from ml4ray.runs.folder import LockedFolder, lock
from ml4ray.runs.kept import KeptStore
from ml4ray.runs.store import Store

STOP_POLL_SECONDS = 2


@dataclass(frozen=True)
class RunOptions:
    """The arguments of `fit_pipeline` that say how to run, and change no result."""

    address: str | None = None
    overwrite: bool = False
    on_event: Observer | None = None
    cancel: threading.Event | None = None
    started: float = field(default_factory=time.time)


@contextmanager
def open_journal(store: Store, fingerprint: Fingerprint, options: RunOptions) -> Iterator[Journal]:
    """Lock a run folder for the block, and continue its log if the fingerprint allows."""
    with lock(store, fingerprint, overwrite=options.overwrite, cancel=options.cancel) as folder:
        yield Journal(folder, options)


class Journal:
    """Records a run's events and elapsed time.

    That time includes earlier attempts, but neither downtime nor waiting for the storage.
    """

    def __init__(self, folder: LockedFolder, options: RunOptions) -> None:
        self.folder = folder
        self._observer = options.on_event
        self._cancel = options.cancel or threading.Event()
        self.kept = KeptStore(folder.store, folder.kept_folder)
        spent = [r["at"] for r in folder.history if r["kind"] in ("result", "progress")]
        self.spent_earlier = spent[-1] if spent else 0
        self._origin = options.started - self.spent_earlier
        self.stages: dict[str, dict[str, Any]] = {}
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self.results = [FitResult.from_dict(r) for r in folder.history if r["kind"] == "result"]
        self._stop = False
        self._polled = 0.0
        if self._observer:  # otherwise an outage is told through Python's logging
            folder.patience.tell = lambda text: self.emit("note", logged=False, message=text)

    @property
    def origin(self) -> float:
        """The time at which the run's clock stood at zero."""
        return self._origin + self.folder.patience.waited

    @property
    def seconds(self) -> float:
        return time.time() - self.origin

    def cancelled(self) -> bool:
        return self._cancel.is_set()

    def check(self) -> None:
        """Raise if the run was cancelled, or has lost its folder."""
        if self.cancelled():
            raise Cancelled
        self.folder.lease.check()

    def stop_requested(self) -> bool:
        if time.monotonic() - self._polled > STOP_POLL_SECONDS:
            self._polled = time.monotonic()
            self._stop = self._stop or self.folder.store.is_file(self.folder.stop_file)
        return self._stop

    def emit(self, kind: Kind, *, logged: bool = True, **data: Any) -> None:
        event = Event(kind, self.seconds, data)
        if logged:
            self.folder.log.append({"kind": kind, "at": event.seconds, **data})
        if self._observer:
            self._observer(event)

    def record(self, results: Sequence[FitResult]) -> None:
        """Store the results' models, and only then log the results."""
        self.kept.save(result.score for result in results)
        for result in results:
            self.results.append(result.without_model())
            self.folder.log.append({"kind": "result", "at": self.seconds, **result.to_dict()})

    def forget(self, useless: Callable[[FitResult], bool]) -> None:
        """Pass over some results of earlier attempts, and give back their share of the time."""
        before = sum(result.core_seconds for result in self.results)
        self.results = [result for result in self.results if not useless(result)]
        if before:
            share = sum(result.core_seconds for result in self.results) / before
            self._origin += self.spent_earlier * (1 - share)
            self.spent_earlier *= share

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        self.emit("warning", message=message)

    def note(self, message: str) -> None:
        self.notes.append(message)
        self.emit("note", message=message)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self.check()
        start = self.seconds
        self.emit("stage", name=name, status="started")
        self.folder.log.flush()
        yield
        self.check()
        self.stages[name] = {"status": "finished", "seconds": round(self.seconds - start, 3)}
        self.emit("stage", name=name, **self.stages[name])

    def skip(self, name: str, reason: str) -> None:
        self.stages[name] = {"status": "skipped", "reason": reason}
        self.emit("stage", name=name, **self.stages[name])
