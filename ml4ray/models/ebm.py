"""An explainable boosting machine with outer bags, which AutoGluon's validation rows rule out."""

from itertools import pairwise, product
from typing import Any

import numpy as np
import pandas as pd
from autogluon.tabular.models import EBMModel

from ml4ray.features.units import Unit, Units
from ml4ray.models.family import Family


class Ebm(Family, EBMModel):
    def _fit(self, **kwargs: Any) -> None:
        super()._fit(**{**kwargs, "X_val": None, "y_val": None, "sample_weight_val": None})

    def explanation_tables(self, units: Units) -> dict[str, pd.DataFrame]:
        """The shape functions: what each bin of each term adds, on the link function's scale."""
        model, label = self.model, units.label
        of_column = [units.of(name) for name in model.feature_names_in_]
        intercept = np.atleast_1d(model.intercept_) * label.scale + label.origin
        rows = [("(intercept)", None, None, *intercept)]
        terms = zip(model.term_names_, model.term_features_, model.term_scores_, strict=True)
        for name, features, scores in terms:
            # A feature has coarser bins in a pair than alone.
            axes = [
                _labels(model.bins_[f][min(len(features), len(model.bins_[f])) - 1], of_column[f])
                for f in features
            ]
            cells = label.scale * scores.reshape(int(np.prod(scores.shape[: len(axes)])), -1)
            for labels, cell in zip(product(*axes), cells, strict=True):
                rows.append((name, *(*labels, None)[:2], *cell))
        many = self.problem_type == "multiclass"
        scores = [f"score_class_{code}" for code in range(self.num_classes)] if many else ["score"]
        return {"shapes.csv": pd.DataFrame(rows, columns=["term", "bin", "second_bin", *scores])}


def _labels(bins: dict[str, int] | np.ndarray, unit: Unit) -> list[str]:
    if isinstance(bins, dict):
        places = range(1, max(bins.values(), default=0) + 1)
        inner = [", ".join(level for level in bins if bins[level] == at) for at in places]
    else:
        edges = pairwise(["-inf", *map(unit.spelt, bins), "inf"])
        inner = [f"[{low}, {high})" for low, high in edges]
    return ["(missing)", *inner, "(unseen)"]
