"""A decision rule as a run stores it: how probabilities become classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ml4ray.scoring.costs import Amounts, Costs, expected_costs

LEAST_PROBABILITY = 1e-12


@dataclass(frozen=True)
class Rule:
    """Flags rows above a cut. Without one, it adjusts the probabilities and takes the best class.

    The best class is the cheapest if there are costs, and otherwise the likeliest.
    """

    cut: float | None = None
    slope: float = 1  # of the log probabilities
    offsets: Sequence[float] | None = None  # added to them, one for each class
    costs: Costs | None = None

    def decide(self, output: np.ndarray, amounts: Amounts) -> np.ndarray:
        """Return class codes, for class 1's probabilities or for a column per class."""
        if self.cut is not None:
            return (output > self.cut).astype(int)
        logits = self.slope * log_probabilities(output) + np.asarray(self.offsets or 0)
        if self.costs is None:
            return logits.argmax(axis=1)
        # They need not sum to one: a row's decisions are only compared with each other.
        proba = np.exp(logits - logits.max(axis=1, keepdims=True))
        return expected_costs(self.costs, proba, amounts).argmin(axis=1)


def log_probabilities(output: np.ndarray) -> np.ndarray:
    """Return a column per class, for class 1's probabilities or for a column per class."""
    proba = np.column_stack([1 - output, output]) if output.ndim == 1 else output
    return np.log(np.maximum(proba, LEAST_PROBABILITY, dtype=float))
