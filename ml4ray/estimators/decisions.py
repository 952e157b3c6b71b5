"""Scoring a binary classifier at another cut than 0.5, and choosing that cut."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.utils.multiclass import type_of_target

from ml4ray.estimators.sample import Sample, writable
from ml4ray.estimators.scoring import Decide, Scoring, is_standard
from ml4ray.scoring.thresholds import best_cut, cross_fitted_flags


def is_binary(estimator: Any, y: Any) -> bool:
    return is_classifier(estimator) and y is not None and type_of_target(y) == "binary"


def threshold_obstacle(estimator: Any, y: Any) -> str | None:
    """Say why a decision threshold cannot be tuned, if it cannot."""
    if not is_binary(estimator, y):
        return "the problem is not binary"
    return None if hasattr(estimator, "predict_proba") else "the model gives no probabilities"


def probabilities(model: Any, X: Any) -> np.ndarray:
    """Return each row's probability of the last class, in a type that holds any cut exactly."""
    return np.asarray(model.predict_proba(writable(X)), dtype=float)[:, 1]


def flagging(proba: np.ndarray, flags: np.ndarray) -> Decide:
    """Return what makes a model predict its last class for exactly the flagged rows."""
    return lambda model, X: _Decided(model, X, proba, flags)


@dataclass(eq=False, repr=False)
class _Decided(ClassifierMixin, BaseEstimator):
    """A fitted model as a scorer sees it, with given decisions for the rows of `X`."""

    model: Any
    X: Any
    proba: np.ndarray
    flags: np.ndarray

    def predict_proba(self, X: Any) -> np.ndarray:
        if X is not self.X:
            return self.model.predict_proba(X)
        return np.column_stack([1 - self.proba, self.proba])

    def predict(self, X: Any) -> np.ndarray:
        flags = self.flags
        if X is not self.X:  # such as one group's rows: each follows the row of nearest probability
            order = np.argsort(self.proba)
            between = (self.proba[order][1:] + self.proba[order][:-1]) / 2
            flags = flags[order[np.searchsorted(between, probabilities(self.model, X))]]
        return np.asarray(self.model.classes_)[flags.astype(int)]

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        if name == "model" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.model, name)

    def __getitem__(self, step: Any) -> Any:
        return self.model[step]


def value_at(scoring: Scoring, model: Any, sample: Sample, cut: float) -> float:
    """Return the score to maximise, of a model that flags the rows at or above `cut`."""
    proba = probabilities(model, sample.X)
    return scoring.value(model, sample, flagging(proba, proba >= cut))


def scores_labels(scorer: Any) -> bool:
    """Whether a scorer may use predicted labels. Only calling a user's function can tell."""
    methods = getattr(scorer, "_response_method", "predict")
    return (methods if isinstance(methods, str) else methods[0]) == "predict"


@dataclass(frozen=True)
class Cuts:
    """Rates cuts on rows that the model which gave `proba` was not fitted on."""

    scoring: Scoring
    model: Any
    sample: Sample
    proba: np.ndarray

    @cached_property
    def matter(self) -> bool:
        """Whether the score to maximise depends on the cut."""
        if is_standard(self._scorer):
            return scores_labels(self._scorer)
        everything, last = np.arange(len(self.proba)), self._last
        tries = last, ~last, np.zeros_like(last), np.ones_like(last)
        return len(np.unique([self._rate(everything, flags) for flags in tries])) > 1

    def best(self) -> float:
        """Return the cut at or above which to predict the last class.

        Where the score does not depend on the cut, balanced accuracy chooses it.
        """
        rate = self._rate if self.matter else self._balanced_accuracy
        cut = best_cut(self._last, self.proba, partial(rate, np.arange(len(self.proba))))
        # `best_cut` flags the rows above its cut, and probabilities such as 0.5 may equal it.
        return float(np.nextafter(cut, 2)) if (self.proba == cut).any() else cut

    def cross_fitted(self) -> Decide | None:
        """Return the decisions of cuts that are each chosen on other rows than they decide.

        None stands for the model's own: no cut matters, or a class has no second row to choose on.
        """
        if np.bincount(self._last, minlength=2).min() < 2 or not self.matter:
            return None
        return flagging(self.proba, cross_fitted_flags(self._last, self.proba, self._rate))

    @property
    def _scorer(self) -> Any:
        return self.scoring.scorers[self.scoring.main]

    @property
    def _params(self) -> dict[str, Any]:
        return self.sample.score_params.get(self.scoring.main, {})

    @cached_property
    def _last(self) -> np.ndarray:
        return np.ravel(self.sample.y) == self.model.classes_[1]

    def _rate(self, rows: np.ndarray, flags: np.ndarray) -> float:
        scorer = self._scorer
        metric = getattr(scorer, "_score_func", None)
        counts = getattr(metric, "__module__", "") == "sklearn.metrics._classification"
        if metric and counts and self._params.keys() <= {"sample_weight"}:
            y, predicted, weights = self._confusion(rows, flags)
            return scorer._sign * metric(y, predicted, **scorer._kwargs, sample_weight=weights)
        # scikit-learn's scorers only hand X to the model, so they are spared its copies.
        sample = Sample(self.sample.X, self.sample.y, score_params=self.sample.score_params)
        sample = replace(sample, X=self.proba) if is_standard(scorer) else sample
        return self.scoring.value(self.model, sample.take(rows), flagging(self.proba[rows], flags))

    def _balanced_accuracy(self, rows: np.ndarray, flags: np.ndarray) -> float:
        y, predicted, weights = self._confusion(rows, flags)
        return metrics.balanced_accuracy_score(y, predicted, sample_weight=weights)

    def _confusion(self, rows: np.ndarray, flags: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the confusion matrix as up to four weighted rows, which are quick to score."""
        cells, weights = 2 * self._last[rows] + flags, self._params.get("sample_weight")
        totals = np.bincount(cells, None if weights is None else np.asarray(weights)[rows])
        filled, classes = np.flatnonzero(np.bincount(cells)), np.asarray(self.model.classes_)
        return classes[filled // 2], classes[filled % 2], totals[filled]
