"""Decides what a model may know about time, by quick fits that each predict a later period.

A feature that only stands for time carries the last period's level into the next. That helps
under a trend or a season, and hurts where periods differ by luck.
"""

import math
import tempfile
from dataclasses import replace
from functools import cache

import lightgbm as lgb
import numpy as np
import pandas as pd
from autogluon.tabular.models.lgb.hyperparameters.parameters import get_lgb_objective

from ml4ray.config.schema import Split
from ml4ray.data.dataset import Dataset, Rows
from ml4ray.features.generator import TableFeatures
from ml4ray.features.time_like import DRIFT, SEASON, TREND, UNCOVERED, TimeChoice, time_like
from ml4ray.features.units import Units
from ml4ray.models.glm import Glm
from ml4ray.scoring.objective import Objective
from ml4ray.scoring.scored import Scored
from ml4ray.splits.plan import FoldPlan

MAX_ROWS = 16_000
MAX_CELLS = 500_000  # times the classes, where there are more than two
TUNING_ORIGINS = 6
HORIZON = 0.15  # of the rows, that each origin predicts
ROUNDS = (6, 20, 60)  # the best of these stands for early stopping
# What a change must gain at some origins, for each unit that it loses at others. Luck wins half the
# time. A season averages it over its cycles, but a trend carries one period's luck forward whole.
TREND_GAIN, SEASON_GAIN = 3, 1.5
BREAK_GAIN = 2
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


def choose_time_features(
    dataset: Dataset,
    plan: FoldPlan,
    features: TableFeatures,
    objective: Objective,
    split: Split,
    *,
    linear: bool,
) -> TimeChoice:
    """Apply `split.time_features`. A `linear` roster, which extends a trend, is tested as such."""
    backtests = _Backtests(dataset, plan, features, objective, str(split.time_column), linear)
    rules = {"backtest": backtests.best, "drop": backtests.dropped, "keep": lambda _: frozenset()}
    hidden, in_refit = map(rules[split.time_features], (backtests.tuning_rows, len(backtests.rows)))
    return TimeChoice(sorted(hidden), sorted(in_refit), backtests.values(hidden))


class _Backtests:
    """A sample of the rows in time order. An `end` says how many of them a decision may see."""

    def __init__(
        self,
        dataset: Dataset,
        plan: FoldPlan,
        features: TableFeatures,
        objective: Objective,
        time_column: str,
        linear: bool,
    ) -> None:
        self._target, self._objective, self._linear = dataset.target, objective, linear
        self._time_column, self._units = time_column, Units(features=features.units)
        times = plan.policy.times
        assert times is not None
        trees = len(self._target.classes) if self._target.task == "multiclass" else 1
        count = min(MAX_ROWS, max(1000, MAX_CELLS // (len(features.features_out) * trees)))
        # Earlier rows of the holdout's groups must have no say, so they are not sampled at all.
        latest = times[plan.tuning].max()
        allowed = times > latest
        allowed[plan.tuning] = True
        sample = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(allowed))[:count])
        sample = sample[np.argsort(times[sample], kind="stable")]
        rows, self._times = dataset.rows.take(sample), times[sample]
        self.rows = replace(rows, X=features.transform(rows.X))
        self.tuning_rows = tuning = int((self._times <= latest).sum())

        origins = [*np.linspace(tuning / 2, tuning, TUNING_ORIGINS + 1), (tuning + len(sample)) / 2]
        starts = [int(origin) for origin in origins if origin < len(sample)]
        firsts = np.unique(np.searchsorted(self._times, self._times[starts]))
        # Without the classes, the holdout's labels cannot sway which groups are set aside.
        policy = replace(plan.policy, classes=None)
        self._folds = [
            fold
            for fold in policy.periods(sample, firsts, math.ceil(HORIZON * len(sample)))
            if policy.usable(fold) and np.ptp(rows.y[fold.train])
        ]
        self._outputs, self._groups = cache(self._predict), cache(self._group)

    def best(self, end: int) -> frozenset[str]:
        """Start from dropping them all, then change each group for which the backtests argue."""
        best = first = self.dropped(end)
        groups = self._groups(end)
        # A trend may only show once the seasons are known, so it is judged first and last.
        for group in (*groups, *groups.keys() & {TREND}):
            other = best ^ {name for name in groups[group] if (name in best) == (name in first)}
            if group != UNCOVERED and other != best and len(other) < self.rows.X.shape[1]:
                gains = np.nan_to_num(self._scores(other, end)[1] - self._scores(best, end)[1])
                needed = SEASON_GAIN if group.startswith(SEASON) else TREND_GAIN
                steady = gains[gains > 0].sum() > -needed * gains[gains < 0].sum()
                if steady or (group == TREND and _ends_in_a_break(gains)):
                    best = other
        return best

    def dropped(self, end: int) -> frozenset[str]:
        """Return all that surely only stands for time, unless there is nothing else."""
        groups = self._groups(end)
        hidden = frozenset(name for group in groups if group != DRIFT for name in groups[group])
        return (
            hidden if len(hidden) < self.rows.X.shape[1] else frozenset(groups.get(UNCOVERED, ()))
        )

    def values(self, hidden: frozenset[str]) -> list[float]:
        """Return the metric's usual value at each origin within the tuning rows."""
        end, sign = self.tuning_rows, self._objective.metric.sign
        stage = self._scores(hidden, end)[0]
        scores = (scored.at_own_cut().score() for scored in self._scored(hidden, end, stage))
        return [sign * score for score in scores if math.isfinite(score)]

    def _group(self, end: int) -> dict[str, list[str]]:
        return time_like(self.rows.X.iloc[:end], self._times[:end], self._time_column, self._units)

    def _scores(self, hidden: frozenset[str], end: int) -> tuple[int, np.ndarray]:
        """Return which number of rounds is best over all origins, and its score at each."""
        smooth = self._objective.smooth_metric
        scores = [
            [replace(scored, metric=smooth).score() for scored in self._scored(hidden, end, stage)]
            for stage in range(1 if self._linear else len(ROUNDS))
        ]
        stage = int(np.argmax(np.nansum(scores, axis=1)))
        return stage, np.array(scores[stage])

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


def _ends_in_a_break(gains: np.ndarray) -> bool:
    """Return whether the latest origin gains far more than luck has ever won or lost."""
    return len(gains) >= TUNING_ORIGINS and gains[-1] > BREAK_GAIN * np.abs(gains[:-1]).max()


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
