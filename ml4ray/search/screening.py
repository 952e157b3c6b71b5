"""Acceleration: trials are cheap screens. The best few are then fitted in full."""

from contextlib import suppress
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Any

from jinja2 import TemplateError

from ml4ray.fits.limits import Screen
from ml4ray.fits.records import Stage
from ml4ray.search.space import Space, evaluate
from ml4ray.search.study import Strategy, Trial

FINALIST_WORK_FACTOR = 4  # times the usual work, past which a good screen is passed over
MIN_SAMPLE_ROWS = 8000
SAMPLE_SHARE = 1 / 8
MAX_SCREEN_ROUNDS = 400
WORK_FACTOR = 2  # times the work of the best trial so far, or of a typical one


@dataclass(frozen=True)
class Screens:
    """How one space's trials are made cheap: a high learning rate, and a sample of the rows."""

    space: Space

    @property
    def rows(self) -> int:
        rows = self.space.facts.rows
        sample = max(MIN_SAMPLE_ROWS, int(rows * SAMPLE_SHARE))
        return sample if sample < rows * 2 / 3 else rows

    @property
    def sampled(self) -> bool:
        return self.rows < self.space.facts.rows

    @property
    def worthwhile(self) -> bool:
        return self.space.spec.screening is not None or self.sampled

    @property
    def cheap_space(self) -> Space:
        screening = self.space.spec.screening
        return self.space.pin(**screening.cheap) if screening else self.space

    def screen_draws(self, trial: Trial) -> dict[str, Any]:
        """Return a screen's draws with what was pinned, as a point of the whole space."""
        drawable = self.space.spec.parameters
        return trial.draws | {k: v for k, v in self.cheap_space.pinned.items() if k in drawable}

    def quick_candidate(self, number: int, draws: dict[str, Any]) -> Trial:
        """Return the full fit of a screen's draws, at the rate of the portfolio."""
        if screening := self.space.spec.screening:
            rate = round(evaluate(screening.portfolio_rate, vars(self.space.facts)), 4)
            draws = {**draws, **screening.ship, "learning_rate": rate}
        return self.candidate("portfolio", number, draws)

    def full_draws(self, trial: Trial) -> dict[str, Any]:
        """Return a finalist's draws, with the lowest learning rate that its rounds afford."""
        screening = self.space.spec.screening
        if screening is None:
            return trial.draws
        low, high = screening.ship_rate
        rate = screening.rate * self._full_rounds(trial) / screening.ship_rounds
        rate = round(min(max(rate, low), high), 4)
        return {**trial.draws, **screening.ship, "learning_rate": rate}

    def candidate(self, stage: Stage, number: int, draws: dict[str, Any]) -> Trial:
        """Return the full fit of some draws."""
        screening = self.space.spec.screening
        params = (screening.full if screening else {}) | self.space.replay(draws)
        return Trial(number, draws, params, stage=stage)

    def affordable(self, ranked: list[Trial]) -> list[Trial]:
        """Pass over the screens whose full fit would be unusually costly."""
        work = [self.round_cost(trial) * self._shipped_rounds(trial) for trial in ranked]
        most = FINALIST_WORK_FACTOR * median(work or [0])
        return [trial for trial, own in zip(ranked, work, strict=True) if own <= most]

    def _shipped_rounds(self, trial: Trial) -> float:
        if (screening := self.space.spec.screening) is None:
            return 1
        return self._full_rounds(trial) * screening.rate / self.full_draws(trial)["learning_rate"]

    def round_cost(self, trial: Trial) -> float:
        """Return the work of one round as it would ship, which is what a screen stands for."""
        if screening := self.space.spec.screening:
            # A user's space may lack a parameter that the expression uses.
            with suppress(TemplateError, TypeError):
                shipped = {**trial.params, **screening.ship, "rows": self.space.facts.rows}
                return evaluate(screening.round_cost, shipped)
        return 1

    def _full_rounds(self, trial: Trial) -> float:
        return _rounds(trial) * (self.space.facts.rows / self.rows) ** 0.5


def _rounds(trial: Trial) -> float:
    return fmean(result.score.detail.get("rounds", 1) for result in trial.results)


@dataclass
class ScreeningStrategy:
    """Gives another strategy's trials their limits, from the trials told before each was asked."""

    inner: Strategy
    screens: Screens
    folds: int
    _best: Trial | None = None
    _work: list[float] = field(default_factory=list)

    @property
    def total(self) -> int:
        return self.inner.total

    def ask(self, number: int, told: int) -> Trial | None:
        if trial := self.inner.ask(number, told):
            trial.limits = [self._screen(trial, fold) for fold in range(self.folds)]
        return trial

    def tell(self, trial: Trial) -> None:
        self.inner.tell(trial)
        if trial.state == "complete":
            self._work.append(self._work_of(trial))
            if self._best is None or trial.value > self._best.value:
                self._best = trial

    def _work_of(self, trial: Trial) -> float:
        return (1.2 * _rounds(trial) + 15) * self.screens.round_cost(trial)

    def _screen(self, trial: Trial, fold: int) -> Screen:
        if self.screens.space.spec.screening is None:
            return Screen(self.screens.rows)
        if self._best is None:
            return Screen(self.screens.rows, MAX_SCREEN_ROUNDS)
        allowed = WORK_FACTOR * max(self._work_of(self._best), median(self._work))
        rounds = min(MAX_SCREEN_ROUNDS, max(5, int(allowed / self.screens.round_cost(trial))))
        return Screen(self.screens.rows, rounds, self._best.results[fold].score.detail.get("loss"))
