"""The best prediction that ignores the features, which any model must beat."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from ml4ray.data.dataset import Rows
from ml4ray.data.target import Target
from ml4ray.scoring.metrics import Metric
from ml4ray.scoring.scored import Scored

MAX_ROWS = 20_000  # that the candidates are compared on
MAX_CLASSES = 50  # the commonest of which are each tried


def best_constant(rows: Rows, target: Target, metric: Metric) -> np.ndarray:
    """Return the one output that scores best on these rows, in the form of a model's for a row."""
    if target.quantiles:
        return np.quantile(rows.y, target.quantiles, weights=rows.weights, method="inverted_cdf")
    sample = rows.take(np.arange(0, len(rows), 1 + len(rows) // MAX_ROWS))
    scored = Scored(sample, np.empty(0), target, metric)

    def merit(output: np.ndarray) -> float:
        return float(np.nan_to_num(predicting(output, scored).score(), nan=-np.inf))

    if target.classes:
        shares = np.bincount(rows.y, rows.weights, len(target.classes))
        certain = np.eye(len(shares))[np.argsort(-shares)[:MAX_CLASSES]]
        outputs = np.vstack([shares / shares.sum(), certain])
        return max(outputs[:, 1] if target.task == "binary" else outputs, key=merit)
    levels = np.maximum(np.quantile(sample.y, np.linspace(0, 1, 21)), metric.floor)
    best = int(np.argmax([merit(level) for level in levels]))
    low, high = levels[levels < levels[best]], levels[levels > levels[best]]
    low, high = low.max(initial=levels[0]), high.min(initial=levels[-1])
    between = minimize_scalar(lambda share: -merit(low + share * (high - low)), bounds=(0, 1)).x
    mean = np.average(rows.y, weights=rows.weights)
    return max(mean, levels[best], low + between * (high - low), key=merit)


def predicting(constant: np.ndarray, scored: Scored) -> Scored:
    """Return the same rows, with the constant as each one's output."""
    output = np.repeat(np.asarray(constant)[None], len(scored.rows), axis=0)
    return replace(scored, output=output, decisions=None)
