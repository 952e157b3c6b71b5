"""An output as a base plus a part for each column, and how it passes through a curve."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import softmax

NODES = 24  # of the integral along the line from the base to a row
Curve = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Shares:
    """`base` has a value per output, and `parts` has the axes row, output and column."""

    base: np.ndarray
    parts: np.ndarray

    @property
    def total(self) -> np.ndarray:
        return self.base + self.parts.sum(axis=2)

    def __add__(self, other: Shares) -> Shares:
        return Shares(self.base + other.base, self.parts + other.parts)

    def __mul__(self, weight: float) -> Shares:
        return Shares(self.base * weight, self.parts * weight)

    def regrouped(self, weights: sparse.csr_array) -> Shares:
        """Hand each part to new columns. `weights` has a row per part, which sums to 1."""
        rows, outputs, columns = self.parts.shape
        parts = self.parts.reshape(-1, columns) @ weights
        return Shares(self.base, parts.reshape(rows, outputs, -1))

    def through(self, curve: Curve) -> Shares:
        """Apply a curve to each output, scaling its parts by the slope from the base to the row."""
        base, moved = curve(self.base), self.parts.sum(axis=2)
        # Parts that cancel out still need a slope.
        least = 1e-7 * (np.abs(self.base) + np.abs(self.parts).sum(axis=2)) + 1e-300
        moved = np.where(np.abs(moved) < least, least, moved)
        slopes = (curve(self.base + moved) - base) / moved
        return Shares(base, self.parts * slopes[:, :, None])

    def through_softmax(self) -> Shares:
        """Turn scores into probabilities, by the mean gradient from the base to the row.

        A column that raises one class's score thereby lowers the other classes' probabilities.
        """
        moved = self.parts.sum(axis=2)
        nodes, weights = np.polynomial.legendre.leggauss(NODES)
        # Its axes are row, node and class.
        along = softmax(self.base + (nodes[:, None] + 1) / 2 * moved[:, None], axis=2)
        weighted = (along * weights[:, None] / 2).transpose(0, 2, 1)
        parts = weighted.sum(axis=2, keepdims=True) * self.parts - weighted @ (along @ self.parts)
        return Shares(softmax(self.base), parts).adding_up_to(softmax(self.total, axis=1))

    def adding_up_to(self, total: np.ndarray) -> Shares:
        """Spread what the sum lacks over the parts, by their size. A part of 0 stays 0."""
        sizes = np.abs(self.parts)
        whole = sizes.sum(axis=2)
        gaps = np.divide(total - self.total, whole, out=np.zeros_like(whole), where=whole > 0)
        return Shares(self.base, self.parts + sizes * gaps[:, :, None])
