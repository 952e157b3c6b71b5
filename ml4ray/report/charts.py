"""The report's figures, as JSON for Plotly. It reads HTML in labels, so names are escaped."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from html import escape
from itertools import accumulate, cycle
from typing import Any

import numpy as np
import optuna

from ml4ray.fits.records import FitResult, StudyOutcome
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


def bars(values: Mapping[str, float], title: str, most: int = 20) -> Figure | None:
    top = list(values.items())[:most][::-1]
    if not top:
        return None
    trace: dict[str, Any] = {"type": "bar", "orientation": "h", "marker": {"color": COLOURS[0]}}
    trace |= {"y": [_label(name) for name, _ in top], "x": [value for _, value in top]}
    return _figure(
        [trace], title, height=max(280, 80 + 22 * len(top)), yaxis={"type": "category", "dtick": 1}
    )


def _compared(outcome: StudyOutcome) -> list[tuple[Any, float]]:
    """Pair each trial with the score that the sampler saw."""
    seen = ((t, t.value if t.screen_value is None else t.screen_value) for t in outcome.trials)
    return [(trial, value) for trial, value in seen if value is not None]


def history(outcome: StudyOutcome, sign: int, metric: str) -> Figure | None:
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
    full = {t.number: sign * t.value for t, _ in trials if screened and t.state == "complete"}
    if full:
        marker = {"color": COLOURS[1], "size": 10, "symbol": "diamond"}
        data.append(_points(full, full.values(), "full fits", marker=marker))
    if outcome.baseline and outcome.baseline.value is not None:
        data.append(_reference([0, numbers[-1]], [sign * outcome.baseline.value] * 2, "defaults"))
    # The worst few trials would flatten everything else.
    ends = [sign * np.quantile(values, 0.15), *(y for trace in data[1:] for y in trace["y"][-2:])]
    pad = 0.1 * (max(ends) - min(ends)) or 0.01
    return _figure(
        data, "Trial", f"Validation {metric}", yaxis={"range": [min(ends) - pad, max(ends) + pad]}
    )


def parameter_importance(space: Space, outcome: StudyOutcome) -> Figure | None:
    """PED-ANOVA: how far the best trials' values of a parameter differ from the others'."""
    study = optuna.create_study(direction="maximize")
    for trial, value in _compared(outcome):
        found = space.distributions(trial.draws)
        if trial.screen_value is not None and space.spec.screening:
            found = {k: v for k, v in found.items() if k not in space.spec.screening.cheap}
        params = {name: trial.draws[name] for name in found}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=found, value=value))
    if len(study.trials) >= 10:
        with suppress(ValueError, RuntimeError):
            return bars(
                optuna.importance.get_param_importances(study), "Importance to the search", 8
            )
    return None


def timeline(results: Sequence[FitResult]) -> Figure | None:
    """One lane per core that was in use at once, grouped by node."""
    if not results:
        return None
    shown = sorted(sorted(results, key=lambda r: -r.seconds)[:MAX_POINTS], key=lambda r: r.started)
    origin = shown[0].started
    lanes: dict[str, list[float]] = defaultdict(list)
    traces: dict[str, dict[str, Any]] = {
        study: {"type": "bar", "orientation": "h", "name": study}
        | {"marker": {"color": colour, "line": {"color": "white", "width": 0.5}}}
        | {key: [] for key in ("base", "x", "y", "hovertext")}
        for study, colour in zip(sorted({result.study for result in shown}), cycle(COLOURS))
    }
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
    return _figure(
        list(traces.values()),
        "Seconds since the first fit",
        "Node",
        height,
        barmode="overlay",
        yaxis=axis,
    )


def budget(families: Sequence[Mapping[str, Any]]) -> Figure | None:
    if not (used := [family for family in families if family["core_seconds"]]):
        return None
    parts = {
        "own slice": ([f["core_seconds"] - f["seconds_received"] for f in used], COLOURS[0]),
        "received": ([f["seconds_received"] for f in used], COLOURS[1]),
        "donated": ([f["seconds_donated"] for f in used], "#e2e8f0"),
    }
    data = [
        {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "x": x,
            "y": [f["spec"] for f in used],
            "marker": {"color": colour},
        }
        for name, (x, colour) in parts.items()
    ]
    return _figure(data, "Core-seconds", height=110 + 30 * len(used), barmode="stack")


def calibration(scored: Scored) -> Figure:
    """For several classes, the top class's probability against how often it is right."""
    proba, hit = scored.output, scored.rows.y == 1
    if proba.ndim == 2:
        proba, hit = proba.max(axis=1), proba.argmax(axis=1) == scored.rows.y
    groups = np.array_split(np.argsort(proba), max(2, min(10, len(proba) // 20)))
    groups = [group for group in groups if len(group)]
    x, y = ([float(values[group].mean()) for group in groups] for values in (proba, hit))
    data = [
        _reference([0, 1], [0, 1], "perfect"),
        _points(x, y, "model", "lines+markers", line={"color": COLOURS[0]}),
    ]
    return _figure(data, "Predicted probability", "Observed share", 340)


def confusion(scored: Scored) -> Figure:
    output = scored.output if scored.decisions is None else scored.decisions
    predicted = output.argmax(axis=1) if output.ndim == 2 else (output > 0.5).astype(int)
    size = len(scored.target.classes)
    counts = np.bincount(scored.rows.y * size + predicted, minlength=size**2).reshape(size, size)
    common = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:MAX_CLASSES])
    names = [_label(scored.target.classes[code]) for code in common]
    trace = {
        "type": "heatmap",
        "z": counts[np.ix_(common, common)].tolist(),
        "x": names,
        "y": names,
    }
    trace |= {
        "colorscale": [[0, "#f8fafc"], [1, COLOURS[0]]],
        "showscale": False,
        "texttemplate": "%{z}",
    }
    axis = {"type": "category"}
    return _figure(
        [trace], "Predicted", "Actual", 340, xaxis=axis, yaxis=axis | {"autorange": "reversed"}
    )


def residuals(scored: Scored) -> list[Figure]:
    step = 1 + len(scored.rows) // MAX_POINTS
    actual, predicted = scored.rows.y[::step], scored.output[::step]
    span = [float(predicted.min()), float(predicted.max())]
    marker = {"color": COLOURS[0], "size": 5, "opacity": 0.5}
    return [
        _figure(
            [
                _points(predicted.tolist(), y.tolist(), "rows", marker=marker),
                _reference(span, line, "perfect"),
            ],
            "Predicted",
            title,
            340,
        )
        for y, line, title in (
            (actual, span, "Actual"),
            (actual - predicted, [0.0, 0.0], "Residual"),
        )
    ]
