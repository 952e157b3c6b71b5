"""ml4ray's own splitter, behind a roster's holdout, tuning folds and bag."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

MAX_SLICE_ROWS = 100_000
SLICE_FRACTION = 0.2


class Fold(NamedTuple):
    """The positions of the rows that train a model, and of those that validate it."""

    train: np.ndarray
    val: np.ndarray


@dataclass(frozen=True)
class SplitPolicy:
    """Splits rows by time if there are times, else by whole groups, in proportion to classes.

    Each array has one entry per row of the table. A fold's sides are in rising order.
    """

    seed: int
    classes: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    only_copies: bool = False  # whether the groups are sets of copied rows, and not the user's

    @property
    def name(self) -> str:
        if self.times is not None:
            return "temporal"
        if self.groups is not None and not self.only_copies:
            return "grouped"
        return "random" if self.classes is None else "stratified"

    def carve(self, rows: np.ndarray, fraction: float) -> Fold:
        """Set about `fraction` of the rows aside. A side is empty if they cannot be split."""
        if self.times is not None:
            aside = self.times[rows] >= self._boundaries(rows, [1 - fraction])[0]
        else:
            rank = self._ranks(rows)
            step = max(fraction, 1 / (rank.max() + 1))
            aside = np.floor((rank + 1) * step + 0.5) > np.floor(rank * step + 0.5)
        return Fold(rows[~aside], rows[aside])

    def folds(self, rows: np.ndarray, count: int) -> list[Fold]:
        """Return up to `count` folds: fewer where there are too few groups, times or positives.

        One fold is a single slice. Temporal folds validate on blocks of the later half,
        each trained on all that came before.
        """
        if count == 1:
            found = [self.carve(rows, min(SLICE_FRACTION, MAX_SLICE_ROWS / len(rows)))]
        elif self.times is not None:
            cuts = np.unique(self._boundaries(rows, 0.5 + np.arange(count) / count / 2))
            block = np.searchsorted(cuts, self.times[rows], side="right")
            found = [Fold(rows[block <= i], rows[block == i + 1]) for i in range(len(cuts))]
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

        The sides are places in `rows`. Each row is validated on once, by rows of other groups or
        of earlier times. The earliest rows have none to train on.
        """
        places = np.arange(len(rows))
        if self.times is None:
            part = self._ranks(rows) % count
            return [Fold(places[part != i], places[part == i]) for i in np.unique(part)]
        cuts = self._boundaries(rows, np.arange(1, 2 * count) / (2 * count))
        part = np.searchsorted(cuts, self.times[rows], side="right")
        return [Fold(places[part < i], places[part == i]) for i in np.unique(part)]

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
