"""Typing a few rows cell by cell, where pandas and Arrow would spend milliseconds on setting up.

Only values with one plain reading are read here. Any other sends the rows to `Schema.apply`,
which alone knows every spelling and words every refusal.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from ml4ray.config.schema import Data
from ml4ray.data import spellings
from ml4ray.data.columns import Column, Reader, Schema
from ml4ray.data.reading import columns_to_read

MAX_ROWS = 100  # with more, whole columns are the quicker to type
REMEMBERED = 4096  # values, and lists of names
YEARS = range(1679, 2261)  # that nanoseconds can count, in any time zone
_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool})
_NO_DATE = np.datetime64("NaT", "ns")
_DECIMAL = re.compile(r"-?\d{1,15}(\.\d{1,15})?", re.ASCII)
_ISO_DATE = re.compile(
    r"\d{4}-\d\d-\d\d([ T]([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)?)?"
)
_CLOCK = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d))?", re.ASCII)
_RESPELT = re.compile(r"[-\d.: ]+")  # what `codes.respelt` might change


class FewRows(dict[str, list[Any]]):
    """Typed columns as lists. A missing level is None."""

    index: pd.Index


class _NotPlain(Exception):
    """A value needs the whole reader."""


class FewRowsReader:
    """Gives a dict, a short list of them or a short frame the types of a schema."""

    def __init__(self, schema: Schema) -> None:
        self._names, self._options = schema.names, Data(missing_values=list(schema.missing_values))
        self._reader = Reader(self._options, schema.decimal)
        self._codes = frozenset(pd.to_numeric(self._options.missing_values, errors="coerce"))
        reads = {"date": self._date, "clock": self._clock, "category": self._level}
        reads |= {"text": self._level, "number": self._number, "boolean": self._number}
        self._reads: list[Callable[[Any], Any]] = [
            partial(reads[column.kind], column) for column in schema.columns
        ]
        self._places = lru_cache(REMEMBERED)(self._find)
        self._alone = lru_cache(REMEMBERED)(self._convert)

    def read(self, data: Any) -> FewRows | None:
        """Return None for more rows, another kind of table, or a value that is not plain."""
        try:
            rows, index = self._rows(data)
            typed = [
                [read(row[at]) for read, at in zip(self._reads, places, strict=True)]
                for places, row in rows
            ]
        except _NotPlain, ValueError, OverflowError:
            return None
        few = FewRows(zip(self._names, map(list, zip(*typed, strict=True)), strict=True))
        few.index = index
        return few

    def _rows(self, data: Any) -> tuple[list[tuple[list[int], Sequence[Any]]], pd.Index]:
        """Return each row's values, after the positions of the schema's columns among them."""
        if isinstance(data, pd.DataFrame) and 0 < len(data) <= MAX_ROWS:
            places = self._places(tuple(data.columns.tolist()))
            return [(places, row) for row in data.to_numpy(object).tolist()], data.index
        rows = [data] if isinstance(data, Mapping) else data
        if not (isinstance(rows, list | tuple) and 0 < len(rows) <= MAX_ROWS):
            raise _NotPlain
        if not all(isinstance(row, Mapping) for row in rows):
            raise _NotPlain
        found = [(self._places(tuple(row)), tuple(row.values())) for row in rows]
        return list(found), pd.RangeIndex(len(rows))

    def _find(self, given: tuple[Any, ...]) -> list[int]:
        used = columns_to_read(given, self._options, self._names)[1]
        places = {name: at for at, name in used.items()}
        if not places.keys() >= set(self._names):
            raise _NotPlain
        return [places[name] for name in self._names]

    def _convert(self, column: Column, value: str) -> Any:
        return self._reader.convert(column, pd.Series([value], dtype=object)).iloc[0]

    def _number(self, column: Column, value: Any) -> float:
        if type(value) is str and value.lower() in spellings.BOOLEANS:
            if value.lower() in self._reader.no_value:
                return math.nan
            value = spellings.BOOLEANS[value.lower()]
        elif type(value) not in _NUMBERS:
            if self._is_absent(value):
                return math.nan
            points = "," not in (column.decimal, self._reader.decimal)
            if not (points and type(value) is str and _DECIMAL.fullmatch(value)):
                raise _NotPlain
        number = float(value)
        return math.nan if math.isinf(number) or number in self._codes else number

    def _level(self, column: Column, value: Any) -> str | None:
        if type(value) is str:
            as_written = value.isascii() and value.isprintable() and value == value.strip()
            special = value.lower() in self._reader.missing or _RESPELT.fullmatch(value)
            if as_written and not special:
                return value
        elif _is_null(value):
            return None
        elif type(value) is int and str(value) not in self._reader.missing:
            return str(value)
        elif not _is_small_whole(value):
            raise _NotPlain
        level = self._alone(column, str(value))
        return level if isinstance(level, str) else None

    def _date(self, column: Column, value: Any) -> np.datetime64:
        if self._is_absent(value):
            return _NO_DATE
        if type(value) is str and _ISO_DATE.fullmatch(value):
            value = datetime.fromisoformat(value)
        if not (isinstance(value, date) and value.year in YEARS):
            raise _NotPlain
        if isinstance(value, pd.Timestamp):
            return np.datetime64(value.value, "ns")
        if isinstance(value, datetime) and value.tzinfo:
            value = value.astimezone(UTC).replace(tzinfo=None)
        return np.datetime64(value, "ns")

    def _clock(self, column: Column, value: Any) -> float:
        if self._is_absent(value):
            return math.nan
        if not (type(value) is str and (match := _CLOCK.fullmatch(value))):
            raise _NotPlain
        return 3600.0 * int(match[1]) + 60 * int(match[2]) + int(match[3] or 0)

    def _is_absent(self, value: Any) -> bool:
        return value.lower() in self._reader.no_value if type(value) is str else _is_null(value)


def _is_small_whole(value: Any) -> bool:
    """How any other float is spelt depends on its width, which a frame's row no longer shows."""
    return type(value) in _NUMBERS and float(value).is_integer() and abs(value) < 1e6


def _is_null(value: Any) -> bool:
    nan = isinstance(value, float) and math.isnan(value)
    return nan or value is None or value is pd.NA or value is pd.NaT
