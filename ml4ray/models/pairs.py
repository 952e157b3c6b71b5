"""Sums, differences, products and ratios of two columns, which trees can only approximate."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations, product
from typing import Any, NamedTuple

import lightgbm as lgb
import numpy as np
import pandas as pd

PROBE_ROWS = 5000
PROBE_ROUNDS = 50
# A probe does not watch the clock, so on wide tables and with many classes it shrinks.
PROBE_CELLS = 2_500_000
PROBE_TREES = 250
PAIRED_COLUMNS = 8  # for up to 16 pairs, and half as many again for more
MIN_VALUES = 5  # a column with fewer is a flag or a code
_OPERATIONS = ("divide", "multiply", "subtract", "add")
_PROBE = {"learning_rate": 0.2, "num_leaves": 12, "max_bin": 31, "metric": "None"}


class Pair(NamedTuple):
    columns: tuple[str, str]
    operation: str  # NumPy's name for it


def choose_pairs(X: pd.DataFrame, y: pd.Series, count: int, task: Mapping[str, Any]) -> list[Pair]:
    """Return up to `count` pairs: those that a small booster splits on most, given the choice.

    `task` holds LightGBM's objective, num_class, seed and threads.
    """
    size = min(PROBE_ROWS, PROBE_CELLS // X.shape[1])
    rows = np.sort(np.random.default_rng(task["seed"]).permutation(len(X))[:size])
    X, y = X.iloc[rows], y.iloc[rows]
    numeric = X.select_dtypes("number")
    columns = list(numeric.columns[numeric.nunique() >= MIN_VALUES])
    most = PAIRED_COLUMNS if count <= 16 else PAIRED_COLUMNS * 3 // 2
    if len(columns) > most:
        splits = pd.Series(_splits(X, y, task), X.columns)
        columns = list(splits[columns].nlargest(most).index)
    pairs = [Pair(*choice) for choice in product(combinations(columns, 2), _OPERATIONS)]
    if not pairs:
        return []
    used = _splits(with_pairs(X, pairs), y, {**task, "feature_fraction": 0.5})[X.shape[1] :]
    return [pairs[i] for i in np.argsort(-used, kind="stable")[:count] if used[i]]


def with_pairs(X: pd.DataFrame, pairs: Sequence[Pair]) -> pd.DataFrame:
    """Append a column for each pair. A division by zero or an overflow gives a missing value."""
    if not pairs:
        return X
    added = np.empty((len(pairs), len(X)))
    with np.errstate(all="ignore"):
        for (columns, operation), out in zip(pairs, added, strict=True):
            getattr(np, operation)(*(X[name].to_numpy(float) for name in columns), out=out)
    added[~np.isfinite(added)] = np.nan
    names = [f"__pair_{number}__" for number in range(len(pairs))]
    return pd.concat([X, pd.DataFrame(added.T, X.index, names)], axis=1, copy=False)


def _splits(X: pd.DataFrame, y: pd.Series, task: Mapping[str, Any]) -> np.ndarray:
    rounds = min(PROBE_ROUNDS, math.ceil(PROBE_TREES / task["num_class"]))
    return lgb.train({**task, **_PROBE}, lgb.Dataset(X, y), rounds).feature_importance()
