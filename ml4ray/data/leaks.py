"""Columns that look too good to be true, found on a sample of the tuning rows."""

import numpy as np
import pandas as pd

from ml4ray.data.dataset import Dataset
from ml4ray.errors import listed

SAMPLE_ROWS = 4000
MIN_CHANGES = 20
# The share of a constant prediction's error that one column alone must remove.
GIVEAWAY = 0.95


def suspected_leaks(dataset: Dataset, tuning: np.ndarray) -> list[str]:
    """Return warnings of columns that give the label away, or that number the rows."""
    rng = np.random.default_rng(0)
    count = min(SAMPLE_ROWS, len(tuning))
    rows = dataset.rows.take(rng.choice(tuning, count, replace=False))
    regression = not dataset.target.classes
    giveaways, identifiers = [], []
    for name, column in rows.X.items():
        if _skill(column, rows.y, regression) >= GIVEAWAY:
            giveaways.append(name)
        elif column.dtype.kind == "f" and _is_identifier(dataset.rows.X[name], column):
            identifiers.append(name)
    messages = []
    if giveaways:
        messages.append(
            f"{listed(giveaways)}: one such column alone gives the label away. "
            "If it is not known at prediction time, list it in data.exclude."
        )
    if identifiers:
        messages.append(
            f"{listed(identifiers)}: a whole number that never repeats is likely an identifier, "
            "which can leak the order of the rows. If so, list it in data.exclude."
        )
    return messages


def _is_identifier(whole: pd.Series, sample: pd.Series) -> bool:
    candidate = len(sample) >= 100 and sample.is_unique and (sample % 1 == 0).all()
    return bool(candidate) and whole.is_unique


def _skill(column: pd.Series, y: np.ndarray, regression: bool) -> float:
    """Predict each label by the next row's, in the column's order. 0 is chance, 1 is perfect."""
    keys = column.to_numpy() if column.dtype.kind in "fM" else pd.factorize(column)[0]
    if regression:
        ranks = pd.Series(y).rank().to_numpy()[np.argsort(keys, kind="stable")]
        return 1 - np.sqrt(np.mean(np.diff(ranks) ** 2) / (2 * ranks.var())) if ranks.var() else 0
    shares = np.bincount(y) / len(y)
    changes = np.count_nonzero(np.diff(y[np.argsort(keys, kind="stable")]))
    # Sorted by a perfect column, the label still changes once between classes.
    needless, by_chance = changes - (np.count_nonzero(shares) - 1), len(y) * (1 - shares @ shares)
    return float(1 - needless / by_chance) if by_chance >= MIN_CHANGES else 0
