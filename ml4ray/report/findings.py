"""What the report says of a model's errors: intervals, worst segments and periods, and drivers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ml4ray.errors import InputError
from ml4ray.report import error_charts
from ml4ray.report.figures import Figure, bars
from ml4ray.review.breakdown import figures
from ml4ray.review.segments import MISSING, segments_of
from ml4ray.review.worst_segments import LEAST_ROWS, row_losses, worst_segments
from ml4ray.scoring.intervals import REPORTED, Intervals
from ml4ray.scoring.scored import Scored

DRIVERS = 4
COVERAGE_ROWS = 4000
PERIOD_RANGES = 10  # of a time that is a number


@dataclass(frozen=True)
class Reviewed:
    """The rows that a report judges a model on."""

    held_out: Scored
    beats_constant: bool
    constant: np.ndarray
    unseen: Scored  # a sample of the out-of-fold and held-out rows, with the main columns
    times: pd.Series | None  # of that sample: the split's time column, or else its main date
    test: Scored | None
    intervals: Intervals | None


def findings(record: dict[str, Any], reviewed: Reviewed) -> dict[str, Any]:
    """Return the template's values. A chart comes with its title."""
    unseen, importance = reviewed.unseen, record["feature_importance"]
    margins, metric = record["feature_importance_margins"], unseen.metric.name
    time_name = None if reviewed.times is None else reviewed.times.name
    names = [name for name in unseen.rows.X if name != time_name]
    periods = _periods(reviewed)
    drivers = [n for n, lost in importance.items() if lost > 0 and n in unseen.rows.X][:DRIVERS]
    rated = [each for each in periods if each["value"] is not None]
    return {
        "errors": [] if unseen.target.classes else _errors(record, reviewed),
        "unseen_rows": len(unseen.rows),
        "overall": figures("All rows", unseen, reviewed.constant),
        "loss": row_losses(unseen)[0],
        "segments": worst_segments(unseen, names, reviewed.constant),
        "periods": error_charts.periods(periods, str(time_name), metric) if rated[1:] else None,
        "ranked_periods": sorted(rated, key=lambda each: unseen.metric.sign * each["value"]),
        "importance": bars(importance, f"{metric} lost", margins=margins),
        "drivers": [error_charts.dependence(unseen, name) for name in drivers],
    }


def _periods(reviewed: Reviewed) -> list[dict[str, Any]]:
    if reviewed.times is None:
        return []
    return [
        figures(name, reviewed.unseen.take(at), reviewed.constant)
        for name, at in segments_of(reviewed.times, PERIOD_RANGES).members()
        if len(at) >= LEAST_ROWS and name != MISSING
    ]


def _errors(record: dict[str, Any], reviewed: Reviewed) -> list[tuple[str, Figure]]:
    held_out = reviewed.held_out
    if held_out.target.quantiles:
        charts = [("Labels below each quantile", error_charts.quantile_shares(held_out))]
    else:
        titles = "Actual against predicted", "Residuals"
        charts = list(zip(titles, error_charts.residuals(held_out), strict=True))
    for rows, scored in (("held-out", held_out), ("test", reviewed.test)):
        if scored and reviewed.intervals and (chart := _coverage(scored, reviewed.intervals)):
            charts.append((f"Interval coverage on the {rows} rows", chart))
    if reached := {
        float(k): shares for k, shares in record["interval_backtests"].items() if shares
    }:
        names = [str(number + 1) for number in range(max(map(len, reached.values())))]
        chart = error_charts.coverage(reached, names, "Backtest, the earliest first")
        charts.append(("Interval coverage in later periods", chart))
    return charts


def _coverage(scored: Scored, intervals: Intervals) -> Figure | None:
    """Draw the coverage by the size of the prediction. None if too few errors are known."""
    scored, reached = scored.sample(COVERAGE_ROWS), {}
    rows, weights = scored.rows, scored.rows.weights_or_ones
    predicted = scored.output.reshape(len(rows), -1)[:, intervals.column]
    parts = np.array_split(np.argsort(predicted), np.clip(len(rows) // LEAST_ROWS, 1, 5))
    parts = [at for at in parts if weights[at].any()]
    for share in REPORTED:
        try:
            lower, _, upper = intervals.around(rows.X, scored.output, share).T
        except InputError:
            continue
        inside = (lower <= rows.y) & (rows.y <= upper)
        reached[share] = [float(np.average(inside[at], weights=weights[at])) for at in parts]
    names = [str(number + 1) for number in range(len(parts))]
    title = "Rows by prediction, the lowest first"
    return error_charts.coverage(reached, names, title) if reached and parts else None
