"""How a roster run splits its table, decided once before any model is fitted."""

from dataclasses import dataclass

import numpy as np

from ml4ray.config import Ml4Config
from ml4ray.data.dataset import Dataset
from ml4ray.data.target import Target
from ml4ray.errors import InputError, listed
from ml4ray.splits.copies import with_copies
from ml4ray.splits.policy import Fold, SplitPolicy

SMALL_TABLE_FOLDS, LARGE_TABLE_FOLDS = 8, 5
SMALL_ROWS, SMALL_CELLS = 5000, 500_000


@dataclass(frozen=True)
class FoldPlan:
    """The holdout, and the folds of the other rows. Positions are those of the whole table."""

    policy: SplitPolicy
    tuning: np.ndarray  # all rows but the holdout
    holdout: np.ndarray
    search: list[Fold]  # the folds on which trials are scored
    bag: list[Fold]  # those of the models that ship. Without bagging, there is a single slice
    notes: list[str]

    @classmethod
    def of(cls, dataset: Dataset, config: Ml4Config) -> FoldPlan:
        """Split a table. Raises InputError if it has too few rows, groups or times."""
        rows, notes = dataset.rows, list[str]()
        classes = rows.y if dataset.target.classes else None
        policy = SplitPolicy(config.execution.seed, classes, dataset.groups, dataset.times)
        # Copies have equal times, so a split by time keeps them together anyway.
        if dataset.times is None and config.split.copies_together:
            policy = with_copies(policy, rows.X, rows.y, notes)
        tuning, holdout = _reserve_holdout(policy, dataset.target, rows.y, config)
        count = config.engine.num_bag_folds
        if count == "auto":
            small = len(rows) <= SMALL_ROWS and rows.X.size <= SMALL_CELLS
            count = SMALL_TABLE_FOLDS if small and dataset.times is None else LARGE_TABLE_FOLDS
        bag = policy.folds(tuning, count) if count else []
        bag = bag if len(bag) > 1 else policy.folds(tuning, 1)
        return cls(policy, tuning, holdout, policy.folds(tuning, config.hpo.cv_folds), bag, notes)

    @property
    def temporal(self) -> bool:
        return self.policy.times is not None

    @property
    def bagged(self) -> bool:
        return len(self.bag) > 1

    @property
    def held_out_kind(self) -> str:
        """The rows on which a run's score is quoted. Those that chose its models flatter it."""
        if len(self.holdout):
            return "holdout"
        return "out-of-fold, optimistic" if self.bagged else "validation, optimistic"

    def numbered(self) -> tuple[list[Fold], list[int]]:
        """Return every distinct fold, the search's first, and the numbers of the bag's."""
        folds, numbers = list(self.search), []
        for fold in self.bag:
            same = (n for n, other in enumerate(self.search) if np.array_equal(other.val, fold.val))
            numbers.append(next(same, len(folds)))
            if numbers[-1] == len(folds):
                folds.append(fold)
        return folds, numbers


def _reserve_holdout(
    policy: SplitPolicy, target: Target, y: np.ndarray, config: Ml4Config
) -> tuple[np.ndarray, np.ndarray]:
    """Return the tuning rows and the holdout."""
    tuning = np.arange(len(y))
    holdout = tuning[:0]
    engine, split = config.engine, config.split
    wanted = not split.out_of_fold or split.time_column or split.holdout_fraction
    if (engine.refit_full and wanted) or not engine.num_bag_folds:
        fraction = split.holdout_fraction or max(0.1, min(0.2, 500 / len(y)))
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
