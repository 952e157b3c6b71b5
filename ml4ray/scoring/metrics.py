"""The run's metric as an AutoGluon scorer, on which higher is always better."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pandas as pd
from autogluon.core.metrics import METRICS, Scorer, make_scorer
from sklearn import metrics

from ml4ray.config import Ml4Config
from ml4ray.config.schema import Task
from ml4ray.errors import InputError, unknown
from ml4ray.host.own_code import imported
from ml4ray.internals.autogluon import function_of
from ml4ray.scoring.losses import Loss, deviance
from ml4ray.scoring.own_metrics import own_scorer, sure_output
from ml4ray.scoring.thresholds import DEFAULT_CUT

_ALIASES = {
    "logloss": "log_loss",
    "nll": "log_loss",
    "auc": "roc_auc",
    "pr_auc": "average_precision",
}
_DEVIANCES = ("poisson_deviance", "tweedie_deviance", "gamma_deviance")
_LOSSES = {"mean_absolute_error": Loss("absolute"), "root_mean_squared_log_error": Loss("log")}
# The loss that fits each of scikit-learn's functions, where it is given as the user's own metric.
_FUNCTION_LOSSES = {
    metrics.mean_absolute_error: Loss("absolute"),
    metrics.mean_squared_log_error: Loss("log"),
    metrics.root_mean_squared_log_error: Loss("log"),
    metrics.mean_poisson_deviance: Loss("poisson", 1),
    metrics.mean_gamma_deviance: Loss("gamma", 2),
}
PROPER = ("log_loss", "brier")  # best for the true probabilities, which balancing distorts
RANKING = ("roc_auc", "average_precision", "gini")
# Any cut that flags everything, or almost nothing, would be the best for these.
ONE_SIDED = ("precision", "recall")


@dataclass(frozen=True)
class Metric:
    """How a run scores predictions, in the user's units."""

    scorer: Scorer
    optimum: float | None  # on the scorer's scale; None for a user's own metric
    tunes_cut: bool = False  # whether a binary model ships with a cut chosen for this metric
    floor: float = -np.inf  # the lowest prediction that a regression metric can score
    loss: Loss | None = None  # that the boosters train on for it, if not their usual one

    @property
    def name(self) -> str:
        return self.scorer.name

    @property
    def sign(self) -> int:
        """Turns a score into the metric's usual value, such as a positive log loss, and back."""
        return 1 if self.scorer.greater_is_better_internal else -1

    def score(
        self, y: np.ndarray, output: np.ndarray, weights: np.ndarray | None = None, *, task: Task
    ) -> float:
        """Score a model's output: numbers, class 1's probabilities, or a column per class."""
        if self.loss and self.loss.levels:
            return -self.loss(y, output, weights)
        if self.scorer.needs_pred and task != "regression":
            output = (
                output.argmax(axis=1) if output.ndim == 2 else (output > DEFAULT_CUT).astype(int)
            )
        return float(self.scorer(y, output, sample_weight=weights))

    def of_flags(
        self, y: np.ndarray, weights: np.ndarray | None
    ) -> Callable[[np.ndarray | slice, np.ndarray], float]:
        """Return a function that scores the flags of some of these rows, given by position."""

        def score(rows: np.ndarray | slice, flags: np.ndarray) -> float:
            own = None if weights is None else weights[rows]
            return self.score(y[rows], flags, own, task="binary")

        return score


def log_loss(y: np.ndarray, proba: np.ndarray, sample_weight: np.ndarray | None = None) -> float:
    """Return the mean log loss. Unlike AutoGluon's own, it takes weights."""
    y, proba = np.asarray(y, dtype=int), np.asarray(proba, dtype=float)
    right = np.where(y == 1, proba, 1 - proba) if proba.ndim == 1 else proba[np.arange(len(y)), y]
    return float(np.average(-np.log(np.maximum(right, 1e-15)), weights=sample_weight))


LOG_LOSS = make_scorer("log_loss", log_loss, optimum=0, greater_is_better=False, needs_proba=True)


def root_mean_squared_error(
    y: np.ndarray, predicted: np.ndarray, sample_weight: np.ndarray | None = None
) -> float:
    errors = np.asarray(y, dtype=float) - np.asarray(predicted, dtype=float)
    return float(np.sqrt(np.average(errors**2, weights=sample_weight)))


def root_mean_squared_log_error(
    y: np.ndarray, predicted: np.ndarray, sample_weight: np.ndarray | None = None
) -> float:
    if min(np.min(y), np.min(predicted)) < 0:
        raise ValueError("it takes no negative values")
    return root_mean_squared_error(np.log1p(y), np.log1p(predicted), sample_weight)


def f_beta(
    y: np.ndarray, flags: np.ndarray, sample_weight: np.ndarray | None = None, beta: float = 1
) -> float:
    """A binary F score. scikit-learn's takes too long to be tried at many cuts in each trial."""
    _, false_alarms, misses, hits = _confusion(y, flags, sample_weight)
    return hits and float(hits / (hits + (false_alarms + beta**2 * misses) / (1 + beta**2)))


def accuracy(y: np.ndarray, flags: np.ndarray, sample_weight: np.ndarray | None = None) -> float:
    return float(np.average(np.asarray(y) == np.asarray(flags), weights=sample_weight))


def balanced_accuracy(
    y: np.ndarray, predicted: np.ndarray, sample_weight: np.ndarray | None = None
) -> float:
    """The mean recall of the classes that are present. Unlike AutoGluon's own, it takes weights."""
    codes, weights = (
        pd.factorize(np.asarray(y))[0],
        np.ones(len(y)) if sample_weight is None else sample_weight,
    )
    right = np.bincount(codes, weights * (np.asarray(y) == np.asarray(predicted)))
    total = np.bincount(codes, weights)
    return float(np.mean(right[total > 0] / total[total > 0]))


def _confusion(y: np.ndarray, flags: np.ndarray, weights: np.ndarray | None) -> list[float]:
    cells = 2 * np.asarray(y, dtype=int) + np.asarray(flags, dtype=int)
    return np.bincount(cells, weights, minlength=4).astype(float).tolist()


def gini(y: np.ndarray, score: np.ndarray, sample_weight: np.ndarray | None = None) -> float:
    return 2 * float(metrics.roc_auc_score(y, score, sample_weight=sample_weight)) - 1


def _as_loss(name: str, function: Callable[..., float], **needs: bool) -> Scorer:
    return make_scorer(name, function, optimum=0, greater_is_better=False, **needs)


def _known(task: Task) -> dict[str, Scorer]:
    """Return the metrics that can be named for a task: AutoGluon's, with ours over them."""
    known = dict(METRICS[task])
    if task == "regression":
        rmse = _as_loss("root_mean_squared_error", root_mean_squared_error)
        rmsle = _as_loss("root_mean_squared_log_error", root_mean_squared_log_error)
        return known | {rmse.name: rmse, "rmse": rmse, rmsle.name: rmsle, "rmsle": rmsle}
    known["log_loss"] = LOG_LOSS
    known["balanced_accuracy"] = make_scorer(
        "balanced_accuracy", balanced_accuracy, needs_class=True
    )
    if task == "binary":
        known["brier"] = _as_loss("brier", metrics.brier_score_loss, needs_proba=True)
        known["accuracy"] = known["acc"] = make_scorer("accuracy", accuracy, needs_class=True)
        known["f1"] = make_scorer("f1", f_beta, needs_class=True)
        known["gini"] = make_scorer("gini", gini, needs_threshold=True)
    return known


def _named(name: str, task: Task) -> Scorer:
    known = _known(task)
    name = _ALIASES.get(name.lower(), name.lower())
    if name in known:
        return known[name]
    if found := deviance(name):
        if task == "regression":
            return _as_loss(*found)
        raise InputError(f"The metric {name!r} cannot score a {task} problem.")
    if "pinball" in name:
        raise InputError(f"The metric {name!r} scores quantiles: set problem_type=quantile.")
    fbeta = re.fullmatch(r"f(?:beta_?)?(\d+(?:[._]\d+)?)(?:_(macro|micro|weighted))?", name)
    if fbeta and task != "regression" and (fbeta[2] or task == "binary"):
        options: dict[str, float | str] = {"beta": float(fbeta[1].replace("_", "."))}
        options |= {"average": fbeta[2]} if fbeta[2] else {}
        function = metrics.fbeta_score if fbeta[2] else f_beta
        return make_scorer(name, function, needs_class=True, metric_kwargs=options)
    if any(name in _known(other) for other in get_args(Task)):
        raise InputError(f"The metric {name!r} cannot score a {task} problem.")
    raise unknown(f"{task} metric", name, [*known, *(_DEVIANCES if task == "regression" else ())])


def resolve_metric(config: Ml4Config, task: Task, y: np.ndarray, *, weighted: bool) -> Metric:
    """Return the config's metric, having tried it on some of the encoded labels `y`."""
    if config.levels:
        return _pinball(config, y)
    y = np.append(y[:200], [y.min(), y.max()] if task == "regression" else np.unique(y))
    wanted = config.eval_metric or ("rmse" if task == "regression" else "log_loss")
    if isinstance(wanted, str) and not re.search(r":|\.[A-Za-z_]", wanted):
        scorer = _named(wanted, task)
        function = function_of(scorer)
        loss = function if isinstance(function, Loss) else _LOSSES.get(scorer.name)
        metric = Metric(scorer, scorer.optimum, loss=loss)
    else:
        function = imported(wanted, "metric") if isinstance(wanted, str) else wanted
        loss = next((loss for known, loss in _FUNCTION_LOSSES.items() if known is function), None)
        metric = Metric(own_scorer(function, config, task, y, _known(task)), None, loss=loss)
    if task == "regression":
        metric = replace(metric, floor=_floor(metric, y))
    elif task == "binary" and config.engine.tune_threshold and metric.scorer.needs_pred:
        metric = replace(metric, tunes_cut=metric.name.removesuffix("_score") not in ONE_SIDED)
    if weighted:
        output = np.maximum(y, metric.floor) if task == "regression" else sure_output(y, task)
        try:
            metric.score(y, output, np.ones(len(y)), task=task)
        except TypeError:
            raise InputError(
                f"The metric {metric.name} takes no sample_weight, so it cannot be used with the "
                f"weights in {config.engine.sample_weight!r}."
            ) from None
    return metric


def _pinball(config: Ml4Config, y: np.ndarray) -> Metric:
    """Return a quantile problem's metric. If no label is negative, no quantile will be."""
    if config.eval_metric not in (None, "pinball", "pinball_loss"):
        raise InputError("A quantile problem is scored by pinball_loss. Clear eval_metric.")
    loss = Loss("pinball", levels=config.levels)
    scorer = _as_loss("pinball_loss", loss, needs_quantile=True)
    return Metric(scorer, 0, floor=0 if y.min() >= 0 else -np.inf, loss=loss)


def check_labels(metric: Metric, y: np.ndarray, what: str) -> None:
    """Raise an InputError unless a regression's metric can score these labels too."""
    if len(y) > 1 and metric.floor > -np.inf:
        _floor(metric, np.array([y.min(), y.max(), y.max()]), what)


def _floor(metric: Metric, y: np.ndarray, what: str = "labels") -> float:
    """Find the lowest prediction that a metric can score: any, zero, or a little above zero."""
    size, reason = np.abs(y).mean(), "its value is not finite"
    for floor, tried in ((-np.inf, -2 - 10 * size), (0, 0), (1e-6 * size, 1e-6 * size)):
        try:
            if np.isfinite(metric.score(y, np.append(y[1:] + size, tried), task="regression")):
                return floor
        except (ValueError, ZeroDivisionError) as error:
            reason = str(error).rstrip(".")
    raise InputError(
        f"The metric {metric.name} cannot score {what} from {y.min():g} to {y.max():g}: {reason}."
    )
