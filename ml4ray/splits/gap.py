"""How long before a validation row the training rows must end."""

import numpy as np
import pandas as pd

from ml4ray.config.schema import Split
from ml4ray.config.split_rules import parse_gap
from ml4ray.errors import InputError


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
    try:
        mature = times + pd.DateOffset(**{unit: size})
    except OverflowError, ValueError:  # it reaches past the last date that pandas can hold
        return np.zeros(len(times), dtype=int)
    # A month after 30 January at noon is later than a month after 31 January at dawn.
    return np.searchsorted(np.maximum.accumulate(mature.to_numpy()), times.to_numpy())
