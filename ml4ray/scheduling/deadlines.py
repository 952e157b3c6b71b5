"""How a run's time limit is shared between the trials, the other fits and the work on the head."""

import math

HEAD_SECONDS_PER_CELL = 1e-7  # for AutoGluon to take the table in


def search_deadline(limit: float | None) -> float:
    """Return when the trials end, in seconds from the start of the command."""
    return math.inf if limit is None else limit / 2


def fit_deadline(limit: float | None, cells: int) -> float:
    """Return when all fits must have ended, to leave time for scoring, reporting and uploading."""
    if limit is None:
        return math.inf
    return limit - min(limit / 10, 2) - min(limit / 40, 300) - cells * HEAD_SECONDS_PER_CELL
