"""Conformal prediction intervals, from a regression's errors on rows that it has not seen.

A small booster learns how large a row's error is likely to be. Each unseen row's error is divided
by what a booster without that row expects of it, and an interval is a range of those ratios.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import lightgbm as lgb
import numpy as np
import pandas as pd

from ml4ray.errors import InputError

if TYPE_CHECKING:
    from ml4ray.scoring.unseen import Unseen

MAX_ROWS = 12_000
MAX_CELLS = 400_000  # that one booster trains on
MAX_LEVELS = 60
PARTS, PERIODS = 3, 6
ROUNDS = (1, 10, 25, 60)  # the best of these stands for early stopping
REPORTED = (0.8, 0.9)
_BOOSTER = {
    "objective": "gamma",
    "learning_rate": 0.12,
    "num_leaves": 8,
    "min_data_in_leaf": 40,
    "max_bin": 31,
    "cat_smooth": 50,
    "num_threads": 1,
    "force_col_wise": True,
    "feature_pre_filter": False,
    "verbose": -1,
}


@dataclass(frozen=True)
class Intervals:
    """The contents of intervals.json."""

    columns: dict[str, list[str] | None]  # with a category's commonest levels
    booster: str
    unit: float  # of the booster's output
    ratios: list[float]  # in rising order
    floor: float | None  # 0 where no label was negative
    column: int  # of the model's output that intervals are around: of quantiles, the median's
    backtests: dict[str, list[float]]  # by coverage, the share that each later period reached

    def around(self, X: pd.DataFrame, output: np.ndarray, coverage: float) -> np.ndarray:
        """Return the columns lower, prediction and upper, for typed rows."""
        low, high = self.range(coverage)
        predicted = output.reshape(len(X), -1)[:, self.column].astype(float)
        size = self.unit * np.asarray(self._booster.predict(_matrix(X, self.columns, predicted)))
        lower, upper = predicted + low * size, predicted + high * size
        if self.floor is not None:
            lower = np.maximum(lower, np.minimum(predicted, self.floor))
            upper = np.maximum(upper, self.floor)
        return np.column_stack([lower, predicted, upper])

    def range(self, coverage: float) -> tuple[float, float]:
        """Return the ratios at an interval's ends. Raises InputError if too few rows are known."""
        if not 0 < coverage < 1:
            raise InputError(
                f"An interval's coverage is between 0 and 1, as 0.9; got {coverage:g}."
            )
        if (ends := _ends(self.ratios, coverage)) is None:
            needed = round(2 / (1 - coverage)) - 1
            raise InputError(
                f"An interval of {coverage:g} needs the errors of {needed:,} "
                f"unseen rows, and this run keeps {len(self.ratios):,}. Ask for less coverage."
            )
        return ends

    @cached_property
    def _booster(self) -> lgb.Booster:
        return lgb.Booster(model_str=self.booster)


def fit_intervals(
    unseen: Unseen,
    X: pd.DataFrame,
    used: Sequence[str],
    labels: np.ndarray,
    levels: Sequence[float] = (),
    times: np.ndarray | None = None,
) -> Intervals:
    """Calibrate on the unseen rows. Their index gives their places in `X` and `times`.

    `used` names the columns that the model needs, and `labels` are all that it has learnt from.
    """
    weights = unseen.rows.weights
    usable = np.flatnonzero(weights) if weights is not None and weights.any() else len(unseen.rows)
    unseen = unseen.take(np.random.default_rng(0).permutation(usable)[:MAX_ROWS])
    X, middle = X.iloc[unseen.rows.X.index], int(np.abs(np.array(levels or [0]) - 0.5).argmin())
    predicted = unseen.output.reshape(len(X), -1)[:, middle]
    columns = {name: _levels(X[name]) for name in used if X[name].dtype != object}
    matrix, errors = _matrix(X, columns, predicted), unseen.rows.y - predicted
    unit = float(np.abs(errors).mean()) or 1e-300
    sizes = np.abs(errors) / unit + 0.01  # the gamma loss takes no zero
    categories = [n for n, known in enumerate(columns.values()) if known is not None]
    most = max(1000, MAX_CELLS // matrix.shape[1])

    def train(at: np.ndarray, rounds: int) -> lgb.Booster:
        binned = lgb.Dataset(matrix[at[:most]], sizes[at[:most]], categorical_feature=categories)
        return lgb.train(_BOOSTER, binned, rounds)

    folds = _folds(unseen, None if times is None else times[X.index])
    expected = np.hstack([_staged(train(others, ROUNDS[-1]), matrix[at]) for others, at in folds])
    judged = np.concatenate([at for _, at in folds])
    best = int((sizes[judged] / expected + np.log(expected)).sum(axis=1).argmin())
    ratios = errors[judged] / (unit * expected[best])
    periods = np.split(ratios, np.cumsum([len(at) for _, at in folds])[:-1])
    # A booster of more rows than those had would be surer, and its intervals too wide.
    shipped = train(np.arange(len(folds[-1][0])), ROUNDS[best])
    return Intervals(
        columns,
        shipped.model_to_string(),
        unit,
        np.sort(ratios).round(5).tolist(),
        0 if min(labels.min(), unseen.rows.y.min()) >= 0 else None,
        middle,
        {} if times is None else {f"{c:g}": _backtests(periods, c) for c in REPORTED},
    )


def _folds(unseen: Unseen, times: np.ndarray | None) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the places that train a booster, and those that it judges: later ones, if any."""
    places = np.arange(len(unseen.rows))
    if times is None or not np.ptp(times):
        parts = unseen.dealt(PARTS)
        return [(np.delete(places, at) if len(parts) > 1 else at, at) for at in parts]
    cuts = np.quantile(times, np.arange(1, PERIODS) / PERIODS, method="lower")
    period = np.searchsorted(np.unique([*cuts[cuts < times.max()], times.min()]), times)
    # The earliest time would otherwise be a period of its own.
    period = np.maximum(period, int(period.max() > 1))
    return [(places[period < n], places[period == n]) for n in np.unique(period)[1:]]


def _staged(booster: lgb.Booster, matrix: np.ndarray) -> np.ndarray:
    return np.array([booster.predict(matrix, num_iteration=n, num_threads=1) for n in ROUNDS])


def _backtests(periods: list[np.ndarray], coverage: float) -> list[float]:
    """Return the share of each period that an interval from the periods before it covered."""
    shares = []
    for number, ratios in enumerate(periods[1:], start=1):
        if ends := _ends(np.sort(np.concatenate(periods[:number])), coverage):
            shares.append(float(np.mean((ends[0] <= ratios) & (ratios <= ends[1]))))
    return shares


def _ends(ratios: Any, coverage: float) -> tuple[float, float] | None:
    """Return the split-conformal range of sorted ratios, widened to hold the prediction."""
    outside = math.floor((len(ratios) + 1) * (1 - coverage) / 2 + 1e-9)
    return (min(ratios[outside - 1], 0), max(ratios[-outside], 0)) if outside else None


def _levels(column: pd.Series) -> list[str] | None:
    if column.dtype != "category":
        return None
    counts = column.value_counts()
    return list(counts[counts > 1].index[:MAX_LEVELS])


def _matrix(
    X: pd.DataFrame, columns: dict[str, list[str] | None], predicted: np.ndarray
) -> np.ndarray:
    """Return numbers and the codes of levels, then the prediction. LightGBM takes -1 for a gap."""
    values = [
        X[name].to_numpy().astype(float)
        if known is None
        else X[name].cat.set_categories(known).cat.codes
        for name, known in columns.items()
    ]
    return np.column_stack([*values, predicted])
