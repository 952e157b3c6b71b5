"""What a run keeps of its training rows, for new rows to be compared with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ml4ray.data.dataset import Rows
from ml4ray.data.target import Target
from ml4ray.review.drift import histograms


@dataclass(frozen=True)
class TrainingSummary:
    """The contents of training_summary.json."""

    constant: float | list[float]  # the best output that ignores the features
    histograms: dict[str, dict[str, Any]]  # by column, the label's first
    left_out: int  # columns of a wide table that have none

    @classmethod
    def of(
        cls, rows: Rows, target: Target, constant: np.ndarray, names: Sequence[str]
    ) -> TrainingSummary:
        """Summarise the rows. `names` are the columns to watch, the most important first.

        New rows each count once, so any weights should only undo how these rows were sampled.
        """
        kept = histograms(rows, target, names)
        return cls(np.asarray(constant).tolist(), kept, len(names) + 1 - len(kept))
