"""How a roster run splits its table, decided once before any model is fitted."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ml4ray.config import Ml4Config
from ml4ray.data.dataset import Dataset
from ml4ray.data.split_columns import MAX_FOLDS, Keys
from ml4ray.errors import InputError, listed
from ml4ray.splits.copies import with_copies
from ml4ray.splits.gap import matured_counts
from ml4ray.splits.given import checked_folds
from ml4ray.splits.holdout import reserve_holdout
from ml4ray.splits.policy import Fold, SplitPolicy

SMALL_TABLE_FOLDS, LARGE_TABLE_FOLDS = 8, 5
SMALL_ROWS, SMALL_CELLS = 5000, 500_000


@dataclass(frozen=True)
class FoldPlan:
    """The holdout, and the folds of the other rows. Positions are those of the whole table."""

    policy: SplitPolicy
    tuning: np.ndarray  # all rows but the holdout, and those that would leak into it
    holdout: np.ndarray
    search: list[Fold]  # the folds on which trials are scored
    bag: list[Fold]  # those of the models that ship. Without bagging, there is a single slice
    notes: list[str]
    rows: int  # of the whole table

    @classmethod
    def of(cls, dataset: Dataset, config: Ml4Config) -> FoldPlan:
        """Split a table. Raises InputError if too little is left to train on, or its folds leak."""
        rows, notes = dataset.rows, list[str]()
        given = checked_folds(dataset.split_columns, config.split)
        policy = _policy(dataset, given, config, notes)
        tuning, holdout = reserve_holdout(policy, dataset, config)
        count = config.engine.num_bag_folds
        if count and given:
            count = MAX_FOLDS
        elif count == "auto":
            small = len(rows) <= SMALL_ROWS and rows.X.size <= SMALL_CELLS
            count = SMALL_TABLE_FOLDS if small and policy.times is None else LARGE_TABLE_FOLDS
        bag = policy.folds(tuning, count) if count else []
        bag = bag if len(bag) > 1 else policy.folds(tuning, 1)
        if len(bag) == 1:
            _check_classes(bag[0], dataset)
        search = policy.folds(tuning, config.hpo.cv_folds)
        plan = cls(policy, tuning, holdout, search, bag, notes, len(rows))
        if given:
            notes.extend(_given_notes(plan, given, config))
        if left_out := len(rows) - len(tuning) - len(holdout):
            notes.append(
                f"{left_out:,} rows are kept from the tuning rows or the holdout, as they would "
                "leak from one to the other. Only a refit learns from them."
            )
        return plan

    @property
    def temporal(self) -> bool:
        return self.policy.times is not None

    @property
    def bagged(self) -> bool:
        return len(self.bag) > 1

    @property
    def stackable(self) -> bool:
        """Whether the bag gives the tuning rows out-of-fold predictions to stack on."""
        some_only_train = sum(len(fold.val) for fold in self.bag) < len(self.tuning)
        return self.bagged and not (self.temporal or (self.predefined and some_only_train))

    @property
    def predefined(self) -> bool:
        return self.policy.given is not None

    @property
    def fitted(self) -> np.ndarray:
        """The rows that the final fit is given, in its order."""
        return self.tuning if self.bagged else np.concatenate(self.bag[0])

    @property
    def added_in_refit(self) -> np.ndarray:
        """All the other rows, in the order in which a refit has them after those."""
        others = np.ones(self.rows, dtype=bool)
        others[self.fitted] = False
        return np.flatnonzero(others)

    @property
    def defining(self) -> list[np.ndarray | None]:
        """The arrays that must be equal for a run to continue another one's search."""
        policy = self.policy
        arrays: list[np.ndarray | None] = [self.holdout, *(fold.val for fold in self.search)]
        both = policy.groups is not None and self.temporal
        # In these cases the validation rows do not settle which rows train.
        if both or self.predefined or policy.matured is not None:
            arrays += [policy.groups, policy.times, policy.matured, policy.given]
        return arrays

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
            same = (n for n, other in enumerate(self.search) if _equal(other, fold))
            numbers.append(next(same, len(folds)))
            if numbers[-1] == len(folds):
                folds.append(fold)
        return folds, numbers


def _equal(first: Fold, second: Fold) -> bool:
    return np.array_equal(first.val, second.val) and np.array_equal(first.train, second.train)


def _check_classes(fold: Fold, dataset: Dataset) -> None:
    """Refuse a single fit that would never see a class, as AutoGluon could not predict that one."""
    if not (classes := dataset.target.classes):
        return
    counts = np.bincount(dataset.rows.y[fold.train], minlength=len(classes))
    if absent := [label for label, count in zip(classes, counts, strict=True) if not count]:
        raise InputError(
            f"The split leaves no training row of the classes {listed(absent)}. Drop or merge "
            "them, or train on several folds with engine.num_bag_folds."
        )


def _policy(
    dataset: Dataset, given: Keys | None, config: Ml4Config, notes: list[str]
) -> SplitPolicy:
    rows, groups, times = dataset.rows, dataset.split_columns.groups, dataset.split_columns.times
    policy = SplitPolicy(
        config.execution.seed,
        classes=rows.y if dataset.target.classes else None,
        groups=groups.codes if groups else None,
        times=times.codes if times else None,
        matured=matured_counts(times.values, config.split) if times else None,
        given=given.codes if given else None,
    )
    # Copies have equal times, so a split by time keeps them together anyway.
    if not times and config.split.copies_together:
        return with_copies(policy, rows.X, rows.y, notes)
    return policy


def _given_notes(plan: FoldPlan, given: Keys, config: Ml4Config) -> Iterator[str]:
    """Say where a plan departs from the user's folds, or from the settings for their sake."""
    if not config.split.fold_column:
        if config.engine.num_bag_folds:
            yield "The validation table takes the place of folds, so nothing is bagged or stacked."
        return
    held = np.unique(given.codes[plan.holdout])
    if len(held):
        yield f"Of {config.split.fold_column!r}, the holdout is fold {listed(given.values[held])}."
    if config.engine.num_bag_folds:
        used = [*held, *(given.codes[fold.val[0]] for fold in plan.bag)]
        if len(unused := given.values.delete(used)):
            yield (
                f"Fold {listed(unused)} only trains, as validating on it would leave a side "
                "without rows, or without a class."
            )
    if config.engine.num_stack_levels and not (plan.stackable or plan.temporal):
        yield "Nothing is stacked, as rows that only train have no out-of-fold predictions."
