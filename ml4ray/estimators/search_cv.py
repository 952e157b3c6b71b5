"""The scikit-learn meta-estimator. Only fitting imports Ray, so a fitted one predicts without."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ml4ray.data.locations import Location
from ml4ray.errors import InputError
from ml4ray.estimators.decisions import probabilities, value_at
from ml4ray.estimators.refitted import RefittedSearch, can_call
from ml4ray.estimators.routing import Router, routing_enabled
from ml4ray.estimators.sample import Sample, writable
from ml4ray.estimators.scoring import Scoring


class _Fitted:
    """The attributes that `fit` sets, which docs/estimators.md describes."""

    best_index_: int
    best_params_: dict[str, Any]
    best_score_: float
    cv_results_: dict[str, Any]
    multimetric_: bool
    n_splits_: int
    nested_params_: list[dict[str, Any]]
    nested_scores_: np.ndarray
    nested_thresholds_: list[float | None]
    scorer_: Any
    threshold_: float | None
    _target: str


@dataclass(eq=False, repr=False)
class SearchCV(_Fitted, RefittedSearch):
    """Search any estimator's parameters on Ray: the connected one, or an embedded one.

    Args:
        estimator: Any scikit-learn estimator or pipeline.
        space: A dict, or a list of dicts, from parameter names to lists or distributions.
            `param_grid` and `param_distributions` are other names for it.
        strategy: grid, random, optuna, halving_grid or halving_random. By default `param_grid`
            is searched as a grid, and any other space at random.
        n_trials: How many candidates to draw. `n_iter` is another name for it.
        outer_cv: Also repeat the search inside each of these folds, for `nested_scores_`.
        tune_threshold: Choose a binary cut, and grade each candidate at its own best one.
        error_score: The score of a fold that fails. NaN fails its trial, and "raise" the search.
        max_cpus: The most cores to use. `n_jobs` is another cap.
        run_dir: Where to keep a log, from which an interrupted fit continues.

    docs/estimators.md has the other arguments.

    >>> search = SearchCV(SVC(), {"C": [1, 10]}, strategy="grid", cv=5, scoring="f1").fit(X, y)
    >>> search.best_params_, search.predict(X)
    """

    estimator: Any
    space: Any = None
    _: KW_ONLY
    strategy: str | None = None
    n_trials: int | None = None
    strategy_params: dict[str, Any] | None = None
    scoring: Any = None
    cv: Any = None
    outer_cv: Any = None
    refit: bool | str | Callable[[dict[str, Any]], int] = True
    tune_threshold: bool = False
    return_train_score: bool = False
    timeout: float | None = None
    max_cpus: int | None = None
    random_state: Any = 42
    run_dir: Location | None = None
    progress: bool = False
    progress_callback: Callable[..., None] | None = None
    log_callback: Callable[[str], None] | None = None
    param_grid: Any = None
    param_distributions: Any = None
    n_iter: int | None = None
    n_jobs: int | None = None
    pre_dispatch: int | str | None = "2*n_jobs"
    verbose: int = 0
    error_score: float | str = math.nan

    # Whether `groups` is wanted is for the splitter to say.
    __metadata_request__fit = {"groups": UNUSED}

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        groups: Any = None,
        validation_data: tuple[Any, ...] | None = None,
        **params: Any,
    ) -> Self:
        """Search, then refit the best candidate. `X` and `y` are left as they are.

        Args:
            X: The rows.
            y: Their targets.
            groups: Each row's group, for the splitter.
            validation_data: `(X, y)` or `(X, y, sample_weight)`, to score on in place of folds.
                With metadata routing, the third item may be a dict of the scorers' arguments.
            **params: Such as `sample_weight`. They are passed on as `GridSearchCV` does.

        Returns:
            The fitted search.

        Raises:
            InputError: An argument is unusable, or no trial finished.
        """
        from ml4ray.estimators.fitting import Fitting
        from ml4ray.estimators.job import Job

        X, y, groups = indexable(X, y, groups)
        validation = None if validation_data is None else _validation(validation_data)
        job = Job.of(self, Sample(X, y, _given(params)), groups, validation, self._log)
        Fitting(self, job, validation).run_in(self.run_dir)
        return self

    def _log(self, message: str) -> None:
        if self.log_callback:
            self.log_callback(message)
        if self.verbose > 0:
            print(message)

    @available_if(can_call("predict"))
    def predict(self, X: Any) -> Any:
        """Predict with the refitted best estimator, at the tuned threshold if there is one."""
        check_is_fitted(self)
        if self.threshold_ is None:
            return self.best_estimator_.predict(writable(X))
        flags = probabilities(self.best_estimator_, X) >= self.threshold_
        return np.asarray(self.classes_)[flags.astype(int)]

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """Return the score that the search maximised, at the tuned threshold if there is one.

        `params`, such as `sample_weight`, go to the scorer, or with metadata routing as requested.
        """
        check_is_fitted(self, "best_estimator_")
        scorers = self.scorer_ if isinstance(self.scorer_, dict) else {"score": self.scorer_}
        scoring, given = Scoring(scorers, self._target), _given(params)
        sample = Sample(X, y, score_params={scoring.main: given})
        if routing_enabled():
            sample = Router(self, scorers).for_scoring(Sample(X, y, given))
        if self.threshold_ is None:
            return scoring.value(self.best_estimator_, sample)
        return value_at(scoring, self.best_estimator_, sample, self.threshold_)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return what the estimator, the scorers and the splitters request, for scikit-learn."""
        scoring = Scoring.of(self.scoring, self.refit, self.estimator, None, self._log)
        return Router(self, scoring.scorers).get_metadata_routing().add_self_request(self)


def _given(params: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if value is not None}


def _validation(data: Any) -> Sample:
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise InputError("validation_data must be (X, y) or (X, y, sample_weight).")
    X, y, extra = (*data, None)[:3]
    try:
        if isinstance(extra, Mapping):
            X, y = indexable(X, y)
            return Sample(X, y, _given(extra))
        X, y, weights = indexable(X, y, extra)
    except ValueError as error:
        raise InputError(f"validation_data: {error}") from None
    return Sample(X, y, _given({"sample_weight": weights}))
