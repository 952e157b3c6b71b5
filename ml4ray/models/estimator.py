"""The family of a user's scikit-learn estimator."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils import get_tags

from ml4ray.config.carried_code import CarriedCode
from ml4ray.config.own_estimator import last_step, new_estimator
from ml4ray.models.family import Family

CALIBRATION_FOLDS = 3
THREAD_PARAMETER = "n_jobs"


class Estimator(Family):
    """Fits the estimator that its class's `code` makes, seeded and on one thread."""

    code: ClassVar[CarriedCode]

    def train(self, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> None:
        estimator = new_estimator(self.code.value, self.problem_type)
        estimator.set_params(**self.params)
        for name, value in estimator.get_params().items():
            if name.rpartition("__")[2] == THREAD_PARAMETER:
                estimator.set_params(**{name: 1})
            elif name.rpartition("__")[2] == "random_state" and value is None:
                estimator.set_params(**{name: self.seed})
        if get_tags(estimator).input_tags.positive_only and not self.frame:
            estimator = make_pipeline(MinMaxScaler(clip=True), estimator)
        if self.problem_type == "regression" or hasattr(estimator, "predict_proba"):
            self.model = _fitted(estimator, X, y, sample_weight)
        else:
            self.model = Calibrated(estimator, X, y, sample_weight, self.seed)


def _fitted(estimator: Any, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Any:
    given = {} if weights is None else {f"{last_step(estimator)[0]}sample_weight": weights}
    estimator.fit(X, y, **given)
    return estimator


class Calibrated:
    """A fitted classifier that has only scores or labels, with probabilities learnt from those.

    They are learnt on rows that the scoring model has not seen. Unlike scikit-learn's calibration,
    this takes classes of fewer rows than folds: their rows train every fold.
    """

    def __init__(
        self, estimator: Any, X: Any, y: np.ndarray, weights: np.ndarray | None, seed: int
    ) -> None:
        self._classes = np.unique(y)
        self.estimator = _fitted(clone(estimator), X.copy(), y, weights)
        folds = np.full(len(y), -1)
        shuffled = np.random.default_rng(seed).permutation(len(y))
        by_class = shuffled[np.argsort(y[shuffled], kind="stable")]
        common = by_class[np.bincount(y)[y[by_class]] >= CALIBRATION_FOLDS]
        folds[common] = np.arange(len(common)) % CALIBRATION_FOLDS
        scored = [(self.estimator, folds < 0)]
        for fold in range(CALIBRATION_FOLDS if len(common) else 0):
            train = folds != fold
            part = None if weights is None else weights[train]
            scored.append((_fitted(clone(estimator), X[train], y[train], part), ~train))
        scores = np.vstack([self._scores(model, X[rows]) for model, rows in scored if rows.any()])
        order = np.concatenate([np.flatnonzero(rows) for _, rows in scored])
        link = make_pipeline(StandardScaler(), LogisticRegression(C=10, max_iter=500))
        self._link = _fitted(link, scores, y[order], None if weights is None else weights[order])

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._link.predict_proba(self._scores(self.estimator, X))

    def _scores(self, model: Any, X: Any) -> np.ndarray:
        if hasattr(model, "decision_function"):
            return np.reshape(model.decision_function(X), (len(X), -1))
        return (np.reshape(model.predict(X), (-1, 1)) == self._classes).astype(float)
