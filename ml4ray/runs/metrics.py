"""The usual metrics of a set of predictions, side by side."""

import math
from contextlib import suppress

import numpy as np
from sklearn import metrics

from ml4ray.quiet import quiet


def standard_metrics(
    y: np.ndarray, predicted: np.ndarray, proba: np.ndarray | None, classes: int
) -> dict[str, float]:
    """Take classes as codes, with the positive one last. Undefined metrics are left out."""
    if not classes:
        scorers = {
            "rmse": metrics.root_mean_squared_error,
            "mae": metrics.mean_absolute_error,
            "r2": metrics.r2_score,
        }
        return {name: float(scorer(y, predicted)) for name, scorer in scorers.items()}
    average, labels = "binary" if classes == 2 else "weighted", np.arange(classes)
    with quiet():
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            y, predicted, average=average
        )
        found = {
            "accuracy": metrics.accuracy_score(y, predicted),
            "f1": f1,
            "precision": precision,
            "recall": recall,
        }
        if proba is not None:
            with suppress(ValueError):
                found["log_loss"] = metrics.log_loss(y, proba, labels=labels)
                score = proba[:, 1] if classes == 2 else proba
                found["roc_auc"] = metrics.roc_auc_score(
                    y, score, multi_class="ovr", average="weighted"
                )
                found["pr_auc"] = metrics.average_precision_score(y, score, average="weighted")
    return {name: float(value) for name, value in found.items() if math.isfinite(value)}
