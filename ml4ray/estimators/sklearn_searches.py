"""scikit-learn's four searches, with their fits made by ml4ray.

Each inherits from the original its arguments, its choice of candidates and its fitted methods.
"""

import inspect
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from sklearn import get_config, model_selection
from sklearn.base import _fit_context, is_classifier
from sklearn.model_selection import _search, _search_successive_halving, _validation
from sklearn.utils.validation import _check_method_params, indexable

from ml4ray.errors import InputError
from ml4ray.estimators.batches import BatchRunner
from ml4ray.estimators.fold_reports import FoldReport
from ml4ray.estimators.placement import Later
from ml4ray.estimators.progress import print_fit
from ml4ray.estimators.refitted import refit_best
from ml4ray.estimators.sample import Sample
from ml4ray.splits.splitters import folds_of


class _FittedByMl4ray(_search.BaseSearchCV):
    """Replaces the `fit` of scikit-learn's base class, below any that a subclass adds."""

    @_fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, then refit the best candidate. The arguments are those of scikit-learn's `fit`.

        With `n_jobs=None` the fits are made in this process, unless you have connected a Ray or
        `RAY_ADDRESS` names one. With more jobs, a Ray is started if the search is long enough.
        """
        if getattr(self, "_skl_callbacks", None) or get_config()["array_api_dispatch"]:
            return super().fit(X, y, **params)  # neither can be sent to a worker of Ray's
        scorer, target = self._get_scorers()
        X, y = indexable(X, y)
        routed = self._get_routed_params_for_fit(_check_method_params(X, params))
        sample = Sample(X, y, dict(routed.estimator.fit), {"score": dict(routed.scorer.score)})
        cv = model_selection.check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        self._checked_cv_orig, for_splitter = cv, routed.splitter.split
        self._check_input_parameters(X, y, for_splitter)
        self.n_splits_ = cv.get_n_splits(X, y, **for_splitter)

        table = _ResultsTable(self, BatchRunner.of(self, sample, scorer), for_splitter)
        context = self._init_callback_context(max_subtasks=1)
        takes_context = "callback_ctx" in inspect.signature(self._run_search).parameters
        self._run_search(table.add, **({"callback_ctx": context} if takes_context else {}))

        scores = table.reports[0]["test_scores"]
        self.multimetric_ = isinstance(scores, dict)
        if self.multimetric_:
            self._check_refit_for_multimetric(scores)
            target = self.refit
        self._choose(table.columns, target, sample)
        self.scorer_ = scorer if scorer is self.scoring else getattr(scorer, "_scorers", scorer)
        self.cv_results_ = table.columns
        return self

    def _choose(self, columns: dict[str, Any], target: Any, sample: Sample) -> None:
        if self.multimetric_ and not self.refit:
            return  # nothing says which score is the one to be best at
        index = self.best_index_ = self._select_best_index(self.refit, target, columns)
        self.best_params_ = columns["params"][index]
        if not callable(self.refit):
            self.best_score_ = columns[f"mean_test_{target}"][index]
        if self.refit:
            refit_best(self, self.best_params_, sample)
            if hasattr(self.best_estimator_, "feature_names_in_"):
                self.feature_names_in_ = self.best_estimator_.feature_names_in_


@dataclass
class _ResultsTable:
    """The `cv_results_` of one `fit`, to which the search adds candidates a batch at a time."""

    search: _FittedByMl4ray
    runner: BatchRunner
    for_splitter: Mapping[str, Any]
    columns: dict[str, Any] = field(default_factory=dict)
    reports: list[FoldReport] = field(default_factory=list)
    _extra: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))

    def add(
        self,
        candidate_params: Iterable[dict[str, Any]],
        cv: Any = None,
        more_results: Mapping[str, Iterable[Any]] | None = None,
        callback_ctx: Any = None,
    ) -> dict[str, Any]:
        """Evaluate candidates, and return all columns so far. `_run_search` names the arguments."""
        search, sample, count = self.search, self.runner.evaluator.sample, self.search.n_splits_
        candidates, cv = list(candidate_params), cv or search._checked_cv_orig
        folds = folds_of(search.estimator, sample.X, sample.y, self.for_splitter, cv)
        if len(folds) != count:
            raise InputError(f"cv gave {len(folds)} splits, and its get_n_splits says {count}.")
        if not candidates:
            raise InputError("There is no candidate to fit: the list of parameters is empty.")
        if search.verbose > 0:
            print(f"Fitting {len(candidates)} candidates on {count} folds.")
        if search.verbose > 1:
            self.runner.on_report = partial(print_fit, folds=count, scored=search.verbose > 2)
        # Halving goes on until one candidate is left, in rounds that each take about as long.
        halves = isinstance(search, _search_successive_halving.BaseSuccessiveHalving)
        rounds = int(math.log(len(candidates), search.factor)) if halves else 0
        reports = self.runner.run(candidates, folds, Later(rounds, len(candidates) * count))
        _validation._warn_or_raise_about_fit_failures(reports, search.error_score)
        _validation._insert_error_scores(reports, search.error_score)
        self.reports += reports
        for name, values in (more_results or {}).items():
            self._extra[name] += values
        params = [*self.columns.get("params", ()), *candidates]
        self.columns = search._format_results(params, count, self.reports, self._extra)
        return self.columns


class GridSearchCV(model_selection.GridSearchCV, _FittedByMl4ray):
    """scikit-learn's `GridSearchCV`, which tries every combination of the listed values.

    >>> GridSearchCV(SVC(), {"C": [1, 10]}, n_jobs=-1).fit(X, y).best_params_
    """


class RandomizedSearchCV(model_selection.RandomizedSearchCV, _FittedByMl4ray):
    """scikit-learn's `RandomizedSearchCV`, which tries `n_iter` draws.

    >>> RandomizedSearchCV(SVC(), {"C": loguniform(0.1, 100)}, n_jobs=-1).fit(X, y).best_params_
    """


class HalvingGridSearchCV(_search_successive_halving.HalvingGridSearchCV, _FittedByMl4ray):
    """scikit-learn's `HalvingGridSearchCV`, which gives ever fewer of a grid ever more rows.

    >>> HalvingGridSearchCV(SVC(), {"C": [0.1, 1, 10, 100]}, n_jobs=-1).fit(X, y).best_params_
    """


class HalvingRandomSearchCV(_search_successive_halving.HalvingRandomSearchCV, _FittedByMl4ray):
    """scikit-learn's `HalvingRandomSearchCV`, which gives ever fewer draws ever more rows.

    >>> HalvingRandomSearchCV(SVC(), {"C": loguniform(0.1, 100)}, n_jobs=-1).fit(X, y).best_params_
    """
