"""The sample's split, carried over to every row of a large table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ml4ray.config.schema import Split
from ml4ray.data.dataset import Dataset
from ml4ray.data.split_columns import Keys
from ml4ray.large.block_typing import RowKeys
from ml4ray.large.sample import lots
from ml4ray.models.label_columns import INNER_FOLDS
from ml4ray.splits.copies import BY_CHANCE, numbers_the_rows
from ml4ray.splits.plan import FoldPlan
from ml4ray.splits.policy import SplitPolicy

PERIODS = 2 * INNER_FOLDS


@dataclass(frozen=True)
class Sides:
    """Which rows may train a model that the sample's validation rows and holdout then judge."""

    training: np.ndarray  # the places of the sample's own training rows
    judging: np.ndarray  # and of the rows that judge
    groups: pd.Index | None  # of those
    folds: pd.Index | None
    last_time: object  # that may train, or None
    compared: list[str]  # the columns in which a copy equals its original
    originals: np.ndarray  # the hashes of the judging rows whose equals can only be copies

    @classmethod
    def of(cls, dataset: Dataset, plan: FoldPlan, split: Split, rows: int) -> Sides:
        """Take the sides from the plan of a sample of a table of so many `rows`."""
        (fold,), columns, places = plan.bag, dataset.split_columns, dataset.index.to_numpy()
        judging = np.concatenate([fold.val, plan.holdout])

        def values(keys: Keys | None) -> pd.Index | None:
            return keys and keys.values[np.unique(keys.codes[judging])]

        times, X = columns.times, dataset.rows.X
        # Copies have equal times, so a split by time keeps them together anyway.
        compared = [] if times or not split.copies_together else _compared(X)
        return cls(
            training=places[fold.train[fold.train < len(places)]],
            judging=places[judging[judging < len(places)]],
            groups=values(columns.groups),
            folds=values(columns.folds) if split.fold_column else None,
            last_time=times and times.values[times.codes[fold.train].max()],
            compared=compared,
            originals=_originals(X[compared], judging, plan, rows),
        )

    def may_train(self, keys: RowKeys, X: pd.DataFrame | None = None) -> np.ndarray:
        """Return which of some rows train. Without their typed features, copies go unnoticed."""
        barred = np.isin(keys.places, self.judging)
        for own, judging in (keys.groups, self.groups), (keys.folds, self.folds):
            if own is not None:
                barred |= own.isin(judging).to_numpy()
        if keys.times is not None:
            barred |= (keys.times > self.last_time).to_numpy()
        if X is not None and len(self.originals):
            barred |= _hashes(X[self.compared]).isin(self.originals).to_numpy()
        return ~barred | np.isin(keys.places, self.training)


def _compared(X: pd.DataFrame) -> list[str]:
    return [name for name, column in X.items() if not numbers_the_rows(column)]


def _hashes(X: pd.DataFrame) -> pd.Series:
    return pd.util.hash_pandas_object(X, index=False)


def _originals(X: pd.DataFrame, judging: np.ndarray, plan: FoldPlan, rows: int) -> np.ndarray:
    """Return the hashes of the judging rows that no other row would equal by chance.

    A sample seldom holds a row and its copy, so this does not wait for it to show that there are
    copies. A row that it repeats, and that the plan did not take for copied, is a common one.
    """
    if not X.shape[1]:
        return np.empty(0, np.uint64)
    expected = np.full(len(judging), float(rows))
    for _, column in X.items():
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        expected *= (np.bincount(codes) / len(X))[codes[judging]]
    hashes = _hashes(X)
    common = hashes.isin(hashes.iloc[plan.bag[0].train]).to_numpy()[judging]
    return hashes.to_numpy()[judging[(expected < BY_CHANCE) & ~common]]


@dataclass(frozen=True)
class Parts:
    """Deals rows into parts, for columns that are made from other rows' labels."""

    seed: int
    starts: pd.Index | None  # of each period but the first
    sources: np.ndarray  # whether each part may draw on each other

    @classmethod
    def of(cls, dataset: Dataset, plan: FoldPlan) -> Parts:
        columns, policy = dataset.split_columns, plan.policy
        others = ~np.eye(INNER_FOLDS, dtype=bool)
        if not (times := columns.times):
            return cls(policy.seed, None, others)
        cuts = np.unique(np.quantile(times.codes, np.arange(1, PERIODS) / PERIODS, method="higher"))
        known = cuts if policy.matured is None else policy.matured[cuts]
        earlier = np.append(cuts, np.inf) <= np.append(-1, known)[:, None]
        sources = np.kron(earlier, others) if columns.groups else earlier
        return cls(policy.seed, times.values[cuts], sources)

    def policy(self, parts: np.ndarray) -> SplitPolicy:
        """Return the policy that keeps these rows' parts as `sources` does."""
        if self.starts is None:
            return SplitPolicy(self.seed, groups=parts)
        each = len(self.sources) // (len(self.starts) + 1)  # parts of a period
        known = self.sources.reshape(-1, each, len(self.starts) + 1, each).any(axis=(1, 3))
        groups = parts % each if each > 1 else None
        return SplitPolicy(self.seed, groups=groups, times=parts // each, matured=known.sum(axis=1))

    def __call__(self, keys: RowKeys) -> np.ndarray:
        if keys.groups is not None:
            dealt = pd.util.hash_pandas_object(keys.groups, index=False).to_numpy() % INNER_FOLDS
        else:
            dealt = lots(keys.places, self.seed + 1) * INNER_FOLDS % INNER_FOLDS
        if self.starts is None:
            return dealt.astype(np.int8)
        period = self.starts.searchsorted(keys.times, side="right")
        return (period if keys.groups is None else period * INNER_FOLDS + dealt).astype(np.int8)
