"""The parts of a figure, as JSON for Plotly. It reads HTML in labels, so names are escaped."""

import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

Figure = dict[str, Any]
Trace = dict[str, Any]
COLOURS = ("#2563eb", "#ea580c", "#059669", "#9333ea", "#ca8a04", "#0891b2", "#db2777", "#475569")
GREY = "#94a3b8"
MAX_POINTS = 3000
PERCENT = {"tickformat": "~%"}  # of an axis

# Every JavaScript object has these, so Plotly takes each for a category that it has drawn already.
_INHERITED = re.compile(r"constructor|valueOf|toString|hasOwnProperty|__\w+__")


def label(name: object) -> str:
    text = escape(str(name), quote=False)
    return f"{text}\N{ZERO WIDTH SPACE}" if _INHERITED.fullmatch(text) else text


def figure(data: list[Trace], x: str, y: str = "", height: int = 280, **layout: Any) -> Figure:
    axes = {
        f"{axis}axis": {"title": {"text": label(title)}, "automargin": True, "zeroline": False}
        | layout.pop(f"{axis}axis", {})
        for axis, title in (("x", x), ("y", y))
    }
    frame = {"height": height, "margin": {"t": 30, "r": 10, "b": 45, "l": 50}, "font": {"size": 12}}
    legend = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}
    return {"data": data, "layout": {**frame, "legend": legend, **axes, **layout}}


def points(
    x: Iterable[Any], y: Iterable[Any], name: str, mode: str = "markers", **style: Any
) -> Trace:
    return {"type": "scatter", "mode": mode, "name": name, "x": _plain(x), "y": _plain(y), **style}


def line(
    x: Iterable[Any],
    y: Iterable[Any],
    name: str,
    colour: str,
    *,
    markers: bool = False,
    **style: Any,
) -> Trace:
    return points(x, y, name, "lines" + "+markers" * markers, line={"color": colour, **style})


def reference(x: Sequence[Any], y: Sequence[Any], name: str) -> Trace:
    return line(x, y, name, GREY, dash="dash")


def bar_trace(colour: str, **trace: Any) -> Trace:
    return {"type": "bar", "orientation": "h", "marker": {"color": colour}, **trace}


def bars(
    values: Mapping[str, float],
    title: str,
    most: int = 20,
    margins: Mapping[str, float | None] | None = None,
) -> Figure | None:
    """Draw the first `most` values as bars, with error bars if there are `margins`."""
    if not (names := list(values)[:most][::-1]):
        return None
    trace = bar_trace(COLOURS[0], y=list(map(label, names)), x=[values[name] for name in names])
    if margins:
        style = {"color": "#0f172a", "thickness": 1.2, "width": 3}
        trace["error_x"] = {"array": [margins[name] for name in names], **style}
        trace["marker"]["color"] = "#93c5fd"
    height = max(280, 80 + 22 * len(names))
    return figure([trace], title, height=height, yaxis={"type": "category", "dtick": 1})


def _plain(values: Iterable[Any]) -> list[Any]:
    """Return the values with a gap for each number that JSON cannot hold."""
    listed = values.tolist() if isinstance(values, np.ndarray) else values
    return [None if isinstance(x, float) and not np.isfinite(x) else x for x in listed]
