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
    """Take classes as codes, with the positive one last. Undefined metrics are left out."""
    weighted = {"sample_weight": weights}
    if not classes:
        scorers = {
            "rmse": metrics.root_mean_squared_error,
            "mae": metrics.mean_absolute_error,
            "r2": metrics.r2_score,
        }
        predicted = np.asarray(predicted, dtype="float64")
        with quiet():
            return defined({name: f(y, predicted, **weighted) for name, f in scorers.items()})
    average, labels = "binary" if classes == 2 else "weighted", np.arange(classes)
    with quiet():
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            y, predicted, average=average, **weighted
        )
        found = {
            "accuracy": metrics.accuracy_score(y, predicted, **weighted),
            "f1": f1,
            "precision": precision,
            "recall": recall,
        }
        if proba is not None:
            proba = normalised(proba)
            with suppress(ValueError):
                found["log_loss"] = metrics.log_loss(y, proba, labels=labels, **weighted)
                score = proba[:, 1] if classes == 2 else proba
                found["roc_auc"] = metrics.roc_auc_score(
                    y, score, multi_class="ovr", average="weighted", **weighted
                )
                found["pr_auc"] = metrics.average_precision_score(
                    y, score, average="weighted", **weighted
                )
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
