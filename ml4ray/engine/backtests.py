"""Decides what a model may know about time, by quick fits that each predict a later period.

A feature that only stands for time carries the last period's level into the next. That helps
under a trend or a season, and hurts where periods differ by luck.
"""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import lightgbm as lgb
import numpy as np
import pandas as pd
from autogluon.tabular.models.lgb.hyperparameters.parameters import get_lgb_objective

from ml4ray.data.dataset import Dataset, Rows
from ml4ray.data.splits import Fold
from ml4ray.engine.features import Features
from ml4ray.engine.time_features import DRIFT, time_like
from ml4ray.models.glm import Glm
from ml4ray.models.objective import Objective
from ml4ray.models.scored import Scored

MAX_ROWS = 16_000
MAX_CELLS = 500_000  # times the classes, where there are more than two
TUNING_ORIGINS = 6
HORIZON = 0.15  # of the rows, that each origin predicts
ROUNDS = (6, 20, 60)  # the best of these stands for early stopping
_BOOSTER = {
    "learning_rate": 0.15,
    "num_leaves": 12,
    "min_data_in_leaf": 10,
    "max_bin": 63,
    "cat_smooth": 50,
    "num_threads": 1,
    "force_col_wise": True,
    "verbose": -1,
}


@dataclass(frozen=True)
class TimeChoice:
    """The features that models do not get, and how the backtests scored without them."""

    hidden: Sequence[str] = ()  # until the holdout is scored; chosen on the tuning rows alone
    hidden_in_refit: Sequence[str] = ()  # chosen on all rows
    values: list[float] = field(default_factory=list)  # the metric at each origin, in time order


def choose_time_features(
    dataset: Dataset, features: Features, objective: Objective, rule: str, *, linear: bool
) -> TimeChoice:
    """Apply `split.time_features`. A `linear` roster, which extends a trend, is tested as such."""
    backtests = _Backtests(dataset, features, objective, linear)
    hidden = [
        backtests.best(rows) if rule == "backtest" else backtests.ruled(rows, drop=rule == "drop")
        for rows in (backtests.tuning_rows, len(backtests.rows))
    ]
    return TimeChoice(sorted(hidden[0]), sorted(hidden[1]), backtests.values(hidden[0]))


class _Backtests:
    """A sample of the rows in time order. An `end` says how many of them a decision may see."""

    def __init__(
        self, dataset: Dataset, features: Features, objective: Objective, linear: bool
    ) -> None:
        self._target, self._objective, self._linear = dataset.target, objective, linear
        times = dataset.policy.times
        assert times is not None
        trees = len(self._target.classes) if self._target.task == "multiclass" else 1
        count = min(MAX_ROWS, max(1000, MAX_CELLS // (len(features.features_out) * trees)))
        sample = np.sort(np.random.default_rng(0).permutation(len(times))[:count])
        sample = sample[np.argsort(times[sample], kind="stable")]
        rows, self._times = dataset.rows.take(sample), times[sample]
        self.rows = replace(rows, X=features.transform(rows.X))
        self.tuning_rows = tuning = int((self._times <= times[dataset.tuning].max()).sum())

        starts = [*np.linspace(tuning / 2, tuning, TUNING_ORIGINS + 1), (tuning + len(sample)) / 2]
        starts = [int(start) for start in starts if start < len(sample)]
        horizon, everything = math.ceil(HORIZON * len(sample)), np.arange(len(sample))
        self._folds = [
            Fold(everything[:start], everything[start : start + horizon])
            for start in np.unique(np.searchsorted(self._times, self._times[starts]))
            if start and np.ptp(rows.y[:start])
        ]
        self._outputs = cache(self._predict)

    def best(self, end: int) -> frozenset[str]:
        """Start from the better of keeping and dropping all, then try each group the other way."""

        def merit(hidden: frozenset[str]) -> float:
            usable = len(hidden) < self.rows.X.shape[1]
            return max(self._stages(hidden, end)) if usable else -math.inf

        if not (groups := self._groups(end)):
            return frozenset()
        best = max(frozenset(), self.ruled(end, drop=True), key=merit)
        for names in groups.values():
            best = max(best, best.symmetric_difference(names), key=merit)
        return best

    def ruled(self, end: int, *, drop: bool) -> frozenset[str]:
        groups = self._groups(end).items() if drop else ()
        hidden = frozenset(name for group, names in groups if group != DRIFT for name in names)
        return hidden if len(hidden) < self.rows.X.shape[1] else frozenset()

    def values(self, hidden: frozenset[str]) -> list[float]:
        """Return the metric's usual value at each origin within the tuning rows."""
        end, sign = self.tuning_rows, self._objective.metric.sign
        stage = int(np.argmax(self._stages(hidden, end)))
        scores = (scored.at_own_cut().score() for scored in self._scored(hidden, end, stage))
        return [sign * score for score in scores if math.isfinite(score)]

    def _groups(self, end: int) -> dict[str, list[str]]:
        return time_like(self.rows.X.iloc[:end], self._times[:end])

    def _stages(self, hidden: frozenset[str], end: int) -> list[float]:
        """Return the mean score over the origins, after each number of rounds."""
        smooth, means = self._objective.smooth_metric, []
        for stage in range(1 if self._linear else len(ROUNDS)):
            scores = [replace(s, metric=smooth).score() for s in self._scored(hidden, end, stage)]
            means.append(float(np.nan_to_num(pd.Series(scores, dtype=float).mean(), nan=-np.inf)))
        return means

    def _scored(self, hidden: frozenset[str], end: int, stage: int) -> list[Scored]:
        metric, found = self._objective.metric, []
        for number, (_, val) in enumerate(self._folds):
            if len(seen := val[val < end]):
                output = self._outputs(hidden, number)[stage][: len(seen)]
                found.append(Scored(self.rows.take(seen), output, self._target, metric))
        return found

    def _predict(self, hidden: frozenset[str], number: int) -> list[np.ndarray]:
        rows = replace(self.rows, X=self.rows.X.drop(columns=list(hidden)))
        train, val = map(rows.take, self._folds[number])
        unit, classes = self._objective.unit, len(self._target.classes)
        train = replace(train, y=self._objective.labels(train.y))
        fit = _linear_outputs if self._linear else _boosted_outputs
        return [unit.restore(output) for output in fit(train, val.X, self._target.task, classes)]


def _boosted_outputs(train: Rows, X: pd.DataFrame, task: str, classes: int) -> list[np.ndarray]:
    params = {"objective": get_lgb_objective(task), "num_class": classes if classes > 2 else 1}
    numbered = range(X.shape[1])  # LightGBM refuses some names
    binned = lgb.Dataset(train.X.set_axis(numbered, axis=1), train.y, weight=train.weights)
    booster = lgb.train(_BOOSTER | params, binned, ROUNDS[-1])
    X = X.set_axis(numbered, axis=1)
    return [np.asarray(booster.predict(X, num_iteration=n, num_threads=1)) for n in ROUNDS]


def _linear_outputs(train: Rows, X: pd.DataFrame, task: str, classes: int) -> list[np.ndarray]:
    model = Glm(path=tempfile.gettempdir(), name="backtest", problem_type=task)
    y = pd.Series(train.y, train.X.index)
    model.fit(X=train.X, y=y, sample_weight=train.weights, num_classes=classes or None)
    return [model.predict_proba(X)]
