"""The arguments of a `SearchCV` that have a second name in scikit-learn, each read once."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ml4ray.errors import InputError

if TYPE_CHECKING:
    from ml4ray.estimators.search_cv import SearchCV


ErrorScore = float | Literal["raise"]


@dataclass(frozen=True)
class Arguments:
    """A search's arguments, checked and each under one name."""

    space: Any
    strategy: str
    trials: int | None
    max_cpus: int | None  # negative as in `n_jobs`
    error_score: ErrorScore

    @classmethod
    def of(cls, search: SearchCV) -> Arguments:
        """Read a `SearchCV`'s arguments, and raise an `InputError` for a bad or doubled one."""
        name, space = _one_of(search, "space", "param_grid", "param_distributions")
        if space is None:
            raise InputError("Give the parameters to search, as space or param_grid.")
        strategy = search.strategy or ("grid" if name == "param_grid" else "random")
        name, trials = _one_of(search, "n_trials", "n_iter")
        if trials is not None and not (isinstance(trials, int | np.integer) and trials >= 1):
            raise InputError(f"{name} must be a whole number of at least 1; got {trials!r}.")
        error_score = error_score_of(search.error_score)
        trials = None if trials is None else int(trials)
        cpus = most_cpus(search.n_jobs, search.pre_dispatch, search.max_cpus)
        return cls(space, strategy, trials, cpus, error_score)


def _one_of(search: SearchCV, *names: str) -> tuple[str, Any]:
    given = [name for name in names if getattr(search, name) is not None] or [names[0]]
    if len(given) > 1:
        raise InputError(f"{given[0]} and {given[1]} mean the same. Give only one of them.")
    return given[0], getattr(search, given[0])


def error_score_of(given: Any) -> ErrorScore:
    if not isinstance(given, Real) and given != "raise":
        raise InputError(f'error_score must be a number or "raise"; got {given!r}.')
    return float(given) if isinstance(given, Real) else "raise"


def most_cpus(n_jobs: Any, pre_dispatch: Any = None, max_cpus: Any = None) -> int | None:
    """Return the tightest cap on the fits that run at once, negative as in `n_jobs`."""
    caps = {"max_cpus": max_cpus, "n_jobs": n_jobs}
    # An expression such as "2*n_jobs" holds by itself: a fit is only sent to a free core.
    if not isinstance(pre_dispatch, str):
        caps["pre_dispatch"] = pre_dispatch
    given = {name: cap for name, cap in caps.items() if cap is not None}
    for name, cap in given.items():
        if not isinstance(cap, Integral) or cap == 0:
            raise InputError(f"{name} must be a whole number other than 0; got {cap!r}.")
    absolute = (cap for cap in given.values() if cap > 0)
    return min(absolute, default=min(given.values(), default=None))
