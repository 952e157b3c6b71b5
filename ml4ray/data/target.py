"""The label: the problem type, the classes, and which of them is class 1."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pandas as pd

from ml4ray.config.schema import Ml4Config, ProblemType, Task
from ml4ray.data import spellings
from ml4ray.data.cells import Distinct, unwrapped
from ml4ray.data.columns import Reader
from ml4ray.data.labels import MAX_CLASSES, MAX_INFERRED_CLASSES, most_classes, read_labels
from ml4ray.data.spellings import folded_name
from ml4ray.errors import InputError, listed

_REGRESSION_METRIC = re.compile(
    r"r?msl?e|mae|s?mape|r2(_score)?|(.*_)?(mean|median|max)_.*(error|deviance)|.*pinball.*"
    r"|(poisson|gamma|tweedie)(_deviance)?(_[\d.]+)?"
    r"|spearmanr|pearsonr|explained_variance(_score)?|d2_(absolute_error|tweedie)_score"
)
_CLASSIFICATION_METRIC = re.compile(
    r"(balanced_)?acc(uracy.*)?|log_?loss|nll|(roc_|pr_)?auc.*|(average_)?precision.*|recall.*"
    r"|f(beta|\d).*|brier.*|gini|mcc|matthews_corrcoef|.*kappa.*|pac(_score)?|jaccard_score"
    r"|(zero_one|hamming)_loss"
)


@dataclass(frozen=True)
class Target:
    """The label. A class's code is its position in `classes`, so a positive class is last."""

    name: str
    task: Task
    classes: tuple[Any, ...] = ()
    quantiles: tuple[float, ...] = ()  # of a regression that predicts those, and not one number

    @property
    def problem_type(self) -> ProblemType:
        return "quantile" if self.quantiles else self.task

    def read(self, series: pd.Series, reader: Reader) -> pd.Series:
        """Return the labels of a table that is not the training table, with NaN for none."""
        if not self.classes:
            return read_labels(series, self.name, reader, self.task)
        if isinstance(self.classes[0], str):
            # These rows alone might pass for numbers, and 1.10 would become 1.1.
            labels = pd.Series(Distinct.of(unwrapped(series)).categorical())
        else:
            labels = read_labels(series, self.name, reader, self.task)
        absent = [
            label
            for label in labels.dropna().unique()
            if str(label).strip().lower() in reader.missing
            and str(label).strip() not in self.classes
            and label not in self.classes
        ]
        return labels.mask(labels.isin(absent))

    def encode(self, labels: pd.Series) -> np.ndarray:
        """Return numbers for regression, else codes, with -1 for a label that is no class."""
        if self.task == "regression":
            return labels.to_numpy("float64")
        positions, found = pd.factorize(labels)
        codes = [find_class(label, self.classes) for label in found.tolist()]
        return np.array([*codes, -1])[positions]

    def decode(self, encoded: np.ndarray) -> np.ndarray:
        """Return the classes of these codes, or the numbers as they are."""
        return encoded if self.task == "regression" else pd.Index(self.classes).to_numpy()[encoded]


def implied_task(config: Ml4Config) -> Task | None:
    """Return what the settings call for. "multiclass" stands for any classification."""
    if config.task:
        return config.task
    if config.positive_class is not None or config.metric_input == "probabilities":
        return "multiclass"
    metric = config.eval_metric
    if callable(metric):  # a user's own function may have any name
        named = f"{getattr(metric, '__module__', '')}:{getattr(metric, '__name__', '')}"
        metric = getattr(metric, "name", named)
    name = re.sub(r"^sklearn\.[\w.]*[.:]", "", str(metric)).lower()
    if ":" in name or re.search(r"\.[a-z_]", name):
        return None
    if _REGRESSION_METRIC.fullmatch(name):
        return "regression"
    return "multiclass" if _CLASSIFICATION_METRIC.fullmatch(name) else None


def training_labels(series: pd.Series, name: str, reader: Reader, config: Ml4Config) -> pd.Series:
    """Read the labels as the settings call for, as far as they allow it."""
    task = implied_task(config)
    if task == "regression" and not config.task:
        with suppress(InputError):
            return read_labels(series, name, reader, task)
        task = None
    return read_labels(series, name, reader, task)


def sorted_classes(labels: pd.Series) -> list[Any]:
    """Return the distinct labels. Whole numbers are integers."""
    found = labels.drop_duplicates().tolist()
    whole = all(isinstance(label, float) and label.is_integer() for label in found)
    return sorted(map(int, found) if whole else found)


def infer_target(labels: pd.Series, name: str, config: Ml4Config) -> Target:
    """Decide the problem type and the order of the classes, from labels with none missing."""
    distinct = labels.nunique()
    if distinct < 2:
        raise InputError(f"The label {name!r} is {sorted_classes(labels)[0]!r} in every row.")
    task = config.task or _task(labels, distinct, implied_task(config))
    if task != "binary" and config.positive_class is not None:
        raise InputError(f"positive_class is for a binary label, and {name!r} is {task}.")
    if task == "regression":
        return Target(name, task, quantiles=config.levels)
    if task == "binary" and distinct > 2:
        raise InputError(f"problem_type is {task}, but {name!r} has {distinct:,} classes.")
    if distinct > most_classes(len(labels)):
        raise InputError(
            f"The label {name!r} has {distinct:,} classes in {len(labels):,} rows. The limit "
            f"is {MAX_CLASSES:,}, with two rows a class. Is it an identifier or a quantity?"
        )
    target = Target(name, task, tuple(classes := sorted_classes(labels)))
    if task != "binary":
        return target
    rarer = int(target.encode(labels).mean() <= 0.5)
    positive = (
        rarer if config.positive_class is None else find_class(config.positive_class, classes)
    )
    if positive < 0:
        raise InputError(
            f"positive_class is {config.positive_class!r}, but the classes of {name!r} are "
            f"{listed(classes)}."
        )
    return Target(name, task, (classes[1 - positive], classes[positive]))


def look_alike(classes: Sequence[Any]) -> list[Any]:
    """Return the classes that differ from another only in case, padding or a final point."""
    folded = [folded_name(label).rstrip(".") for label in classes]
    counts = Counter(folded)
    return [label for label, key in zip(classes, folded, strict=True) if counts[key] > 1]


def _task(labels: pd.Series, distinct: int, implied: Task | None) -> Task:
    classes: Task = "binary" if distinct == 2 else "multiclass"
    if labels.dtype == "category":
        return classes
    if implied == "regression":
        return implied
    if distinct == 2 or (implied and distinct <= most_classes(len(labels))):
        return classes
    few = distinct <= min(MAX_INFERRED_CLASSES, max(3, len(labels) // 10))
    return classes if few and isinstance(sorted_classes(labels)[0], int) else "regression"


def find_class(label: Any, classes: Sequence[Any]) -> int:
    """Return the position of a label, also if another program respelt it: yes, True, 1.0."""
    for spelling in (label, str(label).strip()):
        if spelling in classes:
            return classes.index(spelling)
    meanings = [_meaning(known) for known in classes]
    return meanings.index(_meaning(label)) if meanings.count(_meaning(label)) == 1 else -1


def _meaning(label: Any) -> Decimal | str:
    text = folded_name(label)
    with suppress(InvalidOperation):
        if (number := Decimal(spellings.BOOLEANS.get(text, text))).is_finite():
            return number
    return text


def sorted_target(column: pd.Series, reader: Reader, classifier: bool) -> tuple[Target, np.ndarray]:
    """Return a label and its codes as scikit-learn has them: the last sorted class is positive."""
    name = str(column.name)
    labels = read_labels(column, name, reader, "multiclass" if classifier else "regression")
    if missing := int(labels.isna().sum()):
        raise InputError(
            f"The label {name!r} is missing or infinite in {missing:,} rows. Drop them."
        )
    if labels.nunique() < 2:
        raise InputError(f"The label {name!r} has fewer than two different values.")
    target = Target(name, "regression")
    if classifier:
        classes = sorted_classes(labels)
        if isinstance(classes[0], float) and len(classes) > MAX_INFERRED_CLASSES:
            raise InputError(f"The label {name!r} is a quantity, and the model is a classifier.")
        target = Target(name, "binary" if len(classes) == 2 else "multiclass", tuple(classes))
    return target, target.encode(labels)
