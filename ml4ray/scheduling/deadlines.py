"""How a run's time limit is shared between the search, the final fit and publishing."""

import math


def fit_floor(limit: float) -> float:
    """Return the seconds that the search must leave to the final fit."""
    return min(limit, max(limit / 4, 10))


def search_deadline(limit: float | None) -> float:
    """Return when the search ends, in seconds from the start of the command."""
    if limit is None:
        return math.inf
    return max(0, min(limit / 2, limit - fit_floor(limit) - wrap_up_reserve(limit)))


def wrap_up_reserve(limit: float) -> float:
    """Return the seconds kept back for evaluating, reporting and uploading."""
    return min(1 + limit / 20, 300)
