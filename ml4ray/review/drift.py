"""A small summary of each training column, and the columns of new rows that depart from it."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, xlogy

from ml4ray.data.dataset import Rows
from ml4ray.data.target import Target
from ml4ray.review.segments import cuts_of

MOST_COLUMNS = 500
MOST_ROWS = 20_000
RANGES = 10
MOST_LEVELS = 20
LONGEST_LEVEL = 100  # characters
LEAST_LEVEL_ROWS = 5  # a rarer level says little, and might name a person
LEAST_PSI = 0.1  # the usual bar of the population stability index
FALSE_ALARMS = 0.01  # the chance of naming any column, where nothing has changed


@dataclass(frozen=True)
class Histogram:
    """The rows in each range of a column, or in each level and all others, and then in its gaps."""

    kind: str  # "number", "date", "text", of which the length counts, or "category"
    bins: list[Any]  # the cuts between the ranges, or the levels
    counts: list[float]

    @classmethod
    def of(cls, column: pd.Series, weights: np.ndarray | None) -> Histogram:
        if column.dtype == "category":
            counts = column.value_counts()
            common = counts[counts >= LEAST_LEVEL_ROWS].index[:MOST_LEVELS]
            empty = cls("category", [x for x in common if len(x) <= LONGEST_LEVEL], [])
        else:
            kind = {"M": "date", "O": "text"}.get(column.dtype.kind, "number")
            values = _numbers(column.dropna())
            empty = cls(kind, cuts_of(values, RANGES).tolist() if len(values) else [], [])
        return replace(empty, counts=empty.counted(column, weights).round(1).tolist())

    def counted(self, column: pd.Series, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the counts of a column in these bins. Weights shift them, and keep their sum."""
        others = len(self.bins)
        if self.kind == "category":
            found = pd.Index(self.bins, dtype=object).get_indexer(column.cat.categories)
            codes = np.append(np.where(found < 0, others, found), 0)[column.cat.codes]
        else:
            codes = np.searchsorted(self.bins, _numbers(column), "right")
        codes = np.where(column.isna(), others + 1, codes)
        return np.bincount(codes, None if weights is None else weights / weights.mean(), others + 2)

    def largest_change(self, counts: np.ndarray) -> dict[str, Any]:
        """Describe the rows whose share has grown most: a level, a range or the gaps."""
        shares = np.array([self.counts, counts]) / np.array([[sum(self.counts)], [counts.sum()]])
        if self.kind == "category":
            names = [*map(repr, self.bins), "a new or rare level"]
            options = dict(zip(names, shares.T, strict=False))
        else:
            below, options = shares[:, :-1].cumsum(axis=1).T, {}
            for number, cut in enumerate(self.bins):
                # Each cut just above a common value reads as that value.
                tied = number and cut == np.nextafter(self.bins[number - 1], np.inf)
                value = self._shown(self.bins[number - 1] if tied else cut)
                lower, upper = ("up to", "above") if tied else ("below", "at least")
                options[f"{lower} {value}"] = below[number]
                options[f"{upper} {value}"] = below[-1] - below[number]
        options = {"missing": shares[:, -1]} | (options or {"present": 1 - shares[:, -1]})
        name, (before, after) = max(options.items(), key=lambda o: round(o[1][1] - o[1][0], 9))
        return {"rows": name, "training_share": float(before), "share": float(after)}

    def _shown(self, cut: float) -> str:
        if self.kind == "date":
            return str(np.datetime64(round(cut), "s")).removesuffix("T00:00:00")
        return f"{cut:.6g}" + " characters" * (self.kind == "text")


def histograms(rows: Rows, target: Target, names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Summarise the label, and as many of these columns as are kept, as plain values."""
    kept = list(names)[:MOST_COLUMNS]
    at = np.sort(np.random.default_rng(0).choice(len(rows), min(len(rows), MOST_ROWS), False))
    weights = None if rows.weights is None else rows.weights[at]
    columns = {name: rows.X[name].iloc[at] for name in kept}
    columns = {target.name: _labels(rows.y[at], target)} | columns
    return {name: asdict(Histogram.of(column, weights)) for name, column in columns.items()}


def drifted(
    stored: Mapping[str, Mapping[str, Any]], rows: Rows, target: Target
) -> list[dict[str, Any]]:
    """Return the columns that have changed by much and by more than chance, the most first."""
    found = []
    for name, values in stored.items():
        column = _labels(rows.y, target) if name == target.name else rows.X[name]
        histogram = Histogram(**values)
        counts = histogram.counted(column)
        table = np.array([histogram.counts, counts])
        table = table[:, table.any(axis=0)]
        if (psi := _psi(table)) >= LEAST_PSI and _chance(table) < FALSE_ALARMS / len(stored):
            found.append({"column": name, "psi": psi, **histogram.largest_change(counts)})
    return sorted(found, key=lambda each: -each["psi"])


def _psi(table: np.ndarray) -> float:
    """Return the population stability index. Half a row in each bin keeps an empty one finite."""
    before, after = (table + 0.5) / (table + 0.5).sum(axis=1, keepdims=True)
    return float((after - before) @ np.log(after / before))


def _chance(table: np.ndarray) -> float:
    """Return the G-test's p-value. Pearson's test would take one row in a rare bin for proof."""
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return float(chdtrc(max(1, table.shape[1] - 1), 2 * xlogy(table, table / expected).sum()))


def _labels(y: np.ndarray, target: Target) -> pd.Series:
    if not target.classes:
        return pd.Series(y)
    return pd.Series(pd.Categorical.from_codes(y, list(map(str, target.classes))))


def _numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind == "O":
        return column.fillna("").map(len).to_numpy(float)
    if column.dtype.kind == "M":
        return column.to_numpy("datetime64[s]").astype(float)
    # A 32-bit 0.1 and a 64-bit one must share a bin. Large numbers would lose whole units.
    values = column.to_numpy(float, copy=True)
    small = np.abs(values) < 2**24
    values[small] = values[small].astype(np.float32)
    return values
