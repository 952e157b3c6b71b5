"""A small multilayer perceptron on NumPy, trained with AdamW.

scikit-learn's has no dropout, schedule or scale per input, which are what make one worth its time
beside boosters, and PyTorch would add gigabytes to every node.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

Gradient = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of the loss, from outputs and targets
SCALE_RATE = 6  # of the inputs' scales, over that of the other parameters
WARM_UP = 0.1  # of the steps
NOISE_ROWS = 4096  # of the dropout masks, which are drawn once
TIMED_STEPS = 10
MOMENTUM, SQUARES_MOMENTUM = 0.9, 0.95


class Examples(NamedTuple):
    """Training rows. Each array has a row per example."""

    X: np.ndarray
    target: np.ndarray
    weights: np.ndarray
    gradient: Gradient


@dataclass(frozen=True)
class Schedule:
    """How a perceptron is trained. The rate rises, then falls to zero at the last epoch."""

    epochs: int
    batch: int
    rate: float
    weight_decay: float
    dropout: float


class Perceptron:
    """A scale per input, then layers of rectified units. All parameters are views of one vector."""

    def __init__(self, sizes: list[int], bias: np.ndarray, rng: np.random.Generator) -> None:
        self._shapes = [(sizes[0],), *(s for a, b in pairwise(sizes) for s in ((a, b), (b,)))]
        self.values = np.zeros(sum(int(np.prod(shape)) for shape in self._shapes), np.float32)
        scales, *layers = self.views(self.values)
        scales[:], layers[-1][:] = 1, bias
        for matrix in layers[::2]:
            matrix[:] = rng.normal(size=matrix.shape) / np.sqrt(len(matrix) or 1)
        layers[-2] *= 0.1  # so that it starts as the constant

    def output(self, X: np.ndarray) -> np.ndarray:
        return _forward(self.views(self.values), X, [])[0]

    def epoch_seconds(self, examples: Examples, schedule: Schedule) -> float:
        """Time an epoch from its first few steps, which change the parameters."""
        (X, target, weights, gradient), few = examples, slice(TIMED_STEPS * schedule.batch)
        some = Examples(X[few], target[few], weights[few], gradient)
        epochs = self.train(some, replace(schedule, epochs=2), np.random.default_rng(0))
        next(epochs)  # which also sets the training up
        begun = time.monotonic()
        next(epochs)
        return (time.monotonic() - begun) * len(X) / len(some.X)

    def train(
        self, examples: Examples, schedule: Schedule, rng: np.random.Generator
    ) -> Iterator[None]:
        """Train, and yield after each epoch."""
        X, target, weights, loss_gradient = examples
        gradient, mean, square, speed, decay = np.zeros((5, len(self.values)), np.float32)
        parameters, gradients = self.views(self.values), self.views(gradient)
        speed[:], speed[: X.shape[1]] = 1, SCALE_RATE
        for matrix in self.views(decay)[1::2]:
            matrix[:] = schedule.weight_decay
        batch, hidden = min(schedule.batch, len(X)), len(parameters) // 2 - 1
        kept = rng.random((NOISE_ROWS + batch, len(parameters[2]))) >= schedule.dropout
        noise, steps = (kept / (1 - schedule.dropout)).astype(np.float32), len(X) // batch
        for epoch in range(schedule.epochs):
            batches = rng.permutation(len(X))[: steps * batch].reshape(steps, batch)
            starts = rng.integers(NOISE_ROWS, size=(steps, hidden))
            for step, rows in enumerate(batches):
                inputs, masks = X[rows], [noise[start : start + batch] for start in starts[step]]
                output, activations, slopes = _forward(parameters, inputs, masks)
                error = loss_gradient(output, target[rows]) * weights[rows] / np.float32(batch)
                for layer in range(hidden, -1, -1):
                    np.matmul(activations[layer].T, error, out=gradients[2 * layer + 1])
                    gradients[2 * layer + 2][:] = error.sum(axis=0)
                    error = error @ parameters[2 * layer + 1].T
                    error *= slopes[layer - 1] if layer else inputs
                gradients[0][:] = error.sum(axis=0)

                done = (epoch * steps + step + 1) / (schedule.epochs * steps + 1)
                rate = schedule.rate * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
                # The tiny terms keep idle units' moments above the floats that are slow to compute.
                mean += (1 - MOMENTUM) * (gradient - mean) + 1e-20
                square += (1 - SQUARES_MOMENTUM) * (gradient * gradient - square) + 1e-18
                self.values -= rate * (speed * mean / np.sqrt(square) + decay * self.values)
            yield

    def views(self, vector: np.ndarray) -> list[np.ndarray]:
        ends = np.cumsum([np.prod(shape) for shape in self._shapes])[:-1]
        return [
            part.reshape(s) for part, s in zip(np.split(vector, ends), self._shapes, strict=True)
        ]


def _forward(
    parameters: list[np.ndarray], X: np.ndarray, masks: list[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
    """Return the output, each layer's input, and each hidden unit's slope."""
    activations, slopes = [X * parameters[0]], []
    for layer, (matrix, bias) in enumerate(
        zip(parameters[1:-2:2], parameters[2:-2:2], strict=True)
    ):
        summed = activations[-1] @ matrix + bias
        slopes.append((summed > 0) * masks[layer] if masks else summed > 0)
        activations.append(summed * slopes[-1])
    return activations[-1] @ parameters[-2] + parameters[-1], activations, slopes
