"""The strategy that draws trials from Ray Tune's OptunaSearch, several at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import optuna

from ml4ray.search.pruning import Pruner
from ml4ray.search.samplers import make_sampler
from ml4ray.search.study import Trial

_RESOLVED = "__resolved__"


class OptunaStrategy:
    """Draws trials from `OptunaSearch`, and keeps `width` of them open.

    The first `startup` trials are asked knowing nothing. Trial n after them is asked when exactly
    max(startup, n - width + 1) have been told. At width 1, every trial knows all before it.
    """

    def __init__(
        self,
        define: Callable[[optuna.Trial], dict[str, Any]],
        *,
        total: int,
        seed: int,
        width: int,
        sampler: str = "tpe",
        startup: int = 10,
        points: Sequence[dict[str, Any]] = (),
        pruner: Pruner | None = None,
    ) -> None:
        from ray.tune.search.optuna import OptunaSearch  # slow, and only actors need it

        self.total = total
        self._width = width
        self._startup = startup
        self._learns = sampler != "random"
        self._pruner = pruner
        self._scored = 0

        def space(trial: optuna.Trial) -> dict[str, Any]:
            # OptunaSearch mixes raw draws into what this returns, and nests names with a slash.
            return {_RESOLVED: (define(trial), trial.params)}

        self._search = OptunaSearch(
            space,
            metric="score",
            mode="max",
            sampler=make_sampler(sampler, seed, startup),
            points_to_evaluate=list(points),
        )

    def ask(self, number: int, told: int) -> Trial | None:
        needed = 0 if number < self._startup else max(self._startup, number - self._width + 1)
        if number >= self.total or told < (number if self._width == 1 else needed):
            return None
        suggestion: Any = self._search.suggest(str(number))
        params, draws = suggestion[_RESOLVED]
        trial = Trial(number, draws, params, guided=self._learns and self._scored >= self._startup)
        if self._pruner:
            self._pruner.arm(trial, self._batch_end(number))
        return trial

    def _batch_end(self, number: int) -> int:
        """Return how many trials there are once all that are asked with this one have been."""
        if self._width == 1:
            return number + 1
        batch = self._startup + (self._width if number >= self._startup else 0)
        return min(self.total, max(number + 1, batch))

    def tell(self, trial: Trial) -> None:
        name = str(trial.number)
        self._scored += trial.state != "failed"
        if trial.state == "pruned":
            for fold, value in enumerate(trial.values):
                self._search.on_trial_result(name, {"score": value, "training_iteration": fold})
        score = {"score": trial.value} if trial.state == "complete" else None
        self._search.on_trial_complete(name, score, error=trial.state == "failed")
        if self._pruner:
            self._pruner.observe(trial)
