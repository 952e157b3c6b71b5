"""Finds the features that may only stand for time, in groups that are kept or dropped together."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ml4ray.features.units import Units

TREND = "trend"
SEASON = "season"
UNCOVERED = "uncovered"
DRIFT = "drift"  # may be a real quantity that happens to have risen, such as last week's price
MOSTLY_UP = 0.7  # of a counter's steps; three quarters of a year's quarters are
MOST_CYCLES = 40  # a calendar part that the rows cover more often names no single period
MOST_SEASONS = 3


def time_like(
    X: pd.DataFrame, times: np.ndarray, time_column: str, units: Units
) -> dict[str, list[str]]:
    """Group the features of rows that are sorted by time.

    A trend never returns to a value: the time itself, a year, a serial number. A season counts up
    and starts again a few times: a month, a week, a day of the month. One that has not yet started
    again is uncovered. It tells no more than the time column does, and its restart is untested.
    """
    groups: dict[str, list[str]] = defaultdict(list)
    seasons: dict[int, list[str]] = defaultdict(list)
    time_ranks = pd.Series(times).rank()
    for name, column in X.items():
        # Numbered as they first appear, the names of months count up as their numbers do.
        named = column.dtype == "category"
        values = pd.Series(pd.factorize(column)[0] if named else column.to_numpy())
        values = values[column.notna().to_numpy()]
        steps = np.diff(values.to_numpy(float))
        ups, downs = int((steps > 0).sum()), int((steps < 0).sum())
        if not ups + downs:
            continue
        closeness = abs(values.rank().corr(time_ranks))
        counts = named or _may_be_calendar_part(units.of(name).restore(values.to_numpy()))
        if not downs and ups > 1 and counts and name != time_column and time_column in X:
            groups[UNCOVERED].append(name)
        elif not ups or not downs or closeness > 0.995:
            groups[TREND].append(name)
        elif downs <= MOST_CYCLES and ups >= MOSTLY_UP * (ups + downs):
            seasons[round(np.log2(downs + 1))].append(name)
        elif closeness > 0.9:
            groups[DRIFT].append(name)
    slowest = sorted(seasons)[:MOST_SEASONS]
    groups |= {f"{SEASON} {cycles}": seasons[cycles] for cycles in slowest}
    return dict(sorted(groups.items(), key=lambda item: item[0] != TREND))


def _may_be_calendar_part(values: np.ndarray) -> bool:
    in_range = values.min() > -0.5 and values.max() < 366.5
    return in_range and np.allclose(values, values.round(), atol=1e-3)


@dataclass(frozen=True)
class TimeChoice:
    """The features that models do not get, and how the backtests scored without them."""

    hidden: Sequence[str] = ()  # until the holdout is scored; chosen on the tuning rows alone
    hidden_in_refit: Sequence[str] = ()  # chosen on all rows
    values: list[float] = field(default_factory=list)  # the metric at each origin, in time order
