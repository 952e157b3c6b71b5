"""Reserving the holdout, and refusing a table of which too little would be left."""

from dataclasses import replace

import numpy as np

from ml4ray.config import Ml4Config
from ml4ray.data.dataset import Dataset
from ml4ray.errors import InputError, listed
from ml4ray.splits.policy import Fold, SplitPolicy


def reserve_holdout(policy: SplitPolicy, dataset: Dataset, config: Ml4Config) -> Fold:
    """Return the tuning rows and the holdout, which may be empty."""
    reserved = _carved(policy, dataset, config)
    if not _can_tune(policy, reserved.train):
        raise InputError(_why_not(policy, dataset, config))
    return reserved


def _carved(policy: SplitPolicy, dataset: Dataset, config: Ml4Config) -> Fold:
    engine, split, rows = config.engine, config.split, np.arange(len(dataset.rows))
    for_refit = engine.refit_full and (not split.out_of_fold or split.time_column)
    if engine.num_bag_folds and not (for_refit or split.holdout_fraction):
        return Fold(rows, rows[:0])
    tuning, holdout = policy.carve(
        rows, split.holdout_fraction or max(0.1, min(0.2, 500 / len(rows)))
    )
    y, classes = dataset.rows.y, dataset.target.classes
    scarce = np.bincount(y[tuning], minlength=len(classes)) < 2 if classes else np.zeros(0, bool)

    if policy.given is not None:
        if policy.usable(Fold(tuning, holdout)) and _can_tune(policy, tuning) and not scarce.any():
            return Fold(tuning, holdout)
        if split.holdout_fraction:
            raise InputError(
                f"A holdout is made of whole folds, and {split.fold_column!r} has none to spare. "
                "Clear split.holdout_fraction."
            )
        return Fold(rows, rows[:0])
    if not len(holdout):
        return Fold(holdout, holdout) if policy.times is not None else Fold(tuning, holdout)
    if scarce.any() and policy.times is None:
        stranded = policy.with_same_group(holdout[scarce[y[holdout]]], holdout)
        return Fold(np.union1d(tuning, stranded), np.setdiff1d(holdout, stranded))
    if scarce.any() and len(tuning):
        late = [label for label, few in zip(classes, scarce, strict=True) if few]
        apart = ", and clear of its gap and groups" * (len(tuning) + len(holdout) < len(y))
        raise InputError(
            f"Classes {listed(late)} have under two rows before the holdout, the latest "
            f"{len(holdout):,} rows{apart}. Drop or merge them, or lower split.holdout_fraction."
        )
    return Fold(tuning, holdout)


def _can_tune(policy: SplitPolicy, tuning: np.ndarray) -> bool:
    return len(tuning) > 1 and bool(policy.folds(tuning, 1))


def _why_not(policy: SplitPolicy, dataset: Dataset, config: Ml4Config) -> str:
    """Blame the gap or the copies if the table could be split without them."""

    def would_do(other: SplitPolicy) -> bool:
        return _can_tune(other, _carved(other, dataset, config).train)

    split, times = config.split, dataset.split_columns.times
    each = " of each class" if dataset.target.classes else ""
    if times and policy.matured is not None and would_do(replace(policy, matured=None)):
        return (
            f"split.gap={split.gap} leaves no training rows{each}. {split.time_column!r} has "
            f"{len(times.values):,} distinct times, from {times.shown(0)} to {times.shown(-1)}, "
            "and the gap comes before both the validation rows and any holdout. Shorten it."
        )
    if policy.given is None:
        known = {
            "grouped": "groups",
            "temporal": "times",
            "grouped and temporal": "groups or times",
        }
        what = known.get(policy.name, "rows")
        return f"There are too few {what}{each} to train on some and validate on others."
    if policy.groups is not None and would_do(replace(policy, groups=None)):
        return (
            f"No training rows{each} are left once copies of validation rows are taken out. "
            "Validate on other rows, or set split.copies_together=false."
        )
    if split.fold_column:
        return (
            f"No fold of {split.fold_column!r} has rows{each} both to validate on and to train on. "
            "Give more folds, or -1 to rows that only train."
        )
    return "The validation table must have rows of both classes."
