"""A column's values as they are stored, before anything is read into them."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# Floats hold every integer up to this one.
EXACT_FLOATS = 2**53
_ARROW_TEXT = (pa.string(), pa.large_string(), pa.string_view())


def from_arrow(column: pa.ChunkedArray) -> Any:
    """Return an Arrow column as an array for pandas, with no integer rounded."""
    if pa.types.is_integer(column.type) and column.null_count:
        ends = pc.min_max(column).as_py().values()
        if any(abs(end or 0) > EXACT_FLOATS for end in ends):
            return pd.arrays.ArrowExtensionArray(column)
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column.to_numpy()
    if column.type in _ARROW_TEXT:
        return pd.arrays.ArrowStringArray(column.cast(pa.large_string()))
    return column.to_pandas().array


def unwrapped(series: pd.Series) -> pd.Series:
    """Return a column of an Arrow type as it would have been read from a file."""
    if not isinstance(series.dtype, pd.ArrowDtype):
        return series
    return pd.Series(from_arrow(pa.chunked_array(pa.array(series.array))), copy=False)


def is_text(series: pd.Series) -> bool:
    return series.dtype.kind not in "biufmM"


def is_nested(series: pd.Series) -> bool:
    """Whether the column holds lists or records."""
    if series.dtype != object or pd.api.types.infer_dtype(series) != "mixed":
        return False
    return any(map(pd.api.types.is_list_like, series))


def is_among(values: pa.Array, words: frozenset[str]) -> pa.Array:
    """Whether each value is one of the lower-case `words`, in any case."""
    return pc.is_in(pc.utf8_lower(values), _as_array(words))


@lru_cache(maxsize=32)
def _as_array(words: frozenset[str]) -> pa.Array:
    return pa.array(sorted(words), pa.large_string())


def blanked(values: pa.Array, where: pa.Array) -> pa.Array:
    return pc.if_else(where, pa.scalar(None, values.type), values)


@dataclass(frozen=True)
class Distinct:
    """A column as its distinct texts, so that work is done once for each of them."""

    values: pa.Array
    _rows: np.ndarray  # each row's position in `_positions`
    _positions: np.ndarray  # in `values`, with -1 for a missing value, and as the last item

    @classmethod
    def of(cls, series: pd.Series) -> Distinct:
        if isinstance(series.dtype, pd.CategoricalDtype):
            rows = series.array.codes
            used = np.zeros(len(series.dtype.categories) + 1, dtype=bool)
            used[rows] = True
            values = blanked(_as_text(pd.Series(series.dtype.categories)), pa.array(~used[:-1]))
            return cls(values, rows, np.append(np.arange(len(values)), -1)).mapped(values)
        encoded = _as_text(series).dictionary_encode()
        positions = np.append(np.arange(len(encoded.dictionary)), -1)
        return cls(encoded.dictionary, encoded.indices.fill_null(-1).to_numpy(), positions)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def text(self) -> pd.Series:
        return pd.Series(pd.arrays.ArrowStringArray(self.values))

    def mapped(self, values: pa.Array) -> Distinct:
        """Replace the values. Equal ones become one, and nulls become missing."""
        if not values.null_count and values is not self.values and values.equals(self.values):
            return self
        encoded = values.dictionary_encode()
        moved = np.append(encoded.indices.fill_null(-1).to_numpy(), -1)
        return Distinct(encoded.dictionary, self._rows, moved[self._positions])

    def trimmed(self) -> Distinct:
        values = pc.utf8_trim_whitespace(self.values)
        if not pc.all(pc.string_is_ascii(values), min_count=0).as_py():
            # macOS saves an accent as its own character.
            composed = [unicodedata.normalize("NFC", value) for value in values.to_pylist()]
            values = pa.array(composed, pa.large_string())
        return self.mapped(values)

    def without(self, words: frozenset[str], keep: Collection[str] = ()) -> Distinct:
        """Count as missing the values that are among `words`, except those to `keep`."""
        absent = is_among(pc.utf8_trim_whitespace(self.values), words)
        if keep:
            absent = pc.and_not(absent, pc.is_in(self.values, _as_array(frozenset(keep))))
        return self.mapped(blanked(self.values, absent)) if absent.true_count else self

    def spread(self, per_value: np.ndarray, missing: Any) -> np.ndarray:
        """Return for each row its value's item of `per_value`."""
        return np.append(per_value, missing)[self._positions][self._rows]

    def categorical(self) -> pd.Categorical:
        """Return the rows, with their levels sorted."""
        order = pc.sort_indices(self.values).to_numpy()
        codes = self.spread(np.argsort(order).astype("int32"), np.int32(-1))
        levels = pd.Index(self.values.to_numpy(zero_copy_only=False)[order], dtype=object)
        return pd.Categorical.from_codes(codes, levels, validate=False)

    def first(self, chosen: Any) -> tuple[int, str]:
        """Return the number, from 1, and the text of the first row whose value is `chosen`."""
        row = int(np.argmax(self.spread(np.asarray(chosen, dtype=bool), False)))
        return row + 1, self.values[self._positions[self._rows[row]]].as_py()


def _as_text(series: pd.Series) -> pa.Array:
    if series.dtype == object and pd.api.types.infer_dtype(series) in ("bytes", "mixed"):
        series = series.map(_readable, na_action="ignore")
    if not isinstance(series.dtype, pd.StringDtype):
        series = series.astype("string[pyarrow]")
    values = pa.array(series.array).cast(pa.large_string())
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _readable(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
