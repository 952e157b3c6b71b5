"""Binning a stream of rows for XGBoost, without ever holding it unbinned."""

from collections.abc import Callable, Mapping
from typing import Any

import xgboost as xgb

from ml4ray.models.streaming import StreamedRows


def bin_stream(rows: StreamedRows, sample: Any, options: Mapping[str, Any]) -> xgb.DMatrix:
    """Return the stream's rows in the bins of a sample, which all workers therefore share."""
    binned = xgb.QuantileDMatrix(
        _Shards(rows), ref=xgb.QuantileDMatrix(sample, **options), **options
    )
    binned.set_info(label=rows.y, weight=rows.weights)
    return binned


class _Shards(xgb.DataIter):
    def __init__(self, rows: StreamedRows) -> None:
        self._rows, self._matrices = rows, rows.features()
        super().__init__()

    def reset(self) -> None:
        self._matrices = self._rows.features()

    def next(self, input_data: Callable[..., None]) -> bool:
        if (matrix := next(self._matrices, None)) is not None:
            input_data(data=matrix)
        return matrix is not None
