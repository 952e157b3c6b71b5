"""A finished run's predictions and metrics."""

import warnings

import numpy as np
import pandas as pd
import pytest
import toys
from sklearn import metrics

from ml4ray import fit_pipeline
from ml4ray.serving import finished
from ml4ray.serving.run import Run


def weighted(task, seed):
    table = toys.table(task, seed=seed)
    return table.assign(w=np.where(table["b"] > 0.5, 9.0, 1.0))


def cost(y, predicted, sample_weight=None):
    return float(np.average(6 * (predicted < y) + (predicted > y), weights=sample_weight))


def test_evaluate_gives_a_weighted_custom_metric_at_the_shipped_cut():
    config, new = toys.config("untuned_single", "engine.sample_weight=w"), weighted("binary", 1)
    config.eval_metric = cost
    run = fit_pipeline(weighted("binary", 0), "y", config, test=new)
    y, flagged = new["y"] == "fraud", run.predict(new) == "fraud"
    scores = run.evaluate(new)
    assert run.predictor.decision_threshold < 0.5
    assert scores["cost"] == run.test["value"] == pytest.approx(cost(y, flagged, new["w"]))
    assert scores["f1"] == pytest.approx(metrics.f1_score(y, flagged, sample_weight=new["w"]))
    assert run.evaluate(new.drop(columns="w"))["cost"] == pytest.approx(cost(y, flagged))


def test_evaluate_weights_a_regression():
    settings = "engine.sample_weight=w", "eval_metric=mean_squared_error"
    new = weighted("regression", 1)
    run = fit_pipeline(
        weighted("regression", 0), "y", toys.config("untuned_single", *settings), test=new
    )
    squared = np.average((run.predict(new) - new["y"]) ** 2, weights=new["w"])
    scores = run.evaluate(new)
    assert scores["mean_squared_error"] == run.test["value"] == pytest.approx(squared)
    assert scores["rmse"] == pytest.approx(squared**0.5)


def test_a_recipe_evaluates_its_own_metric_in_its_usual_sign(cluster):
    modeling = {
        "type": "hyperparameter_tuner",
        "base_model": {"type": "ridge_regression"},
        "strategy": "grid",
        "search_space": {"alpha": [1.0]},
        "metric": "mse",
        "cv_folds": 2,
    }
    run = fit_pipeline(toys.table("regression")[["a", "b", "y"]], "y", {"modeling": modeling})
    new = toys.table("regression", seed=1)
    assert run.evaluate(new)["mse"] == pytest.approx(((run.predict(new) - new["y"]) ** 2).mean())


def test_rows_may_be_dicts(tuned):
    table = toys.table(rows=5, seed=1).drop(columns="y")
    rows = table.to_dict("records")
    pd.testing.assert_frame_equal(tuned.predict_proba(rows), tuned.predict_proba(table))
    assert tuned.predict(rows[3]).tolist() == [tuned.predict(table)[3]]


def test_many_probabilities_are_float64_and_sum_to_one():
    table = toys.table("multiclass")
    run = fit_pipeline(table, "y", toys.config(), test=table)
    proba = run.predict_proba(table)
    assert set(proba.dtypes) == {np.dtype("float64")} and list(proba) == ["low", "mid", "top"]
    np.testing.assert_allclose(proba.sum(axis=1), 1, rtol=1e-15)
    with warnings.catch_warnings(action="error"):
        assert metrics.log_loss(table["y"], proba) == pytest.approx(run.test["value"])
    assert run.evaluate(table)["log_loss"] == run.test["value"]
    assert run.predict_proba(table.head(0)).dtypes.equals(proba.dtypes)


def test_a_bag_gives_out_of_fold_probabilities_and_carries_no_features(tuned):
    proba = tuned.predictor.predict_proba_oof()
    y = toys.table(rows=600)["y"][proba.index]
    assert len(proba) == tuned.record["split"]["tuning_rows"]
    assert 0.8 < metrics.roc_auc_score(y == "fraud", proba["fraud"]) < 0.95
    assert tuned.predictor._trainer.load_X().shape == (len(proba), 0)


def test_the_model_gets_rows_by_its_number_of_generated_features(monkeypatch):
    rng, table = np.random.default_rng(0), toys.table()
    table["note"] = [" ".join(rng.choice([f"word{n}" for n in range(60)], 12)) for _ in table.index]
    run = fit_pipeline(table, "y", toys.config())
    whole, generated = run.predict_proba(table), run.predictor.transform_features(table).shape[1]
    sizes, plain = [], Run._proba
    monkeypatch.setattr(Run, "_proba", lambda run, X: sizes.append(len(X)) or plain(run, X))
    monkeypatch.setattr(finished, "FEATURE_CELLS", 150 * (generated + 2))
    pd.testing.assert_frame_equal(run.predict_proba(table), whole)
    assert generated > 50 and sizes == [150, 150, 100]
