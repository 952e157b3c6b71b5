"""What the report shows of a fitted predictor, beyond its scores."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

from ml4ray.data.target import Target
from ml4ray.ensemble.evaluation import Evaluation, best_output
from ml4ray.features.units import SAME, Units
from ml4ray.internals.autogluon import PredictorInternals
from ml4ray.models.family import Family
from ml4ray.scoring.scored import Scored

MIN_IMPORTANCE_ROWS = 100
MAX_IMPORTANCE_ROWS = 2000
MAX_IMPORTANCE_CELLS = 5_000_000
MIN_IMPORTANCE_SECONDS = 0.5


def feature_importance(
    predictor: TabularPredictor, scored: Scored, seconds: float, last_fold: np.ndarray | None = None
) -> dict[str, float]:
    """Return the score lost when a column is shuffled, on as many unseen rows as time affords.

    Where `scored` is out of fold, the rows of the `last_fold` go through that fold's models alone.
    """
    if last_fold is not None and seconds > 0:
        inside = PredictorInternals(predictor)
        rows = scored.rows.take(np.flatnonzero(scored.rows.X.index.isin(last_fold)))
        with inside.last_fold_only():
            return feature_importance(predictor, replace(scored, rows=rows), seconds)
    inside = PredictorInternals(predictor)
    names = inside.features.features_in
    per_row = inside.prediction_seconds(predictor.model_best) or 1e-5
    affordable = max(seconds, MIN_IMPORTANCE_SECONDS) / (per_row * len(names))
    count = int(min(len(scored.rows), MAX_IMPORTANCE_ROWS, max(MIN_IMPORTANCE_ROWS, affordable)))
    too_wide = count * len(names) ** 2 > MAX_IMPORTANCE_CELLS * 20
    if seconds <= 0 or affordable < MIN_IMPORTANCE_ROWS / 2 or too_wide:
        return {}
    rng = np.random.default_rng(0)
    rows = scored.rows.take(np.sort(rng.choice(len(scored.rows), count, replace=False)))
    shuffled, sample = rows.X.iloc[rng.permutation(count)], replace(scored, rows=rows)
    scores: list[float] = []
    variants = [None, *names]
    step = max(1, MAX_IMPORTANCE_CELLS // rows.X.size)
    for start in range(0, len(variants), step):
        frames = [_with_column(rows.X, shuffled, name) for name in variants[start : start + step]]
        output = best_output(predictor, pd.concat(frames, ignore_index=True), scored.target)
        for part in np.split(output, len(frames)):
            scores.append(replace(sample, output=part, decisions=None).at_own_cut().score())
    drops = zip(names, scores[0] - np.array(scores[1:]), strict=True)
    finite = [(name, float(drop)) for name, drop in drops if math.isfinite(drop)]
    return dict(sorted(finite, key=lambda item: -item[1]))


def _with_column(X: pd.DataFrame, source: pd.DataFrame, name: str | None) -> pd.DataFrame:
    changed = X.copy(deep=False)
    if name is not None:
        changed[name] = source[name].array  # `assign` fails for a column called self
    return changed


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
