"""A user's parameter space: lists, SciPy distributions and Optuna distributions."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from sklearn.model_selection import ParameterGrid, ParameterSampler

from ml4ray.errors import InputError, unknown
from ml4ray.models.parameter_names import library_of
from ml4ray.models.parameters import check_booster
from ml4ray.search.space import Choose, suggest

MAX_CANDIDATES = 100_000
ELASTIC_NET_RATIO = 0.5


@dataclass(frozen=True)
class UserSpace:
    """One or more grids, each mapping a parameter's name to its values."""

    grids: list[dict[str, Any]]

    @classmethod
    def of(cls, space: Any, estimator: Any) -> UserSpace:
        """Check a space against the estimator. Raises InputError for a bad name or value."""
        grids = [space] if isinstance(space, Mapping) else space
        if not isinstance(grids, Sequence) or not all(isinstance(grid, Mapping) for grid in grids):
            raise InputError(f"The space must map parameter names to values; got {space!r}.")
        if not any(grids):
            raise InputError("The space is empty: name at least one parameter to search.")
        cleaned = [{name: _cleaned(name, values) for name, values in g.items()} for g in grids]
        for grid in cleaned:
            check_names(grid, estimator)
            _default_elastic_net(grid, estimator)
        return cls(cleaned)

    def grid(self) -> list[dict[str, Any]]:
        """Return every combination of values."""
        grids = [{k: _enumerated(k, values) for k, values in g.items()} for g in self.grids]
        _check_count(sum(math.prod(map(len, grid.values())) for grid in grids))
        return list(ParameterGrid(grids))

    def sample(self, count: int, seed: Any) -> list[dict[str, Any]]:
        _check_count(count)
        grids = [{name: _samplable(values) for name, values in g.items()} for g in self.grids]
        return list(ParameterSampler(grids, count, random_state=seed))

    def listed(self, prefix: str) -> dict[str, list[Any]]:
        """Return the searched parameters of one step, with their values where those are listed."""
        found: dict[str, list[Any]] = {}
        for name, values in (item for grid in self.grids for item in grid.items()):
            if name.startswith(prefix):
                own = found.setdefault(name.removeprefix(prefix), [])
                own += values if isinstance(values, list) else ()
        return found

    def suggest(self, trial: optuna.Trial, *, numeric_ranges: bool) -> dict[str, Any]:
        """Draw from an Optuna trial. For CMA-ES, a list of numbers stands for its range."""
        return self._resolve(partial(suggest, trial), numeric_ranges)

    def replay(self, draws: Mapping[str, Any], *, numeric_ranges: bool) -> dict[str, Any]:
        return self._resolve(lambda name, _: draws[name], numeric_ranges)

    def _resolve(self, choose: Choose, numeric_ranges: bool) -> dict[str, Any]:
        several = len(self.grids) > 1
        number = choose("grid", CategoricalDistribution(range(len(self.grids)))) if several else 0
        params = {}
        for name, values in sorted(self.grids[number].items()):
            distribution, value_of = _for_optuna(values, numeric_ranges)
            params[name] = value_of(choose(f"{number}:{name}" if several else name, distribution))
        return params


def _cleaned(name: str, values: Any) -> Any:
    if isinstance(values, CategoricalDistribution):
        values = values.choices
    if isinstance(values, BaseDistribution) or hasattr(values, "rvs"):
        return values
    if isinstance(values, str) or not isinstance(values, Sequence | np.ndarray) or not len(values):
        raise InputError(
            f"The values of {name!r} must be a non-empty list or a distribution; got {values!r}."
        )
    return [None if isinstance(value, str) and value == "none" else value for value in values]


def check_names(grid: Mapping[str, Any], estimator: Any, path: str = "") -> None:
    """Refuse a searched or fixed parameter that an estimator, or one inside it, would ignore.

    `grid` has the names in full, and those of `estimator` begin with `path`.
    """
    listed = {
        name.removeprefix(path): values if isinstance(values, list) else []
        for name, values in grid.items()
        if name.startswith(path)
    }
    kind = type(estimator).__name__
    if library_of(estimator):
        check_booster(estimator, listed, f"{path[:-2]!r} ({kind})" if path else kind)
        return
    known = dict(estimator.get_params())
    if "steps" in listed:
        known |= {name: step for steps in listed["steps"] for name, step in steps}
    parts = {name: listed.get(name) or [part] for name, part in known.items() if "__" not in name}
    parts = {name: [each for each in own if _is_estimator(each)] for name, own in parts.items()}
    for name in listed:
        part, nested, _ = name.partition("__")
        if name not in known and not (nested and parts.get(part)):
            raise unknown(f"parameter of {kind}:", path + name, (path + key for key in known))
    # A grid may put other estimators in a part's place, and then set their parameters.
    for name, choices in parts.items():
        for choice in choices:
            check_names(grid, choice, f"{path}{name}__")


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _default_elastic_net(grid: dict[str, Any], estimator: Any) -> None:
    for name, values in list(grid.items()):
        ratio = name.removesuffix("penalty") + "l1_ratio"
        params = estimator.get_params()
        elastic = name.endswith("penalty") and isinstance(values, list) and values == ["elasticnet"]
        if elastic and ratio in params:
            given = grid.get(ratio, [params[ratio] or None])
            if isinstance(given, list):
                grid[ratio] = [ELASTIC_NET_RATIO if value is None else value for value in given]


def _check_count(count: int) -> None:
    if count > MAX_CANDIDATES:
        raise InputError(
            f"The search has {count:,} candidates; the limit is {MAX_CANDIDATES:,}. "
            "Use the random or the optuna strategy, with fewer trials."
        )


def _enumerated(name: str, values: Any) -> Sequence[Any]:
    if isinstance(values, IntDistribution):
        return range(values.low, values.high + 1, values.step)
    if not isinstance(values, list):
        raise InputError(f"A grid needs a list of values, and {name!r} is a distribution.")
    return values


@dataclass(frozen=True)
class _Draws:
    """An Optuna distribution as scikit-learn's sampler expects one."""

    distribution: Any

    def rvs(self, random_state: np.random.RandomState) -> Any:
        d, share = self.distribution, random_state.uniform()
        half = (d.step or 0) / 2
        low, high = d.low - half, d.high + half
        value = low * (high / low) ** share if d.log else low + share * (high - low)
        return min(d.low + round((value - d.low) / d.step) * d.step, d.high) if d.step else value


def _samplable(values: Any) -> Any:
    return _Draws(values) if isinstance(values, BaseDistribution) else values


def _for_optuna(values: Any, numeric_ranges: bool) -> tuple[BaseDistribution, Callable[..., Any]]:
    """Return a distribution whose draws fit in the log, and the way from a draw to its value."""
    if isinstance(values, BaseDistribution):
        return values, lambda draw: draw
    if not isinstance(values, list):
        if not hasattr(values, "ppf"):
            raise InputError(f"The optuna strategy needs a distribution with ppf; got {values!r}.")
        kind = int if hasattr(values, "pmf") else float
        return FloatDistribution(1e-9, 1 - 1e-9), lambda share: kind(values.ppf(share))
    if numeric_ranges and all(isinstance(v, Real) and not isinstance(v, bool) for v in values):
        whole = all(isinstance(value, Integral) for value in values)
        span = IntDistribution if whole else FloatDistribution
        return span(min(values), max(values)), lambda draw: draw
    return CategoricalDistribution(range(len(values))), values.__getitem__
