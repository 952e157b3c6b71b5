"""What the report shows of a fitted predictor, beyond its scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

from ml4ray.data.target import Target
from ml4ray.ensemble.evaluation import Evaluation, best_output
from ml4ray.features.units import SAME, Units
from ml4ray.internals.autogluon import PredictorInternals
from ml4ray.models.family import Family
from ml4ray.review.importance import Allowance, Importance, permutation_importance
from ml4ray.scoring.scored import Scored
from ml4ray.splits.policy import Fold

FOLD_SECONDS = 0.03  # to load one member's model of a fold, and to call it once
CELL_SECONDS = 2e-7  # to turn a cell into features, which AutoGluon's timings leave out
ENOUGH_ROWS = 500  # for importance, so that no further fold is loaded


def feature_importance(
    predictor: TabularPredictor,
    scored: Scored,
    seconds: float,
    most_seconds: float,
    folds: Sequence[Fold] = (),
) -> Importance:
    """Return the score lost when a column is shuffled, on as many unseen rows as `seconds` afford.

    Where `scored` is out of fold, each row goes through the models of its own of the `folds` alone.
    """
    inside, target = PredictorInternals(predictor), scored.target
    per_row = inside.prediction_seconds(predictor.model_best) or 1e-5
    numbers = range(len(folds))[::-1]
    if folds:
        per_row /= len(folds)
        affordable = min(seconds, most_seconds) / 2 / (FOLD_SECONDS * len(inside.members()))
        numbers = numbers[: max(1, int(min(affordable, 1 + ENOUGH_ROWS / len(folds[-1].val))))]
        rows = np.concatenate([folds[number].val for number in numbers])
        scored = scored.take(np.flatnonzero(scored.rows.X.index.isin(rows)))

    def predict(X: pd.DataFrame) -> np.ndarray:
        if not folds:
            return best_output(predictor, X.reset_index(drop=True), target)
        output = np.empty((len(X), *scored.output.shape[1:]))
        for number in numbers:
            if (own := X.index.isin(folds[number].val)).any():
                with inside.fold_only(number):
                    output[own] = best_output(predictor, X[own].reset_index(drop=True), target)
        return output

    allowance = Allowance(seconds, most_seconds, per_row + CELL_SECONDS * scored.rows.X.shape[1])
    return permutation_importance(predict, scored, inside.features.features_in, allowance)


def composition(predictor: TabularPredictor) -> dict[str, Any]:
    """Describe the shipped model and those that it is made of."""
    inside, best = PredictorInternals(predictor), predictor.model_best
    # A refitted ensemble still calls its members by their first names.
    refits = predictor.model_refit_map() if best.endswith("_FULL") else {}
    weights = {refits.get(name, name): float(w) for name, w in inside.weights(best).items()}
    names = sorted(inside.members(), key=inside.level)
    members = [{"name": n, "level": inside.level(n), "weight": weights.get(n)} for n in names]
    return {"best_model": best, "bag_folds": inside.bag_folds, "models": members}


def leaderboard(predictor: TabularPredictor, evaluation: Evaluation) -> pd.DataFrame:
    """Return a row per model. Scores are AutoGluon's: higher is better, so a loss is negative."""
    board, scores = predictor.leaderboard(), evaluation.by_model if evaluation.tuning else {}
    board["score_holdout"] = board["model"].map(scores)
    board["shipped"] = board["model"] == predictor.model_best
    columns = ["model", "score_holdout", "score_val", "eval_metric", "stack_level", "fit_time"]
    return board[[*columns, "pred_time_val", "shipped"]]


def explanation_tables(predictor: TabularPredictor, target: Target) -> dict[str, pd.DataFrame]:
    """Return the tables that spell out the shipped model's parts, where they are single models."""
    inside = PredictorInternals(predictor)
    units = Units(getattr(inside.label_cleaner, "unit", SAME), inside.features.units)
    tables: dict[str, pd.DataFrame] = {}
    for model in map(inside.load, inside.members()):
        if len(getattr(model, "models", ())) == 1:
            model = model.load_child(model.models[0])
        if isinstance(model, Family):
            tables |= model.explanation_tables(units)
    for table in tables.values():
        if "class_code" in table:
            table["class"] = target.decode(table.pop("class_code").to_numpy())
    return tables
