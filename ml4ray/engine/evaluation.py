"""Scoring a predictor on rows that it has not seen, and adjusting it there."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

from ml4ray.config.schema import Engine
from ml4ray.data.dataset import Dataset, Rows
from ml4ray.data.target import Target
from ml4ray.engine.calibration import (
    at_predicted_shares,
    calibrate,
    choose_threshold,
    enough,
    moved_cut,
    parts,
)
from ml4ray.errors import InputError
from ml4ray.models.metrics import Metric

RESAMPLES = 200
RESAMPLED_ROWS = 5_000
GATE_PARTS = 10
LATENCY_BATCH = 10_000
# Any cut that says yes to everything, or to almost nothing, would be the best for these.
NO_THRESHOLD = ("precision", "recall")


@dataclass(frozen=True)
class Scored:
    """A model's output on some rows: numbers, class 1's probability, or a column per class."""

    rows: Rows
    output: np.ndarray
    target: Target
    metric: Metric
    decisions: np.ndarray | None = None  # of a binary run with a chosen threshold
    groups: np.ndarray | None = None

    def score(self, at: Any = slice(None)) -> float:
        """Return the score, on which higher is better, or NaN where it is undefined."""
        output = self.output if self.decisions is None else self.decisions
        weights = None if self.rows.weights is None else self.rows.weights[at]
        with suppress(ValueError, ZeroDivisionError):
            return self.metric.score(self.rows.y[at], output[at], weights, task=self.target.task)
        return math.nan

    def summary(self) -> dict[str, Any]:
        """Return the metric's usual value, with a 95% bootstrap interval over rows or groups."""
        score = self.score()
        summary = {
            "metric": self.metric.name,
            "rows": len(self.rows),
            "value": None,
            "interval": None,
        }
        if math.isnan(score):
            return summary
        units = np.arange(len(self.rows)) if self.groups is None else pd.factorize(self.groups)[0]
        rng = np.random.default_rng(0)
        # On many rows, the spread within a sample is scaled down to that of the whole.
        share = min(1, RESAMPLED_ROWS / len(units))
        kept = np.flatnonzero((rng.random(units.max() + 1) < share)[units])
        kept = kept if len(kept) else np.arange(len(units))
        unit = pd.factorize(units[kept])[0]
        draws = [
            self.score(np.repeat(kept, rng.poisson(1, unit.max() + 1)[unit]))
            for _ in range(RESAMPLES)
        ]
        spread = (np.nanquantile(draws, [0.025, 0.975]) - np.nanmedian(draws)) * math.sqrt(
            len(kept) / len(units)
        )
        interval = (
            sorted(self.metric.sign * (score + spread)) if np.isfinite(spread).all() else None
        )
        return summary | {"value": self.metric.sign * score, "interval": interval}


@dataclass(frozen=True)
class Evaluation:
    scored: Scored
    out_of_fold: bool
    by_model: dict[str, float]
    constant: float  # the score of always predicting the tuning rows' mean or class shares
    beats_constant: bool  # by more than a standard error
    temperature: float | None
    threshold: float | None

    def summary(self) -> dict[str, Any]:
        constant = None if math.isnan(self.constant) else self.scored.metric.sign * self.constant
        kind = "out-of-fold, optimistic" if self.out_of_fold else "holdout"
        return self.scored.summary() | {"kind": kind, "constant": constant}

    def ship(self, predictor: TabularPredictor, *, new_period: bool) -> Self:
        """Give the predictor's best model the temperature and the threshold, and return those.

        A model refitted on a `new_period` has taken on its level, so the threshold follows.
        """
        if self.temperature is not None:
            model = predictor._trainer.load_model(predictor.model_best)
            model.temperature_scalar = self.temperature
            model.save()
        if (threshold := self.threshold) is not None:
            if new_period:
                output = best_output(predictor, self.scored.rows.X, self.scored.target)
                threshold = moved_cut(threshold, self.scored.output, output)
            predictor.set_decision_threshold(threshold)
        predictor.save()
        return replace(self, threshold=threshold)


def evaluate(
    predictor: TabularPredictor, dataset: Dataset, metric: Metric, engine: Engine
) -> Evaluation:
    """Score the models before their refit, on the holdout or, if there is none, out of fold."""
    target, out_of_fold = dataset.target, not len(dataset.holdout)
    at = dataset.holdout
    if out_of_fold:
        multi = predictor.predict_proba_multi if target.classes else predictor.predict_multi
        predicted = {name: frame.dropna() for name, frame in multi().items()}
        at = predicted[predictor.model_best].index.to_numpy()
        outputs = {name: _as_output(frame.loc[at], target) for name, frame in predicted.items()}
    else:
        outputs = model_outputs(predictor, dataset.rows.take(at).X, target, predictor.model_names())
    rows, groups = dataset.rows.take(at), dataset.policy.groups
    scored = Scored(
        rows,
        outputs[predictor.model_best],
        target,
        metric,
        None,
        None if groups is None else groups[at],
    )
    by_model = {name: replace(scored, output=output).score() for name, output in outputs.items()}
    constant = replace(scored, output=_constant(dataset, len(rows)))

    temperature = threshold = None
    drifts = dataset.policy.name == "temporal"
    if target.classes and engine.calibrate:
        weighed = at_predicted_shares(rows, scored.output) if drifts else rows
        calibrated = calibrate(weighed, scored.output)
        temperature, scored = calibrated.value, replace(scored, output=calibrated.output)
    labels_scored = metric.scorer.needs_pred and metric.name not in NO_THRESHOLD
    if target.task == "binary" and engine.tune_threshold and labels_scored:
        cut = choose_threshold(rows, scored.output, metric)
        threshold, scored = cut.value, replace(scored, decisions=cut.output)
        if threshold is None and drifts and enough(rows):
            threshold = 0.5  # it proved as good as any, and must follow the refit like any other
    gains = np.array([scored.score(at) - constant.score(at) for at in parts(rows, GATE_PARTS)])
    noise = np.nan_to_num(np.nanstd(gains, ddof=1)) / math.sqrt(GATE_PARTS)
    beats = not scored.score() - constant.score() <= noise  # an undefined score proves nothing
    return Evaluation(
        scored, out_of_fold, by_model, constant.score(), beats, temperature, threshold
    )


def score_test(predictor: TabularPredictor, rows: Rows, target: Target, metric: Metric) -> Scored:
    """Score the model that ships, as it ships."""
    output = best_output(predictor, rows.X, target)
    cut = target.task == "binary" and metric.scorer.needs_pred
    return Scored(
        rows, output, target, metric, output > predictor.decision_threshold if cut else None
    )


def best_output(predictor: TabularPredictor, X: pd.DataFrame, target: Target) -> np.ndarray:
    return model_outputs(predictor, X, target, [predictor.model_best])[predictor.model_best]


def model_outputs(
    predictor: TabularPredictor, X: pd.DataFrame, target: Target, models: list[str]
) -> dict[str, np.ndarray]:
    multi = predictor.predict_proba_multi if target.classes else predictor.predict_multi
    return {name: _as_output(frame, target) for name, frame in multi(X, models=models).items()}


def _as_output(predicted: pd.DataFrame | pd.Series, target: Target) -> np.ndarray:
    if not target.classes:
        return predicted.to_numpy("float64")
    names = list(predicted.columns)
    proba = predicted.to_numpy("float64")[:, [names.index(label) for label in target.classes]]
    return proba[:, 1] if target.task == "binary" else proba


def _constant(dataset: Dataset, count: int) -> np.ndarray:
    y, weights = dataset.rows.y[dataset.tuning], dataset.rows.weights
    weights = None if weights is None else weights[dataset.tuning]
    if dataset.target.task != "multiclass":
        return np.full(count, np.average(y, weights=weights))
    shares = np.bincount(y, weights, len(dataset.target.classes))
    return np.tile(shares / shares.sum(), (count, 1))


def seconds_per_row(predictor: TabularPredictor, X: pd.DataFrame, model: str, rows: int) -> float:
    """Time one batch, from typed rows to predictions, with the model already in memory."""
    batch = X.iloc[np.arange(rows) % len(X)]
    predictor.persist([model], max_memory=None)
    start = time.perf_counter()
    predictor.predict(batch, model=model)
    seconds = time.perf_counter() - start
    predictor.unpersist()
    return seconds / rows


def choose_fast_enough(
    predictor: TabularPredictor, X: pd.DataFrame, limit: float, *, refit: bool
) -> None:
    """Make the best-validated model that predicts within the limit the one that ships."""
    children = max(1, predictor._trainer.k_fold) if refit else 1  # a refit bag has one model
    timings = {}
    for model in predictor.leaderboard()["model"]:
        timings[model] = seconds_per_row(predictor, X, model, LATENCY_BATCH) / children
        if timings[model] <= limit:
            predictor.set_model_best(model, save_trainer=True)
            return
    fastest = min(timings, key=timings.__getitem__)
    raise InputError(
        f"No model predicts within deployment.max_inference_seconds_per_row={limit:g}. "
        f"The fastest, {fastest}, takes {timings[fastest]:.2g} s a row. "
        "Raise the limit, or use the real_time preset."
    )
