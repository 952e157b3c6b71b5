"""From the winners on a sample to the fits on all rows that the time limit affords."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ml4ray.config.specs import Spec
from ml4ray.fits.outcomes import Candidate, StudyOutcome
from ml4ray.fits.records import FitResult
from ml4ray.large.sizes import FitSize
from ml4ray.search.space import Space

Params = dict[str, Any]
# Of the best score. A sample ranks closer winners poorly, so the roster's order then decides.
NEAR_BEST = 0.1
ROUNDS = 1000  # that it is meant to take at most, of a booster on all rows
LEAST_RATE, MOST_RATE = 0.05, 0.3
# A booster's rate times its rounds grows with this power of the rows.
DISTANCE_POWER = 1 / 3
PATIENCE_SHARE, PATIENCE_ROUNDS = 1.15, 25  # it runs on past its best round
USABLE_SHARE = 0.8  # of the time. The rest goes on binning and on returning the model


@dataclass(frozen=True)
class Contender:
    """A spec's parameters and, if they were fitted on the sample, how that went."""

    space: Space
    params: Sequence[Params]
    searched: bool
    best: Candidate | None
    core_seconds: float
    short: bool = False  # whether the clock took rounds from it

    @classmethod
    def of(
        cls,
        space: Space,
        outcome: StudyOutcome,
        given: Sequence[Params] | None,
        results: Sequence[FitResult],
    ) -> Contender:
        best = max(outcome.candidates, key=lambda each: each.value or 0, default=None)
        kept = best.kept if best else ()
        fits = (result for result in results if result.score.detail.get("kept") in kept)
        fit = next(fits, None)
        cost = (fit.core_seconds, fit.score.status == "short") if fit else (math.inf, False)
        own = best or outcome.winner
        params = given if given is not None else [own.params] if own else []
        return cls(space, params, given is None, best, *cost)


def afford(
    contenders: Sequence[Contender],
    sizes: Mapping[str, FitSize],
    sample_rows: int,
    seconds: float,
    threads: int,
    cores: int,
) -> dict[str, list[Params]]:
    """Return the parameters to fit by spec, most promising first, for `seconds` on these cores.

    The first is always fitted, with fewer and larger steps if need be. With no limit on the time,
    the choice does not depend on the cluster.
    """
    chosen: dict[str, list[Params]] = {}
    left = USABLE_SHARE * seconds * cores
    for each in _ranked([each for each in contenders if each.params]):
        size = sizes[(spec := each.space.spec).name]
        growth = size.rows / sample_rows
        width = threads * size.workers if spec.model_class().threaded else 1
        most = min(left, USABLE_SHARE * seconds * width)
        params, cost = _grown(each, growth, most if not chosen else math.inf)
        if not chosen or cost <= most:
            chosen[spec.name] = params
            left -= cost if math.isfinite(left) else 0
    return chosen


def _ranked(contenders: Sequence[Contender]) -> list[Contender]:
    values = [each.best.value or 0 if each.best else -math.inf for each in contenders]
    near = max(values) - NEAR_BEST * abs(max(values))
    order = sorted(range(len(values)), key=lambda at: -min(values[at], near))
    return [contenders[at] for at in order]


def _grown(each: Contender, growth: float, most: float) -> tuple[list[Params], float]:
    """Return the parameters for `growth` times the rows, and their core-seconds.

    A booster's rate is chosen so that it gets as far as the rows allow, in the rounds that `most`
    affords. What the user fixed stays as it is.
    """
    spec, screening, cost = each.space.spec, each.space.spec.screening, each.core_seconds * growth
    if not (each.searched and screening):
        return list(each.params), cost * len(each.params)
    params = dict(each.params[0])
    if not each.space.capped:
        params |= {
            name: value for name, value in screening.all_rows.items() if _is_free(name, spec)
        }
    if not _is_free("learning_rate", spec):
        return [params], cost
    if not each.best:  # there was no time even for the sample
        return [params | {"learning_rate": MOST_RATE}], cost
    ((name, rounds),) = each.best.trained.items()
    if name in spec.fixed or name in spec.parameters:
        return [params], cost
    round_cost = cost / (PATIENCE_SHARE * rounds + PATIENCE_ROUNDS)
    wanted = max(rounds, each.short * screening.ship_rounds)
    distance = params.get("learning_rate", LEAST_RATE) * wanted * growth**DISTANCE_POWER
    count = max(1, min(ROUNDS, most / round_cost, distance / LEAST_RATE))
    params |= {"learning_rate": round(min(distance / count, MOST_RATE), 4), name: 2 * ROUNDS}
    return [params], (PATIENCE_SHARE * count + PATIENCE_ROUNDS) * round_cost


def _is_free(name: str, spec: Spec) -> bool:
    """Whether the search has a choice of this parameter."""
    parameter = None if name in spec.fixed else spec.parameters.get(name)
    return bool(parameter and len(set(parameter.domain or ())) > 1)
