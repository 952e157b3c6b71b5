"""A limit on the time to predict ships the best blend that keeps to it."""

import numpy as np
import pytest
import toys

from ml4ray import InputError, fit_pipeline
from ml4ray.automl.problem import Problem
from ml4ray.ensemble import evaluation
from ml4ray.internals.autogluon import PredictorInternals
from ml4ray.scoring.blend import Budget, choose_blend
from ml4ray.scoring.scored import Scored

# Made-up seconds a row.
SECONDS = {"LightGBM": 1, "XGBoost": 1, "LinearModel": 5}


@pytest.mark.parametrize(
    ("total", "members"),
    [(1, {"b"}), (3, {"b", "c", "d"}), (4, {"b", "c", "d"}), (7, {"a", "b", "c", "d"})],
)
def test_several_cheap_models_beat_the_one_that_takes_the_whole_budget(total, members):
    problem = Problem.of(toys.table("regression", 2000), "y", toys.config())
    rows, noise = problem.dataset.rows, np.random.default_rng(0).normal
    errors = {"a": 1, "b": 1.1, "c": 1.3, "d": 1.3}
    outputs = {name: rows.y + noise(0, error, 2000) for name, error in errors.items()}
    scored = Scored(rows, None, problem.dataset.target, problem.metric)
    blend = choose_blend(outputs, scored, Budget(np.array([4, 1, 1, 1]), total))
    assert blend.weights.keys() == members
    least = sum(errors[name] ** -2 for name in members) ** -0.5
    assert np.std(blend.output - rows.y) == pytest.approx(least, rel=0.04)


def test_a_run_ships_a_blend_without_its_slow_member_or_is_refused(monkeypatch):
    def seconds(predictor, X, model, rows, refit=False):
        return sum(SECONDS[n.split("_")[0]] for n in PredictorInternals(predictor).shares(model))

    def fit(limit):
        settings = "roster.models=[GBM, XGB, LR]", "engine.weighted_ensemble=true"
        limited = f"deployment.max_inference_seconds_per_row={limit}"
        config = toys.config("untuned_single", *settings, limited)
        # Each booster may use one of the two columns that the label is the sum of.
        members = {
            "GBM:gbdt": [{"num_boost_round": 40, "learning_rate": 0.3, "feature_contri": [1, 0]}],
            "XGB:gbtree": [
                {"n_estimators": 40, "learning_rate": 0.3, "monotone_constraints": "(-1,1)"}
            ],
        }
        table = toys.table()[["a", "b"]].assign(y=lambda t: t["a"] + t["b"])
        return fit_pipeline(table, "y", config, members=members)

    monkeypatch.setattr(evaluation, "seconds_per_row", seconds)
    run = fit(3)
    assert {member.name for member in run.light.members} == {"LightGBM_FULL", "XGBoost_FULL"}
    assert run.record["inference_seconds_per_row"] == 2 and not run.warnings
    with pytest.raises(InputError, match=r"No model predicts within.*takes 1 s a row"):
        fit(0.5)
