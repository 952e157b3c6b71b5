"""Scorers by name, and the decision threshold."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.multiclass import type_of_target

from ml4ray.errors import InputError, unknown

_ALIASES = {
    "mse": "neg_mean_squared_error",
    "rmse": "neg_root_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "log_loss": "neg_log_loss",
    "pr_auc": "average_precision",
}
_ABOUT_ONE_CLASS = ("f1", "precision", "recall", "jaccard", "average_precision")
MAX_CUTS = 200


def make_scorers(
    scoring: Any, estimator: Any, y: Any, log: Callable[[str], None]
) -> dict[str, Any]:
    """Return the scorers by name. A single one is called "score"."""
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in sorted(scoring)}
    named = scoring if isinstance(scoring, Mapping) else {"score": scoring}
    return {
        name: _named(scorer, estimator, y, log)
        if isinstance(scorer, str)
        else metrics.check_scoring(estimator, scorer)
        for name, scorer in named.items()
    }


def _named(name: str, estimator: Any, y: Any, log: Callable[[str], None]) -> Any:
    full = _ALIASES.get(name, name)
    if full not in metrics.get_scorer_names():
        raise unknown("metric", name, [*metrics.get_scorer_names(), *_ALIASES])
    scorer = metrics.get_scorer(full)
    if is_regressor(estimator) and scorer._score_func.__module__.endswith(
        ("_classification", "_ranking")
    ):
        raise InputError(f"The metric {name!r} scores classes, and the model is a regressor.")
    kind = type_of_target(y) if is_classifier(estimator) and y is not None else None
    if kind == "binary" and full in _ABOUT_ONE_CLASS:
        scorer._kwargs["pos_label"] = np.unique(y)[-1]
    elif kind == "multiclass" and full in (*_ABOUT_ONE_CLASS[:-1], "roc_auc"):
        weighted = "roc_auc_ovr_weighted" if full == "roc_auc" else f"{full}_weighted"
        log(f"There are several classes, so {name} is scored as {weighted}.")
        return metrics.get_scorer(weighted)
    return scorer


def threshold_obstacle(estimator: Any, y: Any) -> str | None:
    """Say why a decision threshold cannot be tuned, if it cannot."""
    if not is_classifier(estimator) or type_of_target(y) != "binary":
        return "the problem is not binary"
    return None if hasattr(estimator, "predict_proba") else "the model gives no probabilities"


def label_score(scorer: Any) -> Callable[..., float]:
    """Return the scorer's own metric if it scores labels, and else balanced accuracy."""
    if getattr(scorer, "_response_method", None) == "predict":
        return lambda y, labels: scorer._sign * scorer._score_func(y, labels, **scorer._kwargs)
    return metrics.balanced_accuracy_score


def best_threshold(y: np.ndarray, proba: np.ndarray, scorer: Any) -> float:
    classes, score = np.unique(y), label_score(scorer)
    cuts = {0.5, *np.quantile(proba, np.linspace(0, 1, MAX_CUTS), method="lower").tolist()}
    mildest_first = sorted(cuts, key=lambda cut: abs(cut - 0.5))
    return max(mildest_first, key=lambda cut: score(y, classes[(proba >= cut).astype(int)]))
