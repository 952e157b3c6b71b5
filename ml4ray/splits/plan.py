"""How a roster run splits its table, decided once before any model is fitted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ml4ray.config import Ml4Config
from ml4ray.data.dataset import Dataset
from ml4ray.data.target import Target
from ml4ray.errors import InputError, listed
from ml4ray.splits.copies import with_copies
from ml4ray.splits.policy import Fold, SplitPolicy

RECHECK_FOLDS = 5


@dataclass(frozen=True)
class FoldPlan:
    """The holdout, and the folds of the other rows. Positions are those of the whole table."""

    policy: SplitPolicy
    tuning: np.ndarray  # all rows but the holdout
    holdout: np.ndarray
    search: list[Fold]  # the folds on which trials are scored
    notes: list[str]

    @classmethod
    def of(cls, dataset: Dataset, config: Ml4Config) -> "FoldPlan":
        """Split a table. Raises InputError if it has too few rows, groups or times."""
        rows, notes = dataset.rows, list[str]()
        classes = rows.y if dataset.target.classes else None
        policy = SplitPolicy(config.execution.seed, classes, dataset.groups, dataset.times)
        # Copies have equal times, so a split by time keeps them together anyway.
        if dataset.times is None and config.split.copies_together:
            policy = with_copies(policy, rows.X, rows.y, notes)
        tuning, holdout = _reserve_holdout(policy, dataset.target, rows.y, config)
        return cls(policy, tuning, holdout, policy.folds(tuning, config.hpo.cv_folds), notes)

    @property
    def temporal(self) -> bool:
        return self.policy.times is not None

    @cached_property
    def recheck(self) -> list[Fold]:
        """More folds, which validate on other rows. There are none if the search has several."""
        if len(self.search) != 1:
            return []
        folds = self.bag(RECHECK_FOLDS)
        return sorted(folds, key=lambda fold: np.isin(fold.val, self.search[0].val).mean())[:-1]

    def bag(self, count: int) -> list[Fold]:
        """Return up to `count` folds of the tuning rows. One fold is a single slice."""
        return self.policy.folds(self.tuning, count)


def _reserve_holdout(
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
            stranded = policy.with_same_group(stranded, holdout)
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
