"""A numeric matrix with readable column names, for the glass-box models."""

from typing import Any

import numpy as np
import pandas as pd

from ml4ray.features.units import Units
from ml4ray.models.family import Family

MAX_LEVELS = 100


class NumericFamily(Family):
    """Fills missing numbers with the median, and gives each common category a 0/1 column."""

    _medians: pd.Series
    _levels: dict[str, pd.Index]

    def _preprocess(self, X: pd.DataFrame, is_train: bool = False, **kwargs: Any) -> np.ndarray:
        if is_train:
            self._medians = X.select_dtypes(exclude="category").median().fillna(0)
            counts = {name: X[name].value_counts() for name in X.select_dtypes("category")}
            self._levels = {name: n.index[n > 0][:MAX_LEVELS] for name, n in counts.items()}
        blocks = [X[self._medians.index].fillna(self._medians).to_numpy("float64")]
        for name, levels in self._levels.items():
            codes = pd.Categorical(X[name], categories=list(levels)).codes
            blocks.append(codes[:, None] == np.arange(len(levels)))
        return np.hstack(blocks)

    @property
    def encoding(self) -> tuple[pd.Series, dict[str, pd.Index]]:
        """Each number's filler, and the levels of each category that get a column."""
        return self._medians, self._levels

    def matrix_columns(self, units: Units) -> pd.DataFrame:
        """Describe each column of the matrix: its feature, and its level or its filler."""
        medians = self._medians.items()
        numbers = [(name, None, float(units.of(name).restore(m))) for name, m in medians]
        levels = [(name, level, None) for name, found in self._levels.items() for level in found]
        return pd.DataFrame(numbers + levels, columns=["feature", "level", "value_if_missing"])
