"""Making the scikit-learn estimator that a spec names, and finding out what it can do."""

import inspect
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter


def new_estimator(source: Any, task: str) -> Any:
    """Return an unfitted estimator from a class, an estimator, or a function that makes one."""
    if isinstance(source, type):
        return source()
    if hasattr(source, "fit"):
        return clone(source)
    made = source(task=task) if "task" in inspect.signature(source).parameters else source()
    return clone(made) if hasattr(made, "get_params") else made  # it may return a shared object


def suits(estimator: Any, task: str) -> bool:
    tags = get_tags(estimator)
    if task == "regression":
        return tags.estimator_type == "regressor"
    many = tags.classifier_tags is None or tags.classifier_tags.multi_class
    return tags.estimator_type == "classifier" and (task == "binary" or many)


def last_step(estimator: Any) -> tuple[str, Any]:
    """Return the estimator at the end of any pipelines, after the prefix of its parameters."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def takes_weights(estimator: Any) -> bool:
    return has_fit_parameter(last_step(estimator)[1], "sample_weight")


def needs_raw_label(estimator: Any) -> bool:
    """Return whether a label in standard units, which is often negative, could break a fit."""
    last = last_step(estimator)[1]
    transforms = "inverse_func" in last.get_params(deep=False)  # as TransformedTargetRegressor does
    return transforms or get_tags(last).target_tags.positive_only
