"""Strategies over a known list of candidates: all at once, or by successive halving."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ml4ray.fits.limits import FitLimits, Resources
from ml4ray.fits.records import FitResult
from ml4ray.search.study import Scoreboard, Study, Trial


@dataclass
class ListStrategy:
    """A grid or a random search. No trial waits for another."""

    candidates: Sequence[dict[str, Any]]
    limits: Sequence[FitLimits] = ()

    @property
    def total(self) -> int:
        return len(self.candidates)

    def ask(self, number: int, told: int) -> Trial | None:
        if number >= self.total:
            return None
        return Trial(number, {"candidate": number}, self.candidates[number], limits=self.limits)

    def tell(self, trial: Trial) -> None:
        pass


@dataclass(frozen=True)
class NumberedPlan:
    """Builds a study of `total` candidates whose parameters only the evaluator holds."""

    name: str
    total: int
    folds: int
    done: Sequence[FitResult] = ()  # the fits that are made already

    def build(self, history: Iterable[FitResult] = ()) -> Study:
        board = Scoreboard(self.name, self.folds, [*self.done, *history])
        return Study(ListStrategy([{}] * self.total), board)


class HalvingStrategy:
    """Each round gives its candidates more resources, and passes on the best 1 / `factor`."""

    def __init__(
        self,
        candidates: Sequence[dict[str, Any]],
        resources: Sequence[int],
        factor: float,
        folds: int,
    ) -> None:
        self._candidates = candidates
        self._resources = resources
        self._factor = factor
        self._folds = folds
        self._round = self._first = 0
        self._alive = list(range(len(candidates)))
        self._scores: list[float] = []
        self.total, count = 0, len(candidates)
        for _ in resources:
            self.total, count = self.total + count, math.ceil(count / factor)

    def ask(self, number: int, told: int) -> Trial | None:
        if number >= min(self.total, self._first + len(self._alive)):
            return None
        candidate, resources = self._alive[number - self._first], self._resources[self._round]
        draws = {"candidate": candidate, "iter": self._round, "n_resources": resources}
        limits = [Resources(resources)] * self._folds
        return Trial(number, draws, self._candidates[candidate], limits=limits)

    def tell(self, trial: Trial) -> None:
        complete = trial.state == "complete"
        self._scores.append(float(np.mean(trial.values)) if complete else -math.inf)
        if len(self._scores) == len(self._alive):
            # Ties and order are settled as scikit-learn's halving searches settle them.
            best_last = np.argsort(self._scores)[-math.ceil(len(self._alive) / self._factor) :]
            self._first += len(self._alive)
            self._round += 1
            self._alive, self._scores = [self._alive[i] for i in best_last], []


def halving_schedule(
    candidates: int, least: int, most: int, factor: float, *, exhaust: bool, aggressive: bool
) -> list[int]:
    """Return each round's resources. `exhaust` starts so that the last round uses all it can."""
    needed = 1 + math.floor(math.log(candidates, factor))
    if exhaust:
        least = max(least, int(most // factor ** (needed - 1)))
    possible = 1 + math.floor(math.log(most // least, factor))
    idle = max(0, needed - possible) if aggressive else 0
    rounds = needed if aggressive else min(needed, possible)
    return [min(int(least * factor ** max(0, number - idle)), most) for number in range(rounds)]
