"""The study of `hpo.accelerate=false`: every trial is a full fit, and the best one wins."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ml4ray.fits.outcomes import Winner
from ml4ray.fits.records import FitResult
from ml4ray.search.spec_study import SpecStudy, as_winner
from ml4ray.search.study import Trial

if TYPE_CHECKING:
    from ml4ray.search.roster_plan import RosterPlan


class ReferenceStudy(SpecStudy):
    """The trials and the defaults are scored on the same folds. The winner is the one candidate."""

    def __init__(self, plan: RosterPlan, history: Sequence[FitResult]) -> None:
        super().__init__(plan, history)
        self._baseline = Trial(0, {}, plan.space.defaults(), stage="baseline")
        self._board.open(self._baseline)
        self._advance()

    def wind_down(self, *, hurry: bool = False) -> None:
        self._cut_short |= not self._board.idle
        self._board.drop("baseline")
        super().wind_down(hurry=hurry)

    def _advance(self) -> None:
        if self._trials.finished and self._board.idle and not self._candidates.all:
            best = self._best() or self._baseline
            candidate = Trial(best.number, best.draws, best.params, stage="baseline")
            if best is not self._baseline:
                candidate.stage, candidate.shared_folds = "confirm", self._reusable(best)
            candidate.folds = self._plan.fits.bag
            self._candidates.add(candidate)

    def _best(self) -> Trial | None:
        finished = [self._baseline] * (self._baseline.state == "complete") + self._ranked()[:1]
        return max(finished, key=lambda trial: trial.value, default=None)

    def _winners(self) -> tuple[Winner, Winner | None]:
        best, defaults = self._best(), self._baseline
        winner = as_winner(best) if best and not self._all_failed else Winner(defaults.params)
        return winner, as_winner(defaults) if defaults.state == "complete" else None
