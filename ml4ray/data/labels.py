"""A label column's values: classes exactly as they were given, or numbers."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ml4ray.config.schema import Task
from ml4ray.data import codes, spellings
from ml4ray.data.cells import EXACT_FLOATS, Distinct, is_nested, unwrapped
from ml4ray.data.columns import Reader
from ml4ray.data.conventions import SAMPLE
from ml4ray.errors import InputError

MAX_CLASSES = 1000
MAX_INFERRED_CLASSES = 20
_NUMERIC = ("integer", "floating", "mixed-integer-float", "integer-na", "decimal", "timedelta64")


def most_classes(rows: int) -> float:
    return min(MAX_CLASSES, rows / 2)


def read_labels(series: pd.Series, name: str, reader: Reader, task: Task | None) -> pd.Series:
    """Return the labels, with NaN where there is none.

    They are categorical if they can only be classes, and else numbers.
    """
    series = unwrapped(series).reset_index(drop=True)
    if series.dtype.kind == "M":
        raise InputError(f"The label {name!r} holds dates. Give a number or a class.")
    if is_nested(series):
        raise InputError(f"The label {name!r} holds lists or records. Give one value a row.")
    if task == "regression":
        return _numbers(series, name, reader)
    declared = series.dtype == "category" or name in reader.options.categorical
    if series.dtype == "category":
        series = series.astype(object)
    held = pd.api.types.infer_dtype(series.dropna() if series.dtype == object else series)
    if held == "boolean":
        return series.astype("boolean").astype(object).astype("category")
    if held not in _NUMERIC:
        classes = _text_classes(series, name, reader, expected=declared or task is not None)
        if classes is not None:
            return pd.Series(classes.categorical())
    numbers = _unrounded(_numbers(series, name, reader), series)
    return numbers.astype("category") if declared else numbers


def _numbers(series: pd.Series, name: str, reader: Reader) -> pd.Series:
    numbers = reader.numbers(name, series)[1]
    return numbers.where(np.isfinite(numbers))


def _unrounded(numbers: pd.Series, given: pd.Series) -> pd.Series:
    """Return integers that are too long for floats as Python's own, if they may be classes."""
    if not numbers.abs().max() >= EXACT_FLOATS or given.dtype.kind == "f":
        return numbers
    values = Distinct.of(given.astype(object).where(numbers.notna())).trimmed()
    if len(values) > MAX_CLASSES or not values.text.str.match(r"^-?\d+$").all():
        return numbers
    return pd.Series(values.spread(np.array([*map(int, values.text)], dtype=object), np.nan))


def _text_classes(
    series: pd.Series, name: str, reader: Reader, *, expected: bool
) -> Distinct | None:
    """Return a column of text as classes, or None if the text stands for numbers."""
    cells, typed = Distinct.of(series), name not in reader.untyped
    trimmed = cells.trimmed()
    if typed or name in reader.options.categorical:
        classes = (cells if typed else trimmed).without(reader.declared_missing)
    else:
        classes = trimmed.without(reader.missing)
    values = trimmed.without(reader.no_value)
    sample = values.text.head(SAMPLE)
    numeric = max(spellings.numbers(sample, mark).count() for mark in ".,")
    if numeric < len(sample) / 2 or not numeric:
        return classes
    rows_per_class = 2 if expected else codes.MIN_ROWS_PER_CODE
    if len(values) > max(MAX_INFERRED_CLASSES, min(MAX_CLASSES, len(series) / rows_per_class)):
        return None
    if typed or codes.are_padded(values):
        return classes
    if expected or len(classes) <= MAX_INFERRED_CLASSES:
        fractions = values.mapped(_fractions(values.values))
        if numeric < len(classes) or codes.would_merge(fractions, len(series)):
            return classes
    return None


def _fractions(values: pa.Array) -> pa.Array:
    return pc.if_else(pc.match_substring(values, "."), values, pa.scalar(None, values.type))
