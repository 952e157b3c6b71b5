"""From the winners on a sample to the fits on all rows that the time limit affords."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ml4ray.config.specs import Spec
from ml4ray.fits.outcomes import Candidate, StudyOutcome
from ml4ray.fits.records import FitResult
from ml4ray.large.sizes import FitSize

Params = dict[str, Any]
NEAR_BEST = 0.02  # of the best score. Within it, the roster's order says who gets the time
ROUNDS = 1000  # at most, of a booster on all rows
LEAST_RATE, MOST_RATE = 0.05, 0.4
USABLE_SHARE = 0.8  # of the time. The rest goes on binning and on returning the model


@dataclass(frozen=True)
class Contender:
    """A spec's parameters and, if they were fitted on the sample, how that went."""

    spec: Spec
    params: Sequence[Params]
    searched: bool
    best: Candidate | None
    core_seconds: float

    @classmethod
    def of(
        cls,
        spec: Spec,
        outcome: StudyOutcome,
        given: Sequence[Params] | None,
        results: Sequence[FitResult],
    ) -> Contender:
        best = max(outcome.candidates, key=lambda each: each.value or 0, default=None)
        kept = best.kept if best else ()
        fits = (result for result in results if result.score.detail.get("kept") in kept)
        seconds = next((fit.core_seconds for fit in fits), math.inf)
        own = best or outcome.winner
        params = given if given is not None else [own.params] if own else []
        return cls(spec, params, given is None, best, seconds)


def afford(
    contenders: Sequence[Contender],
    spaces: Mapping[str, Any],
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
        size = sizes[each.spec.name]
        growth = size.rows / sample_rows
        width = threads * size.workers if each.spec.model_class().threaded else 1
        most = min(left, USABLE_SHARE * seconds * width)
        params, cost = _grown(each, growth, most if not chosen else math.inf)
        if not chosen or cost <= most:
            chosen[each.spec.name] = params
            left -= cost if math.isfinite(left) else 0
    return chosen


def _ranked(contenders: Sequence[Contender]) -> list[Contender]:
    values = [each.best.value or 0 if each.best else -math.inf for each in contenders]
    near = max(values) - NEAR_BEST * abs(max(values))
    order = sorted(range(len(values)), key=lambda at: -min(values[at], near))
    return [contenders[at] for at in order]


def _grown(each: Contender, growth: float, most: float) -> tuple[list[Params], float]:
    """Return the parameters for `growth` times the rows, and their core-seconds."""
    if not (each.searched and each.best and each.spec.screening):
        return list(each.params), each.core_seconds * growth * len(each.params)
    ((name, rounds),), params = each.best.trained.items(), dict(each.best.params)
    round_cost = each.core_seconds * growth / (1.15 * rounds + 25)
    distance = params["learning_rate"] * rounds * math.sqrt(growth)
    count = max(1, min(ROUNDS, most / round_cost, distance / LEAST_RATE))
    params["learning_rate"] = round(min(distance / count, MOST_RATE), 4)
    params[name] = 2 * ROUNDS
    return [params], count * round_cost
