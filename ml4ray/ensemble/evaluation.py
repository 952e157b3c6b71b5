"""Scoring a predictor on rows that it has not seen, and adjusting it there."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

from ml4ray.config.schema import Engine
from ml4ray.data.dataset import Dataset, Rows
from ml4ray.data.target import Target
from ml4ray.ensemble.latency import LATENCY_BATCH, encoding_seconds, seconds_per_row, too_slow
from ml4ray.internals.autogluon import PredictorInternals
from ml4ray.scoring import calibration
from ml4ray.scoring.best_constant import best_constant, predicting
from ml4ray.scoring.blend import Blend, Budget, choose_blend
from ml4ray.scoring.metrics import Metric
from ml4ray.scoring.objective import Objective
from ml4ray.scoring.scored import Scored
from ml4ray.splits.plan import FoldPlan
from ml4ray.splits.policy import stratified_parts

GATE_PARTS = 10
LATENCY_SHARE = 0.9  # of the limit that a blend may plan to use, as timings vary


@dataclass(frozen=True)
class Evaluation:
    """How the best model did on unseen rows, and the adjustments that were chosen for it."""

    scored: Scored
    kind: str  # of the scored rows
    tuning: Scored | None  # the output on the folds' validation rows, if those are others
    by_model: dict[str, float]
    constant: np.ndarray  # the best output that ignores the features, on the tuning rows
    temperature: float | None
    threshold: float | None
    cut_on_holdout: bool
    backtests: Sequence[float] = ()  # a quick model's values from several origins in time

    def summary(self) -> dict[str, Any]:
        summary = _summary_with_constant(self.scored, self.constant)
        return summary | {"kind": self.kind, "backtests": self.backtests}

    @property
    def beats_constant(self) -> bool:
        """Whether it does so by more than a standard error. An undefined score proves nothing."""
        scored, constant = self.scored, predicting(self.constant, self.scored)
        parts = stratified_parts(scored.rows.y, GATE_PARTS)
        gains = [scored.score(at) - constant.score(at) for at in parts]
        noise = np.nan_to_num(np.nanstd(gains, ddof=1)) / math.sqrt(GATE_PARTS)
        return not scored.score() - constant.score() <= noise

    def ship(self, predictor: TabularPredictor, *, refitted: bool) -> Self:
        """Give the predictor's best model the temperature and the threshold, and return those.

        A refitted model has taken on the holdout's level, so a threshold chosen there follows.
        """
        if self.temperature is not None:
            model = PredictorInternals(predictor).load(predictor.model_best)
            model.temperature_scalar = self.temperature
            model.save()
        if (threshold := self.threshold) is not None:
            if refitted and self.cut_on_holdout:
                output = best_output(predictor, self.scored.rows.X, self.scored.target)
                threshold = calibration.moved_cut(threshold, self.scored.output, output)
            predictor.set_decision_threshold(threshold)
        predictor.save()
        return replace(self, threshold=threshold)


def validated(
    predictor: TabularPredictor, dataset: Dataset, metric: Metric, models: list[str] | None = None
) -> dict[str, Scored]:
    """Return each model's output on its validation rows, which for a bag are out of fold."""
    target = dataset.target
    multi = predictor.predict_proba_multi if target.classes else predictor.predict_multi
    predicted = {name: frame.dropna() for name, frame in multi(models=models).items()}
    at = predicted[predictor.model_best].index.to_numpy()
    outputs = {name: _as_output(frame.loc[at], target) for name, frame in predicted.items()}
    return _scored(outputs, at, dataset, metric)


def evaluate(
    predictor: TabularPredictor,
    dataset: Dataset,
    folds: FoldPlan,
    metric: Metric,
    engine: Engine,
    rows_for_cut: Callable[[], Scored],
    blend: Blend | None = None,
) -> Evaluation:
    """Score the models before their refit, on the holdout or, if there is none, out of fold.

    `rows_for_cut` gives the best model's out-of-fold output on tuning rows. `blend` is the best
    model's, if that is one.
    """
    target, at, best = dataset.target, folds.holdout, predictor.model_best
    tuning = None
    if len(at):
        tuning = validated(predictor, dataset, metric, [best])[best]
        outputs = model_outputs(predictor, dataset.rows.take(at).X, target, predictor.model_names())
        models = _scored(outputs, at, dataset, metric)
    else:
        models = validated(predictor, dataset, metric)
        if blend:
            models[best] = replace(models[best], output=blend.output)
    scored = uncalibrated = models[best]
    rows, drifts, groups = scored.rows, folds.temporal, folds.policy.groups
    scored = replace(scored, groups=None if groups is None else groups[rows.X.index])

    temperature = threshold = None
    if target.classes and engine.calibrate:
        weighed = calibration.at_predicted_shares(rows, scored.output) if drifts else rows
        temperature, output = calibration.calibrate(weighed, scored.output)
        scored = replace(scored, output=output)
        if tuning and temperature:
            tuning = replace(tuning, output=calibration.scale(tuning.output, temperature))
    # The latest period knows the next one best. Otherwise the tuning rows are many more.
    on_holdout = bool(metric.tunes_cut and len(at) and drifts and calibration.enough(rows))
    if on_holdout or (metric.tunes_cut and not len(at)):
        threshold, decisions = calibration.choose_cut(scored)
        scored = replace(scored, decisions=decisions)
    elif metric.tunes_cut:
        threshold = cut = calibration.choose_cut(rows_for_cut())[0]
        if temperature:
            threshold = float(calibration.scale(np.array([cut]), temperature)[0])
        scored = replace(scored, decisions=uncalibrated.output > cut)
    by_model = {name: each.at_own_cut().score() for name, each in models.items()}
    labels = replace(dataset.rows, X=dataset.rows.X.iloc[:, :0]).take(folds.tuning)
    constant = best_constant(labels, target, metric)
    adjustments = temperature, threshold, on_holdout
    return Evaluation(scored, folds.held_out_kind, tuning, by_model, constant, *adjustments)


def score_test(
    predictor: TabularPredictor, rows: Rows, dataset: Dataset, metric: Metric
) -> tuple[Scored, dict[str, Any]]:
    """Score the model that ships, as it ships, beside the best constant of all training rows."""
    target = dataset.target
    output = best_output(predictor, rows.X, target)
    cut = target.task == "binary" and metric.scorer.needs_pred
    decisions = output > predictor.decision_threshold if cut else None
    constant = best_constant(dataset.rows, target, metric)
    scored = Scored(rows, output, target, metric, decisions)
    return scored, _summary_with_constant(scored, constant)


def _scored(
    outputs: dict[str, np.ndarray], at: np.ndarray, dataset: Dataset, metric: Metric
) -> dict[str, Scored]:
    rows = dataset.rows.take(at)
    return {name: Scored(rows, output, dataset.target, metric) for name, output in outputs.items()}


def _summary_with_constant(scored: Scored, constant: np.ndarray) -> dict[str, Any]:
    value = scored.metric.sign * predicting(constant, scored).score()
    return scored.summary() | {"constant": None if math.isnan(value) else value}


def best_output(predictor: TabularPredictor, X: pd.DataFrame, target: Target) -> np.ndarray:
    """Return the output of the model that ships, in the form that `Scored` takes."""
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


def choose_fast_enough(
    predictor: TabularPredictor, X: pd.DataFrame, limit: float, *, refit: bool
) -> None:
    """Make the best-validated model that predicts within the limit the one that ships."""
    timings = {}
    for model in predictor.leaderboard()["model"]:
        timings[model] = seconds_per_row(predictor, X, model, LATENCY_BATCH, refit=refit)
        if timings[model] <= limit:
            predictor.set_model_best(model, save_trainer=True)
            return
    raise too_slow(timings, limit)


def blend_fast_enough(
    predictor: TabularPredictor,
    dataset: Dataset,
    objective: Objective,
    limit: float,
    *,
    refit: bool,
) -> Blend | None:
    """If the best model, a blend, is too slow, replace it by the best blend that is not."""
    inside, X, slow = PredictorInternals(predictor), dataset.rows.X, predictor.model_best
    timed = partial(seconds_per_row, predictor, X, rows=LATENCY_BATCH, refit=refit)
    if timed(slow) <= limit:
        return None
    timings = {name: timed(name) for name in predictor.model_names() if name != slow}
    if (least := min(timings.values())) > limit:
        raise too_slow(timings, limit)
    shared = min(encoding_seconds(predictor, X), least)
    costs = np.array(list(timings.values())) - shared
    budget = Budget(costs, max(LATENCY_SHARE * limit, least) - shared)
    models = validated(predictor, dataset, objective.metric)
    blend = choose_blend({name: models[name].output for name in timings}, models[slow], budget)
    predictor.delete_models(models_to_delete=[slow], dry_run=False)
    inside.add_blend(blend.weights, objective.fit_arguments)
    if objective.metric.tunes_cut:
        best = predictor.model_best
        scored = validated(predictor, dataset, objective.metric, [best])[best]
        inside.set_validation_score(best, scored.at_own_cut().score())
    return blend
