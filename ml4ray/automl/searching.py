"""The search stage: run the studies on Ray, or take their outcome from an earlier attempt."""

import time
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from ml4ray.automl.preparing import Generated
from ml4ray.automl.problem import Problem
from ml4ray.fits.outcomes import StudyOutcome
from ml4ray.runs.journal import Journal
from ml4ray.search.roster import RosterPlan

if TYPE_CHECKING:
    from ml4ray.models.fold_fitter import FoldFitter

STAGE = "hyperparameter_search"
WORKER_BYTES = 300e6  # a worker with the libraries imported
BYTES_PER_CELL = 16


@dataclass(frozen=True)
class Searched:
    """How each study ended, and the time of all attempts at the search."""

    outcomes: dict[str, StudyOutcome]
    seconds: float = 0


def fit_memory(cells: int) -> float:
    """Estimate the bytes that a worker needs for a fit, until its peak has been measured."""
    return WORKER_BYTES + BYTES_PER_CELL * cells


def search(
    problem: Problem, generated: Future[Generated], journal: Journal, address: str | None
) -> Searched:
    """Run the studies, unless the log shows that they have ended. Ray runs only in this call."""
    if not problem.searched:
        by_autogluon = problem.config.hpo.provider == "autogluon"
        reason = "delegated_to_autogluon" if by_autogluon else "disabled_by_config"
        journal.skip(STAGE, problem.skip_reason or reason)
        return Searched({})
    config, file = problem.config, f"{journal.folder.log_folder}/outcome.json"
    saved = journal.folder.store.read_json(file)
    if saved:
        outcomes = {name: StudyOutcome.from_dict(each) for name, each in saved["outcomes"].items()}
        more_time = saved["time_limit"] != config.engine.time_limit
        cut = any(outcome.stopped_by_budget for outcome in outcomes.values())
        if saved["num_trials"] == config.hpo.num_trials and not (cut and more_time):
            journal.skip(STAGE, "finished_earlier")
            return Searched(outcomes, saved["seconds"])
    if journal.results:
        journal.note(f"Continuing the search from the {len(journal.results):,} fits in its log.")
    earlier = [record["at"] for record in journal.folder.history if record["kind"] == "progress"]
    start = journal.seconds - (earlier[-1] - earlier[0] if earlier else 0)
    with journal.stage(STAGE):
        outcomes = _run(problem, generated, journal, address)
    searched = Searched(outcomes, journal.seconds - start)
    limits = {"num_trials": config.hpo.num_trials, "time_limit": config.engine.time_limit}
    journal.folder.store.write_json(file, limits | asdict(searched))
    return searched


def _run(
    problem: Problem, generated: Future[Generated], journal: Journal, address: str | None
) -> dict[str, StudyOutcome]:
    # Ray is imported here, so that a run without a search never pays for it.
    from ml4ray.distributed.budget_actor import SearchLimits
    from ml4ray.distributed.running import run_studies
    from ml4ray.distributed.session import ray_session

    deadline = journal.origin + problem.search_seconds
    if time.time() >= deadline:
        return _replayed(problem, journal)
    execution, timeout = problem.config.execution, problem.config.hpo.fit_timeout
    memory = fit_memory(problem.dataset.rows.X.size)
    limits = SearchLimits(deadline, execution.max_cpus, timeout, memory, execution.worker_wait)

    def prepare() -> tuple[list[RosterPlan], "FoldFitter"]:
        prepared = generated.result()
        fitter, prepared.fitter = prepared.fitter, None
        assert fitter
        return problem.plans(), fitter

    with ray_session(address, cpus=execution.max_cpus, dashboard=execution.dashboard) as dashboard:
        if dashboard:
            journal.note(f"The Ray dashboard is at http://{dashboard} while the search runs.")
        names = [spec.name for spec in problem.searched]
        return run_studies(names, prepare, limits, journal, sign=problem.metric.sign)


def _replayed(problem: Problem, journal: Journal) -> dict[str, StudyOutcome]:
    """Return the outcomes that the log alone gives, for a search with no time left."""
    outcomes = {}
    for plan in problem.plans():
        study = plan.build(result for result in journal.results if result.study == plan.name)
        study.close()
        outcomes[plan.name] = study.outcome()
    return outcomes
