"""The three libraries' boosters, fed from the matrix of features. Each call uses one thread."""

import hashlib
import pickle
import weakref
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ml4ray.inference.inputs import Inputs, Lookup, Made, level_numbers
from ml4ray.inference.lightgbm_library import Booster

SPARSE_CELLS = 50_000  # of one-hot columns, above which a sparse matrix is the quicker to build
FRAME_ROWS = 4000  # above which a frame is the quicker for CatBoost to read


@dataclass(frozen=True)
class LightGbmTrees:
    inputs: Inputs
    texts: tuple[str, ...]  # of one booster, or of one for each quantile

    @cached_property
    def _boosters(self) -> list[Booster]:
        return list(map(Booster, self.texts))

    def output(self, features: np.ndarray, made: Made) -> np.ndarray:
        columns = self.inputs.of(features)
        outputs = [booster.predict(columns) for booster in self._boosters]
        return np.hstack(outputs) if len(outputs) > 1 else outputs[0]


@dataclass(frozen=True)
class XgboostTrees:
    """Its columns are those of the one-hot categories, and then the picked features."""

    model: bytes
    picked: np.ndarray
    one_hot: tuple[Lookup, ...] = ()  # each level's column, or -1
    one_hot_width: int = 0
    sparse: bool = False  # whether it was trained with each zero as a missing value

    @cached_property
    def _held(self) -> list[Any]:
        """A booster that is still alive when Python unloads XGBoost prints an error."""
        held: list[Any] = []
        weakref.finalize(self, held.clear)  # which also runs at exit
        return held

    @property
    def booster(self) -> Any:
        if not self._held:
            import xgboost

            self._held.append(xgboost.Booster({"nthread": 1}, model_file=bytearray(self.model)))
        return self._held[0]

    @cached_property
    def _reads(self) -> bytes:
        return _digest(self.picked, self.one_hot, self.one_hot_width, self.sparse)

    def output(self, features: np.ndarray, made: Made) -> np.ndarray:
        if (matrix := made.get(self._reads)) is None:
            matrix = made[self._reads] = self._matrix(features)
        output = self.booster.inplace_predict(matrix, validate_features=False)
        return output.reshape(matrix.shape[0], -1)

    def _matrix(self, features: np.ndarray) -> Any:
        values = features[self.picked].T.astype(np.float32, order="C")
        if self.sparse:
            values[values == 0] = np.nan
        if not self.one_hot:
            return values
        rows, width = len(values), self.one_hot_width + values.shape[1]
        hot = np.array([lookup.of(features) for lookup in self.one_hot]).T
        if self.sparse and rows * self.one_hot_width > SPARSE_CELLS:
            from scipy.sparse import csr_array

            data = np.hstack([np.where(hot < 0, np.float32("nan"), np.float32(1)), values])
            places = np.empty(data.shape, np.int32)
            places[:, : hot.shape[1]] = np.maximum(hot, 0)
            places[:, hot.shape[1] :] = np.arange(self.one_hot_width, width)
            starts = np.arange(rows + 1, dtype=np.int32) * data.shape[1]
            return csr_array((data.ravel(), places.ravel(), starts), (rows, width))
        # The spare last column takes the levels that have none.
        matrix = np.full((rows, width + 1), np.nan if self.sparse else 0, np.float32)
        matrix[np.arange(rows)[:, None], hot] = 1
        matrix[:, self.one_hot_width : width] = values
        return matrix[:, :width]


@dataclass(frozen=True)
class CatBoostTrees:
    model: Any
    classifies: bool
    numbers: np.ndarray
    categories: tuple[Lookup, ...]  # each level as the model spells it
    names: tuple[list[str], list[str]]  # of the numbers and of the categories

    @cached_property
    def _reads(self) -> bytes:
        levels = [(at, b" ".join(spelt)) for at, spelt in self.categories]
        return _digest(self.numbers, levels, repr(self.names))

    def output(self, features: np.ndarray, made: Made) -> np.ndarray:
        if (pool := made.get(self._reads)) is None:
            pool = made[self._reads] = self._pool(features)
        if not self.classifies:
            return self.model.predict(pool, thread_count=1).reshape(features.shape[1], -1)
        proba = self.model.predict_proba(pool, thread_count=1)
        return proba[:, 1:] if proba.shape[1] == 2 else proba

    def _pool(self, features: np.ndarray) -> Any:
        from catboost import FeaturesData, Pool

        numbers = features[self.numbers].astype(np.float32).T
        levels = sum(len(each.values) for each in self.categories)
        if features.shape[1] > max(FRAME_ROWS, levels):
            # CatBoost hashes each level of a frame once, and each cell of an array.
            frame = pd.DataFrame(numbers, columns=self.names[0], copy=False)
            for name, (at, spelt) in zip(self.names[1], self.categories, strict=True):
                frame[name] = pd.Categorical.from_codes(level_numbers(features[at]), spelt)
            return Pool(frame, cat_features=self.names[1], thread_count=1)
        cells = np.array([each.of(features) for each in self.categories], object).T
        blocks = numbers if len(self.numbers) else None, cells if self.categories else None
        return Pool(FeaturesData(*blocks, *(each or None for each in self.names)), thread_count=1)


def _digest(*parts: Any) -> bytes:
    return hashlib.sha256(pickle.dumps(parts)).digest()
