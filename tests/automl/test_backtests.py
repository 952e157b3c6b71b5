"""With a time column, a model knows as much about time as helps it in the next period."""

import numpy as np
import pandas as pd
import pytest
import toys
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import f1_score

from ml4ray import fit_pipeline
from ml4ray.automl.preparing import generate_features
from ml4ray.automl.problem import Problem
from ml4ray.features.time_like import UNCOVERED, time_like
from ml4ray.features.units import Units

TIMED = "split.time_column=day"


def fit(table, *settings, preset="untuned_single", **options):
    return fit_pipeline(table, "y", toys.config(preset, TIMED, *settings), **options)


def daily(days, level, seed, per_day=6):
    """The label is the feature `a`, noise, and the level of its day."""
    rng = np.random.default_rng(seed)
    day = pd.date_range("2021-01-01", periods=days).repeat(per_day)
    table = pd.DataFrame({"day": day, "month": day.month, "a": rng.normal(size=len(day))})
    levels = np.repeat(level(np.arange(days), rng), per_day)
    return table.assign(y=table["a"] + levels + 0.5 * rng.normal(size=len(day)))


def luck(days, rng):
    return rng.normal(size=len(days))[days // 4]


def trend(days, rng):
    return days / 60


def season(days, rng):
    return 2 * np.sin(2 * np.pi * days / 365)


def choice_of(table, *settings):
    return generate_features(
        Problem.of(table, "y", toys.config("untuned_single", TIMED, *settings))
    ).time_choice


def test_features_that_stand_for_time_are_told_from_those_that_vary_freely():
    table = daily(800, luck, 0, per_day=1)
    day, rng = table["day"].dt, np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "serial": np.arange(800) + rng.integers(0, 3, 800),
            "quarter_name": day.to_period("Q").astype(str).astype("category"),
            "month_name": day.month_name().astype("category"),
            "week": day.isocalendar().week.astype(float),
            "day": day.day,
            "weekday": day.dayofweek,
            "price": np.arange(800) + 50 * rng.normal(size=800),
            "a": table["a"],
        }
    )
    groups = sorted(time_like(X, np.arange(800), "serial", Units()).values())
    assert groups == [["day"], ["month_name", "week"], ["price"], ["quarter_name"], ["serial"]]
    assert time_like(X[5:300], np.arange(295), "serial", Units())[UNCOVERED] == list(X)[1:4]


@settings(max_examples=9)
@given(seed=st.integers(0, 99), level=st.sampled_from([luck, trend, season]))
def test_a_trend_or_a_season_is_kept_and_luck_is_not_carried_forward(seed, level):
    hidden = set(choice_of(daily(1000 if level is season else 300, level, seed)).hidden_in_refit)
    assert ("day.month" in hidden) == (level is not season)
    assert level is season or ("day" in hidden) == (level is luck)


def test_the_holdout_has_no_say_in_what_the_scored_model_knows():
    table = daily(300, luck, 0)
    shifted = table.assign(y=table["y"] + 9 * (table.index >= 0.8 * len(table)))
    before, after = choice_of(table), choice_of(shifted)
    assert (after.hidden, after.values) == (before.hidden, before.values)
    assert "day" in after.hidden and "day" not in after.hidden_in_refit


@pytest.mark.parametrize("preset", ["untuned_single", "untuned_ensemble"])
def test_a_dropped_feature_has_no_effect_and_the_run_says_so(preset):
    table = daily(300, luck, 0)
    run = fit(table, "roster.models=[GBM, XGB, LR]", "engine.num_bag_folds=2", preset=preset)
    moved = table.assign(day=table["day"] + np.timedelta64(52, "W"), month=1)
    before, after = (run.predict(t.assign(day=t["day"].iloc[14])) for t in (table, moved))
    assert "does without 'day'" in " ".join(run.record["notes"]) and before.equals(after)
    assert len(run.held_out["backtests"]) == 6
    assert "Periods differ" in toys.ml4ray("show", run.path)


def test_a_linear_model_extends_a_trend():
    table = daily(400, trend, 0)
    run = fit(table[:1800], preset="regulated_glassbox", test=table[1800:])
    assert run.test["value"] < 0.6


def drifting(days, seed):
    """Twenty rows a day. From day 360, which begins the holdout, the odds are a fifth as high."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"day": np.repeat(days, 20), "a": rng.normal(size=20 * len(days))})
    truth = expit(table["a"] - 0.8 - 1.6 * (table["day"] >= 360))
    return table.assign(y=(rng.random(len(table)) < truth).astype(int)), truth


@pytest.mark.parametrize("seed", range(5))
def test_a_shift_in_the_latest_period_is_learnt_and_not_corrected_twice(seed):
    (table, _), (later, truth) = drifting(range(400), seed), drifting(range(400, 1200), 99)
    smooth = "hpo.spaces.GBM.fixed={max_depth: {value: 2}, min_data_in_leaf: {value: 300}}"
    level = fit(table, smooth).predict_proba(later)[1].mean()
    assert level == pytest.approx(truth.mean(), abs=0.03)
    run = fit(table, smooth, "eval_metric=f1", test=later)
    ideal = max(f1_score(later["y"], truth > cut) for cut in np.arange(0.1, 0.3, 0.02))
    assert run.test["value"] > 0.9 * ideal
    assert run.record["decision_threshold"] == run.predictor.decision_threshold


@pytest.mark.parametrize("seed", range(3))
def test_a_trend_beneath_a_stronger_season_is_kept(seed):
    table = daily(1500, lambda days, rng: 2 * season(days, rng) + days / 900, seed, per_day=2)
    assert not {"day", "month"} & set(choice_of(table).hidden_in_refit)
