"""The typing step that fitting and prediction share."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from ml4ray.config.schema import Data
from ml4ray.data import spellings
from ml4ray.errors import InputError, listed

Kind = Literal["number", "boolean", "date", "category", "text"]
# With this share of its distinct values readable, a column is taken to be meant as numbers or
# dates, and the rest is for the user to explain.
MOSTLY = 0.9
SAMPLE = 2000


@dataclass(frozen=True)
class Column:
    """What a column holds, and how the training table spelt it."""

    name: str
    kind: Kind
    day_first: bool = False


@dataclass(frozen=True)
class Schema:
    """The columns that a model uses. `apply` gives any table their types."""

    columns: tuple[Column, ...]
    decimal: str
    missing_values: tuple[str, ...]

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> "Schema":
        columns = tuple(Column(**column) for column in record["columns"])
        return cls(columns, record["decimal"], tuple(record["missing_values"]))

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def only(self, names: Iterable[str]) -> "Schema":
        kept = set(names)
        return replace(self, columns=tuple(c for c in self.columns if c.name in kept))

    def apply(self, frame: pd.DataFrame, options: Data | None = None) -> pd.DataFrame:
        """Select and type the columns. `options` describe this table, where it is spelt anew."""
        if absent := [name for name in self.names if name not in frame.columns]:
            raise InputError(f"The table lacks columns that the model uses: {listed(absent)}.")
        options = options or Data(missing_values=list(self.missing_values))
        numeric = (frame[column.name] for column in self.columns if column.kind == "number")
        reader = Reader.of(options, numeric, self.decimal)
        typed = {c.name: finite(reader.convert(c, frame[c.name]))[0] for c in self.columns}
        return as_frame(typed, len(frame))


def finite(values: pd.Series) -> tuple[pd.Series, int]:
    """Return the column with infinite values as missing, and how many there were."""
    if values.dtype.kind != "f" or not (infinite := np.isinf(values.to_numpy())).any():
        return values, 0
    return values.mask(infinite), int(infinite.sum())


def as_frame(columns: Mapping[str, pd.Series], rows: int) -> pd.DataFrame:
    arrays = {name: column.array for name, column in columns.items()}
    return pd.DataFrame(arrays, index=pd.RangeIndex(rows), copy=False)


def _is_text(series: pd.Series) -> bool:
    return series.dtype.kind not in "biufmM"


def _dictionary_encoded(series: pd.Series) -> pd.Series:
    """Hash a text column once, so that all further work is on its distinct values."""
    codes, values = pd.factorize(series.astype("string[pyarrow]", copy=False))
    return pd.Series(pd.Categorical.from_codes(codes, values, validate=False))


def _looked_up(positions: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.append(positions, -1).astype(codes.dtype)[codes]


def _decimal_mark(columns: Iterable[pd.Series]) -> str | None:
    """Return the decimal mark that the table's numbers prove, if any do."""
    heads = [column.head(SAMPLE) for column in columns if _is_text(column)]
    votes = {".": 0, ",": 0}
    for head in heads:
        values = pd.Series(head.dropna().astype("string[pyarrow]").str.strip().unique())
        if not values.str.contains(",", regex=False).any():
            votes["."] += bool(values.str.match(r"^-?(0\.\d+|\d+\.(\d{1,2}|\d{4,}))$").any())
            continue
        dot, comma = (spellings.numbers(values, mark).notna().mean() for mark in ".,")
        if dot != comma and max(dot, comma) > 0.5:
            votes["." if dot > comma else ","] += 1
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


@dataclass(frozen=True)
class Reader:
    """Infers and converts the columns of one table."""

    options: Data
    decimal: str | None

    @classmethod
    def of(cls, options: Data, columns: Iterable[pd.Series], usual: str | None = None) -> "Reader":
        """Take the decimal mark from the options, else from what `columns` prove, else `usual`."""
        return cls(options, options.decimal or _decimal_mark(columns) or usual)

    def distinct(self, series: pd.Series, *, strict: bool = False) -> tuple[np.ndarray, pd.Series]:
        """Return the distinct trimmed values, and each row's position in them (-1: missing)."""
        encoded = (series if series.dtype == "category" else _dictionary_encoded(series)).cat
        codes = encoded.codes.to_numpy()
        values = pd.Series(encoded.categories).astype("string[pyarrow]").str.strip()
        if values.str.contains(r"[^\x00-\x7f]").any():  # macOS saves an accent as its own character
            values = values.str.normalize("NFC")
        missing = spellings.MISSING | {value.lower() for value in self.options.missing_values}
        absent = values.str.lower().isin(missing | spellings.NO_VALUE if strict else missing)
        positions, kept = pd.factorize(values.mask(absent))
        return _looked_up(positions, codes), pd.Series(kept)

    def infer(self, name: str, series: pd.Series) -> tuple[Column, pd.Series]:
        """Return what a column of the training table holds, and the column converted."""
        column = Column(name, "category")
        if name in self.options.categorical or isinstance(series.dtype, pd.CategoricalDtype):
            return column, self.convert(column, series)
        if not _is_text(series):
            kinds: dict[str, Kind] = {"M": "date", "b": "boolean"}
            column = Column(name, kinds.get(series.dtype.kind, "number"))
        elif (plain := self.plain_numbers(series)) is not None:
            return Column(name, "number"), self._masked(plain)
        else:
            series = _dictionary_encoded(series)
            column = self._infer_text(name, self.distinct(series, strict=True)[1])
        return column, self.convert(column, series)

    def _infer_text(self, name: str, values: pd.Series) -> Column:
        sample = values.head(SAMPLE)
        if len(values) <= len(spellings.BOOLEANS) * 3 and spellings.booleans(values).notna().all():
            return Column(name, "boolean" if len(values) else "category")
        if max(spellings.numbers(sample, mark).notna().mean() for mark in ".,") >= MOSTLY:
            return Column(name, "number")
        if spellings.look_like_dates(sample).mean() >= MOSTLY:
            return Column(name, "date", self._day_first(name, values, known=None))
        wordy = len(values) > 100 and sample.str.count(" ").mean() >= 2
        return Column(name, "text" if wordy else "category")

    def convert(self, column: Column, series: pd.Series) -> pd.Series:
        if column.kind in ("category", "text"):
            codes, values = self.distinct(series)
            # 7, 7.0 and 007 are one code, as the same file read by another program would say.
            values = values.str.replace(r"^0*(\d+)(?:\.0+)?$", r"\1", regex=True)
            positions, levels = pd.factorize(values.astype(object), sort=True)
            typed = pd.Series(pd.Categorical.from_codes(_looked_up(positions, codes), levels))
            return typed.astype(object) if column.kind == "text" else typed
        if column.kind == "date":
            return self._dates(column, series)
        if series.dtype.kind == "m":
            return series.dt.total_seconds().astype("float64")
        if series.dtype.kind in "biuf":
            plain_type = isinstance(series.dtype, np.dtype)
            numbers = series.to_numpy("float64", **{} if plain_type else {"na_value": np.nan})
            return self._masked(pd.Series(numbers, copy=False))
        plain = self.plain_numbers(series)
        return self._masked(self._spelt_numbers(column, series) if plain is None else plain)

    def plain_numbers(self, series: pd.Series) -> pd.Series | None:
        if self.decimal != "," and isinstance(series.dtype, pd.StringDtype):
            with suppress(pa.ArrowInvalid):
                pa.array(series.head(100)).cast("float64")  # a cast fails only at its end
                return pd.Series(pa.array(series).cast("float64").to_numpy(zero_copy_only=False))
        return None

    def _masked(self, numbers: pd.Series) -> pd.Series:
        """Blank the user's codes for a missing number, such as -999."""
        if not self.options.missing_values:
            return numbers
        codes = pd.to_numeric(self.options.missing_values, errors="coerce")
        return numbers.mask(numbers.isin(codes))

    def _spelt_numbers(self, column: Column, series: pd.Series) -> pd.Series:
        codes, values = self.distinct(series, strict=True)
        marks = self.options.decimal or (",." if self.decimal == "," else ".,")
        readings = [spellings.numbers(values, mark) for mark in marks]
        read = max(readings, key=lambda reading: reading.count())
        if self.decimal is None and readings[0].count() == readings[-1].count():
            unclear = values[
                values.str.contains(",") & (readings[0] != readings[-1]) & read.notna()
            ]
            if len(unclear):
                raise InputError(
                    f"Column {column.name!r} holds {unclear.iloc[0]!r}, where the comma may mark "
                    "thousands or decimals. Set data.decimal to '.' or ','."
                )
        read = read.fillna(spellings.booleans(values))
        if column.kind == "number":
            _refuse_unread(column, values, codes, read.isna())
        return pd.Series(np.append(read.to_numpy(), np.nan)[codes])

    def _dates(self, column: Column, series: pd.Series) -> pd.Series:
        if series.dtype.kind == "M":
            utc = pd.to_datetime(series, utc=True, cache=False).dt.tz_localize(None)
            return utc.where(utc.dt.year.between(1678, 2261)).astype("datetime64[ns]")
        codes, values = self.distinct(series, strict=True)
        _refuse_unread(column, values, codes, ~spellings.look_like_dates(values))
        column = replace(column, day_first=self._day_first(column.name, values, column.day_first))
        read = spellings.dates(values, column.day_first).to_numpy("datetime64[ns]")
        return pd.Series(np.append(read, np.datetime64("NaT"))[codes])

    def _day_first(self, name: str, values: pd.Series, known: bool | None) -> bool:
        orders = spellings.day_first(values)
        if len(orders) == 1:
            return orders.pop()
        if not orders:
            raise InputError(f"Column {name!r} mixes day-first and month-first dates.")
        chosen = known if self.options.day_first is None else self.options.day_first
        if chosen is None:
            raise InputError(
                f"Column {name!r} holds dates such as {values.iloc[0]!r}, where the day or the "
                "month may come first. Set data.day_first to true or false."
            )
        return chosen


def _refuse_unread(column: Column, values: pd.Series, codes: np.ndarray, unread: pd.Series) -> None:
    if unread.any():
        position = int(np.argmax(unread.to_numpy()))
        raise InputError(
            f"Column {column.name!r} holds {column.kind}s, but row "
            f"{int(np.argmax(codes == position)) + 1} has {values.iloc[position]!r}. If that means "
            "'missing', list it in data.missing_values. If the values are codes, list the column "
            "in data.categorical when fitting."
        )
