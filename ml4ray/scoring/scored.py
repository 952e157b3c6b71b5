"""A model's output on labelled rows, its score, and the score's interval."""

import math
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

    def summary(self) -> dict[str, Any]:
        """Return the metric's usual value, with a 95% bootstrap interval over rows or groups."""
        score, sign = self.score(), self.metric.sign
        summary = {"metric": self.metric.name, "rows": len(self.rows)}
        if math.isnan(score):
            return {**summary, "value": None, "interval": None}
        units = np.arange(len(self.rows)) if self.groups is None else pd.factorize(self.groups)[0]
        rng = np.random.default_rng(0)
        # On many rows, the spread within a sample is scaled down to that of the whole.
        share = min(1, RESAMPLED_ROWS / len(units))
        kept = np.flatnonzero((rng.random(units.max() + 1) < share)[units])
        kept = kept if len(kept) else np.arange(len(units))
        unit = pd.factorize(units[kept])[0]
        counts = (rng.poisson(1, unit.max() + 1)[unit] for _ in range(RESAMPLES))
        draws = [self.score(np.repeat(kept, count)) for count in counts]
        spread = np.nanquantile(draws, [0.025, 0.975]) - np.nanmedian(draws)
        spread *= math.sqrt(len(kept) / len(units))
        interval = sorted(sign * (score + spread)) if np.isfinite(spread).all() else None
        return {**summary, "value": sign * score, "interval": interval}
