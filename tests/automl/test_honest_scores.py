"""The quoted score is what new rows get, and it stands beside the best constant's."""

import numpy as np
import pandas as pd
import pytest
import toys
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from ml4ray import fit_pipeline
from ml4ray.data.dataset import load_dataset
from ml4ray.report.status import run_status, status_lines
from ml4ray.runs.store import Store
from ml4ray.splits.plan import FoldPlan


def fold_plan(table, config):
    return FoldPlan.of(load_dataset(table, "y", config), config)


def fit(table, *settings, preset="untuned_single", **options):
    return fit_pipeline(table, "y", toys.config(preset, *settings), **options)


def test_a_holdout_that_is_asked_for_is_kept_from_a_bag_with_no_refit():
    bag = "engine.num_bag_folds=2", "engine.refit_full=false", "split.holdout_fraction=0.25"
    run = fit(toys.table(rows=400), *bag)
    held = run.held_out_predictions.index
    assert len(held) == 100 and len(run.out_of_fold) == 300
    assert held.intersection(run.out_of_fold.index).empty


@settings(max_examples=25)
@given(
    seed=st.integers(0, 99),
    task=st.sampled_from(["binary", "multiclass", "regression"]),
    share=st.sampled_from([0.05, 0.5, 1]),
    times=st.integers(1, 4),
    numbered=st.booleans(),
    grouped=st.booleans(),
)
def test_copies_stay_on_one_side_of_every_split(seed, task, share, times, numbered, grouped):
    rng = np.random.default_rng(seed)
    source = rng.permutation(np.append(np.arange(200), np.tile(np.arange(int(200 * share)), times)))
    table = toys.table(task, 200, seed).iloc[source]
    table = table.assign(id=np.arange(len(table))) if numbered else table
    table = table.assign(shop=rng.integers(0, 20 * len(table), len(table))) if grouped else table
    split = [f"execution.seed={seed}", *["split.group_column=shop"] * grouped]
    plan = fold_plan(table, toys.config("untuned_single", *split))
    folds = [fold for count in (1, 4) for fold in plan.policy.folds(plan.tuning, count)]
    assert len(folds) == 5 and f"{len(source) - 200} rows are copies" in " ".join(plan.notes)
    for train, val in [(plan.tuning, plan.holdout), *folds]:
        assert not set(source[train]) & set(source[val])
        assert not grouped or not set(table["shop"].iloc[train]) & set(table["shop"].iloc[val])


def test_a_doubled_table_quotes_what_new_rows_get():
    table, new = toys.table(rows=1500), toys.table(rows=4000, seed=1)
    run = fit(pd.concat([table, table]), test=new)
    low, high = run.held_out["interval"]
    assert low < run.test["value"] < min(high, run.test["constant"])


def survey(rng, rows, noise):
    X = pd.DataFrame(rng.integers(0, 4, (rows, 5)), columns=list("abcde"))
    return X.assign(y=(X["a"] + X["b"] + (rng.random(rows) < noise)) % 2)


def catalogue(rng, rows, noise, products):
    """Every column describes the product, so whole rows repeat."""
    X = pd.DataFrame(rng.normal(size=(products, 4)), columns=list("abcd"))
    X = X.iloc[rng.integers(0, products, rows)]
    return X.assign(y=(X["a"] > 0) ^ (rng.random(rows) < noise))


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: survey(rng, 2000, 0),
        lambda rng: survey(rng, 2000, 0.2),
        lambda rng: catalogue(rng, 2000, 0, products=60),
        lambda rng: catalogue(rng, 2000, 0.2, products=700),
    ],
    ids=["few values", "few values and noise", "few products", "repeated sales"],
)
def test_rows_that_are_equal_by_chance_are_split_like_any_other(make):
    table = make(np.random.default_rng(0))
    assert table.duplicated().mean() > 0.3
    assert fold_plan(table, toys.config()).policy.groups is None


def test_the_constant_flags_everyone_where_that_scores_best():
    rng = np.random.default_rng(0)
    table, new = (toys.table(seed=s).assign(y=rng.random(400) < 0.35) for s in (0, 1))
    run = fit(table, "eval_metric=f1", test=new)
    assert run.test["constant"] == pytest.approx(metrics.f1_score(new["y"], [True] * 400))
    assert run.held_out["constant"] > 0.45 and "does not beat a constant" in " ".join(run.warnings)
    lines = status_lines(run_status(Store(run.path)), run.path)
    assert sum("a constant scores" in line for line in lines) == 2


@pytest.mark.parametrize(
    ("metric", "function", "best"),
    [
        ("rmse", metrics.root_mean_squared_error, np.mean),
        ("mae", metrics.mean_absolute_error, np.median),
        ("rmsle", metrics.root_mean_squared_log_error, lambda y: np.expm1(np.log1p(y).mean())),
    ],
)
def test_the_constant_of_a_regression_suits_the_metric(metric, function, best):
    table = toys.table("regression").assign(y=lambda t: np.exp(t["y"]))
    expected = function(table["y"], [best(table["y"])] * len(table))
    run = fit(table, f"eval_metric={metric}", test=table)
    assert run.test["constant"] == pytest.approx(expected, rel=1e-4)


def test_a_metric_may_require_its_weights():
    def error(y, predicted, sample_weight):
        return float(np.average(np.abs(y - predicted), weights=sample_weight))

    table = toys.table("regression").assign(w=np.resize([1, 5], 400))
    config = toys.config("untuned_ensemble", "engine.sample_weight=w", "roster.models=[GBM, XGB]")
    config.eval_metric, config.engine.num_bag_folds = error, 2
    run = fit_pipeline(table, "y", config, test=table)
    assert run.test["value"] == pytest.approx(error(table["y"], run.predict(table), table["w"]))
    assert not run.warnings
