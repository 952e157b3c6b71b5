"""Scores that a trial must reach on its way, taken from the trials before it."""

import math
from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import median

from ml4ray.search.study import Trial

LEADERS = 3
HALVING_FACTOR = 3
BRACKETS = 3


class PruningThresholds:
    """The score that a trial must reach at each checkpoint, by the median or the Hyperband rule.

    Median: that of the three best scores of earlier trials. The median of all would pass most
    of what TPE draws near its best. Hyperband: trials take turns in three
    brackets, which begin judging after 1, 3 and 9 checkpoints, and keep their best third.
    """

    def __init__(self, rule: str) -> None:
        self._hyperband = rule == "hyperband"
        self._seen: dict[tuple[int, int], list[float]] = defaultdict(list)

    def observe(self, trial: Trial, scores: Iterable[tuple[int, float]]) -> None:
        """Take a trial's score at each checkpoint that it reached, counted from 1."""
        bracket = self._bracket(trial.number)
        rungs = {HALVING_FACTOR**power for power in range(bracket, 10)}
        for checkpoint, score in scores:
            if not self._hyperband or checkpoint in rungs:
                insort(self._seen[bracket, checkpoint], score)

    def snapshot(self, number: int) -> dict[int, float]:
        """Return the score to reach at each checkpoint, for the trial of this number."""
        enough = HALVING_FACTOR - 1 if self._hyperband else LEADERS
        return {
            checkpoint: self._threshold(seen)
            for (bracket, checkpoint), seen in self._seen.items()
            if bracket == self._bracket(number) and len(seen) >= enough
        }

    def _threshold(self, seen: list[float]) -> float:
        last_of_best_third = seen[-max(1, len(seen) // HALVING_FACTOR)]
        return last_of_best_third if self._hyperband else median(seen[-LEADERS:])

    def _bracket(self, number: int) -> int:
        return number % BRACKETS if self._hyperband else 0


def is_behind(curve: Sequence[tuple[int, float]], thresholds: Mapping[int, float]) -> bool:
    """Whether a learning curve is below its threshold, and at its present pace would stay below.

    The first test alone would prune every low learning rate, which starts slowly and ends well.
    The pace is the gain from doubling the work, as curves flatten.
    """
    if len(curve) < 2:
        return False
    (before, earlier), (step, score) = curve[-2:]
    if score >= thresholds.get(step, score):
        return False
    last, pace = max(thresholds), (score - earlier) / math.log(step / before)
    return score + pace * math.log(last / step) < thresholds[last]
