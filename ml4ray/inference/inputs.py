"""The columns that one fit reads: some of the shared features, and those that it adds to them.

A feature is named by its position in the encoder's matrix.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

# The inputs that fits have made of one chunk, for any other fit that reads the same.
type Made = dict[bytes, Any]


def level_numbers(codes: np.ndarray) -> np.ndarray:
    """Number a category's levels from 1. A missing or unseen one is 0."""
    return (np.fmax(codes, -1) + 1).astype(np.intp)


class Lookup(NamedTuple):
    """A value for each level of a category."""

    feature: int
    values: np.ndarray  # by `level_numbers`

    def of(self, features: np.ndarray) -> np.ndarray:
        return self.values[level_numbers(features[self.feature])]


class Pairs(NamedTuple):
    """The columns that one operation makes of pairs of columns."""

    operation: str  # NumPy's name for it
    left: np.ndarray
    right: np.ndarray
    places: np.ndarray  # among all of a fit's pairs


class Means(NamedTuple):
    """The label's means by one column or two. A number, which has `edges`, counts by its bin."""

    columns: tuple[int, ...]
    edges: tuple[np.ndarray | None, ...]
    table: np.ndarray  # an axis for the columns that it adds, then one for each that it reads

    def of(self, columns: np.ndarray) -> np.ndarray:
        levels = [
            level_numbers(columns[at]) if edges is None else edges.searchsorted(columns[at])
            for at, edges in zip(self.columns, self.edges, strict=True)
        ]
        return self.table[:, *levels]


@dataclass(frozen=True)
class Inputs:
    """Picks features, and appends pairs and then means, which go by position among those."""

    picked: np.ndarray
    pairs: tuple[Pairs, ...] = ()
    means: tuple[Means, ...] = ()
    kept: np.ndarray | None = None  # the columns that no means replace

    def of(self, features: np.ndarray) -> np.ndarray:
        """Return a row for each of the fit's columns."""
        columns = features[self.picked]
        if self.pairs:
            added = np.empty((sum(len(each.places) for each in self.pairs), features.shape[1]))
            with np.errstate(all="ignore"):
                for operation, left, right, places in self.pairs:
                    added[places] = getattr(np, operation)(columns[left], columns[right])
            added[np.isinf(added)] = np.nan
            columns = np.concatenate([columns, added])
        if not self.means:
            return columns
        return np.concatenate([columns[self.kept], *(means.of(columns) for means in self.means)])
