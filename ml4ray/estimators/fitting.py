"""What `SearchCV.fit` does: search, choose, score the outer folds, refit and choose a cut."""

import time
import warnings
from collections import Counter
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from sklearn.exceptions import FitFailedWarning

from ml4ray.data.locations import Location
from ml4ray.errors import InputError
from ml4ray.estimators import results
from ml4ray.estimators.decisions import Cuts, probabilities, threshold_obstacle
from ml4ray.estimators.execution import Execution
from ml4ray.estimators.failures import commonest
from ml4ray.estimators.job import MAIN, Job
from ml4ray.estimators.pipelines import fit_whole
from ml4ray.estimators.progress import ConsoleProgress
from ml4ray.estimators.routing import Router
from ml4ray.estimators.sample import Sample
from ml4ray.estimators.search_cv import SearchCV
from ml4ray.fits.limits import NestedCut
from ml4ray.fits.outcomes import StudyOutcome, TrialRecord
from ml4ray.host.jobs import use_all_cores
from ml4ray.runs.folder import open_for_writing
from ml4ray.runs.journal import Journal, RunOptions, open_journal


@dataclass(frozen=True)
class Fitting:
    """One run of a checked job, which sets the fitted attributes of `search`."""

    search: SearchCV
    job: Job
    validation: Sample | None  # it chooses the cut, also where it does not score the candidates

    def run_in(self, run_dir: Location | None) -> None:
        """Run the job, with its log in `run_dir` unless that is None."""
        if run_dir is None:
            return self.run(None)
        fingerprint = self.job.fingerprint(self.search.timeout)
        with open_journal(open_for_writing(run_dir), fingerprint, RunOptions()) as journal:
            return self.run(journal)

    def run(self, journal: Journal | None) -> None:
        use_all_cores()
        search, job, log = self.search, self.job, self.search._log
        plan, evaluator = job.plans[0], job.evaluator
        shown = (search.progress or search.verbose > 0) and not search.progress_callback
        console = ConsoleProgress() if shown else None
        callback = search.progress_callback or console

        def on_trial(study: str, trial: TrialRecord, total: int) -> None:
            if study != MAIN or not (callback or search.verbose > 1):
                return
            score = trial.value if trial.state == "complete" else None
            if search.verbose > 1:
                result = trial.state if score is None else f"{score:.4f}"
                print(f"Trial {trial.number + 1}/{total}: {result} with {plan.params(trial.draws)}")
            if callback:
                callback(trial.number + 1, total, score, plan.params(trial.draws))

        log(str(plan.pruning))
        execution = Execution(search.timeout, job.arguments.max_cpus, journal, on_trial)
        outcomes = execution.run(job.plans, evaluator)
        self._report_failures(outcomes[MAIN], execution)
        self._choose(outcomes[MAIN], execution)
        if console:
            console.close(search.best_params_)
        best = evaluator.configured(search.best_params_)
        obstacle = search.tune_threshold and threshold_obstacle(best, evaluator.sample.y)
        if obstacle:
            log(f"The threshold is not tuned: {obstacle}.")
        if job.outer:
            self._score_outer_folds(outcomes, execution)
        search.threshold_ = None
        if search.refit:
            log(f"Refitting with {search.best_params_}")
            start = time.perf_counter()
            search.best_estimator_ = fit_whole(best, evaluator.sample)
            search.refit_time_ = time.perf_counter() - start
            if search.tune_threshold and not obstacle:
                search.threshold_ = self._threshold()

    def _report_failures(self, outcome: StudyOutcome, execution: Execution) -> None:
        """Warn of failed trials and of scores that `error_score` replaced. Raise if all failed."""
        states, messages = Counter(trial.state for trial in outcome.trials), []
        fits = [result.score.detail for result in execution.results if result.study == MAIN]
        if errors := [fit["error"] for fit in fits if "error" in fit]:
            count = f"{len(errors)} of {len(fits)} fits failed, or could not be scored."
            messages.append(f"{count} {commonest(errors)}")
            if not any(fit.get("test") for fit in fits):
                raise InputError(messages[0])
        if states["failed"] and states["complete"]:
            count = f"{states['failed']} of {states.total()} trials failed."
            messages.append(f"{count} {results.failure_summary(outcome)}")
        for message in messages:
            warnings.warn(message, FitFailedWarning, stacklevel=5)

    def _choose(self, outcome: StudyOutcome, execution: Execution) -> None:
        search, plan, evaluator = self.search, self.job.plans[0], self.job.evaluator
        index, scorers = results.best_index(outcome), evaluator.scoring.scorers
        names = results.score_names(execution.results, list(scorers))
        error_score = np.nan if evaluator.error_score == "raise" else evaluator.error_score
        options = names, search.return_train_score, error_score
        search.cv_results_ = table = results.cv_results(plan, outcome, execution.results, *options)
        if callable(search.refit):
            index, count = search.refit(table), len(table["params"])
            if not (isinstance(index, Integral) and index in range(count)):
                raise InputError(f"refit must return a position below {count}; got {index!r}.")
        search.best_index_, search.best_params_ = index, table["params"][index]
        search.n_splits_, search._target = plan.folds, evaluator.scoring.target(names)
        search.best_score_ = table[f"mean_test_{search._target}"][index]
        search.multimetric_ = names != ["score"]
        search.scorer_ = scorers["score"] if list(scorers) == ["score"] else scorers
        if unconverged := sum(r.score.detail.get("unconverged", False) for r in execution.results):
            search._log(f"{unconverged} of {len(execution.results)} fits did not converge.")
        done = [tuple(trial.fold_values) for trial in outcome.trials if trial.state == "complete"]
        if len(done) > 1 and len(set(done)) == 1:
            search._log("All trials tie on every fold, so the first is the winner.")
        cut = " before time ran out" if outcome.stopped_by_budget else ""
        search._log(f"{len(done)} trials finished{cut}. The best scored {search.best_score_:.4f}.")

    def _score_outer_folds(self, outcomes: dict[str, StudyOutcome], execution: Execution) -> None:
        """Score each outer fold's own winner, with a threshold from that fold's inner rows."""
        search, evaluator = self.search, self.job.evaluator
        plans, search.nested_params_ = [], []
        for inner in self.job.plans[1:]:
            outcome = outcomes[inner.name]
            params = inner.params(outcome.trials[results.best_index(outcome)].draws)
            limits = NestedCut(inner.name) if evaluator.tune_threshold else None
            search.nested_params_.append(params)
            plans.append(inner.only(inner.name.replace("inner", "outer"), params, limits))
        scored = execution.run(plans, evaluator, timed=False)
        values = [outcome.trials[0].value for outcome in scored.values()]
        search.nested_scores_ = np.array(values, dtype=float)
        cuts = {r.study: r.score.detail.get("threshold") for r in execution.results}
        search.nested_thresholds_ = [cuts[plan.name] for plan in plans]

    def _threshold(self) -> float | None:
        search, job = self.search, self.job
        model, validation = search.best_estimator_, self.validation
        try:
            if validation is None or job.outer:
                return job.evaluator.threshold(search.best_params_, job.inner, model)
            scoring = job.evaluator.scoring
            validation = Router(search, scoring.scorers).for_scoring(validation)
            return Cuts(scoring, model, validation, probabilities(model, validation.X)).best()
        except (ValueError, IndexError) as error:
            search._log(f"The threshold is not tuned: {error}")
            return None
