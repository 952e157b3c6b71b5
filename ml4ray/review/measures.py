"""What new rows are judged by, with its interval, and the paired comparison of two runs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from ml4ray.data.dataset import Rows
from ml4ray.scoring.goals import Goal
from ml4ray.scoring.metrics import RANKING
from ml4ray.scoring.scored import Scored, bootstrap_spread

LEAST_UNITS = 10  # rows or groups, below which resampling them says nothing
LEAST_CLASS_ROWS = 5  # likewise of either class, for a metric that ranks one against the other
RESAMPLED_ROWS = 50_000
TIME_BLOCKS = 40


@dataclass(frozen=True)
class Measure:
    """A metric of one model's predictions, or a measure of its decisions."""

    name: str
    sign: int  # turns a score into the usual value
    score: Callable[[np.ndarray], float]  # of the rows at these positions; higher is better
    rows: int
    groups: np.ndarray | None
    optimum: float | None = None  # the highest score that there is, if that is known
    rare_class: bool = False  # whether a class has too few rows for an interval

    @classmethod
    def of_metric(cls, scored: Scored) -> Measure:
        metric, y, groups = scored.metric, scored.rows.y, scored.groups
        ranks = scored.target.task == "binary" and metric.name in (*RANKING, "pr_auc")
        rare = bool(ranks and np.bincount(y, minlength=2).min() < LEAST_CLASS_ROWS)
        return cls(metric.name, metric.sign, scored.score, len(y), groups, metric.optimum, rare)

    @classmethod
    def of_goal(
        cls, goal: Goal, rows: Rows, codes: np.ndarray, groups: np.ndarray | None
    ) -> Measure:
        def score(at: np.ndarray) -> float:
            try:
                return goal.sign * goal.measure(rows.take(at), codes[at])
            except ValueError, ZeroDivisionError:
                return math.nan

        return cls(goal.measure_name, goal.sign, score, len(rows), groups)

    def summary(self, most: int = RESAMPLED_ROWS) -> dict[str, Any]:
        """Return the usual value and its 95% interval. Either is None where it is undefined."""
        score, interval = self.score(np.arange(self.rows)), None
        value = self.sign * score if math.isfinite(score) else None
        if value is not None and self.rows >= LEAST_UNITS and not self.rare_class:
            groups = self.groups
            if groups is not None and len(np.unique(groups)) < LEAST_UNITS:
                groups = None
            units = self.rows if groups is None else len(np.unique(groups))
            if (spread := bootstrap_spread(self.score, self.rows, groups, most)) is not None:
                ends = (score + spread * _widening(units)).clip(max=self.optimum)
                interval = sorted((self.sign * ends + 0.0).tolist())  # never -0
        return {"metric": self.name, "rows": self.rows, "value": value, "interval": interval}

    def against(self, other: Measure) -> dict[str, Any]:
        """Return this model's gain over another on the same rows. A positive gain is better."""

        def gain(at: np.ndarray) -> float:
            return self.score(at) - other.score(at)

        found = replace(self, sign=1, score=gain, optimum=None).summary()
        theirs, verdict = other.sign * other.score(np.arange(self.rows)), None
        if interval := found["interval"]:
            verdict = (
                "better" if interval[0] > 0 else "worse" if interval[1] < 0 else "within noise"
            )
        return {
            "metric": self.name,
            "value": theirs if math.isfinite(theirs) else None,
            "gain": found["value"],
            "interval": interval,
            "verdict": verdict,
        }


def resampled_together(groups: pd.Series | None, times: pd.Series | None) -> np.ndarray | None:
    """Number the rows that are not independent: those of a group, or else of a stretch of time."""
    if groups is not None and groups.nunique() >= LEAST_UNITS:
        codes = pd.factorize(groups)[0]
        return np.where(codes < 0, -1 - np.arange(len(codes)), codes)
    if times is None:
        return None
    ranks = times.rank(method="min", na_option="top").to_numpy(int) - 1
    return ranks * TIME_BLOCKS // len(ranks)


def _widening(units: int) -> float:
    """A bootstrap of few units is too narrow. This gives it the width of Student's interval."""
    return float(stdtrit(units - 1, 0.975) / ndtri(0.975)) * math.sqrt(units / (units - 1))
