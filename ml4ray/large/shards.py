"""Turning a large table's blocks into shards of features, once for all fits."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ml4ray.data.dataset import Rows
from ml4ray.data.pieces import Block
from ml4ray.large.block_typing import BlockTyping, RowKeys
from ml4ray.large.sides import Parts, Sides
from ml4ray.models.streaming import Shard

if TYPE_CHECKING:
    from ml4ray.features.generator import TableFeatures

# Its rows, with their labels as the dataset has them, and which of them train while others judge.
StoredShard = tuple[Shard, np.ndarray]


@dataclass(frozen=True)
class Encoder:
    typing: BlockTyping
    features: TableFeatures
    sides: Sides
    parts: Parts

    def __call__(self, block: Block) -> StoredShard:
        rows, keys, _ = self.typing(block)
        return self.shard(rows, keys), self.sides.may_train(keys, rows.X)

    def shard(self, rows: Rows, keys: RowKeys) -> Shard:
        if not len(rows):
            return Shard(rows.X, rows.y, rows.weights, np.empty(0, np.int8))
        X = self.features.transform(rows.X)
        units = self.features.units
        if all(unit.single_precision for unit in units.values()):
            X = X.astype(dict.fromkeys(units, np.float32))
        return Shard(X, rows.y, rows.weights, self.parts(keys))
