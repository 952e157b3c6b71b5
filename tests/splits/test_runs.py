"""Whole runs whose folds leave rows out, or are the user's."""

import json

import numpy as np
import pandas as pd
import pytest
import toys
from sklearn.metrics import root_mean_squared_error
from toy_models import Spy

from ml4ray import InputError, fit_pipeline
from ml4ray.automl.preparing import generate_features
from ml4ray.automl.problem import Problem
from ml4ray.report.notebook import notebook_of

SPY = "hpo.spaces.GBM.model=toy_models:Spy"
APART = "split.group_column=shop", "split.time_column=day", "split.gap=3d"
FOLD = "split.fold_column=fold"
BRIEF = SPY, "hpo.num_trials=2", "hpo.portfolio=1", "engine.num_bag_folds=2"
ROWS = np.arange(600)


def sales(task="binary"):
    days = pd.date_range("2024-01-01", periods=100).repeat(6)
    return toys.table(task, 600).assign(day=days, shop=ROWS % 11, fold=ROWS % 4 - 1)


@pytest.mark.parametrize("bag", [0, 2])
def test_models_are_fitted_on_the_plans_rows_and_the_refit_on_all(bag):
    config = toys.config("untuned_single", SPY, *APART, f"engine.num_bag_folds={bag}")
    Spy.fits.clear()
    run = fit_pipeline(sales(), "y", config)
    plan = Problem.of(sales(), "y", config).folds
    *folds, refit = sorted(Spy.fits, key=lambda sides: len(sides[0]))
    assert folds == [(set(train), set(val)) for train, val in plan.bag]
    assert refit == (set(ROWS), set()) and run.held_out["rows"] == len(plan.holdout)


def test_the_holdouts_groups_have_no_say_in_the_backtests():
    table, config = sales("regression"), toys.config("untuned_single", *APART)
    unseen = ~table.index.isin(Problem.of(table, "y", config).folds.tuning)
    before, after = (
        generate_features(Problem.of(each, "y", config)).time_choice
        for each in (table, table.assign(y=table["y"] + ROWS * unseen))
    )
    assert len(before.values) > 3 and (before.hidden, before.values) == (after.hidden, after.values)


def test_a_class_that_one_fold_has_takes_a_bag():
    table = sales("multiclass").assign(fold=ROWS % 2)
    table.loc[[1, 3, 5], "y"] = "rare"
    with pytest.raises(InputError, match="no training row of the classes 'rare'"):
        fit_pipeline(table, "y", toys.config("untuned_single", FOLD))
    run = fit_pipeline(table, "y", toys.config("untuned_ensemble", FOLD))
    assert (run.predict_proba(table.drop(columns="fold"))["rare"] > 0).all()
    assert (run.held_out["kind"], run.held_out["rows"]) == ("out-of-fold, optimistic", 600)


def test_a_validation_table_stops_the_fit_gives_the_score_and_joins_the_refit():
    table, config = sales("regression"), toys.config("untuned_ensemble", SPY)
    Spy.fits.clear()
    run = fit_pipeline(table[:400], "y", config, validation=table[400:])
    assert Spy.fits == [(set(ROWS[:400]), set(ROWS[400:])), (set(ROWS), set())]
    predicted = run.predictor.predict(table[400:], model="LightGBM")
    expected = root_mean_squared_error(table["y"][400:], predicted)
    assert run.held_out["value"] == pytest.approx(expected)
    with pytest.raises(InputError, match="validation table was in memory"):
        notebook_of(run, "train.csv")


@pytest.mark.parametrize("settings", [APART, [FOLD]])
def test_the_head_adopts_every_fit_and_refit_of_the_cluster(cluster, settings):
    config = toys.config("tuned_ensemble", *BRIEF, *settings)
    Spy.fits.clear()
    run = fit_pipeline(sales(), "y", config)
    assert not Spy.fits and run.record["best_model"].endswith("FULL")
    assert not [warning for warning in run.warnings if "left out" in warning]


def test_a_validation_table_scores_a_run_and_is_kept_safe(cluster, cli, csv, tmp_path):
    table, folder = sales().drop(columns=["day", "fold"]), tmp_path / "run"
    train, validation = csv(table[:400]), csv(table[400:], "validation.csv")
    Spy.fits.clear()
    run = fit_pipeline(
        train, "y", toys.config("tuned_ensemble", *BRIEF), folder, validation=validation
    )
    assert not Spy.fits and run.record["best_model"].endswith("FULL")
    assert (run.held_out["kind"], run.held_out["rows"]) == ("validation, optimistic", 200)

    assert "validation data" in cli("predict", folder, train, "--out", validation, status=2)
    inputs, search = (cell["source"] for cell in json.loads(notebook_of(run))["cells"][1:3])
    assert f"VALIDATION = '{validation}'" in inputs and "validation=VALIDATION" in search
    with pytest.raises(InputError, match="the data changed"):
        fit_pipeline(train, "y", run.config, folder, validation=table[401:])
