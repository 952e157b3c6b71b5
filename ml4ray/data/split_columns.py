"""The columns that say how a table is split: its groups, its times and the user's own folds."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ml4ray.config.schema import Data, Split
from ml4ray.data.columns import Column, Reader
from ml4ray.data.labelled import checked_keys, stacked
from ml4ray.errors import InputError

ALWAYS_TRAIN = -1
MAX_FOLDS = 100


@dataclass(frozen=True)
class Keys:
    """A column as its distinct values in order, and each row's position among them."""

    codes: np.ndarray
    values: pd.Index

    @classmethod
    def of(cls, column: pd.Series) -> Keys:
        return cls(*pd.factorize(column, sort=True))

    def shown(self, code: int) -> str:
        """Return a value as a message gives it. Midnight is left off a date."""
        value = self.values[code]
        if isinstance(value, pd.Timestamp):
            return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
        return f"{value:.15g}" if isinstance(value, float) else str(value)


@dataclass(frozen=True)
class SplitColumns:
    """What the settings under `split` name, for each row of a dataset."""

    groups: Keys | None = None
    times: Keys | None = None
    # The fold that validates on each row, or ALWAYS_TRAIN. A validation table is the only fold.
    folds: Keys | None = None


@dataclass(frozen=True)
class TypedKeys:
    """A table's group and time columns, typed but not yet numbered."""

    groups: pd.Series | None
    times: pd.Series | None
    time_column: Column | None

    @classmethod
    def read(
        cls, table: pd.DataFrame, split: Split, reader: Reader, time_column: Column | None = None
    ) -> TypedKeys:
        """Read the columns. A validation table is given the training table's `time_column`."""
        groups = times = None
        if name := split.group_column:
            column = Column(name, "category")
            groups = checked_keys(column, reader.convert(column, table[name]), "split.group_column")
        if name := split.time_column:
            plain = Reader(Data(day_first=reader.options.day_first), reader.decimal)
            cells = table[name].astype(object) if table[name].dtype == "category" else table[name]
            if time_column:
                times = plain.convert(time_column, cells)
            else:
                time_column, times = plain.infer(name, cells)
            times = checked_keys(time_column, times, "split.time_column")
        return cls(groups, times, time_column)

    def followed_by(self, other: TypedKeys) -> TypedKeys:
        groups = None if self.groups is None else stacked(self.groups, other.groups)
        times = None if self.times is None else stacked(self.times, other.times)
        return replace(self, groups=groups, times=times)

    def numbered(self, folds: Keys | None) -> SplitColumns:
        groups, times = (None if c is None else Keys.of(c) for c in (self.groups, self.times))
        return SplitColumns(groups, times, folds)


def read_folds(cells: pd.Series, name: str) -> Keys:
    """Number the folds that a column names. Numbers are put in their order, and names in theirs."""
    try:
        rows, distinct = pd.factorize(cells, use_na_sentinel=False)
    except TypeError, NotImplementedError:
        raise InputError(f"split.fold_column is {name!r}, which holds lists or records.") from None
    # The user's data.missing_values may list -1 for the sake of other columns.
    names = Reader(Data(), None).convert(Column(name, "category", signed=True), pd.Series(distinct))
    if empty := int(names.isna().to_numpy()[rows].sum()):
        raise InputError(
            f"split.fold_column is {name!r}, which is empty in {empty:,} rows. Give each a fold, "
            f"or {ALWAYS_TRAIN} if it is only to train."
        )
    folds = names.cat.categories.drop(str(ALWAYS_TRAIN), errors="ignore")
    if not 0 < len(folds) <= MAX_FOLDS:
        raise InputError(
            f"split.fold_column is {name!r}, which names {len(folds):,} folds. "
            f"It must name 1 to {MAX_FOLDS}, beside {ALWAYS_TRAIN}."
        )
    folds = folds[np.argsort(pd.to_numeric(folds, errors="coerce").to_numpy(), kind="stable")]
    return Keys(folds.get_indexer(names).astype(np.int8)[rows], folds)


def validation_fold(training_rows: int, validation_rows: int) -> Keys:
    """Return the one fold of a validation table whose rows follow the training table's."""
    codes = np.repeat(np.array([ALWAYS_TRAIN, 0], np.int8), [training_rows, validation_rows])
    return Keys(codes, pd.Index(["validation"]))
