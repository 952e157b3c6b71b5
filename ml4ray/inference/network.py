"""The network of the MLP family as arrays, with its `Basis` worked out for all columns at once."""

from dataclasses import dataclass

import numpy as np

from ml4ray.inference.inputs import Inputs, Made, level_numbers
from ml4ray.inference.links import Link, linked
from ml4ray.models.basis import SOFT_LIMIT


@dataclass(frozen=True)
class Layers:
    """The first layer reads scaled numbers, ramps, flags of gaps and one-hot levels, in order."""

    inputs: Inputs
    numbers: np.ndarray  # among the inputs
    medians: np.ndarray
    spreads: np.ndarray
    ramps: tuple[np.ndarray, np.ndarray, np.ndarray]  # each one's number, its start and its length
    gaps: np.ndarray  # among the numbers
    levels: tuple[np.ndarray, np.ndarray]  # each one's input, and its number
    middle: np.ndarray
    weights: tuple[np.ndarray, ...]  # a scale per column, then each layer's matrix and bias
    link: Link
    largest_margin: float
    unit: tuple[float, float]

    def output(self, features: np.ndarray, made: Made) -> np.ndarray:
        scales, *layers = self.weights
        values = (self._basis(self.inputs.of(features).T) - self.middle) * scales
        for matrix, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
            values = np.maximum(values @ matrix + bias, 0)
        margins = (values @ layers[-2] + layers[-1]).clip(-self.largest_margin, self.largest_margin)
        return self.unit[0] + self.unit[1] * linked(margins, self.link).astype(float)

    def _basis(self, inputs: np.ndarray) -> np.ndarray:
        (ramped, starts, lengths), (categories, wanted) = self.ramps, self.levels
        missing = np.isnan(values := inputs[:, self.numbers])
        values = np.where(missing, self.medians, values)
        scaled = (values - self.medians) / self.spreads
        blocks = [
            scaled / np.hypot(1, scaled / SOFT_LIMIT),
            ((values[:, ramped] - starts) / lengths).clip(0, 1),
            missing[:, self.gaps],
            level_numbers(inputs[:, categories]) == wanted,
        ]
        return np.hstack(blocks, dtype=np.float32)
