"""The search for segments in which a model errs more than elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from ml4ray.review.breakdown import figures
from ml4ray.review.segments import OTHERS, segments_of
from ml4ray.scoring.rule import log_probabilities
from ml4ray.scoring.scored import Scored

MOST_COLUMNS = 40
MOST_SEGMENTS = 6
LEAST_ROWS = 30
LEAST_RATIO = 1.2
MOST_SHARED = 0.6  # of two segments' rows, above which they are one finding
FALSE_ALARMS = 0.05  # the chance of naming any segment, where all are alike


@dataclass(frozen=True)
class _Found:
    column: str
    name: str
    at: np.ndarray  # the positions of its rows
    least_ratio: float  # that chance leaves room for
    ratio: float

    def repeats(self, other: _Found) -> bool:
        shared = np.isin(self.at, other.at).sum()
        return bool(shared > MOST_SHARED * max(len(self.at), len(other.at)))


def row_losses(scored: Scored) -> tuple[str, np.ndarray]:
    """Return a loss's name and each row's share of it. A metric such as AUC has no such share."""
    y, loss = scored.rows.y, scored.metric.loss
    if scored.target.classes:
        return "log loss", -log_probabilities(scored.output)[np.arange(len(y)), y]
    if loss and loss.kind != "absolute":
        return "loss", loss.of_rows(y, scored.output)
    return "absolute error", np.abs(y - scored.output)


def worst_segments(
    scored: Scored, names: Sequence[str], constant: np.ndarray
) -> list[dict[str, Any]]:
    """Return the worst segment of each of these columns, if chance does not explain it.

    Each has the `ratio` of its mean loss to that of all rows.
    """
    losses, weights = row_losses(scored)[1], scored.rows.weights_or_ones
    if not weights @ losses > 0:
        return []
    losses = losses / np.average(losses, weights=weights)
    columns = {name: segments_of(scored.rows.X[name]).members() for name in names[:MOST_COLUMNS]}
    bar = -ndtri(FALSE_ALARMS / max(1, sum(map(len, columns.values()))))
    found = []
    for column, members in columns.items():
        rated = [
            _Found(column, name, at, *_ratio(losses[at], weights[at], bar))
            for name, at in members
            if len(at) >= LEAST_ROWS and name != OTHERS and weights[at].any()
        ]
        if clear := [each for each in rated if each.least_ratio > 1 and each.ratio >= LEAST_RATIO]:
            found.append(max(clear, key=lambda each: each.least_ratio))
    bare = replace(scored, rows=replace(scored.rows, X=scored.rows.X.iloc[:, :0]))
    surest: list[_Found] = []
    for each in sorted(found, key=lambda each: -each.least_ratio):
        if len(surest) < MOST_SEGMENTS and not any(each.repeats(other) for other in surest):
            surest.append(each)
    return [
        figures(s.name, bare.take(s.at), constant) | {"column": s.column, "ratio": s.ratio}
        for s in sorted(surest, key=lambda each: -each.ratio)
    ]


def _ratio(losses: np.ndarray, weights: np.ndarray, errors: float) -> tuple[float, float]:
    """Return a mean less so many of its standard errors, and the mean itself."""
    shares = weights / weights.sum()
    mean = float(shares @ losses)
    return mean - errors * float(np.linalg.norm(shares * (losses - mean))), mean
