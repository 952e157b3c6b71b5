"""What each kind of model puts out for typed rows, as arrays."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from autogluon.tabular import TabularPredictor


def predictor_output(
    predictor: TabularPredictor, X: pd.DataFrame, classes: Sequence[Any]
) -> np.ndarray:
    """Return a number per row, or a column of probabilities for each of `classes`."""
    if not classes:
        return predictor.predict(X).to_numpy()
    proba = predictor.predict_proba(X)
    return proba.to_numpy()[:, [list(proba.columns).index(label) for label in classes]]


def estimator_output(estimator: Any, X: pd.DataFrame) -> np.ndarray:
    """Return an estimator's finest output: probabilities, else margins, else predictions."""
    methods = ("predict_proba", "decision_function", "predict")
    return np.asarray(getattr(estimator, next(m for m in methods if hasattr(estimator, m)))(X))


def normalised(proba: np.ndarray) -> np.ndarray:
    """Return probabilities as float64, each row summing to one at that precision.

    Of two classes the second keeps its value, which is the one that a cut is applied to.
    """
    proba = proba.astype("float64")
    if proba.shape[1] == 2:
        return np.column_stack([1 - proba[:, 1], proba[:, 1]])
    return proba / proba.sum(axis=1, keepdims=True)
