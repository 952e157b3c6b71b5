"""The report's figures of a classification: cuts, lift, calibration and confusion."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ml4ray.data.dataset import Rows
from ml4ray.report.figures import COLOURS, PERCENT, Figure, figure, label, line, reference
from ml4ray.review.cuts import Cuts
from ml4ray.scoring.costs import Costs

MAX_CLASSES = 20
MISS_COSTS = (1, 5, 20)  # in false alarms, where the run has no costs
LEAST_FLAGGED = 10  # rows, below which precision and lift are mostly noise


def precision_and_recall(cuts: Cuts, shipped: float | None) -> Figure:
    """Draw precision, recall and the flagged share against the cut."""
    steady = _steady(cuts)
    data = [
        line(cuts.cuts[steady], cuts.precision[steady], "precision", COLOURS[0]),
        line(cuts.cuts, cuts.recall, "recall", COLOURS[1]),
        line(cuts.cuts, cuts.flagged, "flagged", COLOURS[2], dash="dot"),
    ]
    axis = {"range": [0, 1.02], **PERCENT}
    return figure(data, "Cut", "Share", 320, yaxis=axis, **_marking(shipped))


def lift(cuts: Cuts) -> Figure:
    """Draw how much commoner the positive class is among the likeliest rows."""
    steady = _steady(cuts)
    model = line(cuts.flagged[steady], cuts.lift[steady], "model", COLOURS[0])
    data, axis = [model, reference([0, 1], [1, 1], "chance")], {"rangemode": "tozero"}
    return figure(data, "Rows flagged, the likeliest first", "Lift", 320, xaxis=PERCENT, yaxis=axis)


def cost(cuts: Cuts, shipped: float | None, costs: Costs | None, reached: float | None) -> Figure:
    """Draw the cost per row against the cut. `reached` is that of the run's own rule."""
    if costs:
        data = [line(cuts.cuts, cuts.cost(costs), "one cut for all rows", COLOURS[0])]
        data.append(reference([cuts.cuts[0], cuts.cuts[-1]], [reached] * 2, "the run's rule"))
        return figure(data, "Cut", "Cost per row", 320, **_marking(shipped))
    data = [
        line(cuts.cuts, cuts.cost([[0, 1], [miss, 0]]), f"a miss costs {miss}", colour)
        for miss, colour in zip(MISS_COSTS, COLOURS, strict=False)
    ]
    # Far above every line's lowest point, the dearest misses would flatten the rest.
    axis = {"range": [0, 1.6 * max(min(trace["y"]) for trace in data) or 1]}
    return figure(data, "Cut", "Cost per row", 320, yaxis=axis, **_marking(shipped))


def calibration(rows: Rows, proba: np.ndarray) -> Figure:
    """Draw probabilities against observed shares. Of several classes, the likeliest counts."""
    hit, weights = rows.y == 1, rows.weights_or_ones
    if proba.ndim == 2:
        proba, hit = proba.max(axis=1), proba.argmax(axis=1) == rows.y
    groups = np.array_split(np.argsort(proba), max(2, min(10, len(proba) // 20)))
    means = [np.average([proba[at], hit[at]], 1, weights[at]) for at in groups if weights[at].any()]
    x, y = np.transpose(means)
    span = [float(np.min(means)), float(np.max(means))]
    data = [line(x, y, "model", COLOURS[0], markers=True), reference(span, span, "perfect")]
    titles = "Predicted probability", "Observed share"
    return figure(data, *titles, 320, xaxis=PERCENT, yaxis=PERCENT)


def confusion(y: np.ndarray, predicted: np.ndarray, classes: Sequence[Any]) -> Figure:
    """Draw the confusion matrix of the commonest classes."""
    size = len(classes)
    counts = np.bincount(y * size + predicted, minlength=size**2).reshape(size, size)
    common = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:MAX_CLASSES])
    names = [label(classes[code]) for code in common]
    cells, colours = counts[np.ix_(common, common)].tolist(), [[0, "#f8fafc"], [1, COLOURS[0]]]
    trace = {"type": "heatmap", "z": cells, "x": names, "y": names, "texttemplate": "%{z:,}"}
    trace |= {"colorscale": colours, "showscale": False}
    across, down = {"type": "category"}, {"type": "category", "autorange": "reversed"}
    height = min(520, 180 + 30 * len(names))
    return figure([trace], "Predicted", "Actual", height, xaxis=across, yaxis=down)


def _steady(cuts: Cuts) -> np.ndarray:
    return cuts.last >= min(LEAST_FLAGGED - 1, cuts.last[-1])


def _marking(cut: float | None) -> dict[str, Any]:
    """Return the layout that marks the run's own cut."""
    if cut is None:
        return {}
    place = {"x0": cut, "x1": cut, "yref": "paper", "y0": 0, "y1": 1}
    style = {"line": {"color": "#0f172a", "width": 1}, "showlegend": True, "name": "the run's cut"}
    return {"shapes": [{"type": "line", **place, **style}]}
