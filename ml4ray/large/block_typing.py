"""Giving any block of a large table the types that its sample showed."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ml4ray.config import Ml4Config
from ml4ray.config.schema import Data, Split
from ml4ray.data.columns import Column, Reader, Schema
from ml4ray.data.dataset import Dataset, Rows, read_weights
from ml4ray.data.labelled import complete
from ml4ray.data.pieces import Block, Layout
from ml4ray.data.reading import Table
from ml4ray.data.split_columns import SplitColumns, TypedKeys
from ml4ray.data.target import Target
from ml4ray.errors import InputError, listed
from ml4ray.large.sample import naming_rows


class RowKeys(NamedTuple):
    """What decides on which side of a split some rows are."""

    places: np.ndarray
    groups: pd.Series | None = None
    times: pd.Series | None = None
    folds: pd.Series | None = None

    @classmethod
    def of(cls, columns: SplitColumns, at: np.ndarray, places: np.ndarray) -> RowKeys:
        """Return the keys of some rows of a dataset, which are to have these `places`."""
        own = columns.groups, columns.times
        return cls(places, *(keys and pd.Series(keys.values[keys.codes[at]]) for keys in own))


class TypedBlock(NamedTuple):
    """A block's labelled rows, and the label's cells in its other rows."""

    rows: Rows
    keys: RowKeys
    unlabelled: pd.Series


@dataclass(frozen=True)
class BlockTyping:
    """Reads blocks as `load_dataset` read the sample."""

    layout: Layout
    schema: Schema
    target: Target
    reader: Reader
    split: Split
    weight_column: str | None
    time_column: Column | None

    @classmethod
    def of(cls, layout: Layout, sample: Table, dataset: Dataset, config: Ml4Config) -> BlockTyping:
        reader = Reader(config.data, dataset.schema.decimal, sample.untyped)
        time_column = TypedKeys.read(sample.frame, config.split, reader).time_column
        settings = config.split, config.engine.sample_weight, time_column
        return cls(layout, dataset.schema, dataset.target, reader, *settings).only(
            dataset.schema.names
        )

    @property
    def columns(self) -> list[str]:
        return list(self.layout.used.values())

    def only(self, features: list[str]) -> BlockTyping:
        """Return the typing of these features, the label, the weights and the split's columns."""
        split = self.split
        keys = split.group_column, split.time_column, split.fold_column, self.weight_column
        layout = self.layout.only({*features, self.target.name, *filter(None, keys)})
        return replace(self, layout=layout, schema=self.schema.only(features))

    def __call__(self, block: Block) -> TypedBlock:
        table = self.layout.read(block)
        cells = table[self.target.name]
        with naming_rows(table.index):
            labels = self.target.read(cells, self.reader)
        labelled = labels.notna().to_numpy()
        if not labelled.all():
            table, labels = table[labelled], labels.dropna()
        y = self.target.encode(labels)
        if self.target.classes and (y < 0).any():
            raise InputError(
                f"The label {self.target.name!r} has classes that its sample of rows lacks: "
                f"{listed(labels[y < 0].unique())}. Is it an identifier or a quantity?"
            )
        with naming_rows(table.index):
            X = self.schema.apply(table, self.reader.options)
            weights = read_weights(table, self.weight_column, self.reader, whole=False)
            keys = TypedKeys.read(table, self.split, self.reader, self.time_column)
        places = table.index.to_numpy()
        row_keys = RowKeys(places, keys.groups, keys.times, self._folds(table))
        return TypedBlock(Rows(X, y, weights), row_keys, cells[~labelled])

    def _folds(self, table: pd.DataFrame) -> pd.Series | None:
        if not (name := self.split.fold_column):
            return None
        names = Reader(Data(), None).convert(Column(name, "category", signed=True), table[name])
        return complete(names, name, "split.fold_column")
