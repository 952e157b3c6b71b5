"""Handing the parts of the columns that ml4ray's LightGBM adds back to their features."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ml4ray.explaining.shares import Shares
from ml4ray.models.lightgbm import LightGBM
from ml4ray.models.pairs import Pair, with_pairs

EVEN_BELOW = 0.25  # of a pair's typical distance from its usual value


class AddedColumns:
    """A model's pairs, such as a ratio of two features, and its means of the label."""

    def __init__(self, model: LightGBM, references: pd.DataFrame) -> None:
        own = model.preprocess(references, preprocess_stateful=False)
        self._features = dict(zip(own.columns, model.features, strict=True))  # by cleaned name
        paired = with_pairs(own, model.pairs).columns[own.shape[1] :]
        self._pairs = dict(zip(paired, model.pairs, strict=True))
        labelled = model.label_columns
        means = zip(labelled.terms, labelled.means, strict=True)
        # They are the booster's last columns.
        self._means = [term.names for term, values in means for _ in range(values.shape[1])]
        self._references = references

    def returned(
        self, shares: Shares, columns: Sequence[str], features: pd.DataFrame
    ) -> tuple[Shares, list[str]]:
        """Split the parts of the booster's `columns` until each belongs to one named feature."""
        first = len(columns) - len(self._means)
        parts = {name: shares.parts[:, :, at] for at, name in enumerate(columns[:first])}

        def give(name: str, part: np.ndarray) -> None:
            parts[name] = parts.get(name, 0) + part

        for at, names in enumerate(self._means, start=first):
            for name in names:
                give(name, shares.parts[:, :, at] / len(names))
        for name, pair in self._pairs.items():
            part, share = parts.pop(name), self._first_share(pair, features)[:, None]
            give(pair.columns[0], part * share)
            give(pair.columns[1], part * (1 - share))
        stacked = np.stack(list(parts.values()), axis=2)
        return Shares(shares.base, stacked), [self._features[name] for name in parts]

    def _first_share(self, pair: Pair, features: pd.DataFrame) -> np.ndarray:
        """Return how much of a pair's move from its usual value is due to its first feature.

        If the two features pull opposite ways, one share is negative. Where the move is small or
        undefined, the shares tend to a half.
        """
        names, join = [self._features[name] for name in pair.columns], getattr(np, pair.operation)
        (a, b), references = features[names].to_numpy(float).T, self._references[names]
        usual_a, usual_b = references.median().to_numpy(float)
        with np.errstate(all="ignore"):
            usual = join(usual_a, usual_b)
            typical = pd.Series(join(*references.to_numpy(float).T) - usual).abs().median()
            move = join(a, b) - usual
            lead = (join(a, usual_b) - join(usual_a, b)) / 2  # a's Shapley value less half the move
            share = 0.5 + lead * move / (move**2 + (EVEN_BELOW * typical) ** 2)
        return np.where(np.isfinite(share), share, 0.5).clip(-1, 2)
