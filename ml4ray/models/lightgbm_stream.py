"""Binning a stream of rows for LightGBM, without ever holding it unbinned."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import lightgbm as lgb
import numpy as np
import pandas as pd

from ml4ray.models.streaming import StreamedRows

LEAST_BIN_ROWS = 3  # LightGBM gives a level with fewer rows no bin
MOST_BINNED_LEVELS = 255
BINNED_ROWS = 199_000  # with the added ones, fewer than LightGBM would draw its own sample of


def bin_stream(rows: StreamedRows, sample: pd.DataFrame, options: Mapping[str, Any]) -> lgb.Dataset:
    """Return the stream's rows in the bins of a sample, which all workers therefore share."""
    sample = _with_every_level(sample.iloc[:: math.ceil(len(sample) / BINNED_ROWS)])
    bins = lgb.Dataset(sample, np.zeros(len(sample)), params=dict(options)).construct()
    frames = rows.features()
    return lgb.Dataset(
        [_NextFrame(frames, length) for length in rows.lengths if length],
        rows.y,
        weight=rows.weights,
        reference=bins,
        feature_name=bins.get_feature_name(),
        params=dict(options),
    ).construct()


class _NextFrame(lgb.Sequence):
    """One shard. Given its bins, LightGBM reads each sequence once, whole and in order."""

    def __init__(self, frames: Iterator[pd.DataFrame], length: int) -> None:
        self._frames, self.batch_size = frames, length

    def __len__(self) -> int:
        return self.batch_size

    def __getitem__(self, _: Any) -> np.ndarray:
        frame = next(self._frames)
        matrix = np.empty(frame.shape[::-1])
        for values, (_, column) in zip(matrix, frame.items(), strict=True):
            # A missing level's code is -1, which LightGBM takes for missing too.
            values[:] = column.array.codes if column.dtype == "category" else column.to_numpy()
        return matrix.T


def _with_every_level(sample: pd.DataFrame) -> pd.DataFrame:
    """Append rows that hold each level of the small categories, however rare it is."""
    sizes = {name: len(c.cat.categories) for name, c in sample.select_dtypes("category").items()}
    small = {name: size for name, size in sizes.items() if 0 < size <= MOST_BINNED_LEVELS}
    places = np.arange(LEAST_BIN_ROWS * max(small.values(), default=0))
    added = sample.iloc[places % len(sample)].copy()
    for name, size in small.items():
        added[name] = pd.Categorical.from_codes(places % size, dtype=sample[name].dtype)
    return pd.concat([sample, added])
