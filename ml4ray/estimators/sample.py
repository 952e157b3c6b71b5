"""Rows with all that belongs to them, and copies that a user's code may write to."""

import math
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import _check_method_params


@dataclass(frozen=True)
class Sample:
    """Rows with their targets, and the arguments of `fit` and of each scorer, by its name.

    An argument that holds a value per row follows its rows.
    """

    X: Any
    y: Any
    params: dict[str, Any] = field(default_factory=dict)
    score_params: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.X.shape[0] if hasattr(self.X, "shape") else len(self.X)

    @property
    def size(self) -> int:
        """The number of values in X, or of rows if it does not say."""
        size = getattr(self.X, "size", None)
        if isinstance(size, int | np.integer):
            return int(size)
        return math.prod(getattr(self.X, "shape", [len(self)]))

    def take(self, rows: np.ndarray, columns: np.ndarray | None = None) -> Sample:
        """Select rows. `columns` are for a precomputed kernel."""
        X = _safe_indexing(self.X, rows)
        return Sample(
            X if columns is None else _safe_indexing(X, columns, axis=1),
            None if self.y is None else _safe_indexing(self.y, rows),
            _check_method_params(self.X, self.params, rows),
            {k: _check_method_params(self.X, own, rows) for k, own in self.score_params.items()},
        )

    def for_fit(self) -> tuple[Any, Any, dict[str, Any]]:
        """Return copies of X, y and the arguments of `fit`."""
        return self._copies(self.params)

    def for_scorer(self, name: str) -> tuple[Any, Any, dict[str, Any]]:
        """Return copies of X, y and one scorer's arguments."""
        return self._copies(self.score_params.get(name, {}))

    def _copies(self, params: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
        # Other lists than those of a value per row, such as callbacks, must stay the user's own.
        own = {
            name: value if isinstance(value, list) and len(value) != len(self) else writable(value)
            for name, value in params.items()
        }
        return writable(self.X), writable(self.y), own


def writable(values: Any) -> Any:
    """Copy an array, a frame or a list, so that code which works in place harms nothing."""
    if isinstance(values, np.ndarray):
        return values.copy(order="K")
    if isinstance(values, pd.DataFrame | pd.Series) or sparse.issparse(values):
        return values.copy()
    if isinstance(values, list):
        return list(values) if values and np.isscalar(values[0]) else deepcopy(values)
    return values
