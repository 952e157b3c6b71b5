"""The one way to run studies on a connected Ray, for the roster and for `SearchCV`."""

from collections.abc import Callable, Iterable, Sequence

import ray

from ml4ray.distributed.budget_actor import SearchLimits
from ml4ray.distributed.fit_task import Evaluator
from ml4ray.distributed.monitor import JournalMonitor
from ml4ray.distributed.study_group import Actors, Monitor, StudyGroup
from ml4ray.fits.outcomes import StudyOutcome
from ml4ray.runs.journal import Journal
from ml4ray.search.study import StudyFactory

# By Ray connection. Like joblib's workers, these wait for the next search until the process ends.
_idle_actors: dict[tuple[str, str], Actors] = {}


def lasting_actors() -> Actors:
    """Return the idle actors that this process's connection to Ray keeps between searches."""
    context = ray.get_runtime_context()
    return _idle_actors.setdefault((context.get_node_id(), context.get_worker_id()), {})


def run_studies(
    names: Sequence[str],
    prepare: Callable[[], tuple[Sequence[StudyFactory], Evaluator]],
    limits: SearchLimits,
    journal: Journal | None,
    *monitors: Monitor,
    sign: int = 1,
    stoppable: bool = True,
    idle_actors: Actors | None = None,
    imports: Sequence[str] = (),
    libraries: Iterable[str] = (),
) -> dict[str, StudyOutcome]:
    """Run the named studies side by side, continuing from the journal's log and adding to it.

    `prepare` is called once the actors are starting. The `monitors` see each update before the log
    does. `sign` and `stoppable` are those of `JournalMonitor`, and the rest of `StudyGroup`.
    """
    with StudyGroup(names, limits, idle_actors, imports) as group:
        factories, evaluator = prepare()
        group.put(evaluator, type(evaluator).__module__, libraries=libraries)
        del evaluator  # the object store's copy is the only one needed
        if journal is None:
            return group.run(factories, (), *monitors)
        logged = JournalMonitor(journal, limits.deadline, sign, stoppable)
        outcomes = group.run(factories, journal.results, *monitors, logged)
        logged.flush()
        return outcomes
