"""The search for a binary decision's cut, which trials, the final fit and `SearchCV` share."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ml4ray.splits.policy import stratified_parts

DEFAULT_CUT = 0.5
PARTS = 4
QUICK_TRIES = 24  # a search rates every candidate at this many cuts for each part


def best_cut(
    positive: np.ndarray, proba: np.ndarray, score: Callable[[np.ndarray], float], tries: int = 200
) -> float:
    """Return the probability above which rows are best flagged, of about `tries` that are rated.

    `positive` and `proba` hold each row's truth and probability. `score` rates a mask of flagged
    rows, higher being better. A tie goes to the cut nearest to 0.5. Any other cut lies between
    two rows' probabilities, so `>` and `>=` flag the same rows.
    """
    levels = np.concatenate([[0.0], np.unique(proba), [1.0]])
    # The best cut lies just below a positive row and just above a negative one. The rarer of the
    # two classes gives fewer places to try.
    common = bool(positive.mean() > 0.5)
    places = np.searchsorted(levels[1:], np.unique(proba[positive ^ common])) + common
    steps = np.linspace(0, len(places) - 1, min(tries, len(places)))
    gaps = np.append(places[steps.round().astype(int)], [0, len(levels) - 2])
    cuts = {DEFAULT_CUT, *((levels[gaps] + levels[gaps + 1]) / 2).tolist()}
    mildest_first = sorted(cuts, key=lambda cut: abs(cut - DEFAULT_CUT))
    return max(mildest_first, key=lambda cut: np.nan_to_num(score(proba > cut), nan=-np.inf))


def cross_fitted_flags(
    positive: np.ndarray, proba: np.ndarray, score: Callable[[np.ndarray, np.ndarray], float]
) -> np.ndarray:
    """Flag each row at the cut that is best on other rows, so that the flags score honestly.

    `score` takes some row positions and a mask of those flagged. Higher is better.
    """
    everything, flags = np.arange(len(proba)), np.empty(len(proba), dtype=bool)
    for part in stratified_parts(positive ^ (positive.mean() > 0.5), min(PARTS, len(proba))):
        rest = np.delete(everything, part)
        cut = best_cut(positive[rest], proba[rest], partial(score, rest), QUICK_TRIES)
        flags[part] = proba[part] > cut
    return flags
