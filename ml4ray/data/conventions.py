"""The two conventions that one value may not reveal: the decimal mark, and the order of a date.

A value with one reading gets that reading. A value with two follows the convention that a setting
or the training table established. Other rows can lead to a refusal, never to another reading.
"""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray

from ml4ray.data import spellings
from ml4ray.data.cells import Distinct, blanked, is_among, is_text, unwrapped
from ml4ray.errors import InputError

SAMPLE = 2000
_ONLY_WITH = {
    ".": r"^\s*-?(0\.\d+|\d+\.(\d{1,2}|\d{4,}))\s*$",
    ",": r"^\s*-?(0,\d+|\d+,(\d{1,2}|\d{4,}))\s*$",
}


def table_mark(columns: Iterable[pd.Series]) -> str | None:
    """Return the decimal mark that most columns of numbers prove, if any do."""
    commas: list[pa.Array] = []
    others: list[pa.Array] = []
    for column in map(unwrapped, columns):
        if isinstance(column.dtype, pd.StringDtype):
            head = pa.array(column.array).slice(0, SAMPLE)
        elif is_text(column):
            texts = [cell for cell in np.asarray(column.array[:SAMPLE]) if isinstance(cell, str)]
            head = pa.array(texts, pa.large_string())
        else:
            continue
        (commas if _any(pc.match_substring(head, ",")) else others).append(head)
    lead = 0  # of the comma over the point
    proven = False
    for seen, head in enumerate(commas):
        if lead > len(commas) - seen + len(others):
            break
        lead += (vote := _vote(head))
        proven |= bool(vote)
    for head in others:
        if lead < 0 or lead > len(others):
            break
        if _any(pc.match_substring_regex(head, _ONLY_WITH["."])):
            lead, proven = lead - 1, True
    return ("," if lead > 0 else ".") if proven else None


def _any(flags: pa.Array) -> bool:
    return bool(pc.any(flags).as_py())


def _vote(head: pa.Array) -> int:
    if pc.mean(pc.match_substring_regex(head, _ONLY_WITH[","])).as_py() > 0.5:
        return 1
    values = pd.Series(pd.arrays.ArrowStringArray(pc.unique(head).drop_null())).str.strip()
    point, comma = (spellings.numbers(values, mark).notna().mean() for mark in ".,")
    return int(np.sign(comma - point)) if max(point, comma) > 0.5 else 0


def plain_numbers(cells: ExtensionArray, mark: str, missing: frozenset[str]) -> np.ndarray | None:
    """Cast text to numbers, or return None if a value has more than digits and this mark."""
    if not isinstance(cells.dtype, pd.StringDtype):
        return None
    text = pa.array(cells)

    def cast(values: pa.Array, tidy: bool) -> pa.Array:
        if tidy:
            values = pc.utf8_trim_whitespace(values)
            values = blanked(values, is_among(values, missing))
        return (values if mark == "." else pc.replace_substring(values, ",", ".")).cast("float64")

    if mark == "," and _any(pc.match_substring(text, ".")):
        return None
    for tidy in (False, True):
        with suppress(pa.ArrowInvalid):
            if len(text) > SAMPLE:
                cast(text.slice(0, 100), tidy)  # a cast fails only at its end
            return cast(text, tidy).to_numpy(zero_copy_only=False)
    return None


class Numbers:
    """The distinct values of a column, read with either decimal mark."""

    def __init__(self, values: Distinct) -> None:
        self._values = values
        self.readings = {mark: spellings.numbers(values.text, mark) for mark in ".,"}
        point, comma = (reading.notna() for reading in self.readings.values())
        self._twofold = point & comma & (self.readings["."] != self.readings[","])
        only = {".": point & ~comma, ",": comma & ~point}
        self.proven = {mark for mark, rows in only.items() if rows.any()}

    def read(self, name: str, mark: str | None, *, contradicted: bool = False) -> pd.Series:
        """Read the values, where `mark` is established. With none, 1.234 is as Python reads it."""
        usual = mark or "."
        unclear = self._twofold
        if not contradicted and self.proven <= {usual}:
            unclear = unclear & self._values.text.str.contains(",") & (mark is None)
        if unclear.any():
            row, value = self._values.first(unclear)
            raise InputError(
                f"Column {name!r} holds {value!r} in row {row}, where the "
                f"{'comma' if ',' in value else 'point'} may mark thousands or decimals. "
                "Set data.decimal to '.' or ','."
            )
        return self.readings[usual].fillna(self.readings["," if usual == "." else "."])


def proven_order(name: str, values: Distinct) -> bool | None:
    """Return whether the day comes first in a training column, if its dates show that."""
    orders = spellings.date_orders(values.text)
    days, months = (orders == "day").any(), (orders == "month").any()
    if days and months:
        raise InputError(f"Column {name!r} mixes day-first and month-first dates.")
    return bool(days) if days or months else None


def read_dates(name: str, values: Distinct, day_first: bool | None) -> pd.Series:
    """Read dates, where `day_first` is the established order."""
    orders = spellings.date_orders(values.text)
    if (unclear := orders == "either").any():
        contrary = orders == ("month" if day_first else "day")
        if day_first is None or contrary.any():
            row, value = values.first(unclear)
            doubt = ""
            if day_first is not None:
                usual = "day" if day_first else "month"
                doubt = f" The {usual} should, but does not in {values.first(contrary)[1]!r}."
            raise InputError(
                f"Column {name!r} holds {value!r} in row {row}, where the day or the month may "
                f"come first.{doubt} Set data.day_first to true or false."
            )
    return spellings.dates(values.text, (orders == "day") | (unclear & bool(day_first)))
