"""Estimated Shapley values of any model, from walks between reference rows and a row."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ml4ray.explaining.shares import Shares

REFERENCES = 16
CELLS = 2_000_000  # per call of the model


def reference_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Return fewer rows, with evenly spaced values of each column in a shuffled order."""
    rng = np.random.default_rng(0)
    places = ((np.arange(REFERENCES) + 0.5) * len(rows) / REFERENCES).astype(int)
    return pd.DataFrame(
        {name: rows[name].sort_values().array[rng.permutation(places)] for name in rows}
    )


class Sampler:
    """Changes each reference row into the row, a column at a time, and credits each step.

    Each walk is also taken in the opposite order, which makes the estimate exact for terms of one
    column or two. The orders are fixed, so a row's values do not depend on the other rows.
    """

    def __init__(
        self, output: Callable[[pd.DataFrame], np.ndarray], references: pd.DataFrame, width: int
    ) -> None:
        """`output` gives a row of numbers per typed row, for which it makes `width` features."""
        self._output, self._references = output, references
        count, columns = references.shape
        turns = np.random.default_rng(0).permuted(np.tile(np.arange(columns), (count, 1)), axis=1)
        self._turns = np.vstack([turns, columns - 1 - turns])  # when each walk changes each column
        self._starts = np.tile(output(references), (2, 1))
        self._call_rows = max(1, CELLS // max(width, columns))

    def __call__(self, X: pd.DataFrame) -> Shares:
        step = max(1, self._call_rows // self._turns.size)
        parts = [self._parts(X.iloc[at : at + step]) for at in range(0, len(X), step)]
        return Shares(self._starts.mean(axis=0), np.concatenate(parts))

    def _parts(self, X: pd.DataFrame) -> np.ndarray:
        shape = len(X), *self._turns.shape  # row, walk and step
        pooled = {name: _pooled(self._references[name], X[name]) for name in self._references}
        count, outputs = int(np.prod(shape)), []
        for at in range(0, count, self._call_rows):
            places = np.arange(at, min(at + self._call_rows, count))
            outputs.append(self._output(self._mixed(pooled, *np.unravel_index(places, shape))))
        reached = np.concatenate(outputs).reshape(*shape, -1)
        starts = np.broadcast_to(self._starts[:, None], reached[:, :, :1].shape)
        changes = np.diff(reached, axis=2, prepend=starts)
        by_column = np.take_along_axis(changes, self._turns[None, :, :, None], axis=2)
        return by_column.mean(axis=1).transpose(0, 2, 1)

    def _mixed(
        self, pooled: dict[str, pd.Series], row: np.ndarray, walk: np.ndarray, step: np.ndarray
    ) -> pd.DataFrame:
        """Return the rows that these walks have reached after these steps."""
        own, reference = len(self._references) + row, walk % len(self._references)
        columns = {
            name: values.array[np.where(turns[walk] <= step, own, reference)]
            for (name, values), turns in zip(pooled.items(), self._turns.T, strict=True)
        }
        return pd.DataFrame(columns, copy=False)


def _pooled(references: pd.Series, own: pd.Series) -> pd.Series:
    """Return a column of the reference rows followed by that of the rows, in the rows' type."""
    if own.dtype.kind != "O":
        return pd.concat([references, own])
    values = pd.Series(np.concatenate([references.to_numpy(object), own.to_numpy(object)]))
    return values.astype("category" if own.dtype == "category" else object)
