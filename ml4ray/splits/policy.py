"""ml4ray's own splitter, behind a roster's holdout, tuning folds and bag."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from ml4ray.splits.shared_groups import GroupQueue, in_turns

MAX_SLICE_ROWS = 100_000
SLICE_FRACTION = 0.2
# Where only some groups of a period can validate, the period is longer, up to these limits.
MOST_STRETCH, LONGEST_PERIOD = 2, 0.3
# After a gap, an early fold with under this share of the last one's training rows is dropped.
LEAST_TRAINING = 0.25


class Fold(NamedTuple):
    """The positions of the rows that train a model, and of those that validate it."""

    train: np.ndarray
    val: np.ndarray


@dataclass(frozen=True)
class SplitPolicy:
    """Splits rows as the user did, or else by time, by whole groups and in proportion to classes.

    Each array but `matured` has one entry per row of the table. A fold's sides are in rising
    order. With a gap, or with both groups and times, some rows are on neither side.
    """

    seed: int
    classes: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    only_copies: bool = False  # whether the groups are sets of copied rows, and not the user's
    matured: np.ndarray | None = None  # for each time, the first one that a gap bars from training
    given: np.ndarray | None = None  # the user's own fold of each row, or -1 if it only trains

    @property
    def name(self) -> str:
        grouped = self.groups is not None and not self.only_copies
        if self.given is not None:
            return "predefined"
        if self.times is not None:
            return "grouped and temporal" if grouped else "temporal"
        if grouped:
            return "grouped"
        return "random" if self.classes is None else "stratified"

    def carve(self, rows: np.ndarray, fraction: float) -> Fold:
        """Set about `fraction` of the rows aside. A side is empty if they cannot be split.

        Of the user's folds, the last are set aside whole.
        """
        if self.given is not None:
            numbers = self.given[rows]
            from_each = np.cumsum(np.bincount(numbers[numbers >= 0])[::-1])[::-1]
            return self._against(rows, numbers >= np.abs(from_each / len(rows) - fraction).argmin())
        if self.times is not None:
            return self._forward(rows, np.array([1 - fraction]))[0]
        rank = self._ranks(rows)
        step = max(fraction, 1 / (rank.max() + 1))
        aside = np.floor((rank + 1) * step + 0.5) > np.floor(rank * step + 0.5)
        return Fold(rows[~aside], rows[aside])

    def folds(self, rows: np.ndarray, count: int) -> list[Fold]:
        """Return up to `count` folds: fewer where there are too few groups, times or positives.

        One fold is a single slice. Temporal folds validate on blocks of the later half,
        each trained on what came before. Of the user's folds, the last are taken.
        """
        if self.given is not None:
            return list(islice(filter(self.usable, self._given_backwards(rows)), count))[::-1]
        if count == 1:
            found = [self.carve(rows, min(SLICE_FRACTION, MAX_SLICE_ROWS / len(rows)))]
        elif self.times is not None:
            found = self._forward(rows, 0.5 + np.arange(count) / count / 2)
            if self.matured is not None:
                found = [f for f in found if len(f.train) >= LEAST_TRAINING * len(found[-1].train)]
        else:
            rank = self._ranks(rows)
            units = [rank]
            if self.classes is not None and self._binary:
                units = [rank[self.classes[rows] == code] for code in (0, 1)]
            count = max(2, min(count, *(len(np.unique(unit)) for unit in units)))
            found = [Fold(rows[rank % count != i], rows[rank % count == i]) for i in range(count)]
        return [fold for fold in found if self.usable(fold)]

    def inner_folds(self, rows: np.ndarray, count: int) -> list[Fold]:
        """Split a model's training rows, for a column that is made from their labels.

        The sides are places in `rows`. Each row is validated on once, by rows of other groups and
        of earlier times. The earliest rows have none to train on.
        """
        places = np.arange(len(rows), dtype=np.int32)
        if self.times is None:
            part = self._inner_parts(rows, count)
            return [Fold(places[part != i], places[part == i]) for i in np.unique(part)]
        cuts = self._boundaries(rows, np.arange(1, 2 * count) / (2 * count))
        times = self.times[rows]
        part = np.searchsorted(cuts, times, side="right")
        blocks = (places[part == i] for i in np.unique(part))
        found = (Fold(places[self._known(times, times[val].min())], val) for val in blocks)
        if self.groups is None:
            return list(found)
        groups = self._ranks(rows)
        return [Fold(*sides) for fold in found for sides in in_turns(groups, *fold)]

    def periods(self, rows: np.ndarray, starts: np.ndarray, length: int) -> list[Fold]:
        """Return folds that validate within `length` rows of each start, and so may overlap.

        `rows` are in time order. The starts and the sides are places in them.
        """
        assert self.times is not None
        times, places = self.times[rows], np.arange(len(rows))
        found = [Fold(places[self._known(times, times[s])], places[s : s + length]) for s in starts]
        if self.groups is None:
            return found
        queue = GroupQueue(self._ranks(rows))
        return [Fold(*queue.part(*fold)) for fold in found]

    def usable(self, fold: Fold) -> bool:
        """Whether both sides have rows, and for a binary label both classes."""
        if self._binary and self.classes is not None:
            return all(len(side) and np.ptp(self.classes[side]) for side in fold)
        return all(len(side) for side in fold)

    def with_same_group(self, rows: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Return the rows of `among` that must stay on the same side as `rows`."""
        groups = self.groups
        return rows if groups is None else among[np.isin(groups[among], groups[rows])]

    @property
    def _binary(self) -> bool:
        return self.classes is not None and self.classes.max() == 1

    def _known(self, times: np.ndarray, start: int) -> np.ndarray:
        """Return which of these times may train a model that is validated from `start` on."""
        return times < (start if self.matured is None else self.matured[start])

    def _forward(self, rows: np.ndarray, quantiles: np.ndarray) -> list[Fold]:
        """Validate on periods of equal size that start at these quantiles of time."""
        assert self.times is not None
        if self.groups is not None:
            return self._forward_by_group(rows, quantiles)
        times, cuts = self.times[rows], np.unique(self._boundaries(rows, quantiles))
        block = np.searchsorted(cuts, times, side="right") - 1
        return [Fold(rows[self._known(times, cut)], rows[block == i]) for i, cut in enumerate(cuts)]

    def _forward_by_group(self, rows: np.ndarray, quantiles: np.ndarray) -> list[Fold]:
        """As `_forward`. Periods that validate on few of their groups are longer, and overlap."""
        assert self.times is not None
        times, groups = self.times[rows], self._ranks(rows)
        queue, free = GroupQueue(groups), np.ones(len(rows), dtype=bool)

        def period(start: int, end: float) -> Fold:
            later = free & (times >= start) & (times < end)
            return Fold(np.flatnonzero(self._known(times, start)), np.flatnonzero(later))

        last = period(self._boundaries(rows, quantiles[-1:])[0], np.inf)
        stretch = min(MOST_STRETCH, len(last.val) / max(1, len(copy(queue).part(*last)[1])))
        usual = 1 - quantiles[-1]
        length = max(usual, min(usual * stretch, LONGEST_PERIOD))
        latest_first = np.linspace(1 - length, quantiles[0], len(quantiles))
        bounds = self._boundaries(rows, np.append(latest_first, latest_first[1:] + length))
        starts, ends = bounds[: len(quantiles)], [np.inf, *bounds[len(quantiles) :]]
        found = []
        for start, end in zip(starts, ends, strict=True):
            train, val = queue.part(*period(start, max(end, start + 1)))
            free[val] = False
            found.append(Fold(rows[train], rows[val]))
        return found[::-1]

    def _given_backwards(self, rows: np.ndarray) -> Iterator[Fold]:
        assert self.given is not None
        numbers = self.given[rows]
        for number in np.flatnonzero(np.bincount(numbers[numbers >= 0]))[::-1]:
            yield self._against(rows, numbers == number)

    def _against(self, rows: np.ndarray, validates: np.ndarray) -> Fold:
        """Validate on just these rows, and train on those of the others that cannot leak."""
        train, val = rows[~validates], rows[validates]
        if self.times is not None:
            train = train[self._known(self.times[train], self.times[val].min())]
        if self.groups is not None:
            train = train[np.isin(self.groups[train], self.groups[val], invert=True, kind="table")]
        return Fold(train, val)

    def _inner_parts(self, rows: np.ndarray, count: int) -> np.ndarray:
        """Deal the rows into parts. The user's folds stay whole, if there are several."""
        rank = self._ranks(rows)
        if self.given is None:
            return rank % count
        # Copies may lie in different folds, so a set of them follows one of its rows.
        fold_of = np.empty(rank.max() + 1, dtype=self.given.dtype)
        fold_of[rank] = self.given[rows]
        present = np.unique(fold_of[fold_of >= 0])
        whole = (fold_of[rank] >= 0) & (len(present) > 1)
        return np.where(whole, np.searchsorted(present, fold_of)[rank], rank) % count

    def _boundaries(self, rows: np.ndarray, quantiles: np.ndarray | list[float]) -> np.ndarray:
        """Return the first time of the later side, for each quantile."""
        assert self.times is not None
        times = self.times[rows]
        second = times[times > times.min()].min(initial=times.max())
        return np.maximum(np.quantile(times, quantiles, method="higher"), second)

    def _ranks(self, rows: np.ndarray) -> np.ndarray:
        """Rank the rows, or their groups, by class and then at random.

        Any evenly spaced selection of ranks is then a stratified sample, however rare a class is.
        """
        unit = np.arange(len(rows)) if self.groups is None else pd.factorize(self.groups[rows])[0]
        count = int(unit.max()) + 1
        stratum = np.zeros(count, dtype=np.int16)
        if self.classes is not None:
            # A group counts for its rarest class.
            rarity = np.argsort(np.argsort(-np.bincount(self.classes[rows]), kind="stable"))
            np.maximum.at(stratum, unit, rarity[self.classes[rows]].astype(np.int16))
        shuffled = np.random.default_rng([self.seed, len(rows)]).permutation(count)
        rank = np.empty(count, dtype=np.int64)
        rank[shuffled[np.argsort(stratum[shuffled], kind="stable")]] = np.arange(count)
        return rank[unit]


def stratified_parts(classes: np.ndarray, count: int) -> list[np.ndarray]:
    """Deal the rows' positions into parts that each have their share of every class."""
    by_class = np.argsort(classes, kind="stable")
    return [by_class[start::count] for start in range(count)]
