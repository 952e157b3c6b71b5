"""Logistic regression on weight-of-evidence bins, read as a table of points."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from ml4ray.features.units import SAME, Unit, Units
from ml4ray.models.family import Family

MAX_BINS = 6
MIN_BIN_SHARE = 0.05
MIN_LEVEL_SHARE = 0.02
# 600 points are odds of 50 to 1 against the positive class, and 20 more double them.
BASE_POINTS, BASE_ODDS, POINTS_TO_DOUBLE = 600, 50, 20


@dataclass
class Bins:
    """One feature's bins: ranges between `cuts`, or `levels` and 'other'; then 'missing'."""

    cuts: np.ndarray | None
    levels: list[Any]
    evidence: np.ndarray
    rows: np.ndarray

    @classmethod
    def learn(cls, values: pd.Series, y: np.ndarray, weights: np.ndarray) -> Bins:
        bins = cls(None, [], np.empty(0), np.empty(0))
        known = values.notna().to_numpy()
        if values.dtype == "category":
            counts = values.value_counts()
            bins.levels = list(counts.index[counts >= MIN_LEVEL_SHARE * len(values)])
        elif known.any():
            tree = DecisionTreeClassifier(
                max_leaf_nodes=MAX_BINS, min_samples_leaf=MIN_BIN_SHARE, random_state=0
            ).fit(values[known].to_frame(), y[known], weights[known])
            bins.cuts = np.sort(tree.tree_.threshold[tree.tree_.feature >= 0])
        index, size = bins.assign(values), len(bins.labels())
        positive, negative = (np.bincount(index, weights * (y == c), size) for c in (1, 0))
        # One row's worth of the overall rate keeps a pure bin finite, and an empty one at 0.
        rate = positive.sum() / weights.sum()
        bins.evidence = np.log((positive / rate + 1) / (negative / (1 - rate) + 1))
        bins.rows = np.bincount(index, minlength=size)
        return bins

    def labels(self, unit: Unit = SAME) -> list[str]:
        if self.cuts is None:
            return [*map(str, self.levels), "(other)", "(missing)"]
        edges = pairwise(["-inf", *map(unit.spelt, self.cuts), "inf"])
        return [*(f"({low}, {high}]" for low, high in edges), "(missing)"]

    def assign(self, values: pd.Series) -> np.ndarray:
        if self.cuts is None:
            codes = pd.Categorical(values, categories=self.levels).codes
            index = np.where(codes < 0, len(self.levels), codes)
        else:
            index = np.searchsorted(self.cuts, values.to_numpy("float64"))
        return np.where(values.isna(), len(self.labels()) - 1, index)


class Scorecard(Family):
    ag_key = "ML4RAY_SCORECARD"
    ag_name = "Scorecard"
    seed_name = "random_state"
    _supported_problem_types = ["binary"]
    _bins: dict[str, Bins]

    def _fit(
        self, X: pd.DataFrame, y: pd.Series, sample_weight: np.ndarray | None = None, **kwargs: Any
    ) -> None:
        def learn_bins() -> dict[str, Bins]:
            weights = np.ones(len(y)) if sample_weight is None else sample_weight
            return {n: Bins.learn(X[n], y.to_numpy(), weights) for n in self._features_internal}

        self._bins = self.cached("bins", learn_bins)
        self.model = LogisticRegression(**{"max_iter": 1000, **self._get_model_params()})
        self.model.fit(self.preprocess(X), y, sample_weight)

    def _preprocess(self, X: pd.DataFrame, **kwargs: Any) -> np.ndarray:
        return np.column_stack([b.evidence[b.assign(X[name])] for name, b in self._bins.items()])

    def explanation_tables(self, units: Units) -> dict[str, pd.DataFrame]:
        """The points table. A row's points add up, and more points mean a less likely positive."""
        factor = POINTS_TO_DOUBLE / np.log(2)
        base = BASE_POINTS - factor * (np.log(BASE_ODDS) + self.model.intercept_[0])
        tables = [pd.DataFrame({"feature": ["(base)"], "points": [base]})]
        for (name, bins), slope in zip(self._bins.items(), self.model.coef_[0], strict=True):
            table = {"feature": name, "bin": bins.labels(units.of(name)), "rows": bins.rows}
            evidence = bins.evidence
            table |= {"weight_of_evidence": evidence, "points": -factor * slope * evidence}
            tables.append(pd.DataFrame(table))
        columns = ["feature", "bin", "rows", "weight_of_evidence", "points"]
        return {"points.csv": pd.concat(tables, ignore_index=True)[columns]}
