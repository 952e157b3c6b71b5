"""What the report shows of a fitted predictor, beyond its scores."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

from ml4ray.data.target import Target
from ml4ray.ensemble.evaluation import best_output
from ml4ray.features.units import SAME, Units
from ml4ray.internals.autogluon import PredictorInternals
from ml4ray.scoring.scored import Scored

MIN_IMPORTANCE_ROWS = 100
MAX_IMPORTANCE_ROWS = 2000
MAX_IMPORTANCE_CELLS = 5_000_000
MIN_IMPORTANCE_SECONDS = 0.5


def feature_importance(
    predictor: TabularPredictor, scored: Scored, seconds: float
) -> dict[str, float]:
    """Return the score lost when a column is shuffled, on as many held-out rows as time affords."""
    inside = PredictorInternals(predictor)
    names, per_row = (
        inside.features.features_in,
        inside.prediction_seconds(predictor.model_best) or 1e-5,
    )
    affordable = max(seconds, MIN_IMPORTANCE_SECONDS) / (per_row * len(names))
    count = int(min(len(scored.rows), MAX_IMPORTANCE_ROWS, max(MIN_IMPORTANCE_ROWS, affordable)))
    if (
        seconds <= 0
        or affordable < MIN_IMPORTANCE_ROWS / 2
        or count * len(names) ** 2 > MAX_IMPORTANCE_CELLS * 20
    ):
        return {}
    rng = np.random.default_rng(0)
    rows = scored.rows.take(np.sort(rng.choice(len(scored.rows), count, replace=False)))
    shuffled = rows.X.iloc[rng.permutation(count)]
    scores: list[float] = []
    variants = [None, *names]
    step = max(1, MAX_IMPORTANCE_CELLS // rows.X.size)
    for start in range(0, len(variants), step):
        frames = [
            rows.X.assign(**{n: shuffled[n].array} if n else {})
            for n in variants[start : start + step]
        ]
        output = best_output(predictor, pd.concat(frames, ignore_index=True), scored.target)
        parts = np.split(output, len(frames))
        scores += [
            replace(scored, rows=rows, output=part, decisions=None).at_own_cut().score()
            for part in parts
        ]
    drops = {name: scores[0] - score for name, score in zip(names, scores[1:], strict=True)}
    return {
        name: drop
        for name, drop in sorted(drops.items(), key=lambda i: -i[1])
        if math.isfinite(drop)
    }


def composition(predictor: TabularPredictor) -> dict[str, Any]:
    """Describe the shipped model and those that it is made of."""
    inside, best = PredictorInternals(predictor), predictor.model_best
    # A refitted ensemble still calls its members by their first names.
    refits = predictor.model_refit_map() if best.endswith("_FULL") else {}
    weights = {
        refits.get(name, name): float(weight) for name, weight in inside.weights(best).items()
    }
    members = [
        {"name": name, "level": inside.level(name), "weight": weights.get(name)}
        for name in inside.members()
    ]
    return {
        "best_model": best,
        "bag_folds": inside.bag_folds,
        "models": sorted(members, key=lambda m: m["level"]),
    }


def leaderboard(predictor: TabularPredictor, holdout_scores: dict[str, float]) -> pd.DataFrame:
    """One row per model. Scores are AutoGluon's: higher is better, so a loss is negative."""
    board = predictor.leaderboard()
    board["score_holdout"] = board["model"].map(holdout_scores)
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
        tables.update(
            model.explanation_tables(units) if hasattr(model, "explanation_tables") else {}
        )
    for table in tables.values():
        if "class_code" in table:
            table["class"] = target.decode(table.pop("class_code").to_numpy())
    return tables
