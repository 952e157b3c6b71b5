"""From typed columns to the matrix of features that all members of a model share.

The matrix has a row per feature and a column per table row, so that a member picks its features
without touching the others. A category is its level's code, or NaN.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ml4ray.features.units import LARGEST
from ml4ray.inference.text import Phrases, Statistic

# Typed columns by name: a frame's, or those of `FewRows`.
type Columns = Mapping[str, Any] | pd.DataFrame
DATE_PARTS = ("seconds", "year", "month", "day", "dayofweek", "hour")
THURSDAY = 3  # the first of January 1970


@dataclass(frozen=True)
class Prepared:
    """The columns that an encoder reads, in the form that can be cut into chunks."""

    numbers: list[Sequence[float]]
    dates: list[Sequence[np.datetime64]]
    codes: list[Sequence[float]]
    texts: dict[str, list[str]]

    def cut(self, rows: slice) -> Prepared:
        return Prepared(
            [column[rows] for column in self.numbers],
            [column[rows] for column in self.dates],
            [column[rows] for column in self.codes],
            {name: column[rows] for name, column in self.texts.items()},
        )


@dataclass(frozen=True)
class Encoder:
    """Makes the parts of dates, numbers, categories, statistics of texts and phrases, in order."""

    dates: dict[str, list[int]]  # by column, the positions in DATE_PARTS of its features
    numbers: tuple[str, ...]
    # Each of these has a row for each part of a date and each number. See `FeatureUnit`.
    origins: np.ndarray
    scales: np.ndarray
    fillers: np.ndarray
    single_precision: bool
    levels: dict[str, dict[str, int]]  # by column, each level's code
    statistics: tuple[Statistic, ...] = ()
    phrases: Phrases | None = None

    @cached_property
    def width(self) -> int:
        phrases = len(self.phrases.vocabulary) + 1 if self.phrases else 0
        return len(self.origins) + len(self.levels) + len(self.statistics) + phrases

    @cached_property
    def text_columns(self) -> list[str]:
        counted = self.phrases.columns if self.phrases else ()
        return list(dict.fromkeys([*(each.column for each in self.statistics), *counted]))

    def prepare(self, X: Columns) -> Prepared:
        """Do what is quicker for all rows at once than for each chunk of them."""
        return Prepared(
            [_plain(X[name]) for name in self.numbers],
            [_plain(X[name]) for name in self.dates],
            [_codes(_plain(X[name]), codes) for name, codes in self.levels.items()],
            {name: _texts(_plain(X[name])) for name in self.text_columns},
        )

    def features(self, columns: Prepared, rows: int) -> np.ndarray:
        matrix, at = np.empty((self.width, rows)), 0
        for dates, wanted in zip(columns.dates, self.dates.values(), strict=True):
            matrix[at : (at := at + len(wanted))] = _date_parts(dates)[wanted]
        for block in (columns.numbers, columns.codes):
            if block:
                matrix[at : (at := at + len(block))] = block
        self._standardise(matrix[: len(self.origins)])
        for row, statistic in enumerate(self.statistics, start=at):
            matrix[row] = statistic.bins(columns.texts[statistic.column])
        if self.phrases:
            self.phrases.count(columns.texts, matrix[at + len(self.statistics) :])
        return matrix

    def _standardise(self, values: np.ndarray) -> None:
        """Do `FeatureUnit.standardise` in place, for all features at once."""
        with np.errstate(over="ignore"):
            values -= self.origins
            values /= self.scales
        values.clip(-LARGEST, LARGEST, out=values)
        np.copyto(values, self.fillers, where=np.isnan(values))
        if self.single_precision:
            values[:] = values.astype(np.float32)


def _plain(column: Any) -> Any:
    return column.values if isinstance(column, pd.Series) else column


def _texts(values: Sequence[Any]) -> list[str]:
    return [value if isinstance(value, str) else "" for value in values]


def _codes(values: Any, codes: Mapping[str, int]) -> Any:
    """Look levels up. A missing text counts as the level "", which no category has."""
    if isinstance(values, pd.Categorical):
        return np.array(_codes([*values.categories, ""], codes), np.float32)[values.codes]
    return [codes.get(level, np.nan) for level in _texts(values)]


def _date_parts(dates: Sequence[np.datetime64]) -> np.ndarray:
    """Return a row for each of DATE_PARTS."""
    times = np.asarray(dates, "datetime64[ns]")
    days = times.astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    years, month = np.divmod(months.view("int64"), 12)
    parts = np.array(
        [
            times.view("int64") / 1e9,
            years + 1970,
            month + 1,
            (days - months).view("int64") + 1,
            (days.view("int64") + THURSDAY) % 7,
            (times - days).view("int64") / 3600e9,
        ]
    )
    parts[:, np.isnat(times)] = np.nan
    return parts
