"""Pipelines whose steps may drop rows, and fitting a pipeline's steps one at a time."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import _check_method_params


@dataclass(frozen=True)
class Sample:
    """Rows with their targets, and the arguments of `fit`, some of which hold a value per row."""

    X: Any
    y: Any
    params: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.X.shape[0] if hasattr(self.X, "shape") else len(self.X)

    def take(self, rows: np.ndarray, columns: np.ndarray | None = None) -> "Sample":
        """Select rows. `columns` are for a precomputed kernel."""
        X = _safe_indexing(self.X, rows) if columns is None else self.X[np.ix_(rows, columns)]
        params = _check_method_params(self.X, self.params, indices=rows)
        return Sample(X, None if self.y is None else _safe_indexing(self.y, rows), params)

    def params_of(self, step: str, *, last: bool) -> dict[str, Any]:
        """Return `step__name` arguments, and for a pipeline's last step those with no prefix."""
        prefix = f"{step}__"
        return {
            k.removeprefix(prefix): v
            for k, v in self.params.items()
            if k.startswith(prefix) or (last and "__" not in k)
        }


class RowFilter(TransformerMixin, BaseEstimator):
    """A step that drops rows from training and scoring. At prediction every row gets an answer."""

    def keep(self, X: Any) -> np.ndarray:
        """Return a mask of the rows to keep."""
        raise NotImplementedError

    def transform(self, X: Any) -> Any:
        return X


def is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def learn(name: str, step: Any, sample: Sample) -> Sample:
    """Fit one step, and return the sample after it."""
    if is_skipped(step):
        return sample
    params = sample.params_of(name, last=False)
    if isinstance(step, RowFilter) or not hasattr(step, "fit_transform"):
        return through(step.fit(sample.X, sample.y, **params), sample)
    return replace(sample, X=step.fit_transform(sample.X, sample.y, **params))


def through(step: Any, sample: Sample) -> Sample:
    """Return the sample after a fitted step. A dropped row takes its target with it."""
    if isinstance(step, RowFilter):
        return sample.take(np.flatnonzero(step.keep(sample.X)))
    return sample if is_skipped(step) else replace(sample, X=step.transform(sample.X))


def fit_whole(estimator: Any, sample: Sample) -> Any:
    """Fit any estimator. A pipeline honours its row filters, and weighs its last step."""
    if not is_plain_pipeline(estimator):
        return estimator.fit(sample.X, *([] if sample.y is None else [sample.y]), **sample.params)
    for name, step in estimator.steps[:-1]:
        sample = learn(name, step, sample)
    name, model = estimator.steps[-1]
    fit_whole(model, replace(sample, params=sample.params_of(name, last=True)))
    return estimator


def is_plain_pipeline(estimator: Any) -> bool:
    return (
        type(estimator) is Pipeline
        and not is_skipped(estimator.steps[-1][1])
        and not estimator.transform_input
    )


class IqrFilter(RowFilter):
    """Drops rows further than `multiplier` interquartile ranges outside a column's quartiles."""

    def __init__(self, columns: list[str] | None = None, multiplier: float = 1.5) -> None:
        self.columns = columns
        self.multiplier = multiplier

    def fit(self, X: Any, y: Any = None) -> Self:
        numbers = X[self.columns] if self.columns else X.select_dtypes("number")
        first, third = numbers.quantile(0.25), numbers.quantile(0.75)
        self.low_ = first - self.multiplier * (third - first)
        self.high_ = third + self.multiplier * (third - first)
        return self

    def keep(self, X: Any) -> np.ndarray:
        numbers = X[self.low_.index]
        return ~((numbers < self.low_) | (numbers > self.high_)).any(axis=1).to_numpy()
