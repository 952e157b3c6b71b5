"""Checks of the folds that a user made, in a fold column or as a validation table."""

from itertools import pairwise

import numpy as np
import pandas as pd

from ml4ray.config.schema import Split
from ml4ray.data.split_columns import ALWAYS_TRAIN, Keys, SplitColumns
from ml4ray.errors import InputError


def checked_folds(columns: SplitColumns, split: Split) -> Keys | None:
    """Return the user's folds, in order of time if there are times. Refuses folds that leak."""
    folds = columns.folds
    if folds and columns.groups:
        _check_groups(folds, columns.groups, split)
    return _in_time_order(folds, columns.times, split) if folds and columns.times else folds


def _check_groups(folds: Keys, groups: Keys, split: Split) -> None:
    of_group = np.empty(len(groups.values), dtype=folds.codes.dtype)
    of_group[groups.codes] = folds.codes
    if not len(strays := np.flatnonzero(of_group[groups.codes] != folds.codes)):
        return
    count, group = len(np.unique(groups.codes[strays])), groups.codes[strays[0]]
    first, second = (_named(folds, n, split) for n in (folds.codes[strays[0]], of_group[group]))
    raise InputError(
        f"{_source(split)} splits {count:,} of the groups in {split.group_column!r}: "
        f"{groups.shown(group)!r} is in {first} and in {second}. Keep each group in one of them, "
        "or clear split.group_column."
    )


def _in_time_order(folds: Keys, times: Keys, split: Split) -> Keys:
    spans = pd.Series(times.codes).groupby(folds.codes).agg(["min", "max"])
    order = spans.drop(ALWAYS_TRAIN, errors="ignore").sort_values("min", kind="stable").index
    every = [ALWAYS_TRAIN, *order] if ALWAYS_TRAIN in spans.index else list(order)
    for earlier, later in pairwise(every):
        end, start = spans["max"][earlier], spans["min"][later]
        if end >= start:
            raise InputError(
                f"{_source(split)} would validate on rows that are not later than the training "
                f"rows: {split.time_column!r} reaches {times.shown(end)} in "
                f"{_named(folds, earlier, split)}, and starts at {times.shown(start)} in "
                f"{_named(folds, later, split)}. Give each a period of its own, or clear "
                "split.time_column."
            )
    renumbered = np.append(np.argsort(order), ALWAYS_TRAIN).astype(folds.codes.dtype)
    return Keys(renumbered[folds.codes], folds.values[order])


def _source(split: Split) -> str:
    return "split.fold_column" if split.fold_column else "The validation table"


def _named(folds: Keys, number: int, split: Split) -> str:
    if not split.fold_column:
        return "the training table" if number == ALWAYS_TRAIN else "the validation table"
    return f"the rows of {number}" if number == ALWAYS_TRAIN else f"fold {folds.shown(number)!r}"
