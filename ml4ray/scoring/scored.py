"""A model's output on labelled rows, its score, and the score's interval."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ml4ray.data.dataset import Rows
from ml4ray.data.target import Target
from ml4ray.scoring.metrics import Metric
from ml4ray.scoring.thresholds import cross_fitted_flags

RESAMPLES = 200
RESAMPLED_ROWS = 5_000
LEAST_GROUPS = 100  # that are resampled, even if they hold more rows than that
MOST_EXCESS = 10  # times those rows, past which the groups are thinned


@dataclass(frozen=True)
class Scored:
    """A model's output on some rows: numbers, class 1's probability, or a column per class."""

    rows: Rows
    output: np.ndarray
    target: Target
    metric: Metric
    decisions: np.ndarray | None = None  # of a binary run with a chosen threshold
    groups: np.ndarray | None = None

    def score(self, at: np.ndarray | slice = slice(None)) -> float:
        """Return the score of some rows, where higher is better, or NaN if it is undefined."""
        with suppress(ValueError, ZeroDivisionError):
            return self.strict_score(at)
        return math.nan

    def strict_score(self, at: np.ndarray | slice = slice(None)) -> float:
        """Return the score, or raise the metric's own error."""
        output = self.output if self.decisions is None else self.decisions
        weights = None if self.rows.weights is None else self.rows.weights[at]
        return self.metric.score(self.rows.y[at], output[at], weights, task=self.target.task)

    def at_own_cut(self) -> Scored:
        """Decide each row at the cut that is best on the others, if the metric's cut is tuned."""
        if not self.metric.tunes_cut:
            return self
        y, score = self.rows.y, self.metric.of_flags(self.rows.y, self.rows.weights)
        return replace(self, decisions=cross_fitted_flags(y == 1, self.output, score))

    def take(self, at: np.ndarray) -> Scored:
        """Select rows by position."""
        decisions, groups = (None if x is None else x[at] for x in (self.decisions, self.groups))
        rows, output = self.rows.take(at), self.output[at]
        return replace(self, rows=rows, output=output, decisions=decisions, groups=groups)

    def sample(self, most: int) -> Scored:
        """Return at most so many of the rows, at random and in their order."""
        if len(self.rows) <= most:
            return self
        return self.take(np.sort(np.random.default_rng(0).choice(len(self.rows), most, False)))

    def value(self) -> float | None:
        """Return the metric's usual value, such as a positive loss, or None if it is undefined."""
        score = self.score()
        return self.metric.sign * score if math.isfinite(score) else None

    def summary(self) -> dict[str, Any]:
        """Return the metric's usual value, with a 95% bootstrap interval over rows or groups."""
        summary = {"metric": self.metric.name, "rows": len(self.rows)}
        if (value := self.value()) is None:
            return {**summary, "value": None, "interval": None}
        spread = bootstrap_spread(self.score, len(self.rows), self.groups)
        interval = None if spread is None else sorted(value + self.metric.sign * spread)
        return {**summary, "value": value, "interval": interval}


def bootstrap_spread(
    statistic: Callable[[np.ndarray], float],
    rows: int,
    groups: np.ndarray | None,
    most: int = RESAMPLED_ROWS,
) -> np.ndarray | None:
    """Return how far a 95% interval reaches below and above a statistic of rows' positions.

    Groups are drawn whole. Of more than `most` rows, a sample's spread is scaled down to theirs.
    Very large groups are thinned, which can only widen the interval.
    """
    units = np.arange(rows) if groups is None else pd.factorize(groups)[0]
    rng = np.random.default_rng(0)
    share = max(most / rows, LEAST_GROUPS / (units.max() + 1))
    kept = np.flatnonzero((rng.random(units.max() + 1) < share)[units])
    scale = math.sqrt(len(kept) / rows)
    if len(kept) > MOST_EXCESS * most:
        kept = rng.choice(kept, MOST_EXCESS * most, replace=False)
    unit = pd.factorize(units[kept])[0]
    counts = (rng.poisson(1, unit.max() + 1)[unit] for _ in range(RESAMPLES))
    draws = [statistic(np.repeat(kept, count)) for count in counts]
    spread = np.nanquantile(draws, [0.025, 0.975]) - np.nanmedian(draws)
    return spread * scale if np.isfinite(spread).all() else None
