"""The report's figures of where a model errs: residuals, intervals, periods and columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ml4ray.report.figures import (
    COLOURS,
    MAX_POINTS,
    PERCENT,
    Figure,
    bar_trace,
    figure,
    label,
    line,
    points,
    reference,
)
from ml4ray.review.segments import segments_of
from ml4ray.scoring.scored import Scored

MOST_LINES = 5
MOST_LEVELS = 10
STEADY_ROWS = 10  # below which a segment's mean is mostly noise
_NAMES = {"type": "category"}  # of an axis


def quantile_shares(scored: Scored) -> Figure:
    """Draw the share of labels below each predicted quantile. A tie counts for half."""
    y, levels = scored.rows.y[:, None], scored.target.quantiles
    below = np.average(np.sign(scored.output - y) / 2 + 0.5, 0, scored.rows.weights)
    model = line(levels, below, "model", COLOURS[0], markers=True)
    return figure([model, reference([0, 1], [0, 1], "perfect")], "Level", "Share below", 320)


def residuals(scored: Scored) -> tuple[Figure, Figure]:
    """Draw the actual values, and the residuals, against the predictions."""
    step = 1 + len(scored.rows) // MAX_POINTS
    actual, predicted = scored.rows.y[::step], scored.output[::step]
    span = [float(predicted.min()), float(predicted.max())]
    marker = {"color": COLOURS[0], "size": 5, "opacity": 0.4}

    def drawn(y: np.ndarray, perfect: list[float], title: str) -> Figure:
        data = [points(predicted, y, "rows", marker=marker), reference(span, perfect, "perfect")]
        return figure(data, "Predicted", title, 320)

    return drawn(actual, span, "Actual"), drawn(actual - predicted, [0, 0], "Residual")


def coverage(reached: Mapping[float, Sequence[float]], names: Sequence[str], title: str) -> Figure:
    """Draw the share of labels inside the intervals in each part, against the share asked for."""
    data, names = [], list(map(label, names))
    for (asked, shares), colour in zip(reached.items(), COLOURS, strict=False):
        # A wide interval needs more earlier errors, so its first backtests may be missing.
        x = names[len(names) - len(shares) :]
        goal = line(names, [asked] * len(names), "asked", colour, dash="dot", width=1)
        data.append(goal | {"showlegend": False})
        data.append(line(x, shares, f"{asked:.0%} intervals", colour, markers=True))
    least = min(0.5, *(share for shares in reached.values() for share in shares))
    axis = {"range": [least - 0.03, 1.02], **PERCENT}
    return figure(data, title, "Labels inside", 320, xaxis=_NAMES, yaxis=axis)


def periods(found: Sequence[Mapping[str, Any]], column: str, metric: str) -> Figure:
    """Draw each period's score, beside the best constant's."""
    names = [label(each["segment"]) for each in found]
    model = line(names, [each["value"] for each in found], "model", COLOURS[0], markers=True)
    constant = reference(names, [each["constant"] for each in found], "the best constant")
    return figure([model, constant], column, metric, 320, xaxis=_NAMES)


def dependence(scored: Scored, column: str) -> Figure:
    """Draw the mean prediction in each segment of a column, and the mean label if it has one."""
    values, weights, target = scored.rows.X[column], scored.rows.weights_or_ones, scored.target
    ordered = values.dtype.kind in "fM"
    members = [each for each in segments_of(values, 6).members() if weights[each[1]].any()]
    members = [each for each in members if len(each[1]) >= STEADY_ROWS] or members
    members = members if ordered else members[:MOST_LEVELS]
    if scored.output.ndim == 1:
        series = {"predicted": scored.output, "actual": scored.rows.y}
    else:
        titles = list(map(label, target.classes or target.quantiles))
        largest = np.sort(np.argsort(-scored.output.mean(axis=0))[:MOST_LINES])
        series = {titles[number]: scored.output[:, number] for number in largest}
    names, data = [label(name) for name, _ in members], []
    for (title, each), colour in zip(series.items(), COLOURS, strict=False):
        means = [float(np.average(each[at], weights=weights[at])) for _, at in members]
        bars = bar_trace(colour, orientation="v", name=title, x=names, y=means)
        data.append(line(names, means, title, colour, markers=True) if ordered else bars)
    title, axis = ("Probability", PERCENT) if target.classes else ("Mean", {})
    return figure(data, column, title, 320, xaxis=_NAMES, yaxis=axis)
