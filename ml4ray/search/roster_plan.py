"""What an actor builds a roster spec's study from."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ml4ray.config.schema import Hpo
from ml4ray.fits.records import FitResult
from ml4ray.search.candidates import FitPlan
from ml4ray.search.pruning import make_pruner
from ml4ray.search.reference import ReferenceStudy
from ml4ray.search.roster import RosterStudy
from ml4ray.search.sampling import OptunaStrategy
from ml4ray.search.screening import ScreeningStrategy, Screens
from ml4ray.search.space import Space
from ml4ray.search.study import Strategy


@dataclass(frozen=True)
class RosterPlan:
    """A spec's space, folds and settings. No result that follows from it depends on the cluster."""

    space: Space
    hpo: Hpo
    fits: FitPlan
    folds: int = 1  # that score a trial; they are numbered first
    temporal: bool = False
    optimum: float | None = None

    @property
    def name(self) -> str:
        return self.space.spec.name

    @property
    def trials(self) -> int:
        return self.space.spec.trials(self.hpo.num_trials)

    @property
    def screens(self) -> Screens | None:
        screens = Screens(self.space)
        return screens if self.hpo.accelerate and screens.worthwhile else None

    @property
    def points(self) -> list[dict[str, Any]]:
        """The draws of the first trials, of which the portfolio is the first few."""
        if not self.hpo.accelerate:
            return []
        count = min(self.trials, max(self.hpo.startup_trials, self.portfolio))
        return self._drawn_space.starting_points(count)

    @property
    def portfolio(self) -> int:
        """How many of the first trials become candidates before any is scored."""
        # It gives a good model early, but no model of a sample is meant to ship.
        if self.space.facts.sampled:
            return 0
        return min(self.hpo.portfolio, len(self.space.spec.warm_starts), self.trials)

    def build(self, history: Iterable[FitResult] = ()) -> RosterStudy | ReferenceStudy:
        return (RosterStudy if self.hpo.accelerate else ReferenceStudy)(self, list(history))

    def strategy(self) -> Strategy:
        hpo, screens = self.hpo, self.screens
        strategy = OptunaStrategy(
            self._drawn_space.suggest,
            total=self.trials,
            seed=self.space.facts.seed,
            width=hpo.parallel_trials,
            sampler=hpo.sampler,
            startup=hpo.startup_trials,
            points=self.points,
            pruner=make_pruner(self.pruner, self.folds, hpo.prune_threshold),
        )
        return ScreeningStrategy(strategy, screens, self.folds) if screens else strategy

    @property
    def pruner(self) -> str:
        return "none" if self.temporal else self.hpo.pruner

    @property
    def _drawn_space(self) -> Space:
        return self.screens.cheap_space if self.screens else self.space
