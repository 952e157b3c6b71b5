"""Training rows that come a shard at a time, as there are too many for one frame.

A family with `binned_bytes`, its memory for each cell, can train on them. It is fitted on a sample
as usual, which settles its preprocessing and its bins, and then bins the stream in the sample's
place.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ml4ray.models.label_columns import LabelColumns, Term, as_columns, commonest, shrunk_means
from ml4ray.models.losses import LossFamily


class Shard(NamedTuple):
    """Some rows' features and labels."""

    X: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray | None
    part: np.ndarray  # of each row; see `Stream.sources`

    def take(self, rows: np.ndarray | slice) -> Shard:
        weights = None if self.weights is None else self.weights[rows]
        return Shard(self.X.iloc[rows], self.y[rows], weights, self.part[rows])


@dataclass(frozen=True)
class Stream:
    """All the training rows, of which one of several workers trains on an even share."""

    shards: Callable[[], Iterator[Shard]]
    # Whether a row of each part may have a column made from the labels of each other part.
    sources: np.ndarray
    sample_labels: np.ndarray
    rank: int = 0
    workers: int = 1
    network: Mapping[str, Any] = field(default_factory=dict)  # parameters that connect the workers

    def shares(self) -> Iterator[tuple[Shard, slice]]:
        """Yield each shard with this worker's rows in it, which do not depend on its bounds."""
        before = 0
        for shard in self.shards():
            yield shard, slice((self.rank - before) % self.workers, None, self.workers)
            before += len(shard.y)


_STREAM: ContextVar[Stream | None] = ContextVar("stream", default=None)


@contextmanager
def training_on(stream: Stream) -> Iterator[None]:
    token = _STREAM.set(stream)
    try:
        yield
    finally:
        _STREAM.reset(token)


def current_stream() -> Stream | None:
    return _STREAM.get()


class StreamedRows:
    """A stream as one model takes it. The labels are read at once, and the features on demand."""

    def __init__(self, stream: Stream, model: LossFamily, terms: Sequence[Term] = ()) -> None:
        self._stream, self._model = stream, model
        classes = commonest(stream.sample_labels, model.num_classes)
        sums = _LevelSums(terms, len(stream.sources), 1 if classes is None else len(classes))
        labels, weights, counts = [], [], np.zeros(model.num_classes or 0)
        for shard, own in stream.shares():
            y = model.loss.encode(shard.y) if model.loss else shard.y
            X = model.preprocess(shard.X, keep=False) if terms else shard.X
            sums.add(X, as_columns(y, classes), shard)
            counts += np.bincount(y, minlength=len(counts)) if len(counts) else 0
            labels.append(y[own].astype(np.float32))
            if shard.weights is not None:
                weights.append(shard.weights[own].astype(np.float32))
        self.lengths = list(map(len, labels))
        self.y = np.concatenate(labels)
        self.weights = np.concatenate(weights) / np.float32(sums.mean_weight) if weights else None
        if model.balanced and len(counts):
            by_class = (counts.mean() / np.maximum(counts, 1)).astype(np.float32)
            self.weights = by_class[self.y.astype(np.int16)]
        self.label_columns = LabelColumns(terms, sums.means(np.ones(len(stream.sources), bool)))
        by_part = zip(*map(sums.means, stream.sources), strict=True)
        self._part_means = list(map(np.stack, by_part))

    def features(self) -> Iterator[Any]:
        """Yield this worker's rows of each shard that has any, as its library takes them."""
        for whole, own in self._stream.shares():
            if len((shard := whole.take(own)).y):
                X = self._model.preprocess(shard.X, keep=False)
                terms = zip(self.label_columns.terms, self._part_means, strict=True)
                means = [of_parts[shard.part, term.levels(X)] for term, of_parts in terms]
                yield self.label_columns.joined(X, means)


class _LevelSums:
    """For each part of the rows, the sums from which the label's mean in any level follows."""

    def __init__(self, terms: Sequence[Term], parts: int, columns: int) -> None:
        self._terms = terms
        # Weights come first, and then the weighted columns of the label.
        self._by_level = [np.zeros((1 + columns, parts, term.size)) for term in terms]
        self._rows, self._squares = np.zeros(parts), np.zeros(parts)
        self._weight = 0.0

    @property
    def mean_weight(self) -> float:
        return self._weight / self._rows.sum() or 1

    def add(self, X: pd.DataFrame, label: np.ndarray, shard: Shard) -> None:
        weights, parts = (
            np.ones(len(X)) if shard.weights is None else shard.weights,
            len(self._rows),
        )
        self._weight += weights.sum()
        self._rows += np.bincount(shard.part, minlength=parts)
        self._squares += np.bincount(shard.part, weights * (label**2).sum(axis=1), parts)
        for term, sums in zip(self._terms, self._by_level, strict=True):
            cell = shard.part.astype(np.int64) * term.size + term.levels(X)
            for total, values in zip(sums, (weights, *(weights * label.T)), strict=True):
                np.add.at(total.reshape(-1), cell, values)

    def means(self, parts: np.ndarray) -> list[np.ndarray]:
        """Return each term's means in these parts, as departures from the mean of those parts."""
        found = []
        for by_level in self._by_level:
            totals = by_level[:, parts].sum(axis=1) / self.mean_weight
            mass, sums = totals[0], totals[1:].T
            centre = sums.sum(axis=0) / (mass.sum() or 1)
            squares = self._squares[parts].sum() / self.mean_weight - mass.sum() * centre @ centre
            centred = sums - mass[:, None] * centre
            means = shrunk_means(mass, centred, squares, self._rows[parts].sum())[0]
            found.append(means.astype(np.float32))
        return found
