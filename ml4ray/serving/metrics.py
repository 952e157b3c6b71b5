"""The usual metrics of a set of predictions, side by side."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics

from ml4ray.host.quiet import quiet
from ml4ray.serving.outputs import normalised


def standard_metrics(
    y: np.ndarray,
    predicted: np.ndarray,
    proba: np.ndarray | None,
    classes: int,
    weights: np.ndarray | None = None,
) -> dict[str, float]:
    """Return the usual metrics that are defined. Classes are codes, with the positive one last."""
    found, weighted = {}, {"sample_weight": weights}
    with quiet():
        if not classes:
            predicted = np.asarray(predicted, dtype="float64")
            found["rmse"] = metrics.root_mean_squared_error(y, predicted, **weighted)
            found["mae"] = metrics.mean_absolute_error(y, predicted, **weighted)
            return defined(found | {"r2": metrics.r2_score(y, predicted, **weighted)})
        averaged = {"average": "binary" if classes == 2 else "weighted", **weighted}
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(y, predicted, **averaged)
        found["accuracy"] = metrics.accuracy_score(y, predicted, **weighted)
        found |= {"f1": f1, "precision": precision, "recall": recall}
        if proba is not None:
            proba, averaged = normalised(proba), {"average": "weighted", **weighted}
            score = proba[:, 1] if classes == 2 else proba
            with suppress(ValueError):
                found["log_loss"] = metrics.log_loss(y, proba, labels=range(classes), **weighted)
                found["roc_auc"] = metrics.roc_auc_score(y, score, multi_class="ovr", **averaged)
                found["pr_auc"] = metrics.average_precision_score(y, score, **averaged)
    return defined(found)


def recipe_metrics(search: Any, X: pd.DataFrame, y: np.ndarray, classes: int) -> dict[str, float]:
    """Return the usual metrics of a recipe's fitted SearchCV, and the one that it searched by.

    That one has its usual sign, so `mse` is positive and `neg_mean_squared_error` negative.
    """
    proba = search.predict_proba(X) if classes and hasattr(search, "predict_proba") else None
    found = standard_metrics(y, search.predict(X), proba, classes)
    sign = 1 if search.scoring.startswith("neg_") else search.scorer_._sign
    with quiet(), suppress(ValueError):
        found |= defined({search.scoring: sign * search.score(X, y)})
    return found


def defined(values: dict[str, float]) -> dict[str, float]:
    """Return the metrics that have a finite value."""
    return {name: float(value) for name, value in values.items() if math.isfinite(value)}
