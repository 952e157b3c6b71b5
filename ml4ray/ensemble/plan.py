"""How much bagging, stacking and refitting the time that is left affords."""

from dataclasses import dataclass, replace

MIN_BAG_FOLDS = 3
ROWS_GROWTH = 1.3  # a refit trains on the validation rows and the holdout too
THREAD_EFFICIENCY = 0.6  # of the cores after the first, within one fit


@dataclass(frozen=True)
class EnsemblePlan:
    """The shape of the final fit. Its estimates start from the core-seconds of one fit a spec."""

    bag_folds: int
    stack_levels: int
    refit: bool

    def fit_seconds(self, one_fit_of_each: float, cores: int) -> float:
        if not self.bag_folds:
            return one_fit_of_each / _speed_up(cores)
        speed_up = max(min(cores, self.bag_folds), _speed_up(cores))
        return one_fit_of_each * self.bag_folds * (1 + self.stack_levels) / speed_up

    def refit_seconds(self, one_fit_of_each: float, cores: int) -> float:
        fits = self.refit * (1 + self.stack_levels)
        return fits * one_fit_of_each * ROWS_GROWTH / _speed_up(cores)

    def within(
        self, seconds: float, one_fit_of_each: float, cores: int, *, must_bag: bool
    ) -> "EnsemblePlan":
        """Give up stacking, then bag folds, then the refit, until the estimate fits."""
        steps = [self, unstacked := replace(self, stack_levels=0)]
        fewer = range(self.bag_folds - 1, MIN_BAG_FOLDS - 1, -1)
        steps += [replace(unstacked, bag_folds=folds) for folds in fewer]
        if not must_bag:
            steps.append(replace(steps[-1], bag_folds=0))
        for step in steps:
            cost = one_fit_of_each, cores
            if step.fit_seconds(*cost) + step.refit_seconds(*cost) <= seconds:
                return step
        return replace(steps[-1], refit=False)

    def given_up(self, wanted: "EnsemblePlan") -> list[str]:
        """Name what this plan has given up of the `wanted` one."""
        cuts = ["stacking"] if self.stack_levels < wanted.stack_levels else []
        if (dropped := wanted.bag_folds - self.bag_folds) > 0:
            some = f"{dropped} of {wanted.bag_folds} bag folds"
            cuts.append(some if self.bag_folds else "bagging")
        return cuts


def _speed_up(cores: int) -> float:
    return 1 + THREAD_EFFICIENCY * (min(cores, 8) - 1)
