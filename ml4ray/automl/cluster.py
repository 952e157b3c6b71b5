"""A roster run's use of Ray: one session, in which its studies and then its refits run."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from ml4ray.automl.placement import goes_to_cluster, gpu_notes, no_gpu_in_cluster
from ml4ray.automl.problem import Problem
from ml4ray.config.specs import Spec, own_libraries
from ml4ray.fits.outcomes import StudyOutcome
from ml4ray.runs.journal import Journal
from ml4ray.search.candidates import Candidates, GivenPlan
from ml4ray.search.study import StudyFactory

if TYPE_CHECKING:
    from ml4ray.distributed.study_group import Actors, Monitor
    from ml4ray.models.fold_fitter import FoldFitter

WORKER_BYTES = 300e6  # a worker with the libraries imported
BYTES_PER_CELL = 16
LEAST_SECONDS = 15  # with less, the start of Ray and its workers would take most of the time
HEAD_WAIT_SECONDS = 20  # for a worker, before the head makes fits that it can make itself
ACTOR_IMPORTS = ["ml4ray.search.roster_plan"]


def fit_memory(cells: int) -> float:
    """Estimate the bytes that a worker needs for a fit, until its peak has been measured."""
    return WORKER_BYTES + BYTES_PER_CELL * cells


@contextmanager
def _taking_short_turns() -> Iterator[None]:
    """Let threads swap often. Ray's start makes many system calls, while another thread imports."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(usual / 20)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


class Cluster:
    """Connects to Ray when it is first needed, and until the block ends.

    Ray is imported only then, so that a run without it never pays for it.
    """

    def __init__(self, problem: Problem, journal: Journal, address: str | None) -> None:
        self._problem, self._journal, self._address = problem, journal, address
        self._session = ExitStack()
        self._actors: Actors = {}
        self._connected = self._has_run = False

    def __enter__(self) -> Self:
        for note in gpu_notes(self._problem.config):
            self._journal.note(note)
        return self

    def __exit__(self, *error: Any) -> None:
        self._session.close()

    @property
    def has_time(self) -> bool:
        left = self._problem.fit_seconds - self._journal.seconds
        return left > (0 if self._connected else LEAST_SECONDS)

    def takes(self, spec: Spec) -> bool:
        """Whether the fits of a spec that no study asks for go to the cluster."""
        return goes_to_cluster(self._problem, spec, self._address)

    def run(
        self,
        names: Sequence[str],
        prepare: Callable[[], tuple[Sequence[StudyFactory], FoldFitter]],
        *monitors: Monitor,
        trials_end: float | None = None,
    ) -> dict[str, StudyOutcome]:
        """Run studies. Those with no trials, and so no `trials_end`, wait less for workers.

        Raises NoWorkers if none come.
        """
        on_gpus = tuple(s.name for s in self._problem.specs if s.on_gpu and s.name in names)
        if not self._connected:
            with _taking_short_turns():
                self._connect()
            if on_gpus:
                self._look_for_gpus()
        from ml4ray.distributed.budget_actor import SearchLimits
        from ml4ray.distributed.running import run_studies

        problem, journal, execution = self._problem, self._journal, self._problem.config.execution
        limits = SearchLimits(
            deadline=journal.origin + problem.fit_seconds,
            max_cpus=execution.max_cpus,
            fit_timeout=problem.config.hpo.fit_timeout,
            fit_memory=fit_memory(problem.dataset.rows.X.size) + problem.shard_bytes,
            worker_wait=min(execution.worker_wait, HEAD_WAIT_SECONDS),
            trials_end=time.time(),
            gpu_studies=on_gpus,
        )
        if on_gpus and not self._has_run:  # a node with a GPU may take minutes to boot
            limits = replace(limits, worker_wait=execution.worker_wait)
        self._has_run = True
        if trials_end is not None:
            limits = replace(limits, worker_wait=execution.worker_wait, trials_end=trials_end)
        imports = ACTOR_IMPORTS if problem.searched else []
        options: dict[str, Any] = {"idle_actors": self._actors, "imports": imports}
        options["libraries"] = own_libraries(problem.specs)
        sign = problem.metric.sign
        return run_studies(names, prepare, limits, journal, *monitors, sign=sign, **options)

    def fit(
        self,
        plans: Sequence[GivenPlan],
        fitter: Callable[[], FoldFitter],
        trials_end: float | None = None,
    ) -> dict[str, StudyOutcome]:
        """Make those fits of given parameters that the log lacks, if there is time."""
        if self.has_time and not all(study.finished for study in self._replayed(plans)):
            names = [plan.name for plan in plans]
            return self.run(names, lambda: (plans, fitter()), trials_end=trials_end)
        return self.logged(plans)

    def logged(self, plans: Sequence[GivenPlan]) -> dict[str, StudyOutcome]:
        studies = zip(plans, self._replayed(plans), strict=True)
        return {plan.name: study.outcome() for plan, study in studies}

    def _replayed(self, plans: Sequence[GivenPlan]) -> list[Candidates]:
        results = self._journal.results
        return [plan.build(r for r in results if r.study == plan.name) for plan in plans]

    def _look_for_gpus(self) -> None:
        from ml4ray.distributed.session import cluster_capacity

        capacity = cluster_capacity()
        if not (capacity.gpus or capacity.may_grow):
            raise no_gpu_in_cluster()
        if not capacity.gpus:
            self._journal.note("The cluster has no GPU yet, so its autoscaler is asked for some.")

    def _connect(self) -> None:
        from ml4ray.distributed.session import ray_session
        from ml4ray.distributed.study_group import dismiss

        execution = self._problem.config.execution
        session = ray_session(self._address, cpus=execution.max_cpus, dashboard=execution.dashboard)
        if dashboard := self._session.enter_context(session):
            self._journal.note(f"The Ray dashboard is at http://{dashboard} while the search runs.")
        self._session.callback(dismiss, self._actors)
        self._connected = True
