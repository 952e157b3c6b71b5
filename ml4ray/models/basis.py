"""Features as a matrix in which a linear model or a network can learn bent shapes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

MAX_LEVELS = 64  # a category with more is left out, for its target means to stand for it
KEPT_LEVELS = 32
MIN_LEVEL_ROWS = 3
SAMPLE_ROWS = 20_000
SOFT_LIMIT = 3  # of a scaled number, in interquartile ranges


class _Number(NamedTuple):
    median: float
    spread: float
    knots: np.ndarray
    has_gaps: bool

    def columns(self, values: np.ndarray) -> list[np.ndarray]:
        missing = np.isnan(values)
        values = np.where(missing, self.median, values)[:, None]
        scaled = (values - self.median) / self.spread
        found = [scaled / np.hypot(1, scaled / SOFT_LIMIT)]
        if len(self.knots) > 2:
            found.append(np.clip((values - self.knots[:-1]) / np.diff(self.knots), 0, 1))
        return found + [missing[:, None]] * self.has_gaps


@dataclass(frozen=True)
class Basis:
    """Gives a number its scaled value and a ramp per quantile, and a level a column of 0 or 1."""

    numbers: dict[str, _Number]
    levels: dict[str, np.ndarray]  # their codes

    @classmethod
    def of(cls, X: pd.DataFrame, ramps: int) -> Basis:
        numbers, levels, X = {}, {}, X.iloc[:: 1 + len(X) // SAMPLE_ROWS]
        for name, column in X.items():
            if not is_category(column):
                known = column.dropna().to_numpy(float)
                if len(known) and (np.ptp(known) or len(known) < len(X)):
                    low, median, high = np.quantile(known, [0.25, 0.5, 0.75])
                    knots = np.quantile(known, np.linspace(0, 1, ramps + 1), method="nearest")
                    spread = high - low or np.ptp(known) / 2 or 1
                    numbers[name] = _Number(median, spread, np.unique(knots), len(known) < len(X))
            elif not has_many_levels(column):
                counts = np.bincount(codes(column))
                commonest = np.argsort(-counts, kind="stable")[:KEPT_LEVELS]
                levels[name] = commonest[counts[commonest] >= MIN_LEVEL_ROWS]
        return cls(numbers, levels)

    def __call__(self, X: pd.DataFrame) -> np.ndarray:
        blocks = [np.empty((len(X), 0))]
        for name, number in self.numbers.items():
            blocks += number.columns(X[name].to_numpy(float))
        blocks += [codes(X[name])[:, None] == kept for name, kept in self.levels.items()]
        return np.hstack(blocks, dtype=np.float32)


def is_category(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def has_many_levels(column: pd.Series) -> bool:
    return is_category(column) and len(column.cat.categories) >= MAX_LEVELS


def codes(column: pd.Series) -> np.ndarray:
    """Number a category's levels from 1. A missing or unseen one is 0."""
    return column.array.codes.astype(np.int64) + 1
