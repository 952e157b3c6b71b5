"""A recipe's scikit-learn scorer as a `Metric`, which scores outputs and needs no model."""

from typing import Any

import numpy as np
from autogluon.core.metrics import make_scorer

from ml4ray.scoring.metrics import Metric


def recipe_metric(search: Any) -> Metric:
    """Return the metric of a fitted SearchCV, in the sign that `recipe_metrics` gives it."""
    scorer, negated = search.scorer_, search.scoring.startswith("neg_")

    def function(y: np.ndarray, output: np.ndarray, **weights: Any) -> float:
        value = scorer._score_func(y, output, **scorer._kwargs, **weights)
        return scorer._sign * value if negated else value

    higher, ranks = negated or scorer._sign > 0, scorer._response_method != "predict"
    options = {"greater_is_better": higher, "needs_proba": ranks}
    return Metric(make_scorer(search.scoring, function, **options), None)
