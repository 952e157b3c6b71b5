"""Rows that are copies of one another, as after a careless join or oversampling.

On both sides of a split, they would score a model on rows that it has learnt by heart. Rows that
are equal by chance are different: new rows will repeat them too, so they are split like any other.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ml4ray.splits.policy import SplitPolicy

# Equal rows are copies if independent columns would give this share of them, or less.
BY_CHANCE = 0.05
# Copies have one label: at most this share of the disagreement that shuffled labels would give.
DISAGREEMENT = 0.25
# With more rows than this for each distinct one, a table repeats a small population.
MOST_COPIES = 10
FINE_LABEL_VALUES = 100


def copy_sets(X: pd.DataFrame, y: np.ndarray, *, classes: bool) -> np.ndarray | None:
    """Return a number for each row, which its copies share, or None if no row has a copy."""
    columns = [column for _, column in X.items()]
    # Where labels hardly repeat, equal labels are evidence like any other column's.
    if not classes and len(np.unique(y[:10_000])) > FINE_LABEL_VALUES:
        columns.insert(0, pd.Series(y))
    rows, sets, compared = _equal_rows(columns)
    distinct = len(y) - len(rows) + len(np.unique(sets))
    if not len(rows) or len(y) > MOST_COPIES * distinct:
        return None

    sizes, expected = np.bincount(sets)[sets], np.full(len(rows), float(len(y)))
    for column in compared:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        expected *= (np.bincount(codes) / len(y))[codes[rows]]
    unlikely = expected < BY_CHANCE * sizes
    rows, sets = rows[unlikely], sets[unlikely]
    shuffled = np.random.default_rng(0).permutation(y)
    if _mixed(sets, y[rows]) > DISAGREEMENT * _mixed(sets, shuffled[rows]) or not len(rows):
        return None
    numbers = np.arange(len(y))
    numbers[rows] = len(y) + sets
    return pd.factorize(numbers)[0]


def _equal_rows(columns: list[pd.Series]) -> tuple[np.ndarray, np.ndarray, list[pd.Series]]:
    """Return the rows that equal another, the number of each one's set, and the columns compared.

    Most tables have no such rows left after a column or two.
    """
    rows = np.arange(len(columns[0]))
    sets, compared = np.zeros(len(rows), dtype=np.int64), []
    for column in columns:
        codes, values = pd.factorize(column.iloc[rows], use_na_sentinel=False)
        if len(values) == len(rows) and numbers_the_rows(column):
            continue
        compared.append(column)
        sets = pd.factorize(sets * len(values) + codes)[0]
        repeated = np.bincount(sets)[sets] > 1
        rows, sets = rows[repeated], sets[repeated]
        if not len(rows):
            break
    return rows, sets, compared


def numbers_the_rows(column: pd.Series) -> bool:
    """Return whether a column is an identifier or a time stamp, which each copy may get anew."""
    whole = column.dtype.kind == "f" and (column.to_numpy()[:1000] % 1 == 0).all()
    return (whole or column.dtype.kind == "M") and column.is_unique


def _mixed(sets: np.ndarray, y: np.ndarray) -> int:
    """Count the sets that hold more than one label."""
    return int((pd.Series(y).groupby(sets).nunique() > 1).sum())


def with_copies(
    policy: SplitPolicy, X: pd.DataFrame, y: np.ndarray, notes: list[str]
) -> SplitPolicy:
    """Return the policy with each set of copied rows in one group, and note that it has any."""
    sets = copy_sets(X, y, classes=policy.classes is not None)
    if sets is None:
        return policy
    if policy.classes is not None:
        # A class of one row and its copies must be on both sides, or it could not be learnt.
        lone = (pd.Series(sets).groupby(y).transform("nunique") == 1).to_numpy()
        sets = pd.factorize(np.where(lone, -1 - np.arange(len(y)), sets))[0]
    if not (copies := len(y) - sets.max() - 1):
        return policy
    rule = "Each stays on the same side of every split as its original"
    if policy.given is not None:
        rule = "No model trains on a copy of a row that validates it"
    notes.append(
        f"{copies:,} rows are copies of others. {rule}, so that scores are those of new rows."
    )
    if policy.groups is None:
        return replace(policy, groups=sets, only_copies=True)
    # Groups that share a copied row become one.
    ends = sets, policy.groups + np.intp(len(y))
    links = coo_array((np.ones(len(y)), ends), shape=(2 * len(y),) * 2)
    return replace(policy, groups=connected_components(links, directed=False)[1][sets])
