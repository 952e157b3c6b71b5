"""How long before a validation row the training rows must end."""

from typing import Any

import numpy as np
import pandas as pd

from ml4ray.config.schema import Split
from ml4ray.config.split_rules import parse_gap
from ml4ray.errors import InputError

_CODES: dict[str, Any] = {  # NumPy's
    "seconds": "s",
    "minutes": "m",
    "hours": "h",
    "days": "D",
    "weeks": "W",
    "months": "M",
    "years": "Y",
}


def matured_counts(times: pd.Index, split: Split) -> np.ndarray | None:
    """Count, for each of the sorted distinct times, those that are more than the gap before it.

    On daily rows, `7d` and `7` both leave seven days out. Returns None if there is no gap.
    """
    size, unit = parse_gap(split.gap or 0)
    if not size:
        return None
    if unit is None:
        return np.maximum(np.arange(len(times)) - size, 0)
    if not isinstance(times, pd.DatetimeIndex):
        raise InputError(
            f"split.gap is {split.gap}, but {split.time_column!r} holds numbers, not dates. "
            "Give a count of distinct times, such as 3."
        )
    moments = times.to_numpy("datetime64[us]")
    first, last = moments[[0, -1]].astype(f"datetime64[{_CODES[unit]}]").astype(np.int64)
    if size > last - first:  # adding so long a gap could overflow
        return np.zeros(len(times), dtype=int)
    return np.searchsorted(_later(moments, np.timedelta64(size, _CODES[unit])), moments)


def _later(moments: np.ndarray, gap: np.timedelta64) -> np.ndarray:
    """Add the gap. A month after 31 January is the end of February."""
    if np.datetime_data(gap.dtype)[0] not in ("M", "Y"):
        return moments + gap
    month = moments.astype("datetime64[M]")
    end = month + gap + np.timedelta64(1, "M") - np.timedelta64(1, "us")
    return np.minimum(month + gap + (moments - month), end)
