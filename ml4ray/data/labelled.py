"""A table with a label, opened in the same way for the roster, for recipes and for scoring."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ml4ray.config.schema import Data
from ml4ray.data.cells import is_nested, unwrapped
from ml4ray.data.columns import Column, Reader, Schema, finite
from ml4ray.data.reading import read_whole
from ml4ray.data.totals import is_blank, is_total
from ml4ray.errors import InputError, listed, unknown

# How many closing rows without a label are looked through for a row of sums.
FOOTER_ROWS = 5


@dataclass(frozen=True)
class Labelled:
    """The rows that are examples: those above any empty closing rows, less a row of sums."""

    table: pd.DataFrame
    reader: Reader
    notes: list[str]


def open_labelled(
    source: Any,
    options: Data,
    label: str,
    *,
    needed: Mapping[str, Sequence[str | None]] | None = None,
    optional: Sequence[str] = (),
    decimal: str | None = None,
    sampling: bool = False,
) -> Labelled:
    """Read a table that must have the label, and the `needed` columns of each setting.

    `optional` columns are read even if excluded. `decimal` is the mark if the table shows none.
    `sampling` is as in `read_whole`.
    """
    needed = {"label": [label], **(needed or {})}
    whole = read_whole(source, options, [*expected_names(needed), *optional], sampling=sampling)
    check_present(needed, whole.names)
    table = _without_empty_end(whole.frame, label)
    reader = Reader.of(options, (column for _, column in table.items()), decimal)
    reader, notes = replace(reader, untyped=whole.untyped), []
    for row in range(len(table) - 1, max(1, len(table) - 1 - FOOTER_ROWS), -1):
        if is_total(table, row, reader):
            notes.append(f"Row {row + 1:,} holds the totals of the rows above, and is left out.")
            table = table.iloc[np.delete(np.arange(len(table)), row)]
            break
        if not is_blank(table[label].iloc[row]):
            break
    return Labelled(table, reader, notes)


def expected_names(needed: Mapping[str, Sequence[str | None]]) -> list[str]:
    """Return those of the settings' columns that must be read."""
    optional = ("data.exclude", "data.categorical")
    return [name for key, names in needed.items() for name in names if name and key not in optional]


def check_present(needed: Mapping[str, Sequence[str | None]], columns: list[str]) -> None:
    present = set(columns)
    for key, names in needed.items():
        for name in names:
            if name and name not in present:
                raise unknown(f"{key} column", name, columns)


def _without_empty_end(table: pd.DataFrame, label: str) -> pd.DataFrame:
    """Drop the rows of empty cells that spreadsheets leave below a table."""
    if not len(table) or not is_blank(table[label].iloc[-1]):
        return table
    end = 0
    for name in (label, *table.columns):
        rest = table[name].iloc[end:]
        filled = np.flatnonzero(rest.notna().to_numpy())
        end += next((int(at) + 1 for at in filled[::-1] if not is_blank(rest.iloc[at])), 0)
    return table.iloc[:end]


def type_features(
    features: Mapping[str, pd.Series], reader: Reader, notes: list[str]
) -> dict[str, tuple[Column, pd.Series]]:
    """Infer and convert each column, except those that hold lists or records."""
    typed, nested = {}, []
    for name, series in features.items():
        if is_nested(series := unwrapped(series)):
            nested.append(name)
            continue
        column, values = reader.infer(name, series)
        values, infinite = finite(values)
        if infinite:
            notes.append(f"{infinite:,} infinite values in {name!r} count as missing.")
        typed[name] = column, values
    if nested:
        notes.append(
            f"Dropped, holding lists or records: {listed(nested, 50)}. "
            "To learn from them, give each item a column."
        )
    return typed


def schema_of(typed: Mapping[str, tuple[Column, pd.Series]], reader: Reader) -> Schema:
    columns = tuple(column for column, _ in typed.values())
    return Schema(columns, reader.decimal, tuple(reader.options.missing_values))


def complete(values: pd.Series, name: str, key: str) -> pd.Series:
    """Return the column that the setting `key` names, or refuse it if it has gaps."""
    if missing := int(values.isna().sum()):
        raise InputError(
            f"{key} is {name!r}, which is empty in {missing:,} rows. Fill or drop them."
        )
    return values


def checked_keys(column: Column, values: pd.Series, key: str) -> pd.Series:
    """Return the typed column of groups or times that `key` names, if rows can be split by it."""
    if key.endswith("time_column") and column.kind not in ("date", "number"):
        raise InputError(f"{key} is {column.name!r}, which holds no dates or numbers.")
    return complete(values, column.name, key)


def split_keys(column: Column, values: pd.Series, key: str) -> np.ndarray:
    """Return each row's rank in the typed column of groups or times that `key` names."""
    return pd.factorize(checked_keys(column, values, key), sort=True)[0]


def stacked(upper: pd.Series, lower: pd.Series) -> pd.Series:
    """Join two tables' typed values of one column. A category gets the levels of both."""
    if upper.dtype == "category":
        # pandas' own union of categories ends a text at its first NUL.
        levels = pd.Index(sorted({*upper.cat.categories, *lower.cat.categories}), dtype=object)
        codes = [part.cat.set_categories(levels).array.codes for part in (upper, lower)]
        return pd.Series(pd.Categorical.from_codes(np.concatenate(codes), levels))
    return pd.Series(np.concatenate([upper.to_numpy(), lower.to_numpy()]), dtype=upper.dtype)
