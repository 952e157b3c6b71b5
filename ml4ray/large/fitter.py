"""What a worker does with a fit on all of a large table's rows."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from ml4ray.data.dataset import Rows
from ml4ray.features.generator import blanked
from ml4ray.fits.records import FitRequest
from ml4ray.large.shards import StoredShard
from ml4ray.large.sides import Parts
from ml4ray.large.sizes import FitSize
from ml4ray.models.family import Family
from ml4ray.models.fold_fitter import FoldData, FoldFitter
from ml4ray.models.streaming import Shard, Stream, training_on
from ml4ray.splits.policy import Fold


@dataclass(frozen=True)
class TrainingShards:
    """The rows that a stage's fits train on."""

    stored: Iterable[StoredShard]
    parts: Parts
    hidden: Sequence[str]  # features
    rows: int
    judged: bool  # whether the rows that validate and the holdout are left out
    added: Sequence[Shard] = ()  # which the head holds

    def __iter__(self) -> Iterator[Shard]:
        for shard, trains in self.stored:
            yield from self._usable(shard.take(trains) if self.judged else shard)
        for shard in self.added:
            yield from self._usable(shard)

    def _usable(self, shard: Shard) -> Iterator[Shard]:
        if len(shard.y):
            yield shard._replace(X=blanked(shard.X, self.hidden))


@dataclass(kw_only=True)
class ShardFitter(FoldFitter):
    """Trains on the shards in place of the sample's training rows.

    The model is validated on the sample's rows, and is kept as the fit of the sample's one fold.
    """

    shards: TrainingShards
    sizes: Mapping[str, FitSize]  # by spec
    # Of one of the workers that train a model together:
    rank: int = 0
    network: Mapping[str, Any] = field(default_factory=dict)

    def fit(self, fit: FitRequest, seconds: float = math.inf) -> tuple[Family, FoldData]:
        size = self.sizes[fit.study]
        try:
            if size.streams:
                with training_on(self._stream(size.workers)):
                    return super().fit(fit, seconds)
            sample = self._fold(fit.key.fold, None)
            return self._gathered(fit.key.fold, size.rows).fit(fit, seconds)[0], sample
        finally:
            # The next fit may bin otherwise, and a node has room for one binned table.
            for fold in self._prepared.values():
                for cache in fold.caches.values():
                    cache.clear()

    def _stream(self, workers: int) -> Stream:
        def shards() -> Iterator[Shard]:
            return (shard._replace(y=self.objective.labels(shard.y)) for shard in self.shards)

        sources = self.shards.parts.sources
        return Stream(shards, sources, self.rows.y, self.rank, workers, self.network)

    def _gathered(self, number: int, count: int) -> FoldFitter:
        """Return a fitter of `count` evenly spread rows, for a family that needs one frame."""
        taken, before, share = [], 0, count / self.shards.rows
        for shard in self.shards:
            steps = np.floor((before + np.arange(len(shard.y) + 1)) * share)
            taken.append(shard.take(np.diff(steps) > 0))
            before += len(shard.y)
        X, y, weights, part = zip(*taken, strict=True)
        val, train = self.rows.take(self.folds[number].val), np.arange(sum(map(len, y)))
        all_weights = None
        if weights[0] is not None or val.weights is not None:
            own = np.ones(len(train)) if weights[0] is None else np.concatenate(weights)
            all_weights = np.append(own, val.weights_or_ones)
        frame = pd.concat([*X, val.X.astype(X[0].dtypes)], ignore_index=True)
        rows = Rows(frame, np.concatenate([*y, val.y]), all_weights)
        own_fields = {f.name: getattr(self, f.name) for f in fields(FoldFitter) if f.name[0] != "_"}
        changes: dict[str, Any] = {
            "rows": rows,
            "folds": [Fold(train, np.arange(len(train), len(rows)))] * (number + 1),
            "policy": self.shards.parts.policy(np.concatenate(part)),
        }
        return FoldFitter(**own_fields | changes)
