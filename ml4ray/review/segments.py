"""Dividing rows by one typed column: into its levels, ranges of its numbers, or periods."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

# pandas' name for each period, and its rough length in days.
PERIODS = {
    "hour": ("h", 1 / 24),
    "day": ("D", 1),
    "week": ("W", 7),
    "month": ("M", 30.4),
    "quarter": ("Q", 91.3),
    "year": ("Y", 365.25),
}
MOST_PERIODS = 24  # unless the period is named
MOST_LEVELS = 30
FEW_NUMBERS = 12  # up to here, each distinct number is a segment
MISSING, OTHERS = "(missing)", "(others)"


@dataclass(frozen=True)
class Segments:
    """The segments' names, in order, and each row's position among them."""

    names: list[str]
    codes: np.ndarray

    def members(self) -> list[tuple[str, np.ndarray]]:
        """Return the name and the rows' positions of each segment that has any."""
        ends = np.cumsum(np.bincount(self.codes, minlength=len(self.names)))
        parts = np.split(np.argsort(self.codes, kind="stable"), ends[:-1])
        return [(name, at) for name, at in zip(self.names, parts, strict=True) if len(at)]


def segments_of(column: pd.Series, ranges: int = 5, period: str | None = None) -> Segments:
    """Divide a column. Numbers get about so many `ranges` of equal size."""
    present = column.notna().to_numpy()
    values, known = column[present], Segments([], np.empty(0, int))
    if len(values) and column.dtype.kind == "M":
        known = _periods(values, period)
    elif len(values):
        known = _ranges(values.to_numpy(), ranges) if column.dtype.kind == "f" else _levels(values)
    codes = np.full(len(column), len(known.names))
    codes[present] = known.codes
    return Segments([*known.names, MISSING], codes)


def cuts_of(values: np.ndarray, ranges: int) -> np.ndarray:
    """Return where each range but the first starts. A common value is a range of its own."""
    ordered = np.sort(values)
    cuts = np.unique(ordered[np.arange(1, ranges) * len(ordered) // ranges])
    counts = np.searchsorted(ordered, cuts, "right") - np.searchsorted(ordered, cuts)
    common = cuts[counts >= max(2, len(ordered) / ranges)]
    return np.union1d(cuts, np.nextafter(common, np.inf))


def _ranges(values: np.ndarray, ranges: int) -> Segments:
    if len(cuts := np.unique(values)[1:]) >= FEW_NUMBERS:
        cuts = cuts_of(values, ranges)
    codes = np.unique(np.searchsorted(cuts, values, "right"), return_inverse=True)[1]
    ends = pd.Series(values).groupby(codes).agg(["min", "max"]).to_numpy()
    names = [" to ".join(dict.fromkeys(map(_shown, pair))) for pair in ends]
    return Segments(names, codes)


def _shown(value: float) -> str:
    return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.6g}"


def _levels(values: pd.Series) -> Segments:
    """The commonest levels come first, and the rarest share a segment."""
    codes, levels = pd.factorize(values)
    ranked = np.argsort(-np.bincount(codes), kind="stable")
    names = [str(level) for level in levels[ranked[:MOST_LEVELS]]]
    return Segments([*names, OTHERS], np.minimum(np.argsort(ranked), len(names))[codes])


def _periods(times: pd.Series, period: str | None) -> Segments:
    if period is None:
        span = np.ptp(times.to_numpy("datetime64[s]")) / np.timedelta64(1, "D")
        has_hours = bool((times != times.dt.normalize()).any())
        fitting = [name for name, (_, days) in PERIODS.items() if span / days < MOST_PERIODS]
        if not fitting:
            return _ranges(times.dt.year.to_numpy(float), MOST_PERIODS)
        period = next(name for name in fitting if has_hours or name != "hour")
    codes, found = pd.factorize(times.dt.to_period(PERIODS[period][0]), sort=True)
    return Segments([str(each).replace("/", " to ") for each in found], codes)
