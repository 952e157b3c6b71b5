"""The label: the problem type, the classes, and which of them is class 1."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ml4ray.config.schema import Ml4Config, Task
from ml4ray.data import spellings
from ml4ray.data.columns import Column, Reader
from ml4ray.data.spellings import folded_name
from ml4ray.errors import InputError, listed

MAX_CLASSES = 1000
MAX_INFERRED_CLASSES = 20


@dataclass(frozen=True)
class Target:
    """A class's code is its position in `classes`, so a binary label's positive class is last."""

    name: str
    task: Task
    classes: tuple[Any, ...] = ()

    def encode(self, labels: pd.Series) -> np.ndarray:
        """Return numbers for regression, else codes, with -1 for a label that is no class."""
        if self.task == "regression":
            return labels.to_numpy("float64")
        positions, found = pd.factorize(labels)
        codes = [_find(label, self.classes) for label in found]
        return np.array([*codes, -1])[positions]

    def decode(self, encoded: np.ndarray) -> np.ndarray:
        return encoded if self.task == "regression" else pd.Index(self.classes).to_numpy()[encoded]


def read_labels(series: pd.Series, name: str, reader: Reader, task: Task | None) -> pd.Series:
    """Return the labels as booleans, numbers or trimmed text, with NaN where there is none."""
    if series.dtype.kind == "b":
        return pd.Series(series.astype(object).where(series.notna()).to_numpy())
    if series.dtype.kind == "M":
        raise InputError(f"The label {name!r} holds dates. Give a number or a class.")
    number = Column(name, "number")
    if series.dtype.kind not in "iufm" and task != "regression":
        values = reader.distinct(series, strict=True)[1]
        numeric = max(spellings.numbers(values, mark).count() for mark in ".,")
        codes, classes = reader.distinct(series)
        few = len(classes) <= MAX_INFERRED_CLASSES or task is not None
        if numeric < (len(classes) if few else len(values) / 2):
            return pd.Series(np.append(classes.to_numpy(object), np.nan)[codes])
    numbers = reader.convert(number, series)
    return numbers.where(np.isfinite(numbers))


def infer_target(labels: pd.Series, name: str, config: Ml4Config) -> Target:
    """Decide the problem type and the order of the classes, from labels with none missing."""
    counts = labels.value_counts()
    if len(counts) < 2:
        raise InputError(f"The label {name!r} is {counts.index[0]!r} in every row.")
    numeric = labels.dtype.kind == "f"
    whole = numeric and bool((counts.index % 1 == 0).all())
    task = config.problem_type or _task(len(counts), len(labels), numeric, whole)
    if task != "binary" and config.positive_class is not None:
        raise InputError(f"positive_class is for a binary label, and {name!r} is {task}.")
    if task == "regression":
        return Target(name, task)
    if (task == "binary") != (len(counts) == 2):
        raise InputError(f"problem_type is {task}, but {name!r} has {len(counts):,} classes.")
    if len(counts) > min(MAX_CLASSES, len(labels) / 2):
        raise InputError(
            f"The label {name!r} has {len(counts):,} classes in {len(labels):,} rows. The limit "
            f"is {MAX_CLASSES:,}, with two rows a class. Is it an identifier or a quantity?"
        )
    classes = sorted(int(label) if whole else label for label in counts.index.tolist())
    folded = pd.Index([folded_name(label).rstrip(".") for label in classes])
    if folded.has_duplicates and task == "multiclass":
        alike = [c for c, twin in zip(classes, folded.duplicated(False), strict=True) if twin]
        raise InputError(f"The label {name!r} has classes that look like one: {listed(alike)}.")
    if task == "binary":
        rarer = int(counts[classes[1]] <= counts[classes[0]])
        positive = rarer if config.positive_class is None else _find(config.positive_class, classes)
        if positive < 0:
            raise InputError(
                f"positive_class is {config.positive_class!r}, but the classes of {name!r} are "
                f"{listed(classes)}."
            )
        classes = [classes[1 - positive], classes[positive]]
    return Target(name, task, tuple(classes))


def _task(distinct: int, rows: int, numeric: bool, whole: bool) -> Task:
    if distinct == 2:
        return "binary"
    few = distinct <= min(MAX_INFERRED_CLASSES, max(3, rows // 10))
    return "multiclass" if not numeric or (whole and few) else "regression"


def _find(label: Any, classes: Sequence[Any]) -> int:
    """Return the position of a label, also if another program respelt it: yes, True, 1.0."""
    if label in classes:
        return classes.index(label)
    meanings = [_meaning(known) for known in classes]
    return meanings.index(_meaning(label)) if meanings.count(_meaning(label)) == 1 else -1


def _meaning(label: Any) -> float | str:
    text = str(label).casefold()
    with suppress(ValueError):
        return float(spellings.BOOLEANS.get(text, text))
    return text
