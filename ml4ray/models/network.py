"""A short neural network after RealMLP (arXiv 2407.04491), which errs elsewhere than trees do."""

import copy
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax

from ml4ray.models.basis import Basis
from ml4ray.models.label_columns import LabelColumns, fit_label_columns
from ml4ray.models.losses import LossFamily
from ml4ray.models.perceptron import Examples, Perceptron, Schedule
from ml4ray.scoring.metrics import root_mean_squared_error

DEFAULTS = {
    "width": 128,
    "layers": 2,
    "ramps": 12,
    "learning_rate": 0.006,
    "weight_decay": 1.0,
    "dropout": 0.15,
    "epochs": 10,
    "min_steps": 1500,
}
MAX_CELLS = 100_000_000  # of the training matrix; a larger table is sampled
CHUNK_ROWS = 20_000
MAX_LOG = 15  # of a prediction over the label's mean


class Network(LossFamily):
    """A perceptron over ramps of the numbers, one-hot levels, and target means of many levels."""

    ag_key = "ML4RAY_MLP"
    ag_name = "MLP"
    seed_name = "seed"
    stops_on_time = True
    better_bagged = True
    shapes_preprocessing = ("ramps",)
    label_columns: LabelColumns
    basis: Basis
    middle: np.ndarray
    unit: tuple[float, float]  # of a numeric label: its mean and its spread

    def _set_default_params(self) -> None:
        for name, value in DEFAULTS.items():
            self._set_default_param_value(name, value)

    def _fit(
        self,
        X: pd.DataFrame,
        y: pd.Series,
        X_val: pd.DataFrame | None = None,
        y_val: pd.Series | None = None,
        time_limit: float | None = None,
        sample_weight: np.ndarray | None = None,
        sample_weight_val: np.ndarray | None = None,
        **kwargs: Any,
    ) -> None:
        stopper, params = self.start_stopper(len(X), time_limit), self._get_model_params()
        end = time.monotonic() + (math.inf if time_limit is None else time_limit)
        matrix, step = self.cached(
            ("matrix", self.balanced), lambda: self._encode(X, y, sample_weight)
        )
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        weights = (weights / weights.mean())[::step, None].astype(np.float32)
        target, bias = self._target(y.to_numpy()[::step], weights)
        # Folds must start apart, or their mean would keep the noise of one start.
        rng = np.random.default_rng([params["seed"], int(np.sum(X.index[:100]))])
        sizes = [matrix.shape[1], *[params["width"]] * params["layers"], target.shape[1]]
        self.model = Perceptron(sizes, bias, rng)

        batch = 256 if len(matrix) > 8000 else 128 if len(matrix) > 2000 else 64
        epochs = max(params["epochs"], params["min_steps"] // max(1, len(matrix) // batch))
        rule = params["learning_rate"], params["weight_decay"], params["dropout"]
        schedule = wanted = Schedule(epochs, batch, *rule)
        rows = Examples(matrix, target, weights, self._gradient)
        if time_limit is not None:
            # Cut off at a high rate, it would be far worse than at the end of a shorter schedule.
            seconds = copy.deepcopy(self.model).epoch_seconds(rows, schedule)
            affordable = max(1, int((end - time.monotonic()) / seconds))
            schedule = replace(schedule, epochs=min(epochs, affordable))
        val = None if X_val is None else list(self._matrices(self.preprocess(X_val)))
        best = self.model.values.copy()
        for done, _ in enumerate(self.model.train(rows, schedule, rng), start=1):
            loss = self._val_loss(y_val, self._output(val), sample_weight_val) if val else None
            stop = stopper.stop_after(loss)
            if stopper.rounds == done:
                best = self.model.values.copy()
            if stop or done == params.get("last_epoch"):
                break
        self.model.values = best
        if schedule != wanted:
            stopper.ending = "clock"
        # A refit follows this very schedule, which the clock may have shortened.
        self.params_trained |= {"epochs": schedule.epochs, "min_steps": 0}
        self.params_trained["last_epoch"] = stopper.rounds

    def _encode(
        self, X: pd.DataFrame, y: pd.Series, weights: np.ndarray | None
    ) -> tuple[np.ndarray, int]:
        """Learn the encoding. Return the matrix of every `step`-th training row, and that step."""
        X = self.preprocess(X, preprocess_stateful=False, keep=False)
        self.label_columns, X = fit_label_columns(
            X, y, weights, self.num_classes, target_means=True
        )
        self.basis = Basis.of(X, self.params["ramps"])
        step = 1 + len(X) * self.basis(X.iloc[:1]).size // MAX_CELLS
        matrix = self.basis(X.iloc[::step])
        self.middle = matrix.mean(axis=0)
        matrix -= self.middle
        return matrix, step

    def _target(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what the outputs should be, and the bias at which they are the best constant."""
        many = self.problem_type == "multiclass"
        target = (y[:, None] == np.arange(self.num_classes) if many else y[:, None]).astype(
            np.float32
        )
        mean = (target * weights).sum(axis=0) / weights.sum()
        if self.loss and self.loss.power:
            self.unit = 0, 1
            return target, 0 * mean
        if not self.num_classes:
            # The label may be in any units, if the run does not standardise it.
            self.unit = float(mean[0]), float(target.std() or 1)
            target, levels = (target - mean) / self.unit[1], self._levels
            if levels is None:
                return target, 0 * mean
            return target.repeat(len(levels), axis=1), np.quantile(target, levels)
        mean = np.clip(mean, 1e-6, 1 - 1e-6)
        return target, np.log(mean) if many else logit(mean)

    @property
    def _levels(self) -> np.ndarray | None:
        """The quantiles that the outputs learn. Absolute errors are lowest at the median."""
        loss = self.loss
        if loss is None or loss.is_relative:
            return None
        return np.array(loss.levels or [0.5], np.float32)

    def _link(self, output: np.ndarray) -> np.ndarray:
        if self.problem_type in ("binary", "multiclass"):
            return expit(output) if self.problem_type == "binary" else softmax(output, axis=1)
        return np.exp(output.clip(-MAX_LOG, MAX_LOG)) if self.loss and self.loss.power else output

    def _gradient(self, output: np.ndarray, target: np.ndarray) -> np.ndarray:
        if (levels := self._levels) is not None:
            return (output > target) - levels
        mean, loss = self._link(output), self.loss
        return (mean - target) * mean ** (1 - loss.power) if loss and loss.power else mean - target

    def _val_loss(self, y: pd.Series, output: np.ndarray, weights: np.ndarray | None) -> float:
        if self.loss is None:
            return self.stopping_loss(y, output, weights)
        if self.loss.kind == "log":  # the label is a logarithm already
            return root_mean_squared_error(y.to_numpy(), output, weights)
        return self.loss(y.to_numpy(), output, weights)

    def _preprocess(self, X: pd.DataFrame, **kwargs: Any) -> pd.DataFrame:
        return self.label_columns(X)

    def _matrices(self, X: pd.DataFrame) -> Iterator[np.ndarray]:
        for at in range(0, len(X), CHUNK_ROWS):
            yield self.basis(X.iloc[at : at + CHUNK_ROWS]) - self.middle

    def _output(self, matrices: Iterable[np.ndarray]) -> np.ndarray:
        output = self._link(np.vstack(list(map(self.model.output, matrices))))
        if self.problem_type in ("regression", "quantile"):
            output = self.unit[0] + self.unit[1] * output.astype(float)
        return output if self.problem_type in ("multiclass", "quantile") else output[:, 0]

    def _predict_proba(self, X: pd.DataFrame, **kwargs: Any) -> np.ndarray:
        return self._output(self._matrices(self.preprocess(X, **kwargs)))
