"""Fitting a family that writes `train` and `output`, and knows nothing of AutoGluon."""

import inspect
from typing import Any

import numpy as np
import pandas as pd

from ml4ray.models.encoding import NumericFamily

UNSEEN_CLASS = 1e-6  # the probability of a class that a fold's training rows lack


class PlainFamily(NumericFamily):
    """Gives `train` plain rows and labels, and puts what `output` returns in AutoGluon's form."""

    pads_classes = False
    _is_trained = False
    _seen: np.ndarray  # the classes of the training rows, which `train` gets renumbered from 0

    def _preprocess(self, X: pd.DataFrame, is_train: bool = False, **kwargs: Any) -> Any:
        if self.frame:
            return X.reset_index(drop=True)
        matrix = super()._preprocess(X, is_train, **kwargs)
        numbers = matrix[:, : len(self._medians)]
        if is_train:
            spread = numbers.std(axis=0)
            self._means, self._spreads = numbers.mean(axis=0), np.where(spread > 0, spread, 1)
        numbers -= self._means
        numbers /= self._spreads
        return matrix

    def _rows(self, X: pd.DataFrame, **kwargs: Any) -> Any:
        """Return rows that the user's code may change. A trial's are cached for the next one."""
        rows = self.preprocess(X, **kwargs)
        return rows.copy() if self.trial else rows

    def _fit(
        self,
        X: pd.DataFrame,
        y: pd.Series,
        X_val: pd.DataFrame | None = None,
        y_val: pd.Series | None = None,
        sample_weight: np.ndarray | None = None,
        num_cpus: int = 1,
        **kwargs: Any,
    ) -> None:
        rows, labels = self._rows(X, is_train=True), y.to_numpy(copy=True)
        self._is_trained = True
        if self.num_classes:
            self._seen, labels = np.unique(labels, return_inverse=True)
            if len(self._seen) == 1:
                return
        asked = inspect.signature(self.train).parameters
        weights = None if sample_weight is None else np.array(sample_weight)
        validation = None
        if "validation" in asked and X_val is not None and y_val is not None:
            validation = self._validation(X_val, y_val)
        extras = {"sample_weight": weights, "validation": validation, "threads": num_cpus}
        ours = {name: value for name, value in vars(self).items() if name != "model"}
        self.train(rows, labels, **{name: extras[name] for name in extras if name in asked})
        if taken := [name for name, value in ours.items() if vars(self).get(name) is not value]:
            raise ValueError(f"`train` sets self.{taken[0]}, which Family uses. Rename it.")

    def _validation(self, X: pd.DataFrame, y: pd.Series) -> tuple[Any, np.ndarray]:
        rows, labels = self._rows(X), y.to_numpy(copy=True)
        if not self.num_classes:
            return rows, labels
        known = np.isin(labels, self._seen)
        return rows[known], np.searchsorted(self._seen, labels[known])

    def _predict_proba(self, X: pd.DataFrame, **kwargs: Any) -> np.ndarray:
        if not self.num_classes:
            return self._checked(self.output(self._rows(X, **kwargs)), len(X), 1)[:, 0]
        seen, found = len(self._seen), np.ones((len(X), 1))
        if seen > 1:
            found = np.asarray(self.output(self._rows(X, **kwargs)), float)
            if seen == 2 and found.ndim == 1:
                found = np.column_stack([1 - found, found])
        proba = np.full((len(X), self.num_classes), UNSEEN_CLASS)
        proba[:, self._seen] = self._checked(found, len(X), seen)
        proba /= proba.sum(axis=1, keepdims=True)
        return proba[:, 1] if self.problem_type == "binary" else proba

    def _checked(self, output: Any, rows: int, columns: int) -> np.ndarray:
        values = np.asarray(output, float)
        table = values[:, None] if values.ndim == 1 else values
        if table.shape != (rows, columns):
            raise ValueError(f"It predicted the shape {values.shape}, not {(rows, columns)}.")
        if not np.isfinite(table).all():
            raise ValueError("It predicted values that are missing or infinite.")
        if self.num_classes and (table < -1e-9).any():
            raise ValueError("It predicted negative probabilities.")
        return table.clip(0) if self.num_classes else table

    def is_fit(self) -> bool:
        return self._is_trained  # AutoGluon's own test is that `self.model` is set
