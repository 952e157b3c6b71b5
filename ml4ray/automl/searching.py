"""The studies: run them on Ray, or take their outcome from an earlier attempt."""

import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from ml4ray.automl.cluster import Cluster
from ml4ray.automl.preparing import Generated, fold_fitter
from ml4ray.automl.problem import Problem
from ml4ray.errors import NoWorkers
from ml4ray.fits.outcomes import StudyOutcome
from ml4ray.fits.records import FitResult
from ml4ray.runs.fingerprint import digest
from ml4ray.runs.journal import Journal
from ml4ray.search.candidates import GivenPlan
from ml4ray.search.roster_plan import RosterPlan
from ml4ray.search.study import StudyFactory

if TYPE_CHECKING:
    from ml4ray.distributed.study_actor import StudyUpdate

STAGE, LATER_STAGE = "hyperparameter_search", "full_fits"
Given = Mapping[str, Sequence[dict[str, Any]]]  # by spec, the parameters that no study chooses


@dataclass(frozen=True)
class Searched:
    """How each spec's study ended, and the time of all attempts at the trials."""

    outcomes: dict[str, StudyOutcome]
    seconds: float = 0


def numbered(params: Sequence[dict[str, Any]]) -> dict[int, dict[str, Any]]:
    """Number sets of parameters for a `GivenPlan`."""
    return {int(digest(each)[:12], 16): each for each in params}


class Search:
    """Runs a problem's studies, and beside them the fits of the specs that are not searched."""

    def __init__(
        self,
        problem: Problem,
        given: Given,
        generated: Future[Generated],
        journal: Journal,
        cluster: Cluster,
    ) -> None:
        self._generated = generated
        self._problem, self._journal, self._cluster = problem, journal, cluster
        unsearched = (spec for spec in problem.specs if given.get(spec.name))
        self._given = [spec for spec in unsearched if cluster.takes(spec)]
        self._params = given
        self._file = f"{journal.folder.log_folder}/outcome.json"
        self._stage = ExitStack()
        self._searching = {spec.name for spec in problem.searched}
        earlier = [r["at"] for r in journal.folder.history if r["kind"] == "progress"]
        self._seconds = earlier[-1] - earlier[0] if earlier else 0

    def run(self) -> Searched:
        """Return the outcomes. What the log holds is not fitted again."""
        problem, journal, config = self._problem, self._journal, self._problem.config
        if not problem.searched:
            by_autogluon = config.hpo.provider == "autogluon"
            reason = "delegated_to_autogluon" if by_autogluon else "disabled_by_config"
            journal.skip(STAGE, problem.skip_reason or reason)
            if not self._given:
                return Searched({})
        saved = journal.folder.store.read_json(self._file) or {}
        asked = {"num_trials": config.hpo.num_trials, "time_limit": config.engine.time_limit}
        outcomes = {n: StudyOutcome.from_dict(o) for n, o in saved.get("outcomes", {}).items()}
        cut = any(outcome.stopped_by_budget for outcome in outcomes.values())
        more_time = cut and saved["time_limit"] != asked["time_limit"]
        stored = journal.kept.names()
        if journal.results:
            plans = self._own_plans()
            shared = {plan.name: plan.portfolio for plan in plans if not plan.screens}
            journal.forget(lambda result: self._is_useless(result, stored, shared))
        earlier = {}
        fits = digest(
            [problem.layout, {spec.name: self._params[spec.name] for spec in self._given}]
        )
        with self._stage:
            if (
                problem.searched
                and saved.get("num_trials") == asked["num_trials"]
                and not more_time
            ):
                journal.skip(STAGE, "finished_earlier")
                self._searching, self._seconds = set(), saved["seconds"]
                kept = {n for o in outcomes.values() for each in o.candidates for n in each.kept}
                if saved["fits"] == fits and kept <= stored:
                    return Searched(outcomes, self._seconds)
                earlier = {spec.name: outcomes[spec.name] for spec in problem.searched}
            elif journal.results:
                journal.note(f"Continuing from the {len(journal.results):,} fits in the log.")
            self._stage.enter_context(journal.stage(STAGE if self._searching else LATER_STAGE))
            outcomes = self._outcomes()
            self._end_trials(list(self._searching))
        for name, outcome in earlier.items():
            if not outcomes[name].candidates:  # there was no time, so the head fits the old winner
                outcomes[name] = replace(outcome, candidates=[])
        searched = Searched(outcomes, self._seconds)
        journal.folder.store.write_json(self._file, asked | {"fits": fits} | asdict(searched))
        return searched

    def update(self, study: str, update: StudyUpdate) -> None:
        if update.progress.phase != "searching":
            self._end_trials([study])

    def tick(self, cpus: int) -> bool:
        return False

    def _end_trials(self, studies: Sequence[str]) -> None:
        """Move on to the later stage, once no study has trials left."""
        if self._searching and not (left := self._searching.difference(studies)):
            self._stage.close()
            self._seconds += self._journal.stages[STAGE]["seconds"]
            self._stage.enter_context(self._journal.stage(LATER_STAGE))
            self._searching = left
        self._searching.difference_update(studies)

    def _is_useless(self, result: FitResult, stored: set[str], shared: Mapping[str, int]) -> bool:
        """Whether a logged fit's model is gone, is of other folds, or deserves more rounds now.

        `shared` says, by spec, how many of the first trials are also its candidates.
        """
        problem, key, detail = self._problem, result.key, result.score.detail
        of_candidate = key.stage != "trial" or key.trial < shared.get(result.study, 0)
        of_all_rows = problem.table_rows and key.stage in ("given", "refit")
        if of_all_rows and result.score.status == "failed":  # it may have lacked time or memory
            return True
        if result.score.status == "short" and (
            (problem.config.engine.time_limit or math.inf) > (detail["time_limit"] or math.inf)
        ):
            return True
        if "layout" not in detail:
            # Only the search's own folds keep their numbers when the bag changes.
            in_bag = result.score.value is not None and key.fold in problem.numbered_folds[1]
            return key.fold >= len(problem.folds.search) or (of_candidate and in_bag)
        if detail["layout"] == problem.layout and detail.get("kept") in stored:
            return False
        if of_candidate:
            return True
        detail.pop("kept", None)  # the trial's score still holds
        return False

    def _own_plans(self) -> list[RosterPlan]:
        # Plans import AutoGluon, as the features do. Two threads that do so at once can deadlock.
        self._generated.result()
        return self._problem.plans()

    def _plans(self) -> list[StudyFactory]:
        problem = self._problem
        given = (
            GivenPlan(problem.fit_plan(spec), "given", numbered(self._params[spec.name]))
            for spec in self._given
        )
        return [*self._own_plans(), *given]

    def _outcomes(self) -> dict[str, StudyOutcome]:
        problem, journal, generated = self._problem, self._journal, self._generated
        if not self._cluster.has_time:
            return self._on_head(None)
        names = [spec.name for spec in (*problem.searched, *self._given)]
        end = journal.origin + problem.search_seconds if self._searching else None
        try:
            return self._cluster.run(
                names,
                lambda: (self._plans(), fold_fitter(problem, generated.result())),
                self,
                trials_end=end,
            )
        except NoWorkers:
            if self._searching:
                raise
        journal.note("The cluster has no workers, so the head makes the remaining fits.")
        return self._on_head(generated.result() if problem.searched or journal.results else None)

    def _on_head(self, generated: Generated | None) -> dict[str, StudyOutcome]:
        """Replay the log and end the trials. Given features, make the other fits one by one."""
        problem, journal, outcomes = self._problem, self._journal, {}
        fitter = generated and fold_fitter(problem, generated)
        deadline = time.monotonic() + problem.fit_seconds - journal.seconds
        for plan in self._plans():
            study = plan.build(result for result in journal.results if result.study == plan.name)
            study.wind_down()
            while fitter and not study.finished and time.monotonic() < deadline:
                from ml4ray.distributed.fit_task import HEAD, run_fit

                fit = next(study.wanted())
                fit = replace(fit, threads=min(problem.head_cores, fit.useful_threads))
                journal.record([result := run_fit(fitter, fit, deadline, HEAD)])
                journal.check()
                study.record(result.without_model())
            study.close()
            outcomes[plan.name] = study.outcome()
        return outcomes
