"""How large a fit on a large table is. This follows from the table and the config alone."""

import math
from typing import NamedTuple

from ml4ray.config.specs import Spec
from ml4ray.data.target import Target

FRAME_BYTES = 16  # for each cell, of a family that takes its rows as one frame
# For each row, beside its bins: its label, weight and place, and for each class a score and slopes.
ROW_BYTES, CLASS_BYTES = 40, 24


class FitSize(NamedTuple):
    streams: bool  # whether it bins the shards one by one
    rows: int  # that it trains on
    workers: int
    memory: float  # bytes of each worker

    @classmethod
    def of(cls, spec: Spec, rows: int, columns: int, target: Target, gigabytes: float) -> FitSize:
        """Size a fit of which one node holds at most so many `gigabytes`."""
        outputs = len(target.classes if target.task == "multiclass" else target.quantiles) or 1
        binned = getattr(spec.model_class(), "binned_bytes", None)
        each = columns * (binned or FRAME_BYTES) + ROW_BYTES + CLASS_BYTES * outputs
        most = max(1, int(gigabytes * 1e9 / each))
        if not binned:
            return cls(False, min(rows, most), 1, min(rows, most) * each)
        workers = math.ceil(rows / most)
        return cls(True, rows, workers, rows * each / workers)
