"""Passes a search's news on to the log, the observers and Ray's metrics."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from ml4ray.distributed.gauges import Gauges
from ml4ray.distributed.study_actor import StudyUpdate
from ml4ray.fits.records import FitResult
from ml4ray.runs.journal import Journal

PROGRESS_SECONDS = 0.25
# A long fit logs nothing, yet its time is spent: this bounds what a resumed run is not charged.
HEARTBEAT_SECONDS = 10


class JournalMonitor:
    """Passes the studies' updates on to a journal.

    `sign` turns scores into the metric's usual values. A `stoppable` search obeys `ml4ray stop`.
    """

    def __init__(self, journal: Journal, deadline: float, sign: int, stoppable: bool) -> None:
        self._stoppable = stoppable
        self._journal = journal
        self._deadline = deadline
        self._sign = sign
        self._gauges = Gauges(journal.folder.id)
        self._studies: dict[str, dict[str, Any]] = {}
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._used: dict[str, float] = defaultdict(float)
        self._gpu_seconds: dict[str, float] = defaultdict(float)
        self._count(journal.results)
        self._shown = 0.0
        self._logged = time.monotonic()
        self._cpus = 0

    def update(self, study: str, update: StudyUpdate) -> None:
        self._journal.record(update.results)
        self._count(update.results)
        for trial in update.trials:
            self._counts[study][trial.state] += 1
            self._journal.emit("optuna_trial", spec=study, **asdict(trial))
        counts, best = self._counts[study], update.progress.best
        shown = {"best": None if best is None else self._sign * best, "failed": counts["failed"]}
        self._studies[study] = asdict(update.progress) | shown | {"busy_cores": update.busy_cores}
        self._gauges.update(study, update, counts, self._used)
        self._gauges.update_gpus(study, update, self._gpu_seconds[study])

    def tick(self, cpus: int) -> bool:
        self._cpus = cpus
        self._journal.check()
        now = time.monotonic()
        if self._journal.folder.log.due or now - self._logged > HEARTBEAT_SECONDS:
            self.flush()
        elif now - self._shown > PROGRESS_SECONDS:
            self._progress(logged=False)
        return self._stoppable and self._journal.stop_requested()

    def flush(self) -> None:
        self._progress(logged=True)
        self._journal.folder.log.flush()
        self._logged = time.monotonic()

    def _count(self, results: Iterable[FitResult]) -> None:
        for result in results:
            study, why = result.study, result.score.detail.get("no_gpu")
            self._used[study] += result.core_seconds
            self._gpu_seconds[study] += result.gpu_seconds
            if why:
                warning = f"A fit of {study} reserved a GPU but trained on CPUs"
                if not any(given.startswith(warning) for given in self._journal.warnings):
                    self._journal.warn(f"{warning}, on the node {result.node}: {why}.")

    def _progress(self, *, logged: bool) -> None:
        left = max(0, self._deadline - time.time()) if math.isfinite(self._deadline) else None
        studies, self._shown = dict(sorted(self._studies.items())), time.monotonic()
        progress = {"studies": studies, "cpus": self._cpus, "seconds_left": left}
        self._journal.emit("progress", logged=logged, **progress)
