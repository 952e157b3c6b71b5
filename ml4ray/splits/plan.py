"""A table's split policy, and the rows that it holds out."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ml4ray.config import Ml4Config
from ml4ray.config.schema import Data
from ml4ray.data.columns import Column, Reader
from ml4ray.data.target import Target
from ml4ray.errors import InputError, listed
from ml4ray.splits.copies import copy_sets
from ml4ray.splits.policy import SplitPolicy


def complete(values: pd.Series, name: str, key: str) -> pd.Series:
    if missing := int(values.isna().sum()):
        raise InputError(
            f"{key} is {name!r}, which is empty in {missing:,} rows. Fill or drop them."
        )
    return values


def split_policy(
    table: pd.DataFrame,
    X: pd.DataFrame,
    y: np.ndarray,
    target: Target,
    config: Ml4Config,
    reader: Reader,
    notes: list[str],
) -> SplitPolicy:
    classes = y if target.classes else None
    groups = times = None
    if name := config.split.group_column:
        values = reader.convert(Column(name, "category"), table[name])
        groups = complete(values, name, "split.group_column").cat.codes.to_numpy()
    if name := config.split.time_column:
        plain = Reader(Data(day_first=config.data.day_first), reader.decimal)
        series = table[name]
        column, values = plain.infer(
            name, series.astype(object) if series.dtype == "category" else series
        )
        if column.kind not in ("date", "number"):
            raise InputError(f"split.time_column is {name!r}, which holds no dates or numbers.")
        times = pd.factorize(complete(values, name, "split.time_column"), sort=True)[0]
    policy = SplitPolicy(config.execution.seed, classes, groups, times)
    # With a time column, copies share their time, and so their side.
    if times is None and config.split.copies_together:
        return with_copies(policy, X, y, notes)
    return policy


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
    notes.append(
        f"{copies:,} rows are copies of others. Each stays on the same side of every split as its "
        "original, so that scores are those of new rows."
    )
    if policy.groups is None:
        return replace(policy, groups=sets, only_copies=True)
    # Groups that share a copied row become one.
    links = coo_array(
        (np.ones(len(y)), (sets, policy.groups + np.intp(len(y)))), shape=(2 * len(y),) * 2
    )
    return replace(policy, groups=connected_components(links, directed=False)[1][sets])


def reserve_holdout(
    policy: SplitPolicy, target: Target, y: np.ndarray, config: Ml4Config
) -> tuple[np.ndarray, np.ndarray]:
    """Return the tuning rows and the holdout."""
    tuning = np.arange(len(y))
    holdout = tuning[:0]
    if config.engine.refit_full or not config.engine.num_bag_folds:
        fraction = config.split.holdout_fraction or max(0.1, min(0.2, 500 / len(y)))
        tuning, holdout = policy.carve(tuning, fraction)
    if target.classes:
        scarce = np.bincount(y[tuning], minlength=len(target.classes)) < 2
        stranded = holdout[scarce[y[holdout]]]
        if len(stranded) and policy.name != "temporal":
            stranded = policy.with_relatives(stranded, holdout)
            tuning, holdout = np.union1d(tuning, stranded), np.setdiff1d(holdout, stranded)
        elif len(stranded):
            late = [label for label, few in zip(target.classes, scarce, strict=True) if few]
            raise InputError(
                f"Classes {listed(late)} have under two rows before the holdout, the latest "
                f"{len(holdout):,} rows. Drop or merge them, or lower split.holdout_fraction."
            )
    if len(tuning) < 2 or not policy.folds(tuning, 1):
        what = {"grouped": "groups", "temporal": "times"}.get(policy.name, "rows")
        raise InputError(
            f"There are too few {what}{' of each class' if target.classes else ''} to train on "
            "some and validate on others."
        )
    return tuning, holdout
