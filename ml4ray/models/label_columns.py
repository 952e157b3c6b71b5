"""Columns made from the label: its mean by a category's levels, and by crosses of two columns.

A training row's value comes from other rows alone: those of other groups, or of earlier times.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from ml4ray.models.basis import Basis, codes, has_many_levels, is_category
from ml4ray.splits.policy import SplitPolicy

INNER_FOLDS = 5
MAX_CLASSES = 8  # the commonest, that each get a column per term
CROSSED_COLUMNS = 10
CROSS_BINS = 8  # of a number
MAX_CROSS_LEVELS = 100_000
LINEAR_COLUMNS = 48
LINEAR_RAMPS = 6
RIDGE = 30
SAMPLE_ROWS = 20_000
_POLICY: ContextVar[SplitPolicy | None] = ContextVar("policy", default=None)


@contextmanager
def splitting_by(policy: SplitPolicy) -> Iterator[None]:
    """Tell this block's fits the groups and times of their rows, whose index is their position."""
    token = _POLICY.set(policy)
    try:
        yield
    finally:
        _POLICY.reset(token)


class Term(NamedTuple):
    """One column or two, as a single category. A number counts by its bin."""

    names: tuple[str, ...]
    sizes: tuple[int, ...]
    edges: tuple[np.ndarray | None, ...]

    @classmethod
    def of(cls, column: pd.Series) -> Term:
        if is_category(column):
            return cls((column.name,), (len(column.cat.categories) + 1,), (None,))
        known = column.dropna().to_numpy(float) if column.notna().any() else np.zeros(1)
        edges = np.unique(np.quantile(known, np.arange(1, CROSS_BINS) / CROSS_BINS))
        return cls((column.name,), (len(edges) + 1,), (edges,))

    def crossed(self, other: Term) -> Term:
        return Term(self.names + other.names, self.sizes + other.sizes, self.edges + other.edges)

    @property
    def size(self) -> int:
        return int(np.prod(self.sizes))

    def levels(self, X: pd.DataFrame) -> np.ndarray:
        parts = [
            codes(X[name]) if edges is None else np.searchsorted(edges, X[name].to_numpy(float))
            for name, edges in zip(self.names, self.edges, strict=True)
        ]
        return np.ravel_multi_index(parts, self.sizes)


@dataclass(frozen=True)
class LabelColumns:
    """The means that all training rows give. They replace the categories of many levels."""

    terms: Sequence[Term] = ()
    means: Sequence[np.ndarray] = ()  # for each term, a row per level

    def __call__(self, X: pd.DataFrame) -> pd.DataFrame:
        values = [means[term.levels(X)] for term, means in zip(self.terms, self.means, strict=True)]
        return self.joined(X, values)

    def joined(self, X: pd.DataFrame, values: Sequence[np.ndarray]) -> pd.DataFrame:
        if not values:
            return X
        replaced = [term.names[0] for term in self.terms if len(term.names) == 1]
        added = pd.DataFrame(np.hstack(values), X.index).add_prefix("__mean_")
        return pd.concat([X.drop(columns=replaced), added], axis=1, copy=False)


def fit_label_columns(
    X: pd.DataFrame,
    y: pd.Series,
    weights: np.ndarray | None,
    classes: int | None,
    *,
    target_means: bool,
    crosses: int = 0,
) -> tuple[LabelColumns, pd.DataFrame]:
    """Return what adds the columns to new rows, and the training rows with their own.

    A category's means are of what a linear model of the other columns leaves unexplained. The
    label's own means would mostly repeat those columns, with the noise of a level's few rows.
    """
    wide = [Term.of(column) for _, column in X.items() if target_means and has_many_levels(column)]
    if not wide and not crosses:
        return LabelColumns(), X
    weights = np.ones(len(X)) if weights is None else weights / weights.mean()
    label, sample = (
        _centred(y.to_numpy(), weights, classes),
        slice(0, None, 1 + len(X) // SAMPLE_ROWS),
    )
    some = X.iloc[sample], label[sample], weights[sample]
    ranked = _strongest([Term.of(column) for _, column in some[0].items()], *some)
    wanted = []
    if wide:
        linear = [term.names[0] for term in ranked[:LINEAR_COLUMNS]]
        unexplained = label - _linear_fit(X[linear], label, weights, sample)
        wanted = [(term, unexplained) for term in wide]
    if crosses:
        pairs = (a.crossed(b) for a, b in combinations(ranked[:CROSSED_COLUMNS], 2))
        chosen = _strongest([term for term in pairs if term.size <= MAX_CROSS_LEVELS], *some)
        wanted += [(term, label) for term in chosen[:crosses]]

    policy = _POLICY.get()
    positions = X.index.to_numpy() if policy else np.arange(len(X))
    folds = (policy or SplitPolicy(0)).inner_folds(positions, INNER_FOLDS)
    whole, own = [], []
    for term, target in wanted:
        levels, values = term.levels(X), np.zeros(target.shape)
        for train, val in folds:
            if len(train):
                means = _means(levels[train], term.size, target[train], weights[train])[0]
                values[val] = means[levels[val]]
        whole.append(_means(levels, term.size, target, weights)[0].astype(np.float32))
        own.append(values.astype(np.float32))
    columns = LabelColumns([term for term, _ in wanted], whole)
    return columns, columns.joined(X, own)


def _centred(y: np.ndarray, weights: np.ndarray, classes: int | None) -> np.ndarray:
    columns = as_columns(y, commonest(y, classes))
    return columns - np.average(columns, axis=0, weights=weights)


def commonest(y: np.ndarray, classes: int | None) -> np.ndarray | None:
    """Return the classes that each get a column of means, or None if the label is one column."""
    many = classes and classes > 2
    return np.argsort(-np.bincount(y), kind="stable")[:MAX_CLASSES] if many else None


def as_columns(y: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    return (y[:, None] if classes is None else y[:, None] == classes).astype(float)


def _strongest(
    terms: list[Term], X: pd.DataFrame, label: np.ndarray, weights: np.ndarray
) -> list[Term]:
    return sorted(terms, key=lambda term: -_means(term.levels(X), term.size, label, weights)[1])


def _means(
    levels: np.ndarray, size: int, label: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    mass = np.bincount(levels, weights, size)
    sums = np.column_stack([np.bincount(levels, weights * column, size) for column in label.T])
    return shrunk_means(mass, sums, (weights[:, None] * label**2).sum(), len(levels))


def shrunk_means(
    mass: np.ndarray, sums: np.ndarray, squares: float, rows: float
) -> tuple[np.ndarray, float]:
    """Return each level's mean, shrunk towards zero, and the variance that the levels explain.

    As in a random-effects model, the shrinkage is the variance within levels over that between.
    """
    seen, total = np.count_nonzero(mass), mass.sum()
    between = (sums[mass > 0] ** 2 / mass[mass > 0, None]).sum()
    within = (squares - between) / max(rows - seen, 1)
    explained = between - (seen - 1) * within
    variance = max(explained / max(total - (mass**2).sum() / (total or 1), 1), 1e-9)
    return sums / (mass + max(within / variance, 1))[:, None], float(explained)


def _linear_fit(
    X: pd.DataFrame, label: np.ndarray, weights: np.ndarray, sample: slice
) -> np.ndarray:
    """Return a ridge regression's values for all rows. It is fitted on a sample."""
    basis = Basis.of(X, LINEAR_RAMPS)
    matrix = basis(X.iloc[sample]).astype(float)
    middle = np.average(matrix, axis=0, weights=weights[sample] + 1e-12)
    weighted = (matrix - middle).T * weights[sample]
    gram = weighted @ (matrix - middle) + RIDGE * np.eye(len(middle))
    slopes = np.linalg.solve(gram, weighted @ label[sample])
    parts = (X.iloc[at : at + SAMPLE_ROWS] for at in range(0, len(X), SAMPLE_ROWS))
    # Rounded, so that a processor's own last digits do not reach the trees.
    return np.vstack([(basis(part) - middle) @ slopes for part in parts]).round(6)
