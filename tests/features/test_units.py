"""Shifting or scaling the label or a feature gives the same model, in other units."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toys
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from ml4ray import InputError, fit_pipeline
from ml4ray.features.units import FeatureUnit
from ml4ray.scoring.objective import distribution

FAMILIES = ["GBM:gbdt", "XGB:gbtree", "CAT:symmetric", "RF", "XT", "LR", "glm", "ebm", "rulefit"]
QUICK = [
    "hpo.spaces.CAT.fixed.iterations.value=60",
    "hpo.spaces.RF.fixed.n_estimators.value=20",
    "hpo.spaces.XT.fixed.n_estimators.value=20",
    "hpo.spaces.rulefit.fixed.n_estimators.value=10",
    "hpo.spaces.ebm.fixed={max_rounds: {value: 40}, smoothing_rounds: {value: 0}}",
    "hpo.spaces.ebm.fixed.outer_bags.value=1",
]


def table(seed=0):
    """Values in 1/64ths, which an offset of 1.7e9 leaves exact."""
    rows = toys.table("regression", 300, seed)
    return rows.assign(**{name: (rows[name] * 64).round() / 64 for name in "abcdy"})


def converted(rows):
    a, b, d, y = (rows[name] for name in "abdy")
    return rows.assign(a=a + 1.7e9, b=b * 1e-50, d=d * 1e-5 + 1e-3, y=y + 1.7e9)


def fit(rows, *settings, preset="untuned_single", **options):
    return fit_pipeline(rows, "y", toys.config(preset, *QUICK, *settings), **options)


@cache
def both(spec):
    return [fit(rows, f"roster.models=['{spec}']") for rows in (table(), converted(table()))]


@pytest.mark.parametrize("spec", FAMILIES)
def test_every_family_gives_the_same_model_in_other_units(spec):
    plain, other = both(spec)
    expected = plain.predict(table(1))
    np.testing.assert_allclose(other.predict(converted(table(1))) - 1.7e9, expected, atol=1e-3)
    assert other.held_out["value"] == pytest.approx(plain.held_out["value"], rel=1e-3)
    assert metrics.r2_score(table(1)["y"], expected) > 0.3


@settings(max_examples=6)
@given(
    exponents=st.tuples(st.integers(-50, 50), st.integers(-50, 50)),
    offsets=st.tuples(*[st.sampled_from([0, -300, 1.7e9])] * 2),
    spec=st.sampled_from(FAMILIES[:2]),
)
def test_any_unit_of_a_feature_and_of_the_label_changes_nothing(exponents, offsets, spec):
    def convert(rows):
        changes = zip("ay", offsets, exponents, strict=True)
        return rows.assign(**{n: (rows[n] + offset) * 10.0**power for n, offset, power in changes})

    predicted = fit(convert(table()), f"roster.models=['{spec}']").predict(convert(table(1)))
    np.testing.assert_allclose(
        predicted / 10.0 ** exponents[1] - offsets[1], both(spec)[0].predict(table(1)), atol=1e-3
    )


def test_a_tuned_stacked_run_is_the_same_in_other_units(cluster):
    def small(rows):
        return converted(rows).assign(y=rows["y"] * 1e-50)

    changes = ["roster.models=[GBM, RF]", "engine.num_bag_folds=2", "engine.num_stack_levels=1"]
    plain, other = (fit(t, *changes, preset="tuned_ensemble") for t in (table(), small(table())))
    assert plain.winners["GBM:gbdt"] == other.winners["GBM:gbdt"] and not other.warnings
    np.testing.assert_allclose(
        other.predict(small(table(1))) * 1e50, plain.predict(table(1)), atol=1e-3
    )


def test_the_bare_predictor_and_the_leaderboard_speak_the_users_units():
    run, new = both("GBM:gbdt")[1], converted(table(1))
    errors = run.predict(new) - new["y"]
    scores = run.predictor.evaluate(new)
    assert -scores["root_mean_squared_error"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert -scores["mean_absolute_error"] == pytest.approx(errors.abs().mean())
    board = run.predictor.leaderboard(new).set_index("model")
    assert board["score_test"]["LightGBM_FULL"] == pytest.approx(scores["root_mean_squared_error"])
    scaled = fit(table().assign(y=table()["y"] * 1000)).leaderboard["score_val"]
    np.testing.assert_allclose(scaled, 1000 * run.leaderboard["score_val"], rtol=1e-3)


def limits(spec, name):
    return [pd.read_csv(Path(run.path, name)) for run in both(spec)]


def test_coefficients_are_per_unit_of_the_users_columns():
    plain, other = (
        t.set_index("feature")["coefficient"] for t in limits("glm", "coefficients.csv")
    )
    np.testing.assert_allclose(other[list("abd")], plain[list("abd")] / [1, 1e-50, 1e-5], rtol=1e-4)
    moved = plain["(intercept)"] + 1.7e9 - 1.7e9 * other["a"] - 1e-3 * other["d"]
    assert other["(intercept)"] == pytest.approx(moved, abs=1e-2)


def test_a_log_link_keeps_the_labels_zero_and_its_coefficients_give_its_predictions():
    rows = table()[["a"]].assign(y=np.random.default_rng(0).poisson(np.exp(table()["a"])) * 1e-5)
    run = fit(rows, "problem_type=regression", preset="regulated_glassbox")
    intercept, slope = pd.read_csv(Path(run.path, "coefficients.csv"))["coefficient"]
    assert run.winners["glm"]["family"] == "poisson" and slope == pytest.approx(1, abs=0.1)
    np.testing.assert_allclose(np.exp(intercept + slope * rows["a"]), run.predict(rows), rtol=1e-4)
    assert distribution(rows["y"].to_numpy() * 1e5 + 1.7e9) == "gaussian"


def test_shapes_and_rules_are_in_the_users_units():
    plain, other = (t[t["term"] == "a"][2:-1] for t in limits("ebm", "shapes.csv"))
    lows = [t["bin"].str.extract(r"\[(.*),")[0].astype(float) for t in (plain, other)]
    np.testing.assert_allclose(lows[1] - 1.7e9, lows[0], atol=1e-4)
    np.testing.assert_allclose(other["score"], plain["score"], atol=1e-4)

    rows = converted(table())[["a", "b", "y"]]
    run = fit(rows, "roster.models=[rulefit]")
    intercept, *rules = pd.read_csv(Path(run.path, "rules.csv")).itertuples()
    total = intercept.coefficient + sum(r.coefficient * rows.eval(r.rule) for r in rules)
    assert len(rules) > 2 and (total - run.predict(rows)).abs().median() < 0.01


@pytest.mark.parametrize(
    "values",
    [np.append(np.linspace(0, 1, 500), -1e18), np.logspace(-25, 0, 500), 1.7e9 + np.arange(500)],
    ids=["an outlier", "many magnitudes", "an offset"],
)
def test_values_stay_apart_as_32_bit_floats(values):
    standard = FeatureUnit.of(values).standardise(values)
    assert len(np.unique(standard.astype("float32"))) == len(values)


@pytest.mark.parametrize("spec", ["XGB:gbtree", "RF"])
def test_a_gap_is_not_taken_for_zero(spec):
    rows = table().assign(a=np.resize([0, 1, np.nan], 300))
    rows["y"] = np.where(rows["a"].isna(), "absent", "given")
    assert (fit(rows, f"roster.models=['{spec}']").predict(rows) == rows["y"]).all()


def test_the_time_of_day_is_learnt():
    def rows(seed):
        minutes = np.random.default_rng(seed).integers(0, 500 * 1440, 500)
        when = pd.Timestamp("2022-03-01") + pd.to_timedelta(minutes, unit="min")
        return pd.DataFrame({"when": when, "y": minutes % 1440 > 9.5 * 60})

    assert (fit(rows(0)).predict(rows(1)) == rows(1)["y"]).mean() > 0.97


def amounts(seed=0):
    return table(seed).assign(y=lambda t: 100 * np.maximum(t["y"], 0) ** 2)


@pytest.mark.parametrize(
    ("metric", "function"),
    [
        ("rmsle", metrics.root_mean_squared_log_error),
        ("sklearn.metrics:mean_squared_log_error", metrics.mean_squared_log_error),
        ("sklearn.metrics:mean_poisson_deviance", metrics.mean_poisson_deviance),
    ],
)
def test_a_metric_that_takes_no_negative_prediction_gets_none(metric, function):
    new = amounts(1)
    run = fit(amounts(), f"eval_metric={metric}", "roster.models=[GBM, LR]", test=new)
    assert run.test["value"] == pytest.approx(function(new["y"], run.predict(new)))
    assert run.predictor.predict(new, model="LinearModel").min() >= 0 and not run.warnings[1:]


def test_labels_that_a_metric_cannot_score_are_refused():
    with pytest.raises(InputError, match="takes no negative values"):
        fit(table(), "eval_metric=rmsle")


def test_a_users_own_loss_gets_the_label_as_it_is():
    run = fit(amounts(), "hpo.spaces.GBM.fixed.objective.value=poisson")
    assert run.predict(amounts(1)).min() > 0 and run.held_out["value"] < run.held_out["constant"]
