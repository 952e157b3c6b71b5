"""Looking at a scikit-learn estimator while it trains, for those that allow it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier

from ml4ray.models.parameter_names import library_of

ROUNDS_PER_STEP = 10
# Steps grow geometrically, so that looking costs little, and include every power of three.
STEPS = sorted(factor * 3**power for factor in (1, 2) for power in range(9))
MAX_PROBE_EPOCHS = 9
Look = Callable[[int, Any], None]  # takes a step, and the model so far; may raise to end the fit
Rows = Callable[[], tuple[Any, Any, dict[str, Any]]]  # gives a new copy of X, y and fit's arguments


def _library(estimator: Any) -> str | None:
    """Name the library of a booster whose rounds can be watched."""
    library = library_of(estimator)
    return None if library == "catboost" else library


def unit_of(
    estimator: Any, searched: Mapping[str, Collection[Any]]
) -> Literal["round", "epoch"] | None:
    """Return what a fit can be stopped after. `searched` holds the values that are listed."""
    params = estimator.get_params(deep=False)

    def possible(name: str) -> Collection[Any]:
        return searched.get(name, [params.get(name)])

    if _library(estimator):
        plain = not any(map(callable, possible("objective")))
        trees = "gblinear" not in possible("booster") and "RF" not in type(estimator).__name__
        return "round" if plain and trees and params.get("n_estimators", 0) != 1 else None
    fixed_epochs = "max_iter" not in searched and (params.get("max_iter") or 0) > 1
    suits = not any(possible("early_stopping")) and "balanced" not in possible("class_weight")
    incremental = hasattr(estimator, "partial_fit") and "lbfgs" not in possible("solver")
    return "epoch" if fixed_epochs and suits and incremental else None


def fit_watched(estimator: Any, rows: Rows, look: Look) -> int | None:
    """Fit as usual, calling `look` at the steps late enough to tell and early enough to pay.

    Returns the step at which a booster ends.
    """
    library = _library(estimator)
    X, y, params = rows()
    if not library:
        for step, probe in _epochs(clone(estimator), rows):
            look(step, probe)
        estimator.fit(X, y, **params)
        return None
    last = estimator.n_estimators or 100
    classes = np.unique(y) if is_classifier(estimator) else None

    def after(rounds: int, predict: Callable[[Any], np.ndarray]) -> None:
        step, rest = divmod(rounds, ROUNDS_PER_STEP)
        if not rest and step in STEPS and last / 12 <= rounds <= last * 3 / 4:
            look(step, _Regressor(predict) if classes is None else _Classifier(predict, classes))

    if library == "lightgbm":

        def callback(env: Any) -> None:
            after(env.iteration + 1, lambda new: env.model.predict(new, num_threads=1))

        estimator.fit(X, y, **{**params, "callbacks": [*params.get("callbacks", ()), callback]})
        return last // ROUNDS_PER_STEP
    from xgboost.callback import TrainingCallback

    class Callback(TrainingCallback):
        def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
            after(epoch + 1, model.inplace_predict)
            return False

    estimator.callbacks = [*(estimator.callbacks or ()), Callback()]
    estimator.fit(X, y, **params)
    return last // ROUNDS_PER_STEP


def _epochs(probe: Any, rows: Rows) -> Iterator[tuple[int, Any]]:
    """Train a copy for a few epochs. A survivor is then fitted whole, as the winner will be."""
    for epoch in range(1, min(probe.max_iter, MAX_PROBE_EPOCHS + 1)):
        X, y, params = rows()
        classes = {"classes": np.unique(y)} if is_classifier(probe) else {}
        probe.partial_fit(X, y, **classes, **params)
        if epoch in STEPS:
            yield epoch, probe


@dataclass
class _Regressor(RegressorMixin, BaseEstimator):
    """A booster in training, as a scorer expects to see it."""

    output: Callable[[Any], np.ndarray]

    def predict(self, X: Any) -> np.ndarray:
        return self.output(X)


@dataclass
class _Classifier(ClassifierMixin, BaseEstimator):
    output: Callable[[Any], np.ndarray]
    classes_: np.ndarray

    def predict_proba(self, X: Any) -> np.ndarray:
        proba = self.output(X)
        return np.column_stack([1 - proba, proba]) if proba.ndim == 1 else proba

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def on_one_thread(estimator: Any) -> None:
    """Hold a model that would take every core to the one that its task reserved."""
    unset = (None, -1) if _library(estimator) else (-1,)
    if getattr(estimator, "n_jobs", 1) in unset:
        estimator.n_jobs = 1
    if library_of(estimator) == "catboost":
        estimator.set_params(thread_count=1)
