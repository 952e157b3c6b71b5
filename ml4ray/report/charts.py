"""The report's figures, as JSON for Plotly. It reads HTML in labels, so names are escaped."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from html import escape
from itertools import accumulate, cycle
from typing import Any

import numpy as np
import optuna

from ml4ray.fits.outcomes import StudyOutcome, TrialRecord
from ml4ray.fits.records import FitResult
from ml4ray.scoring.scored import Scored
from ml4ray.search.space import Space

Figure = dict[str, Any]
COLOURS = ("#2563eb", "#ea580c", "#059669", "#9333ea", "#ca8a04", "#0891b2", "#db2777", "#475569")
GREY = "#94a3b8"
MAX_POINTS = 3000
MAX_CLASSES = 20


def _label(name: object) -> str:
    return escape(str(name), quote=False)


def _figure(
    data: list[dict[str, Any]], x: str, y: str = "", height: int = 280, **layout: Any
) -> Figure:
    axes = {
        f"{axis}axis": {"title": {"text": _label(title)}, "automargin": True, "zeroline": False}
        | layout.pop(f"{axis}axis", {})
        for axis, title in (("x", x), ("y", y))
    }
    frame = {"height": height, "margin": {"t": 30, "r": 10, "b": 45, "l": 60}, "font": {"size": 12}}
    legend = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}
    return {"data": data, "layout": {**frame, "legend": legend, **axes, **layout}}


def _points(
    x: Iterable[Any], y: Iterable[Any], name: str, mode: str = "markers", **style: Any
) -> dict[str, Any]:
    return {"type": "scatter", "mode": mode, "name": name, "x": list(x), "y": list(y), **style}


def _reference(x: Sequence[float], y: Sequence[float], name: str) -> dict[str, Any]:
    return _points(x, y, name, "lines", line={"color": GREY, "dash": "dash"})


def _bars(colour: str, **trace: Any) -> dict[str, Any]:
    return {"type": "bar", "orientation": "h", "marker": {"color": colour}, **trace}


def bars(values: Mapping[str, float], title: str, most: int = 20) -> Figure | None:
    """Draw the first `most` values as bars."""
    if not (top := list(values.items())[:most][::-1]):
        return None
    trace = _bars(COLOURS[0], y=[_label(name) for name, _ in top], x=[value for _, value in top])
    height = max(280, 80 + 22 * len(top))
    return _figure([trace], title, height=height, yaxis={"type": "category", "dtick": 1})


def _compared(outcome: StudyOutcome) -> list[tuple[TrialRecord, float]]:
    """Pair each trial with the score that the sampler saw."""
    seen = ((t, t.value if t.screen_value is None else t.screen_value) for t in outcome.trials)
    return [(trial, value) for trial, value in seen if value is not None]


def history(outcome: StudyOutcome, sign: int, metric: str) -> Figure | None:
    """Draw a study's scores trial by trial, with the best so far and the defaults'."""
    if not (trials := _compared(outcome)):
        return None
    numbers, values = [t.number for t, _ in trials], [value for _, value in trials]
    screened = any(t.screen_value is not None for t, _ in trials)
    best = [sign * value for value in accumulate(values, max)]
    shown = [sign * value for value in values]
    data = [
        _points(numbers, shown, "screens" if screened else "trials", marker={"color": GREY}),
        _points(numbers, best, "best so far", "lines", line={"color": COLOURS[0], "shape": "hv"}),
    ]
    finished = (t for t, _ in trials if screened and t.state == "complete")
    if full := {t.number: sign * t.value for t in finished if t.value is not None}:
        marker = {"color": COLOURS[1], "size": 10, "symbol": "diamond"}
        data.append(_points(full, full.values(), "full fits", marker=marker))
    if outcome.baseline and outcome.baseline.value is not None:
        data.append(_reference([0, numbers[-1]], [sign * outcome.baseline.value] * 2, "defaults"))
    # The worst few trials would flatten everything else.
    ends = [sign * np.quantile(values, 0.15), *(y for trace in data[1:] for y in trace["y"][-2:])]
    pad = 0.1 * (max(ends) - min(ends)) or 0.01
    axis = {"range": [min(ends) - pad, max(ends) + pad]}
    return _figure(data, "Trial", f"Validation {metric}", yaxis=axis)


def parameter_importance(space: Space, outcome: StudyOutcome) -> Figure | None:
    """Draw PED-ANOVA: how far the best trials' values of a parameter differ from the others'."""
    study = optuna.create_study(direction="maximize")
    for trial, value in _compared(outcome):
        found = space.distributions(trial.draws)
        if trial.screen_value is not None and space.spec.screening:
            found = {k: v for k, v in found.items() if k not in space.spec.screening.cheap}
        params = {name: trial.draws[name] for name in found}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=found, value=value))
    if len(study.trials) >= 10:
        with suppress(ValueError, RuntimeError):
            importances = optuna.importance.get_param_importances(study)
            return bars(importances, "Importance to the search", 8)
    return None


def timeline(results: Sequence[FitResult]) -> Figure | None:
    """Draw each fit as a bar, in a lane per core that was in use at once, grouped by node."""
    if not results:
        return None
    shown = sorted(sorted(results, key=lambda r: -r.seconds)[:MAX_POINTS], key=lambda r: r.started)
    origin = shown[0].started
    lanes: dict[str, list[float]] = defaultdict(list)
    traces = {}
    for study, colour in zip(sorted({result.study for result in shown}), cycle(COLOURS)):
        traces[study] = _bars(colour, name=study, base=[], x=[], y=[], hovertext=[])
        traces[study]["marker"]["line"] = {"color": "white", "width": 0.5}
    for result in shown:
        ends, trace = lanes[result.node], traces[result.study]
        lane = next((i for i, end in enumerate(ends) if end <= result.started + 0.01), len(ends))
        ends[lane : lane + 1] = [result.started + result.seconds]
        trace["base"].append(round(result.started - origin, 3))
        trace["x"].append(round(result.seconds, 3))
        trace["y"].append(f"{result.node} #{lane + 1}")
        trace["hovertext"].append(f"{result.key.stage} {result.key.trial}, {result.score.status}")
    height = min(900, 110 + 26 * sum(map(len, lanes.values())))
    axis = {"type": "category", "categoryorder": "category descending"}
    data, title = list(traces.values()), "Seconds since the first fit"
    return _figure(data, title, "Node", height, barmode="overlay", yaxis=axis)


def budget(families: Sequence[Mapping[str, Any]]) -> Figure | None:
    """Draw the core-seconds that each study used, received and donated."""
    if not (used := [family for family in families if family["core_seconds"]]):
        return None
    parts = {
        "own slice": ([f["core_seconds"] - f["seconds_received"] for f in used], COLOURS[0]),
        "received": ([f["seconds_received"] for f in used], COLOURS[1]),
        "donated": ([f["seconds_donated"] for f in used], "#e2e8f0"),
    }
    specs = [family["spec"] for family in used]
    data = [_bars(colour, name=name, x=x, y=specs) for name, (x, colour) in parts.items()]
    return _figure(data, "Core-seconds", height=110 + 30 * len(used), barmode="stack")


def calibration(scored: Scored) -> Figure:
    """Draw probabilities against observed shares. Of several classes, the likeliest counts."""
    proba, hit = scored.output, scored.rows.y == 1
    if proba.ndim == 2:
        proba, hit = proba.max(axis=1), proba.argmax(axis=1) == scored.rows.y
    groups = np.array_split(np.argsort(proba), max(2, min(10, len(proba) // 20)))
    groups = [group for group in groups if len(group)]
    x, y = ([float(values[group].mean()) for group in groups] for values in (proba, hit))
    model = _points(x, y, "model", "lines+markers", line={"color": COLOURS[0]})
    data = [_reference([0, 1], [0, 1], "perfect"), model]
    return _figure(data, "Predicted probability", "Observed share", 340)


def confusion(y: np.ndarray, predicted: np.ndarray, classes: Sequence[Any]) -> Figure:
    """Draw the confusion matrix of the commonest classes."""
    size = len(classes)
    counts = np.bincount(y * size + predicted, minlength=size**2).reshape(size, size)
    common = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:MAX_CLASSES])
    names = [_label(classes[code]) for code in common]
    cells, colours = counts[np.ix_(common, common)].tolist(), [[0, "#f8fafc"], [1, COLOURS[0]]]
    trace = {"type": "heatmap", "z": cells, "x": names, "y": names, "texttemplate": "%{z}"}
    trace |= {"colorscale": colours, "showscale": False}
    across, down = {"type": "category"}, {"type": "category", "autorange": "reversed"}
    return _figure([trace], "Predicted", "Actual", 340, xaxis=across, yaxis=down)


def quantile_shares(scored: Scored) -> Figure:
    """Draw the share of labels below each predicted quantile. A tie counts for half."""
    y, levels = scored.rows.y[:, None], scored.target.quantiles
    below = np.average(np.sign(scored.output - y) / 2 + 0.5, 0, scored.rows.weights)
    model = _points(levels, below.tolist(), "model", "lines+markers", line={"color": COLOURS[0]})
    return _figure([_reference([0, 1], [0, 1], "perfect"), model], "Level", "Share below", 340)


def residuals(scored: Scored) -> list[Figure]:
    """Draw the actual values, and the residuals, against the predictions."""
    step = 1 + len(scored.rows) // MAX_POINTS
    actual, predicted = scored.rows.y[::step], scored.output[::step]
    span = [float(predicted.min()), float(predicted.max())]
    marker = {"color": COLOURS[0], "size": 5, "opacity": 0.5}
    figures, errors = [], actual - predicted
    for y, line, title in ((actual, span, "Actual"), (errors, [0.0, 0.0], "Residual")):
        rows = _points(predicted.tolist(), y.tolist(), "rows", marker=marker)
        figures.append(_figure([rows, _reference(span, line, "perfect")], "Predicted", title, 340))
    return figures
