"""Pipelines whose steps may drop rows, and fitting a pipeline's steps one at a time."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline

from ml4ray.estimators.routing import step_arguments
from ml4ray.estimators.sample import Sample, writable


class RowFilter(TransformerMixin, BaseEstimator):
    """A step that drops rows from training and scoring. At prediction every row gets an answer."""

    def keep(self, X: Any) -> np.ndarray:
        """Return a mask of the rows to keep."""
        raise NotImplementedError

    def transform(self, X: Any) -> Any:
        return X


def is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def learn(pipeline: Pipeline, name: str, sample: Sample) -> Sample:
    """Fit one of a pipeline's first steps, and return the sample after it."""
    if is_skipped(step := pipeline.named_steps[name]):
        return sample
    X, y, params = sample.for_fit()
    method = "fit_transform" if hasattr(step, "fit_transform") else "fit"
    own = step_arguments(pipeline, name, method, params)
    if isinstance(step, RowFilter):
        return through(step.fit(X, y, **own), sample)
    if method == "fit_transform":
        return replace(sample, X=step.fit_transform(X, y, **own))
    step.fit(X, y, **own)
    own = step_arguments(pipeline, name, "transform", params)
    return replace(sample, X=step.transform(X, **own))


def through(step: Any, sample: Sample) -> Sample:
    """Return the sample after a fitted step. A dropped row takes its target with it."""
    if isinstance(step, RowFilter):
        return sample.take(np.flatnonzero(step.keep(sample.X)))
    return sample if is_skipped(step) else replace(sample, X=step.transform(writable(sample.X)))


def for_last_step(pipeline: Pipeline, sample: Sample) -> Sample:
    """Return the sample with only those arguments of `fit` that are the last step's."""
    name = pipeline.steps[-1][0]
    return replace(sample, params=step_arguments(pipeline, name, "fit", sample.params))


def fit_whole(estimator: Any, sample: Sample) -> Any:
    """Fit any estimator on a copy of the sample. A pipeline honours its row filters."""
    if not is_plain_pipeline(estimator):
        X, y, params = sample.for_fit()
        estimator.fit(X, *([] if y is None else [y]), **params)
        return estimator
    for name, _ in estimator.steps[:-1]:
        sample = learn(estimator, name, sample)
    fit_whole(estimator.steps[-1][1], for_last_step(estimator, sample))
    return estimator


def is_plain_pipeline(estimator: Any) -> bool:
    """Whether a pipeline can be fitted one step at a time."""
    if type(estimator) is not Pipeline:
        return False
    return not is_skipped(estimator.steps[-1][1]) and not estimator.transform_input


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
