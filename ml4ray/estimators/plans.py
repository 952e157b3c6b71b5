"""From a strategy's name and settings to the study that an actor runs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from pydantic import Field

from ml4ray.config.section import Section
from ml4ray.errors import InputError, unknown
from ml4ray.estimators.arguments import Arguments
from ml4ray.estimators.checkpoints import unit_of
from ml4ray.estimators.pipelines import is_plain_pipeline
from ml4ray.estimators.space import UserSpace
from ml4ray.fits.limits import FitLimits
from ml4ray.fits.records import FitResult
from ml4ray.search.enumeration import HalvingStrategy, ListStrategy, halving_schedule
from ml4ray.search.pruning import BetweenRounds, make_pruner
from ml4ray.search.sampling import OptunaStrategy
from ml4ray.search.study import Scoreboard, Strategy, Study


class OptunaSettings(Section):
    sampler: Literal["tpe", "random", "cmaes"] = "tpe"
    pruner: Literal["median", "hyperband", "wilcoxon", "none"] = "median"
    pruning: bool = True
    parallel_trials: int = Field(4, ge=1)
    startup_trials: int = Field(10, ge=1)


class HalvingSettings(Section):
    factor: float = Field(3, gt=1)
    min_resources: int | Literal["smallest", "exhaust"] = "smallest"
    max_resources: int | None = None
    resource: str = "n_samples"
    aggressive_elimination: bool = False


SETTINGS: dict[str, type[Section]] = {
    "grid": Section,
    "random": Section,
    "optuna": OptunaSettings,
    "halving_grid": HalvingSettings,
    "halving_random": HalvingSettings,
}


def strategy_settings(strategy: str, given: Mapping[str, Any] | None) -> Section:
    if strategy not in SETTINGS:
        raise unknown("strategy", strategy, SETTINGS)
    if given and SETTINGS[strategy] is Section:
        name = next(iter(given))
        raise InputError(f"The {strategy} strategy takes no strategy_params; got {name!r}.")
    return SETTINGS[strategy].from_dict(given or {}, where="strategy_params.")


@dataclass(frozen=True)
class Pruning:
    """What a trial can be pruned after, or else why it cannot be."""

    unit: str | None  # "round", "epoch" or "fold"
    reason: str = ""

    def __str__(self) -> str:
        off = f"Pruning is off: {self.reason}."
        return f"Trials can be pruned after any {self.unit}." if self.unit else off


def pruning_of(settings: Section, estimator: Any, space: UserSpace, folds: int) -> Pruning:
    if not isinstance(settings, OptunaSettings):
        return Pruning(None, "only the optuna strategy prunes")
    if settings.pruner == "none" or not settings.pruning:
        return Pruning(None, "it is switched off")
    name, model = estimator.steps[-1] if is_plain_pipeline(estimator) else ("", estimator)
    unit = None
    if name not in space.listed("") and settings.pruner != "wilcoxon":
        unit = unit_of(model, space.listed(name and f"{name}__"))
    if unit or folds > 1:
        return Pruning(unit or "fold")
    return Pruning(None, "there is one validation set, and no round or epoch to stop a fit after")


@dataclass(frozen=True)
class EstimatorPlan:
    """What an actor builds one study of a `SearchCV` from."""

    name: str
    folds: int
    space: UserSpace
    settings: Section
    pruning: Pruning
    seed: int
    trials: int = 10
    candidates: Sequence[dict[str, Any]] = ()
    resources: Sequence[int] = ()  # per round of a halving search
    limits: Sequence[FitLimits] = ()

    def with_candidates(self, arguments: Arguments, rows: int, classes: int) -> EstimatorPlan:
        """Return the plan with its number of trials and, unless Optuna draws them, its list."""
        settings, trials = self.settings, arguments.trials
        plan = replace(self, trials=trials or self.trials)
        if isinstance(settings, OptunaSettings):
            return plan

        def listed(count: int) -> list[dict[str, Any]]:
            grid = arguments.strategy.endswith("grid")
            return self.space.grid() if grid else self.space.sample(count, self.seed)

        if not isinstance(settings, HalvingSettings):
            return replace(plan, candidates=listed(plan.trials))
        by_rows = settings.resource == "n_samples"
        least, most = settings.min_resources, settings.max_resources or (rows if by_rows else 0)
        if not isinstance(least, int):
            least = 2 * self.folds * classes if by_rows else 1
        if not 0 < least <= most:
            raise InputError(
                f"Halving needs 0 < min_resources <= max_resources; "
                f"they are {least} and {most or 'unset'}."
            )
        candidates, exhaust = listed(trials or most // least), settings.min_resources == "exhaust"
        options = {"exhaust": exhaust, "aggressive": settings.aggressive_elimination}
        resources = halving_schedule(len(candidates), least, most, settings.factor, **options)
        return replace(plan, candidates=candidates, resources=resources)

    def only(self, name: str, params: dict[str, Any], limits: FitLimits) -> EstimatorPlan:
        """Return a study of one candidate on one split."""
        return replace(
            self, name=name, folds=1, settings=Section(), candidates=[params], limits=[limits]
        )

    def params(self, draws: Mapping[str, Any]) -> dict[str, Any]:
        """Return the estimator's parameters for a trial's draws."""
        settings = self.settings
        if isinstance(settings, OptunaSettings):
            return self.space.replay(draws, numeric_ranges=settings.sampler == "cmaes")
        params = self.candidates[draws["candidate"]]
        if isinstance(settings, HalvingSettings) and settings.resource != "n_samples":
            return {**params, settings.resource: draws["n_resources"]}
        return params

    def build(self, history: Iterable[FitResult] = ()) -> Study:
        return Study(self.strategy(), Scoreboard(self.name, self.folds, history))

    def strategy(self) -> Strategy:
        settings = self.settings
        if isinstance(settings, HalvingSettings):
            return HalvingStrategy(self.candidates, self.resources, settings.factor, self.folds)
        if not isinstance(settings, OptunaSettings):
            return ListStrategy(self.candidates, self.limits)
        within_fits = self.pruning.unit in ("round", "epoch")
        rule = settings.pruner if self.pruning.unit else "none"
        pruner = (BetweenRounds if within_fits else make_pruner)(rule, self.folds)
        return OptunaStrategy(
            partial(self.space.suggest, numeric_ranges=settings.sampler == "cmaes"),
            total=self.trials,
            seed=self.seed,
            width=settings.parallel_trials,
            sampler=settings.sampler,
            startup=settings.startup_trials,
            pruner=pruner,
        )
