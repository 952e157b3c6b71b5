"""A spec's search space on one dataset: from raw draws to the hyperparameters of a fit."""

import math
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import optuna
from jinja2 import Environment, meta
from jinja2.sandbox import SandboxedEnvironment
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from ml4ray.config.specs import Parameter, Spec
from ml4ray.errors import InputError, unknown

Choose = Callable[[str, Any], Any]  # from a name and its distribution to a value
_FUNCTIONS = {"min": min, "max": max, "round": round, "log2": math.log2}


@dataclass(frozen=True)
class DataFacts:
    """What a space's expressions may know about the run."""

    task: str
    rows: int  # that one fit trains on
    columns: int
    seed: int = 0
    has_categories: bool = False
    many_levels: bool = False  # whether a category has enough for target means to be worth trials
    trees: int = 1  # that a booster grows each round: one, or one per class of more than two
    weighted: bool = False
    may_balance: bool = True  # whether balancing the classes is worth trials
    may_pair: bool = False  # whether combining numeric columns is worth trials
    may_cross: bool = False  # and any two columns
    sampled: bool = False  # whether the rows are a large table's sample
    class_ratio: float = 1  # negatives per positive
    impurity: float = 1  # the label's Gini impurity, or its variance
    distribution: str = "gaussian"
    monotone: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Space:
    """A spec's parameters on one table, within the capacity cap if `capped`."""

    spec: Spec
    facts: DataFacts
    capped: bool = False
    pinned: Mapping[str, Any] = field(default_factory=dict)

    def pin(self, **values: Any) -> Space:
        """Return the space with some parameters set, not drawn."""
        return replace(self, pinned=values)

    def suggest(self, trial: optuna.Trial) -> dict[str, Any]:
        """Draw from an Optuna trial, and return the hyperparameters."""
        return self._resolve(partial(suggest, trial))

    def replay(self, draws: Mapping[str, Any]) -> dict[str, Any]:
        """Rebuild hyperparameters from raw draws, with the constants and the derived values."""
        return self._resolve(lambda name, _: draws[name])

    def distributions(self, draws: Mapping[str, Any]) -> dict[str, BaseDistribution]:
        found = {}

        def choose(name: str, distribution: BaseDistribution) -> Any:
            found[name] = distribution
            return draws[name]

        self._resolve(choose)
        return found

    def defaults(self) -> dict[str, Any]:
        """Return what to set for the library's defaults, clamped to the tier."""
        clamped = {
            name: parameter.capped_default
            for name, parameter in self.spec.parameters.items()
            if self.capped and parameter.capped_default is not None
        }
        # A fixed auxiliary value only takes effect through the parameters that follow from it.
        axes = {name for name, parameter in self.spec.fixed.items() if parameter.auxiliary}
        known = {*vars(self.facts), *_FUNCTIONS, *self.spec.fixed}
        following = {
            name: parameter
            for name, parameter in self.spec.parameters.items()
            if not parameter.domain and (used := _used_by(parameter)) & axes and used <= known
        }
        untuned = replace(self, spec=self.spec.model_copy(update={"parameters": following}))
        return clamped | untuned.replay({})

    def starting_points(self, count: int) -> list[dict[str, Any]]:
        """Return raw draws: the warm starts, then seeded draws from where good models are found."""
        rng = random.Random(self.facts.seed)
        given = [*self.spec.warm_starts, *[{}] * count][:count]
        return [self._steered(point, rng) for point in given]

    def check(self) -> None:
        """Raise an input error for an expression that cannot be worked out."""
        known = {*vars(self.facts), *_FUNCTIONS, *self.spec.fixed, *self.spec.parameters}
        try:
            if strays := sorted(self._mentioned() - known):
                raise unknown(f"name in the space of {self.spec.name}:", strays[0], known)
            self.starting_points(5)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"The space of {self.spec.name} is unusable: {error}.") from None

    def _steered(self, given: Mapping[str, Any], rng: random.Random) -> dict[str, Any]:
        draws = {}

        def choose(name: str, distribution: Any) -> Any:
            focus = self.spec.parameters[name].focus
            draws[name] = _draw(distribution, [given[name]] if name in given else focus, rng)
            return draws[name]

        self._resolve(choose)
        return draws

    def _mentioned(self) -> set[str]:
        parameters = [*self.spec.fixed.values(), *self.spec.parameters.values()]
        return {name for parameter in parameters for name in _used_by(parameter)}

    def _resolve(self, choose: Choose) -> dict[str, Any]:
        known, params, mentioned = dict(vars(self.facts)), {}, self._mentioned()
        for name, parameter in (self.spec.fixed | self.spec.parameters).items():
            if parameter.auxiliary and name not in mentioned:
                continue  # the user replaced what it served
            if parameter.when and not evaluate(parameter.when, known):
                continue
            if name in self.pinned:
                known[name] = self.pinned[name]
            elif parameter.domain is None:
                derive = parameter.derive
                known[name] = evaluate(derive, known) if derive else parameter.value
            else:
                known[name] = choose(name, self._distribution(parameter, known))
            if not parameter.auxiliary:
                params[name] = known[name]
        return {**params, **self.pinned}

    def _distribution(self, parameter: Parameter, known: Mapping[str, Any]) -> BaseDistribution:
        domain: Any = (self.capped and parameter.capped) or parameter.domain
        if parameter.choices:
            offered = (c for c in domain if evaluate(parameter.only.get(str(c), "true"), known))
            return CategoricalDistribution(list(offered))
        kind = IntDistribution if parameter.int_range else FloatDistribution
        return kind(domain[0], domain[1], log=parameter.log)


def _used_by(parameter: Parameter) -> set[str]:
    expressions = filter(None, (parameter.when, parameter.derive, *parameter.only.values()))
    return {name for expression in expressions for name in _names_in(expression)}


def suggest(trial: optuna.Trial, name: str, distribution: Any) -> Any:
    """Draw one value from an Optuna trial."""
    if isinstance(distribution, CategoricalDistribution):
        return trial.suggest_categorical(name, distribution.choices)
    draw: Callable[..., float] = trial.suggest_float
    draw = trial.suggest_int if isinstance(distribution, IntDistribution) else draw
    bounds = distribution.low, distribution.high
    return draw(name, *bounds, step=distribution.step, log=distribution.log)


def _draw(distribution: Any, near: list[Any] | None, rng: random.Random) -> Any:
    """Draw from the part of a distribution that `near` spans, or from as close as it allows."""
    if isinstance(distribution, CategoricalDistribution):
        choices = distribution.choices
        return rng.choice([choice for choice in choices if choice in (near or ())] or choices)
    whole = distribution.low, distribution.high
    low, high = (min(max((near or whole)[end], whole[0]), whole[1]) for end in (0, -1))
    value = low * (high / low) ** rng.random() if distribution.log else rng.uniform(low, high)
    return round(value) if isinstance(distribution, IntDistribution) else float(min(value, high))


def evaluate(expression: str, known: Mapping[str, Any]) -> Any:
    return _compiled(expression)(known)


@cache
def _compiled(expression: str) -> Callable[..., Any]:
    environment = SandboxedEnvironment()
    environment.globals = dict(_FUNCTIONS)
    return environment.compile_expression(expression)


@cache
def _names_in(expression: str) -> set[str]:
    return meta.find_undeclared_variables(Environment().parse("{{ " + expression + " }}"))
