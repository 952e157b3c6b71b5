"""The scikit-learn meta-estimator."""

import time
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ml4ray.estimators import results
from ml4ray.estimators.execution import ConsoleProgress, Execution
from ml4ray.estimators.job import MAIN, Job
from ml4ray.estimators.pipelines import Sample, fit_whole
from ml4ray.estimators.scoring import best_threshold, threshold_obstacle
from ml4ray.runs import folder
from ml4ray.runs.journal import Journal
from ml4ray.search.records import Outcome, TrialRecord


def _delegated(name: str) -> Any:
    def method(self: "SearchCV", X: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X)

    method.__name__, method.__doc__ = name, f"Call `{name}` of the refitted best estimator."
    return available_if(_has(name))(method)


def _has(name: str) -> Callable[["SearchCV"], bool]:
    return lambda self: (
        bool(self.refit) and hasattr(getattr(self, "best_estimator_", self.estimator), name)
    )


class SearchCV(MetaEstimatorMixin, BaseEstimator):
    """Search any estimator's parameters on Ray: the connected one, or an embedded one.

    >>> search = SearchCV(SVC(), {"C": [1, 10]}, strategy="grid", cv=5, scoring="f1").fit(X, y)
    >>> search.best_params_, search.predict(X)

    `strategy` is grid, random, optuna, halving_grid or halving_random, and `strategy_params` holds
    its settings. A fold that fails, or scores NaN, fails its whole trial and the search goes on.
    With `outer_cv`, the search is also repeated inside each outer fold, for `nested_scores_`.
    With `run_dir`, an interrupted fit continues from its log. See docs/estimators.md.
    """

    def __init__(
        self,
        estimator: Any,
        space: Any,
        *,
        strategy: str = "random",
        n_trials: int | None = None,
        strategy_params: dict[str, Any] | None = None,
        scoring: Any = None,
        cv: Any = None,
        outer_cv: Any = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        tune_threshold: bool = False,
        return_train_score: bool = False,
        timeout: float | None = None,
        max_cpus: int | None = None,
        random_state: Any = 42,
        run_dir: Any = None,
        progress: bool = False,
        progress_callback: Callable[..., None] | None = None,
        log_callback: Callable[[str], None] | None = None,
    ) -> None:
        self.estimator = estimator
        self.space = space
        self.strategy = strategy
        self.n_trials = n_trials
        self.strategy_params = strategy_params
        self.scoring = scoring
        self.cv = cv
        self.outer_cv = outer_cv
        self.refit = refit
        self.tune_threshold = tune_threshold
        self.return_train_score = return_train_score
        self.timeout = timeout
        self.max_cpus = max_cpus
        self.random_state = random_state
        self.run_dir = run_dir
        self.progress = progress
        self.progress_callback = progress_callback
        self.log_callback = log_callback

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        groups: Any = None,
        validation_data: tuple[Any, Any] | None = None,
        **params: Any,
    ) -> Self:
        """Search, then refit the best candidate. `params`, such as sample_weight, go to `fit`."""
        X, y, groups = indexable(X, y, groups)
        validation = Sample(*validation_data) if validation_data else None
        given = {name: value for name, value in params.items() if value is not None}
        job = Job.of(self, Sample(X, y, given), groups, validation, self._log)
        with ExitStack() as stack:
            journal = None
            if self.run_dir is not None:
                store = folder.open_for_writing(self.run_dir)
                claim = stack.enter_context(
                    folder.claim(store, job.question(self.timeout), overwrite=False)
                )
                journal = Journal(claim, time.time(), None, None)
            return self.fit_job(job, validation, journal)

    def fit_job(self, job: Job, validation: Sample | None, journal: Journal | None) -> Self:
        """Run a job that has been checked already, logging to `journal`."""
        plan, evaluator = job.plans[0], job.evaluator
        console = ConsoleProgress() if self.progress and not self.progress_callback else None
        callback = self.progress_callback or console

        def on_trial(study: str, trial: TrialRecord, total: int) -> None:
            if callback and study == MAIN:
                score = trial.value if trial.state == "complete" else None
                callback(trial.number + 1, total, score, plan.params(trial.draws))

        self._log(str(plan.pruning))
        execution = Execution(self.timeout, self.max_cpus, journal)
        outcomes = execution.run(job.plans, evaluator, on_trial)
        self._choose(job, outcomes[MAIN], execution)
        if console:
            console.close(self.best_params_)
        obstacle = self.tune_threshold and threshold_obstacle(
            evaluator.configured(self.best_params_), evaluator.sample.y
        )
        if obstacle:
            self._log(f"The threshold is not tuned: {obstacle}.")
        thresholded = self.tune_threshold and not obstacle
        if job.outer:
            self._score_outer_folds(job, outcomes, execution, thresholded)
        if self.refit:
            self._log(f"Refitting with {self.best_params_}")
            start = time.perf_counter()
            self.best_estimator_ = fit_whole(
                evaluator.configured(self.best_params_), evaluator.sample
            )
            self.refit_time_ = time.perf_counter() - start
        self.threshold_ = (
            self._threshold(job, None if job.outer else validation)
            if thresholded and self.refit
            else None
        )
        return self

    def _choose(self, job: Job, outcome: Outcome, execution: Execution) -> None:
        plan, evaluator = job.plans[0], job.evaluator
        index = results.best_index(outcome)
        self.cv_results_ = results.cv_results(
            plan, outcome, execution.results, list(evaluator.scorers), train=self.return_train_score
        )
        self.best_index_ = self.refit(self.cv_results_) if callable(self.refit) else index
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        self.best_score_ = self.cv_results_[f"mean_test_{evaluator.target}"][self.best_index_]
        self.multimetric_ = list(evaluator.scorers) != ["score"]
        self.scorer_: Any = evaluator.scorers if self.multimetric_ else evaluator.scorers["score"]
        self.n_splits_, self._target = plan.folds, evaluator.target
        states = Counter(self.cv_results_["state"])
        if states["failed"]:
            count = f"{states['failed']} of {states.total()} trials failed."
            warnings.warn(
                f"{count} {results.failure_summary(outcome)}", FitFailedWarning, stacklevel=4
            )
        if unconverged := sum(r.score.detail.get("unconverged", False) for r in execution.results):
            self._log(f"{unconverged} of {len(execution.results)} fits did not converge.")
        cut = " before time ran out" if outcome.stopped_by_budget else ""
        self._log(
            f"{states['complete']} trials finished{cut}. The best scored {self.best_score_:.4f}."
        )

    def _score_outer_folds(
        self, job: Job, outcomes: dict[str, Outcome], execution: Execution, thresholded: bool
    ) -> None:
        """Score each outer fold's own winner, with a threshold from that fold's inner rows."""
        plans, self.nested_params_ = [], []
        for inner in job.plans[1:]:
            outcome = outcomes[inner.name]
            self.nested_params_.append(
                inner.params(outcome.trials[results.best_index(outcome)].draws)
            )
            terms = {"threshold_splits": job.evaluator.splits[inner.name]} if thresholded else None
            plans.append(
                inner.only(inner.name.replace("inner", "outer"), self.nested_params_[-1], terms)
            )
        scored = execution.run(plans, job.evaluator, timed=False)
        self.nested_scores_ = np.array(
            [outcome.trials[0].value for outcome in scored.values()], dtype=float
        )
        cuts = {r.study: r.score.detail.get("threshold") for r in execution.results}
        self.nested_thresholds_ = [cuts[plan.name] for plan in plans]

    def _threshold(self, job: Job, validation: Sample | None) -> float | None:
        evaluator = job.evaluator
        try:
            if validation is None:
                return evaluator.threshold(self.best_params_, job.inner)
            proba = self.best_estimator_.predict_proba(validation.X)[:, 1]
            return best_threshold(
                np.asarray(validation.y), proba, evaluator.scorers[evaluator.target]
            )
        except (ValueError, IndexError) as error:
            self._log(f"The threshold is not tuned: {error}")
            return None

    def _log(self, message: str) -> None:
        if self.log_callback:
            self.log_callback(message)

    @available_if(_has("predict"))
    def predict(self, X: Any) -> Any:
        """Predict with the refitted best estimator, at the tuned threshold if there is one."""
        check_is_fitted(self)
        if self.threshold_ is None:
            return self.best_estimator_.predict(X)
        return self.classes_[(self.predict_proba(X)[:, 1] >= self.threshold_).astype(int)]

    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    decision_function = _delegated("decision_function")
    score_samples = _delegated("score_samples")
    transform = _delegated("transform")
    inverse_transform = _delegated("inverse_transform")

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """Score with the search's own scorer."""
        check_is_fitted(self, "best_estimator_")
        scorer = self.scorer_[self._target] if self.multimetric_ else self.scorer_
        if self.threshold_ is not None and self.scoring is None:
            return accuracy_score(y, self.predict(X), **params)
        return scorer(self.best_estimator_ if self.threshold_ is None else self, X, y, **params)

    @property
    def classes_(self) -> np.ndarray:
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.best_estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), deepcopy(get_tags(self.estimator))
        for name in (
            "estimator_type",
            "classifier_tags",
            "regressor_tags",
            "input_tags",
            "target_tags",
        ):
            setattr(tags, name, getattr(inner, name))
        return tags
