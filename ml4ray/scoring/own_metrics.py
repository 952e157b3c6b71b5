"""A user's own function as a scorer, with its code kept for where it is not installed."""

import hashlib
import inspect
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
from autogluon.core.metrics import Scorer, make_scorer

from ml4ray.config import Ml4Config
from ml4ray.config.schema import Task
from ml4ray.errors import InputError
from ml4ray.host.own_code import pickled_by_value
from ml4ray.internals.autogluon import function_of, with_function


class Portable:
    """A user's function that pickles by value, so that it loads where their code is not."""

    def __init__(self, function: Callable[..., float]) -> None:
        self.source = None  # for the run's fingerprint: pickles differ from process to process
        with suppress(OSError, TypeError):
            self.source = hashlib.sha256(inspect.getsource(function).encode()).hexdigest()[:16]
        self.pickled = pickled_by_value(function)

    def __getstate__(self) -> dict[str, Any]:
        return {"pickled": self.pickled, "source": self.source}

    @cached_property
    def _function(self) -> Callable[..., float]:
        return cloudpickle.loads(self.pickled)

    @cached_property
    def _requires_weights(self) -> bool:
        with suppress(KeyError, TypeError, ValueError):
            weights = inspect.signature(self._function).parameters["sample_weight"]
            return weights.default is weights.empty
        return False

    def __call__(self, y: np.ndarray, output: np.ndarray, **kwargs: Any) -> float:
        if self._requires_weights:
            kwargs.setdefault("sample_weight", np.ones(len(y)))
        return self._function(y, output, **kwargs)


def own_scorer(
    function: Any, config: Ml4Config, task: Task, y: np.ndarray, taken: Collection[str]
) -> Scorer:
    """Wrap a function. Its direction is whichever way rates right answers above wrong ones."""
    if isinstance(function, Scorer):
        return with_function(function, Portable(function_of(function)))
    name = getattr(function, "__name__", "metric")
    argument = ""
    with suppress(IndexError, TypeError, ValueError):
        argument = list(inspect.signature(function).parameters)[1]
    inferred = "probabilities" if re.search("prob|score", argument) else "labels"
    proba = task != "regression" and (config.metric_input or inferred) == "probabilities"
    right, wrong, portable = y, (y + 1) % (y.max() + 1), Portable(function)
    if task == "regression":  # both stay within the labels' range, and above its lower end
        right, wrong = (y + 1e-3 * (y.max() - y), (y[::-1] + y.max()) / 2)
    try:
        good, bad = (
            portable(y, sure_output(each, task) if proba else each) for each in (right, wrong)
        )
    except Exception as error:
        raise InputError(f"The metric {name} fails on (labels, predictions): {error!r}") from None
    if not (good > bad or good < bad):
        raise InputError(f"The metric {name} rates right and wrong predictions alike: {good!r}.")
    # Under a known name, the boosters would stop on their own metric of that name.
    name = f"custom_{name}" if name in taken else name
    options = {"optimum": 0, "greater_is_better": bool(good > bad), "needs_proba": proba}
    return make_scorer(name, portable, **options)


def sure_output(labels: np.ndarray, task: Task) -> np.ndarray:
    """Return what a model that is fairly sure of these labels would put out."""
    classes = int(labels.max()) + 1
    proba = 0.9 * np.eye(classes)[labels] + 0.1 / classes
    return proba[:, 1] if task == "binary" else proba
