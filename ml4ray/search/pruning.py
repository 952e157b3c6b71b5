"""Pruners that judge a trial against a set of others that its number alone decides."""

import math
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import sub
from statistics import fmean, median
from typing import Protocol

import optuna

from ml4ray.fits.limits import Thresholds
from ml4ray.search.study import Trial
from ml4ray.search.thresholds import LEADERS, PruningThresholds


class Pruner(Protocol):
    """Ends a study's poor trials before all their folds are fitted."""

    def observe(self, trial: Trial) -> None:
        """Take note of a trial as it is told."""

    def arm(self, trial: Trial, rivals: int) -> None:
        """Give a new trial its rule. The first `rivals` trials are asked no later than it."""


def make_pruner(name: str, folds: int, threshold: float | None = None) -> Pruner | None:
    if name == "none" or folds < 2:
        return None
    return Wilcoxon(folds, threshold) if name == "wilcoxon" else _between_folds(name)


def _between_folds(rule: str) -> Pruner:
    return (Race if rule == "median" else BetweenFolds)(PruningThresholds(rule))


class Wilcoxon:
    """Optuna's signed-rank test of a trial's folds against the same folds of the best trial.

    After k folds the smallest possible p is 2 ** -k, so the usual threshold of 0.1 saves at most
    the last of five folds. The default here can fire halfway through.
    """

    def __init__(self, folds: int, threshold: float | None) -> None:
        self._threshold = threshold or max(0.1, 1.04 * 2 ** -max(2, math.ceil(folds / 2)))
        self._best = -math.inf
        self._prune: Callable[[Sequence[float]], bool] | None = None

    def observe(self, trial: Trial) -> None:
        if trial.state != "complete" or trial.value <= self._best:
            return
        self._best, best = trial.value, trial.values
        # Optuna spares a trial whose mean so far beats the best's mean over all folds, which easy
        # first folds would always bring about. So it is given differences, and a best of zeros.
        snapshot = optuna.create_study(direction="maximize")
        snapshot.add_trial(_frozen([0.0] * len(best)))
        with warnings.catch_warnings(action="ignore"):
            pruner = optuna.pruners.WilcoxonPruner(p_threshold=self._threshold)
        self._prune = lambda values: pruner.prune(
            snapshot, _frozen(list(map(sub, values, best, strict=False)))
        )

    def arm(self, trial: Trial, rivals: int) -> None:
        trial.prune = self._prune
        trial.sure_folds = max(2, math.floor(-math.log2(self._threshold)) + 1)


def _frozen(values: Sequence[float]) -> optuna.trial.FrozenTrial:
    steps = dict(enumerate(values))
    return optuna.trial.create_trial(value=fmean(values), intermediate_values=steps)


class BetweenFolds:
    """Prunes a trial if the mean of its first folds is below their threshold."""

    def __init__(self, thresholds: PruningThresholds) -> None:
        self._thresholds = thresholds

    def observe(self, trial: Trial) -> None:
        sums = enumerate(accumulate(trial.values), start=1)
        self._thresholds.observe(trial, ((k, total / k) for k, total in sums))

    def arm(self, trial: Trial, rivals: int) -> None:
        if thresholds := self._thresholds.snapshot(trial.number):
            trial.prune = lambda values: fmean(values) < thresholds.get(len(values), -math.inf)


class Race(BetweenFolds):
    """Judges the first fold against the trials that are still open too, once theirs are in.

    Otherwise the first trials, which are the worst, would all be fitted on every fold.
    """

    def __init__(self, thresholds: PruningThresholds) -> None:
        super().__init__(thresholds)
        self._open: deque[Trial] = deque()
        self._leaders: list[float] = []  # the best first folds of the trials told

    def observe(self, trial: Trial) -> None:
        super().observe(trial)
        self._leaders = self._best_of([self._open.popleft()])

    def arm(self, trial: Trial, rivals: int) -> None:
        super().arm(trial, rivals)
        self._open.append(trial)
        later = trial.prune

        def prune(values: Sequence[float]) -> bool | None:
            if len(values) > 1:
                return bool(later and later(values))
            field = [rival for rival in self._open if rival.number < rivals]
            if field[-1].number < rivals - 1 or not all(rival.results for rival in field):
                return None
            best = self._best_of(field)
            return len(best) == LEADERS and values[0] < median(best)

        trial.prune = prune

    def _best_of(self, trials: Sequence[Trial]) -> list[float]:
        firsts = (trial.results[0].score for trial in trials)
        whole = [s.value for s in firsts if s.status != "pruned" and s.value is not None]
        return sorted(self._leaders + whole)[-LEADERS:]


class BetweenRounds:
    """Prunes between folds, and also during the first one, whose fit is given thresholds."""

    def __init__(self, rule: str, folds: int) -> None:
        self._thresholds = PruningThresholds(rule)
        self._folds = folds
        self._between_folds = _between_folds(rule)

    def observe(self, trial: Trial) -> None:
        curve = trial.results[0].score.detail.get("curve", ())
        self._thresholds.observe(trial, curve)
        self._between_folds.observe(trial)

    def arm(self, trial: Trial, rivals: int) -> None:
        first = Thresholds(self._thresholds.snapshot(trial.number))
        trial.limits = [first, *[None] * (self._folds - 1)]
        self._between_folds.arm(trial, rivals)
