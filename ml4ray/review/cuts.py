"""What a binary model's decisions would be at each cut."""

from dataclasses import dataclass

import numpy as np

from ml4ray.data.dataset import Rows
from ml4ray.scoring.costs import Costs, paid_costs

POINTS = 120


@dataclass(frozen=True)
class Cuts:
    """Falling cuts, at each of which the rows with at least that probability are flagged."""

    rows: Rows
    cuts: np.ndarray
    order: np.ndarray  # of the rows, the likeliest first
    last: np.ndarray  # for each cut, the place in that order of its last flagged row

    @classmethod
    def of(cls, rows: Rows, proba: np.ndarray) -> Cuts:
        order = np.argsort(-proba, kind="stable")
        order = order[rows.weights_or_ones[order] > 0]
        falling, count = proba[order], len(order)
        # Even steps would skip the few likeliest rows, which matter most where a class is rare.
        places = np.append(np.geomspace(1, count, POINTS), np.linspace(1, count, POINTS))
        cuts = np.unique(falling[places.round().astype(int) - 1])[::-1]
        return cls(rows, cuts, order, np.searchsorted(-falling, -cuts, "right") - 1)

    @property
    def flagged(self) -> np.ndarray:
        return self._share(np.ones(len(self.rows)))

    @property
    def precision(self) -> np.ndarray:
        return self._share(self.rows.y) / self.flagged

    @property
    def recall(self) -> np.ndarray:
        hits = self._share(self.rows.y)
        return hits / (hits[-1] or 1)

    @property
    def lift(self) -> np.ndarray:
        """How many times commoner the positive class is in the flagged rows than in all."""
        return self.recall / self.flagged

    def cost(self, costs: Costs) -> np.ndarray:
        """Return the cost per row at each cut."""
        passed, flagged = paid_costs(costs, self.rows.y, self.rows.amounts).T
        return self._share(passed)[-1] + self._share(flagged - passed)

    def _share(self, values: np.ndarray) -> np.ndarray:
        """Return the flagged rows' sum of the values, over the weight of all rows."""
        weights = self.rows.weights_or_ones
        return np.cumsum((weights * values)[self.order])[self.last] / weights.sum()
