"""The strategy that draws trials from Ray Tune's OptunaSearch, several at a time."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import optuna

from ml4ray.search.pruning import Pruner
from ml4ray.search.samplers import make_sampler
from ml4ray.search.study import Trial

if TYPE_CHECKING:
    from ray.tune.search.optuna import OptunaSearch

_RESOLVED = "__resolved__"


class OptunaStrategy:
    """Draws trials from `OptunaSearch`, and keeps `width` of them open.

    The first `startup` trials are asked knowing nothing. Trial n after them is asked when exactly
    max(startup, n - width + 1) have been told. At width 1, every trial knows all before it.
    """

    def __init__(
        self,
        define: Callable[[Any], dict[str, Any]],
        *,
        total: int,
        seed: int,
        width: int,
        sampler: str = "tpe",
        startup: int = 10,
        points: Sequence[dict[str, Any]] = (),
        pruner: Pruner | None = None,
    ) -> None:
        self.total = total
        self._define = define
        self._width = width
        self._startup = startup
        self._sampler, self._seed = sampler, seed
        self._points = points
        self._pruner = pruner
        self._scored = 0
        self._search: OptunaSearch | None = None
        self._unsent: list[Trial | int] = []  # the asks, by number, and the tells that it lacks

    def ask(self, number: int, told: int) -> Trial | None:
        needed = 0 if number < self._startup else max(self._startup, number - self._width + 1)
        if number >= self.total or told < (number if self._width == 1 else needed):
            return None
        if number < len(self._points):
            self._unsent.append(number)
            draws = dict(self._points[number])
            params = self._define(optuna.trial.FixedTrial(draws))
        else:
            suggestion: Any = self._searcher().suggest(str(number))
            params, draws = suggestion[_RESOLVED]
        guided = self._sampler != "random" and self._scored >= self._startup
        trial = Trial(number, draws, params, guided=guided and number >= len(self._points))
        if self._pruner:
            self._pruner.arm(trial, self._batch_end(number))
        return trial

    def _searcher(self) -> OptunaSearch:
        """Return the searcher, up to date. Its import is slow, and given points do not need it."""
        from ray.tune.search.optuna import OptunaSearch

        def space(trial: optuna.Trial) -> dict[str, Any]:
            # OptunaSearch mixes raw draws into what this returns, and nests names with a slash.
            return {_RESOLVED: (self._define(trial), trial.params)}

        search = self._search = self._search or OptunaSearch(
            space,
            metric="score",
            mode="max",
            sampler=make_sampler(self._sampler, self._seed, self._startup),
            points_to_evaluate=list(self._points),
        )
        for event in self._unsent:
            if isinstance(event, int):
                search.suggest(str(event))
            else:
                _report(search, event)
        self._unsent.clear()
        return search

    def _batch_end(self, number: int) -> int:
        """Return how many trials there are once all that are asked with this one have been."""
        if self._width == 1:
            return number + 1
        batch = self._startup + (self._width if number >= self._startup else 0)
        return min(self.total, max(number + 1, batch))

    def tell(self, trial: Trial) -> None:
        self._scored += trial.state != "failed"
        self._unsent.append(trial)
        if self._pruner:
            self._pruner.observe(trial)


def _report(search: OptunaSearch, trial: Trial) -> None:
    name = str(trial.number)
    if trial.state == "pruned":
        for fold, value in enumerate(trial.values):
            search.on_trial_result(name, {"score": value, "training_iteration": fold})
    score = {"score": trial.value} if trial.state == "complete" else None
    search.on_trial_complete(name, score, error=trial.state == "failed")
