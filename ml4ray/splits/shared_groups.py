"""Parting the groups that a cut in time leaves on both of its sides.

Such a group is either set aside, so that its later rows validate and its earlier ones are left
out, or it trains and its later rows are left out. Here `groups` holds each row's group, numbered
from 0, and `train` and `val` are places in it.
"""

import math

import numpy as np

SET_ASIDE_SHARE = 0.25  # of a fold's training rows, that it gives up for groups to validate on
MOST_TURNS = 3
_GOLDEN = (math.sqrt(5) - 1) / 2

type Sides = tuple[np.ndarray, np.ndarray]


class GroupQueue:
    """Sets groups aside in turn, so that one fold after another validates on different ones."""

    def __init__(self, groups: np.ndarray) -> None:
        self._groups = groups
        # Multiples of the golden ratio spread any first few evenly over the numbers, the highest
        # first. Where groups are numbered by class, those few are a stratified sample.
        self._order = np.argsort(np.arange(groups.max() + 1)[::-1] * _GOLDEN % 1)

    def part(self, train: np.ndarray, val: np.ndarray) -> Sides:
        """Return the sides with no group on both. Short-lived groups are all set aside."""
        groups, order, allowed = self._groups, self._order, SET_ASIDE_SHARE * len(train)
        trained, validated = (np.bincount(groups[s], minlength=len(order)) for s in (train, val))
        # A group is affordable if at least half of it is, so that the share is met on average.
        waiting = order[((validated > 0) & (trained > 0) & (trained / 2 <= allowed))[order]]
        aside = np.zeros(len(order), dtype=bool)
        aside[waiting[np.cumsum(trained[waiting]) - trained[waiting] / 2 <= allowed]] = True
        self._order = np.concatenate([order[~aside[order]], order[aside[order]]])
        trains = (trained > 0) & ~aside
        return train[trains[groups[train]]], val[~trains[groups[val]]]


def in_turns(groups: np.ndarray, train: np.ndarray, val: np.ndarray) -> list[Sides]:
    """Validate on every row, in as few turns as leave each turn most of the training rows."""
    earlier, later = groups[train], groups[val]
    shared = np.isin(earlier, later, kind="table")
    turns = max(1, math.ceil(MOST_TURNS * shared.sum() / max(1, len(train))))
    earlier, later = np.where(shared, earlier % turns, -1), later % turns
    return [(train[earlier != turn], val[later == turn]) for turn in range(turns)]
