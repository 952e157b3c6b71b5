"""How a run's time limit is shared between the trials, the other fits and the work on the head."""

import math

HEAD_SECONDS_PER_CELL = 1e-7  # for AutoGluon to take the table in
HEAD_SECONDS_PER_ROW = 2e-5  # to blend and score, where the limit's own share is too short for it


def search_deadline(limit: float | None) -> float:
    """Return when the trials end, in seconds from the start of the command."""
    return math.inf if limit is None else limit / 2


def fit_deadline(limit: float | None, rows: int, columns: int) -> float:
    """Return when all fits must have ended, to leave time for scoring, reporting and uploading."""
    if limit is None:
        return math.inf
    scoring = max(min(limit / 40, 300), min(rows * HEAD_SECONDS_PER_ROW, limit / 4))
    return limit - min(limit / 10, 3) - scoring - rows * columns * HEAD_SECONDS_PER_CELL
