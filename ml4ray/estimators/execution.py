"""Running a `SearchCV`'s studies on Ray, with progress and, if it has one, a run folder."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ml4ray.distributed.budget_actor import SearchLimits
from ml4ray.distributed.fit_task import Evaluator
from ml4ray.distributed.running import lasting_actors, run_studies
from ml4ray.distributed.session import cluster_capacity, keep_ray
from ml4ray.distributed.study_actor import StudyUpdate
from ml4ray.estimators.failures import raise_fatal
from ml4ray.estimators.placement import noting_embedded_ray
from ml4ray.fits.outcomes import StudyOutcome, TrialRecord
from ml4ray.fits.records import FitResult
from ml4ray.runs.journal import Journal
from ml4ray.search.study import StudyFactory

# Takes a study's name, a trial that has ended, and how many trials there will be.
OnTrial = Callable[[str, TrialRecord, int], None]


@dataclass
class Execution:
    """One `fit`'s use of the cluster, and the results of all its fits."""

    timeout: float | None = None
    max_cpus: int | None = None  # -1 is all of the cluster's, -2 all but one, and so on
    journal: Journal | None = None
    on_trial: OnTrial | None = None
    on_result: Callable[[FitResult], None] | None = None

    def __post_init__(self) -> None:
        self.results: list[FitResult] = list(self.journal.results if self.journal else ())

    def run(
        self, plans: Sequence[StudyFactory], evaluator: Evaluator, *, timed: bool = True
    ) -> dict[str, StudyOutcome]:
        """Run studies. Unless they are `timed`, neither the timeout nor `ml4ray stop` ends them."""
        with noting_embedded_ray():
            keep_ray()
        spent = self.journal.spent_earlier if self.journal else 0
        deadline = time.time() + self.timeout - spent if self.timeout and timed else math.inf
        cpus = self.max_cpus
        if cpus is not None and cpus < 0:
            cpus = None if cpus == -1 else max(1, cluster_capacity().cpus + 1 + cpus)
        names, limits = [plan.name for plan in plans], SearchLimits(deadline, cpus)
        run = partial(run_studies, stoppable=timed, idle_actors=lasting_actors())
        return run(names, lambda: (plans, evaluator), limits, self.journal, self)

    def update(self, study: str, update: StudyUpdate) -> None:
        for result in update.results:
            raise_fatal(result.score)
            if self.on_result:
                self.on_result(result)
        self.results += update.results
        if self.on_trial:
            for trial in update.trials:
                self.on_trial(study, trial, update.progress.total)

    def tick(self, cpus: int) -> bool:
        return False
