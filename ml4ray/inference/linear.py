"""A linear model as arrays."""

from dataclasses import dataclass

import numpy as np

from ml4ray.inference.inputs import Lookup, Made
from ml4ray.inference.links import Link, linked

TAIL = 1e-7  # scikit-learn's: the least rank, and how near a value is to an end to count as one


@dataclass(frozen=True)
class LinearTerms:
    """Adds up numbers times their slopes, and a term for each category's level."""

    picked: np.ndarray
    fillers: np.ndarray  # for each picked feature's gaps
    slopes: np.ndarray  # a row per picked feature, and a column per output
    intercepts: np.ndarray
    levels: tuple[Lookup, ...]
    link: Link
    # By position among the picked, the quantiles of each skewed feature. It counts by its rank,
    # on the scale of a normal distribution.
    quantiles: dict[int, np.ndarray]

    def output(self, features: np.ndarray, made: Made) -> np.ndarray:
        values = features[self.picked]
        np.copyto(values, self.fillers[:, None], where=np.isnan(values))
        for row, quantiles in self.quantiles.items():
            values[row] = _normal_scores(values[row], quantiles)
        margins = values.T @ self.slopes + self.intercepts
        for lookup in self.levels:
            margins += lookup.of(features)
        return linked(margins, self.link)


def _normal_scores(values: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    from scipy.special import ndtri

    shares = np.linspace(0, 1, len(quantiles))
    # From both sides, so that a value which many quantiles share gets the middle of their ranks.
    rising = np.interp(values, quantiles, shares)
    ranks = (rising - np.interp(-values, -quantiles[::-1], -shares[::-1])) / 2
    ranks[values + TAIL > quantiles[-1]] = 1
    ranks[values - TAIL < quantiles[0]] = 0
    return ndtri(ranks.clip(TAIL, 1 - TAIL))
