"""The regression losses that a model can train on in place of squared error."""

import re
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy.special import xlogy

from ml4ray.errors import InputError
from ml4ray.features.units import SAME, Unit, rounded

Kind = Literal["absolute", "log", "poisson", "tweedie", "gamma", "pinball"]
_POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
_DEVIANCE = re.compile(r"(?:mean_)?(poisson|gamma|tweedie)(?:_deviance)?(?:_(\d(?:\.\d+)?))?")


@dataclass(frozen=True)
class Loss:
    """A metric that is a mean over rows. "log" is the squared error of log(1 + label)."""

    kind: Kind
    power: float = 0  # of a deviance: the variance grows with this power of the mean
    levels: tuple[float, ...] = ()  # of the pinball loss
    label_unit: Unit = SAME  # in which a model is given the label
    own_unit: Unit = SAME  # in which it trains, after any logarithm

    @property
    def is_relative(self) -> bool:
        """Whether an error counts for more where the label is near zero."""
        return bool(self.power) or self.kind == "log"

    def of_rows(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Return each row's loss. `predicted` may have a further axis in front, for models."""
        if self.kind == "pinball":
            errors = y[:, None] - predicted
            return (errors * (np.array(self.levels) - (errors < 0))).mean(axis=-1)
        if self.kind == "absolute":
            return np.abs(y - predicted)
        if self.kind == "log":
            return (np.log1p(y) - np.log1p(predicted)) ** 2
        ratio = y / predicted
        if self.kind == "poisson":
            return 2 * (xlogy(y, ratio) - y + predicted)
        if self.kind == "gamma":
            return 2 * (ratio - np.log(ratio) - 1)
        low, high = 1 - self.power, 2 - self.power
        return 2 * predicted**high * (ratio**high / (low * high) - ratio / low + 1 / high)

    def __call__(
        self,
        y: np.ndarray,
        predicted: np.ndarray,
        sample_weight: np.ndarray | None = None,
        quantile_levels: object = None,  # AutoGluon passes them, and they are `levels`
    ) -> float:
        """Return the mean loss. One number per row stands for each of the levels."""
        y, predicted = np.asarray(y, dtype=float), np.asarray(predicted, dtype=float)
        if self.power and (y.min() < 0 or (self.kind == "gamma" and y.min() == 0)):
            raise ValueError(f"it takes no {'negative labels' if y.min() else 'labels of 0'}")
        if self.power and predicted.min() <= 0:
            raise ValueError("it takes only predictions above 0")
        predicted = predicted.reshape(len(y), -1) if self.levels else predicted
        return float(np.average(self.of_rows(y, predicted), weights=sample_weight))

    def scaled(self, y: np.ndarray, label_unit: Unit) -> Self:
        """Choose the unit to train in, from labels in the user's own."""
        if self.kind == "log":
            own = Unit(float(np.log1p(y).mean()), float(np.log1p(y).std() or 1))
        else:
            # Around a mean of 1, a log link starts as the best constant.
            own = Unit(0, float(y.mean())) if self.power else label_unit
        return replace(self, label_unit=label_unit, own_unit=own)

    def encode(self, labels: np.ndarray) -> np.ndarray:
        """Return what to train on, for the labels that a model is given."""
        if self.own_unit == self.label_unit:
            return labels
        # The metric's floor is for predictions. A label of 0 stays 0.
        y = np.maximum(replace(self.label_unit, floor=0).restore(labels), 0)
        return rounded(self.own_unit.standardise(np.log1p(y) if self.kind == "log" else y))

    def decode(self, output: np.ndarray) -> np.ndarray:
        """Undo `encode`, and put each row's quantiles in order, which never raises their loss."""
        if self.levels:
            return np.sort(output.reshape(len(output), -1), axis=1)
        if self.own_unit == self.label_unit:
            return output
        y = self.own_unit.restore(output)
        return self.label_unit.standardise(np.expm1(y) if self.kind == "log" else y)


def deviance(name: str) -> tuple[str, Loss] | None:
    """Return the full name and the loss of a deviance, such as `poisson` or `tweedie_1.2`."""
    if not (match := _DEVIANCE.fullmatch(name)):
        return None
    kind: Kind = match[1]  # type: ignore[assignment]
    power = float(match[2] or _POWERS[kind])
    if match[2] and not (kind == "tweedie" and 1 < power < 2):
        raise InputError(
            f"eval_metric is {name!r}, but only the Tweedie deviance takes a power, between 1 "
            "(poisson_deviance) and 2 (gamma_deviance)."
        )
    return f"{kind}_deviance" + (f"_{power:g}" if match[2] else ""), Loss(kind, power)
