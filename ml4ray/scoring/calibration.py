"""Temperature scaling and the decision threshold, each cross-fitted for an honest score."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import chdtri, expit, log_softmax, logit, softmax

from ml4ray.data.dataset import Rows
from ml4ray.scoring.metrics import log_loss
from ml4ray.scoring.rule import log_probabilities
from ml4ray.scoring.scored import Scored
from ml4ray.scoring.thresholds import DEFAULT_CUT, best_cut, cross_fitted_flags
from ml4ray.splits.policy import stratified_parts

PARTS = 5
MIN_ROWS = 100
MIN_OTHER_ROWS = 20  # outside the commonest class
MAX_ROWS = 50_000  # that a temperature is fitted on
MAX_CELLS = 500_000  # rows times classes, that a recalibration is fitted on
SIGNIFICANCE = 0.01


def scale(proba: np.ndarray, temperature: float) -> np.ndarray:
    """Apply a temperature to class 1's probabilities, or to a column per class."""
    clipped = np.clip(proba.astype(float), 1e-12, 1 - 1e-12)
    if proba.ndim == 1:
        return expit(logit(clipped) / temperature)
    return softmax(np.log(clipped) / temperature, axis=1)


def calibrate(rows: Rows, proba: np.ndarray) -> tuple[float | None, np.ndarray]:
    """Return a temperature, and each row's output at one fitted without that row.

    The temperature is None unless those outputs clearly have the lower log loss.
    """

    def loss(at: np.ndarray, output: np.ndarray) -> float:
        return log_loss(rows.y[at], output, None if rows.weights is None else rows.weights[at])

    def fit(at: np.ndarray) -> float:
        own, search = proba[at], {"bounds": (-2, 2), "options": {"xatol": 1e-3}}
        return float(np.exp(minimize_scalar(lambda t: loss(at, scale(own, np.exp(t))), **search).x))

    if not enough(rows):
        return None, proba
    crossed, everything = np.empty(proba.shape), np.arange(len(rows))
    stride = 1 + len(rows) // MAX_ROWS
    for part in stratified_parts(rows.y, PARTS):
        crossed[part] = scale(proba[part], fit(np.delete(everything, part)[::stride]))
    parts = stratified_parts(rows.y, 4 * PARTS)
    gains = [loss(at, proba[at]) - loss(at, crossed[at]) for at in parts]
    helps = np.mean(gains) > np.std(gains, ddof=1) / np.sqrt(len(gains))
    return (fit(everything[::stride]), crossed) if helps else (None, proba)


def recalibration(rows: Rows, output: np.ndarray) -> tuple[float, list[float]]:
    """Return the slope and each class's offset that make the log probabilities right.

    They change nothing unless a likelihood-ratio test says that they help. They do where classes
    were balanced, which no temperature undoes.
    """
    classes = 2 if output.ndim == 1 else output.shape[1]
    at = stratified_parts(rows.y, 1 + len(rows) * classes // MAX_CELLS)[0]
    logs, truth = log_probabilities(output[at]), rows.y[at, None] == np.arange(classes)
    weights = np.ones(len(at)) if rows.weights is None else rows.weights[at] + 1e-12
    # Scaled so that they sum to the number of equal rows that would have the same noise.
    weights = (weights * weights.sum() / (weights @ weights))[:, None]

    def loss(terms: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = log_softmax(terms[0] * logs + terms[1:], axis=1)
        errors = weights * (np.exp(fitted) - truth)
        # A weak prior keeps the offset of a class with no rows finite.
        value = terms[1:] @ terms[1:] / 20 - (weights * truth * fitted).sum()
        return value, np.append((errors * logs).sum(), errors.sum(axis=0) + terms[1:] / 10)

    plain, bounds = np.append(1.0, np.zeros(classes)), [(0.05, 5), *[(None, None)] * classes]
    best = minimize(loss, plain, jac=True, bounds=bounds, tol=1e-7)
    helps = 2 * (loss(plain)[0] - best.fun) > chdtri(classes, SIGNIFICANCE)
    slope, *offsets = (best.x if helps else plain).round(6).tolist()
    return slope, offsets


def at_predicted_shares(rows: Rows, proba: np.ndarray) -> Rows:
    """Weigh the rows so that each class has the share that the model predicts on average.

    A later period has its own class shares. A temperature would take them for the model's fault,
    and correct for them again after the refit has learnt them.
    """
    weights = rows.weights_or_ones
    mean = np.average(proba, axis=0, weights=weights)
    predicted = np.array([1 - mean, mean]) if proba.ndim == 1 else mean
    seen = np.maximum(np.bincount(rows.y, weights), 1e-12)
    return replace(rows, weights=weights * predicted[rows.y] / seen[rows.y])


def moved_cut(cut: float, before: np.ndarray, after: np.ndarray) -> float:
    """Move a cut by as much, in log odds, as the mean probability on the same rows has moved."""
    odds, old, new = logit(np.clip([cut, before.mean(), after.mean()], 1e-12, 1 - 1e-12))
    return float(expit(odds + new - old))


def rescaled(output: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Put probabilities on another model's scale, rank for rank, from both models' on some rows."""
    columns = zip(*(each.reshape(len(each), -1).T for each in (output, before, after)), strict=True)
    mapped = np.column_stack([np.interp(x, np.sort(old), np.sort(new)) for x, old, new in columns])
    return mapped[:, 0] if output.ndim == 1 else mapped / mapped.sum(axis=1, keepdims=True)


def choose_cut(scored: Scored) -> tuple[float, np.ndarray]:
    """Return the cut that scores best, and each row's flag at a cut chosen without that row.

    The cut stays at 0.5 unless those flags score better than its own.
    """
    y, proba, weights = scored.rows.y, scored.output, scored.rows.weights
    score, everything = scored.metric.of_flags(y, weights), slice(None)
    flags, plain = cross_fitted_flags(y == 1, proba, score), proba > DEFAULT_CUT
    if not score(everything, flags) > score(everything, plain):
        return DEFAULT_CUT, plain
    return best_cut(y == 1, proba, partial(score, everything)), flags


def enough(rows: Rows) -> bool:
    """Return whether enough rows lie outside the commonest class to calibrate on."""
    return len(rows) >= MIN_ROWS and len(rows) - int(np.bincount(rows.y).max()) >= MIN_OTHER_ROWS
