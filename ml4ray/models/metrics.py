"""The run's metric as an AutoGluon scorer, on which higher is always better."""

import hashlib
import inspect
import os
import re
import sys
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import cloudpickle
import numpy as np
from autogluon.core.metrics import METRICS, Scorer, make_scorer
from sklearn import metrics

from ml4ray.config import Ml4Config
from ml4ray.config.schema import Task
from ml4ray.errors import InputError, unknown

_ALIASES = {
    "logloss": "log_loss",
    "nll": "log_loss",
    "auc": "roc_auc",
    "pr_auc": "average_precision",
}
PROPER = ("log_loss", "brier")  # best for the true probabilities, which balancing distorts
RANKING = ("roc_auc", "average_precision", "gini")


@dataclass(frozen=True)
class Metric:
    scorer: Scorer
    optimum: float | None  # on the scorer's scale; None for a user's own metric

    @property
    def name(self) -> str:
        return self.scorer.name

    @property
    def sign(self) -> int:
        """Turns a score into the metric's usual value, such as a positive log loss, and back."""
        return 1 if self.scorer.greater_is_better_internal else -1

    def score(
        self,
        y: np.ndarray,
        output: np.ndarray,
        weights: np.ndarray | None = None,
        *,
        task: Task,
        threshold: float = 0.5,
    ) -> float:
        """Score a model's output: numbers, class 1's probabilities, or a column per class."""
        if self.scorer.needs_pred and task != "regression":
            output = output.argmax(axis=1) if output.ndim == 2 else (output > threshold).astype(int)
        return float(self.scorer(y, output, sample_weight=weights))


def log_loss(y: np.ndarray, proba: np.ndarray, sample_weight: np.ndarray | None = None) -> float:
    """AutoGluon's own takes no weights."""
    y, proba = np.asarray(y, dtype=int), np.asarray(proba, dtype=float)
    right = np.where(y == 1, proba, 1 - proba) if proba.ndim == 1 else proba[np.arange(len(y)), y]
    return float(np.average(-np.log(np.maximum(right, 1e-15)), weights=sample_weight))


def root_mean_squared_error(
    y: np.ndarray, predicted: np.ndarray, sample_weight: np.ndarray | None = None
) -> float:
    errors = np.asarray(y, dtype=float) - np.asarray(predicted, dtype=float)
    return float(np.sqrt(np.average(errors**2, weights=sample_weight)))


def gini(y: np.ndarray, score: np.ndarray, sample_weight: np.ndarray | None = None) -> float:
    return 2 * float(metrics.roc_auc_score(y, score, sample_weight=sample_weight)) - 1


def _known(task: Task) -> dict[str, Scorer]:
    def loss(name: str, function: Callable[..., float], **needs: bool) -> Scorer:
        return make_scorer(name, function, optimum=0, greater_is_better=False, **needs)

    known = dict(METRICS[task])
    if task == "regression":
        rmse = loss("root_mean_squared_error", root_mean_squared_error)
        return known | {"root_mean_squared_error": rmse, "rmse": rmse}
    known["log_loss"] = loss("log_loss", log_loss, needs_proba=True)
    if task == "binary":
        known["brier"] = loss("brier", metrics.brier_score_loss, needs_proba=True)
        known["gini"] = make_scorer("gini", gini, needs_threshold=True)
    return known


def _named(name: str, task: Task) -> Scorer:
    known = _known(task)
    name = _ALIASES.get(name.lower(), name.lower())
    if name in known:
        return known[name]
    fbeta = re.fullmatch(r"f(?:beta_?)?(\d+(?:[._]\d+)?)(?:_(macro|micro|weighted))?", name)
    if fbeta and task != "regression" and (fbeta[2] or task == "binary"):
        options = {"beta": float(fbeta[1].replace("_", ".")), "average": fbeta[2] or "binary"}
        return make_scorer(name, metrics.fbeta_score, needs_class=True, metric_kwargs=options)
    if any(name in others for others in METRICS.values()):
        raise InputError(f"The metric {name!r} cannot score a {task} problem.")
    raise unknown(f"{task} metric", name, known)


class Portable:
    """A user's function that pickles by value, so that it loads where their code is not."""

    def __init__(self, function: Callable[..., float]) -> None:
        self.source = None  # for the run's fingerprint: pickles differ from process to process
        with suppress(OSError, TypeError):
            self.source = hashlib.sha256(inspect.getsource(function).encode()).hexdigest()[:16]
        module = inspect.getmodule(function)
        installed = (sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"))
        own = module and not (getattr(module, "__file__", None) or "").startswith(installed)
        if own:
            cloudpickle.register_pickle_by_value(module)
        try:
            self.pickled = cloudpickle.dumps(function)
        finally:
            if own:
                cloudpickle.unregister_pickle_by_value(module)

    def __getstate__(self) -> dict[str, Any]:
        return {"pickled": self.pickled, "source": self.source}

    @cached_property
    def _function(self) -> Callable[..., float]:
        return cloudpickle.loads(self.pickled)

    def __call__(self, *args: Any, **kwargs: Any) -> float:
        return self._function(*args, **kwargs)


def _imported(path: str) -> Any:
    module, _, name = path.rpartition(":" if ":" in path else ".")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import the metric {path!r}: {error}.") from None


def _custom(function: Any, config: Ml4Config, task: Task, y: np.ndarray) -> Scorer:
    """Wrap a function. Its direction is whichever way rates right answers above wrong ones."""
    if isinstance(function, Scorer):
        scorer = cloudpickle.loads(cloudpickle.dumps(function))
        scorer._score_func = Portable(function._score_func)
        return scorer
    name = getattr(function, "__name__", "metric")
    argument = ""
    with suppress(IndexError, TypeError, ValueError):
        argument = list(inspect.signature(function).parameters)[1]
    inferred = "probabilities" if re.search("prob|score", argument) else "labels"
    proba = task != "regression" and (config.metric_input or inferred) == "probabilities"
    wrong = y[::-1] * 1.5 + 1 if task == "regression" else (y + 1) % (y.max() + 1)
    try:
        good, bad = (
            function(y, _output(labels, task) if proba else labels) for labels in (y, wrong)
        )
    except Exception as error:
        raise InputError(f"The metric {name} fails on (labels, predictions): {error!r}") from None
    if not (good > bad or good < bad):
        raise InputError(f"The metric {name} rates right and wrong predictions alike: {good!r}.")
    # Under a known name, the boosters would stop on their own metric of that name.
    name = f"custom_{name}" if name in _known(task) else name
    options = {"optimum": 0, "greater_is_better": bool(good > bad), "needs_proba": proba}
    return make_scorer(name, Portable(function), **options)


def _output(labels: np.ndarray, task: Task) -> np.ndarray:
    """Return what a model that is fairly sure of these labels would put out."""
    if task == "regression":
        return labels
    classes = int(labels.max()) + 1
    proba = 0.9 * np.eye(classes)[labels] + 0.1 / classes
    return proba[:, 1] if task == "binary" else proba


def resolve_metric(config: Ml4Config, task: Task, y: np.ndarray, *, weighted: bool) -> Metric:
    """Return the config's metric, having tried it on some of the encoded labels `y`."""
    spread = np.unique(y[:1000] if task == "regression" else y, return_index=True)[1]
    y = np.concatenate([y[:200], y[spread]])
    wanted = config.eval_metric or ("rmse" if task == "regression" else "log_loss")
    if isinstance(wanted, str) and not re.search(r":|\.[A-Za-z_]", wanted):
        scorer = _named(wanted, task)
        metric = Metric(scorer, scorer.optimum)
    else:
        function = _imported(wanted) if isinstance(wanted, str) else wanted
        metric = Metric(_custom(function, config, task, y), None)
    if weighted:
        try:
            metric.score(y, _output(y, task), np.ones(len(y)), task=task)
        except TypeError:
            raise InputError(
                f"The metric {metric.name} takes no sample_weight, so it cannot be used with the "
                f"weights in {config.engine.sample_weight!r}."
            ) from None
    return metric
