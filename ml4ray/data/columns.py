"""The typing step that fitting and prediction share.

Training looks at whole columns and notes what it finds in a `Schema`. After that, each value is
read by itself and the schema, so a row's reading does not depend on the rows around it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Number
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray

from ml4ray.config.schema import Data
from ml4ray.data import codes, conventions, spellings
from ml4ray.data.cells import Distinct, is_among, is_text, unwrapped
from ml4ray.data.conventions import SAMPLE, Numbers
from ml4ray.errors import InputError, listed

Kind = Literal["number", "boolean", "date", "clock", "category", "text"]
# With this share of its distinct values readable, a column is taken to be meant as numbers or
# dates, and the rest is for the user to explain.
MOSTLY = 0.9


@dataclass(frozen=True)
class Column:
    """What a column holds, and how the training table spelt it. A clock is seconds of the day."""

    name: str
    kind: Kind
    day_first: bool = False
    month_first: bool = False  # with neither, training did not establish the order
    decimal: str | None = None  # where the column's mark is not the table's
    verbatim: tuple[str, ...] = ()  # levels that are neither respelt nor missing: 007, NA
    signed: bool = False  # whether -7.0 is the level -7, as 7.0 is always the level 7


@dataclass(frozen=True)
class Schema:
    """The columns that a model uses. `apply` gives any table their types."""

    columns: tuple[Column, ...]
    decimal: str | None
    missing_values: tuple[str, ...]

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Schema:
        columns = tuple(
            Column(**{**column, "verbatim": tuple(column.get("verbatim", ()))})
            for column in record["columns"]
        )
        return cls(columns, record["decimal"], tuple(record["missing_values"]))

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def month_first(self) -> Schema:
        """Return the schema with the month first in all dates that have no established order."""
        columns = (
            replace(c, month_first=not c.day_first) if c.kind == "date" else c for c in self.columns
        )
        return replace(self, columns=tuple(columns))

    def only(self, names: Iterable[str]) -> Schema:
        kept = set(names)
        return replace(self, columns=tuple(c for c in self.columns if c.name in kept))

    def apply(self, frame: pd.DataFrame, options: Data | None = None) -> pd.DataFrame:
        """Select and type the columns. `options` describe this table, where it is spelt anew."""
        if absent := [name for name in self.names if name not in frame.columns]:
            raise InputError(f"The table lacks columns that the model uses: {listed(absent)}.")
        options = options or Data()
        missing = [*self.missing_values, *options.missing_values]
        numeric = (frame[c.name] for c in self.columns if c.kind == "number" and not c.decimal)
        reader = Reader(
            options.model_copy(update={"missing_values": missing}),
            self.decimal,
            contradicted=conventions.table_mark(numeric) not in (None, self.decimal or "."),
        )
        typed = {c.name: finite(reader.convert(c, frame[c.name]))[0] for c in self.columns}
        return as_frame(typed, len(frame))


def finite(values: pd.Series) -> tuple[pd.Series, int]:
    """Return the column with infinite values as missing, and how many there were."""
    if values.dtype.kind != "f" or not (infinite := np.isinf(values.to_numpy())).any():
        return values, 0
    return values.mask(infinite), int(infinite.sum())


def as_frame(columns: Mapping[str, pd.Series], rows: int) -> pd.DataFrame:
    arrays = {name: column.values for name, column in columns.items()}
    return pd.DataFrame(arrays, index=pd.RangeIndex(rows), copy=False)


@dataclass(frozen=True)
class Reader:
    """Infers and converts the columns of one table."""

    options: Data
    decimal: str | None
    untyped: frozenset[str] = frozenset()  # columns whose text a text file left unquoted
    contradicted: bool = False  # whether the table shows another decimal mark than `decimal`

    @classmethod
    def of(cls, options: Data, columns: Iterable[pd.Series], usual: str | None = None) -> Reader:
        """Take the decimal mark from the options, else from what `columns` prove, else `usual`."""
        return cls(options, options.decimal or conventions.table_mark(columns) or usual)

    @cached_property
    def declared_missing(self) -> frozenset[str]:
        return frozenset({"", *(value.strip().lower() for value in self.options.missing_values)})

    @cached_property
    def missing(self) -> frozenset[str]:
        """The spellings of a missing category."""
        return spellings.MISSING | self.declared_missing

    @cached_property
    def no_value(self) -> frozenset[str]:
        """The spellings of a missing number or date."""
        return spellings.NO_VALUE | self.missing

    def infer(self, name: str, series: pd.Series) -> tuple[Column, pd.Series]:
        """Return what a column of the training table holds, and the column converted."""
        series = unwrapped(series)
        if name in self.options.categorical or isinstance(series.dtype, pd.CategoricalDtype):
            return self.levels(name, Distinct.of(series).trimmed())
        if not is_text(series) or isinstance(series.dtype, pd.PeriodDtype):
            kinds: dict[str, Kind] = {"M": "date", "O": "date", "b": "boolean"}
            column = Column(name, kinds.get(series.dtype.kind, "number"))
            return column, self.convert(column, series)
        number = Column(name, "number")
        plain = self.plain_numbers(number, series.array)
        if plain is not None and name in self.untyped and not np.isnan(plain).all():
            return number, self._masked(plain)
        cells = Distinct.of(series).trimmed()
        values = cells.without(self.no_value)
        kind = "number" if plain is not None and len(values) else _kind(values)
        if kind == "number" and name not in self.untyped and codes.would_merge(values, len(series)):
            kind = "category"
        if kind in ("category", "text"):
            return self.levels(name, cells, kind)
        if kind == "number":
            return self.numbers(name, series) if plain is None else (number, self._masked(plain))
        column = Column(name, kind)
        if kind == "date":
            proven = conventions.proven_order(name, values)
            order = self.options.day_first if proven is None else proven
            column = Column(name, kind, day_first=order is True, month_first=order is False)
            return column, self._spelt_dates(column, values, order)
        return column, self.convert(column, series)

    def levels(
        self, name: str, cells: Distinct, kind: Kind = "category"
    ) -> tuple[Column, pd.Series]:
        """As `infer`, for a column that is known to hold categories or free text."""
        verbatim = codes.distinct_spellings(cells)
        if name not in self.untyped:
            words = spellings.MISSING - spellings.PRINTED_NULLS - self.declared_missing
            verbatim += cells.values.filter(is_among(cells.values, words)).to_pylist()
        column = Column(name, kind, verbatim=tuple(sorted(verbatim)), signed=True)
        return column, self._levels(column, cells)

    def numbers(self, name: str, series: pd.Series) -> tuple[Column, pd.Series]:
        """As `infer`, for a column that is known to hold numbers."""
        column, series = Column(name, "number"), unwrapped(series)
        if not is_text(series):
            return column, self.convert(column, series)
        if (plain := self.plain_numbers(column, series.array)) is not None:
            return column, self._masked(plain)
        return self._spelt_numbers(column, series, training=True)

    def convert(self, column: Column, series: pd.Series) -> pd.Series:
        series = unwrapped(series)
        if column.kind in ("category", "text"):
            return self._levels(column, Distinct.of(series).trimmed())
        if column.kind == "date":
            return self._dates(column, series)
        if series.dtype.kind == "m":
            return series.dt.total_seconds().astype("float64")
        if series.dtype.kind in "biuf":
            plain_type = isinstance(series.dtype, np.dtype)
            numbers = series.to_numpy("float64", **{} if plain_type else {"na_value": np.nan})
            return pd.Series(numbers) if column.kind == "clock" else self._masked(numbers)
        if column.kind == "clock":
            values = Distinct.of(series).trimmed().without(self.no_value)
            seconds = spellings.clock_seconds(values.text)
            _refuse_unread(column, values, seconds.isna())
            return pd.Series(values.spread(seconds.to_numpy(), np.nan))
        if (plain := self.plain_numbers(column, series.array)) is not None:
            return self._masked(plain)
        return self._spelt_numbers(column, series)[1]

    def plain_numbers(self, column: Column, cells: ExtensionArray) -> np.ndarray | None:
        """Read a column of text quickly, if it holds only bare numbers and missing values."""
        if self.contradicted and not self.options.decimal:
            return None
        mark = self.options.decimal or column.decimal or self.decimal or "."
        return conventions.plain_numbers(cells, mark, self.no_value)

    def _levels(self, column: Column, cells: Distinct) -> pd.Series:
        values = cells.without(self.missing, keep=column.verbatim)
        levels = codes.respelt(values.values, signed=column.signed)
        if column.verbatim:
            kept = pc.is_in(values.values, pa.array(column.verbatim, pa.large_string()))
            levels = pc.if_else(kept, values.values, levels)
        typed = pd.Series(values.mapped(levels).categorical())
        return typed.astype(object) if column.kind == "text" else typed

    def _masked(self, numbers: np.ndarray) -> pd.Series:
        """Blank the user's codes for a missing number, such as -999."""
        if self.options.missing_values:
            missing = pd.to_numeric(self.options.missing_values, errors="coerce")
            numbers = np.where(np.isin(numbers, missing), np.nan, numbers)
        return pd.Series(numbers, copy=False)

    def _spelt_numbers(
        self, column: Column, series: pd.Series, *, training: bool = False
    ) -> tuple[Column, pd.Series]:
        # Numbers that Python holds as such have no spelling.
        held, given = np.zeros(len(series), dtype=bool), series
        if pd.api.types.infer_dtype(series) != "string":
            given = series.astype(object)
            held = np.array([isinstance(value, Number) for value in given], dtype=bool)
            series = given.mask(held)
        values = Distinct.of(series).trimmed().without(self.no_value)
        numbers = Numbers(values)
        if training and len(numbers.proven) == 1 and self.decimal not in numbers.proven:
            column = replace(column, decimal=min(numbers.proven))
        if self.options.decimal:
            read = numbers.readings[self.options.decimal]
        else:
            contradicted = self.contradicted and not column.decimal
            mark = column.decimal or self.decimal
            read = numbers.read(column.name, mark, contradicted=contradicted)
        if read.hasnans:
            read = read.fillna(spellings.booleans(values.text))
        if column.kind == "number":
            _refuse_unread(column, values, read.isna())
        rows = values.spread(read.to_numpy(), np.nan)
        rows[held] = given[held].to_numpy(object).astype("float64")
        return column, self._masked(rows)

    def _dates(self, column: Column, series: pd.Series) -> pd.Series:
        if isinstance(series.dtype, pd.PeriodDtype):
            series = series.dt.to_timestamp()
        if series.dtype.kind == "M":
            utc = pd.to_datetime(series, utc=True, cache=False).dt.tz_localize(None)
            return utc.where(utc.dt.year.between(*spellings.YEARS)).astype("datetime64[ns]")
        order = self.options.day_first
        if order is None and (column.day_first or column.month_first):
            order = column.day_first
        values = Distinct.of(series).trimmed().without(self.no_value)
        return self._spelt_dates(column, values, order)

    def _spelt_dates(self, column: Column, values: Distinct, order: bool | None) -> pd.Series:
        _refuse_unread(column, values, ~spellings.look_like_dates(values.text))
        read = conventions.read_dates(column.name, values, order)
        if read.hasnans:
            _refuse_unread(column, values, read.isna() & ~spellings.are_placeholders(values.text))
        return pd.Series(values.spread(read.to_numpy("datetime64[ns]"), np.datetime64("NaT", "ns")))


def _kind(values: Distinct) -> Kind:
    """Say what the distinct values of a column of text are."""
    if not len(values):
        return "category"
    sample = values.values.slice(0, SAMPLE)
    if len(values) <= len(spellings.BOOLEANS) * 3 and spellings.are_booleans(sample.to_pylist()):
        return "boolean"
    if spellings.may_be_measures(sample).true_count >= MOSTLY * len(sample):
        text = values.text.head(SAMPLE)
        if any(spellings.numbers(text, mark).notna().mean() >= MOSTLY for mark in ".,"):
            return "number"
        if spellings.look_like_dates(text).mean() >= MOSTLY:
            return "date"
        if spellings.clock_seconds(text).notna().mean() >= MOSTLY:
            return "clock"
    wordy = len(values) > 100 and pc.mean(pc.count_substring(sample, " ")).as_py() >= 2
    return "text" if wordy else "category"


def _refuse_unread(column: Column, values: Distinct, unread: pd.Series) -> None:
    if unread.any():
        row, value = values.first(unread)
        what = "clock times" if column.kind == "clock" else f"{column.kind}s"
        raise InputError(
            f"Column {column.name!r} holds {what}, but row {row} has {value[:100]!r}. If that "
            "means 'missing', list it in data.missing_values. If the values are codes, list the "
            "column in data.categorical when fitting."
        )
