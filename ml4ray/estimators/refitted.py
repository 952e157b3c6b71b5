"""What a search offers once it has refitted its best candidate."""

import time
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ml4ray.estimators.sample import Sample, writable


def can_call(name: str) -> Callable[[RefittedSearch], bool]:
    """Return the test of whether a search has, or will have, a refitted model with that method."""
    return lambda self: (
        bool(self.refit) and hasattr(getattr(self, "best_estimator_", self.estimator), name)
    )


def _delegated(name: str) -> Any:
    def method(self: RefittedSearch, X: Any, *arguments: Any, **options: Any) -> Any:
        check_is_fitted(self, "best_estimator_")
        return getattr(self.best_estimator_, name)(writable(X), *arguments, **options)

    method.__name__, method.__doc__ = name, f"Call `{name}` of the refitted best estimator."
    return available_if(can_call(name))(method)


class RefittedSearch(MetaEstimatorMixin, BaseEstimator):
    """A search that stands in for its `best_estimator_`."""

    estimator: Any
    refit: Any
    best_estimator_: Any
    refit_time_: float

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    decision_function = _delegated("decision_function")
    score_samples = _delegated("score_samples")
    transform = _delegated("transform")
    inverse_transform = _delegated("inverse_transform")

    @property
    def classes_(self) -> np.ndarray:
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.best_estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), deepcopy(get_tags(self.estimator))
        for name in ("classifier_tags", "regressor_tags", "input_tags", "target_tags"):
            setattr(tags, name, getattr(inner, name))
        return replace(tags, estimator_type=inner.estimator_type)


def with_params(estimator: Any, params: Mapping[str, Any]) -> Any:
    """Return an unfitted copy of the estimator, with copies of a candidate's parameters."""
    return clone(estimator).set_params(**clone(params, safe=False))


def refit_best(search: Any, params: Mapping[str, Any], sample: Sample) -> None:
    """Set a search's `best_estimator_` and `refit_time_`, by the estimator's own `fit`."""
    model, start = with_params(search.estimator, params), time.perf_counter()
    model.fit(sample.X, *([] if sample.y is None else [sample.y]), **sample.params)
    search.best_estimator_, search.refit_time_ = model, time.perf_counter() - start
