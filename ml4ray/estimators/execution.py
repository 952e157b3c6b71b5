"""Running a `SearchCV`'s studies on Ray, with progress and, if it has one, a run folder."""

import math
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import ray

from ml4ray.distributed.budget_actor import SearchLimits
from ml4ray.distributed.fit_task import Evaluator
from ml4ray.distributed.monitor import JournalMonitor
from ml4ray.distributed.nodes import Capacity
from ml4ray.distributed.session import keep_ray
from ml4ray.distributed.study_actor import StudyUpdate
from ml4ray.distributed.study_group import StudyGroup
from ml4ray.estimators.failures import raise_fatal
from ml4ray.estimators.plans import EstimatorPlan
from ml4ray.fits.records import FitResult, StudyOutcome, TrialRecord
from ml4ray.runs.journal import Journal

OnTrial = Callable[
    [str, TrialRecord, int], None
]  # the study, the trial, and how many there will be
# Like joblib's workers, an embedded Ray and idle actors wait for the next search, until exit.
_idle_actors: dict[Any, dict[str | None, Any]] = {}


@dataclass
class Execution:
    """One `fit`'s use of the cluster."""

    timeout: float | None
    max_cpus: int | None  # -1 is all of the cluster's, -2 all but one, and so on
    journal: Journal | None
    results: list[FitResult] = field(default_factory=list)

    def run(
        self,
        plans: Sequence[EstimatorPlan],
        evaluator: Evaluator,
        on_trial: OnTrial | None = None,
        *,
        timed: bool = True,
    ) -> dict[str, StudyOutcome]:
        keep_ray()
        context = ray.get_runtime_context()
        job = context.get_node_id(), context.get_worker_id()
        spent = self.journal.spent_earlier if self.journal else 0
        deadline = time.time() + self.timeout - spent if self.timeout and timed else math.inf
        self.results = self.results or list(self.journal.results if self.journal else ())
        logged = JournalMonitor(self.journal, deadline) if self.journal else None
        monitor = _Monitor(self.results, on_trial, logged, timed)
        with StudyGroup(
            [plan.name for plan in plans],
            SearchLimits(deadline, self._most_cpus()),
            _idle_actors.setdefault(job, {}),
        ) as search:
            search.put(evaluator)
            return search.run(plans, list(self.results), monitor)

    def _most_cpus(self) -> int | None:
        if self.max_cpus is None or self.max_cpus > 0:
            return self.max_cpus
        return None if self.max_cpus == -1 else max(1, Capacity.now().cpus + 1 + self.max_cpus)


@dataclass
class _Monitor:
    results: list[FitResult]
    on_trial: OnTrial | None
    logged: JournalMonitor | None
    stoppable: bool
    seen: set[tuple[str, int]] = field(default_factory=set)

    def update(self, study: str, update: StudyUpdate) -> None:
        for result in update.results:
            raise_fatal(result.score)
        self.results += update.results
        if self.logged:
            self.logged.update(study, update)
        for trial in update.trials:
            if self.on_trial and (study, trial.number) not in self.seen:
                self.seen.add((study, trial.number))
                self.on_trial(study, trial, update.progress.total)

    def tick(self, cpus: int) -> bool:
        return bool(self.logged and self.logged.tick(cpus)) and self.stoppable


class ConsoleProgress:
    """One line that rewrites itself on a terminal, and a summary everywhere."""

    def __init__(self) -> None:
        self._scores: dict[int, float] = {}
        self._total = 0

    def __call__(
        self, current: int, total: int, score: float | None = None, params: Any = None
    ) -> None:
        self._total = total
        if score is not None:
            self._scores[current] = score
        if sys.stdout.isatty() and self._scores:
            shown = "-" if score is None else f"{score:.4f}"
            print(
                f"\r\x1b[KTrial {current}/{total} | score {shown} | best {self._top(1)}",
                end="",
                flush=True,
            )

    def close(self, best_params: dict[str, Any]) -> None:
        start = "\r\x1b[K" if sys.stdout.isatty() else ""
        print(f"{start}{len(self._scores)} of {self._total} trials scored. Best: {best_params}")
        print(f"  Top: {self._top(3)}")

    def _top(self, count: int) -> str:
        best = sorted(self._scores.items(), key=lambda item: -item[1])[:count]
        return " | ".join(f"#{number} {score:.4f}" for number, score in best)
