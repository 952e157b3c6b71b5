"""The losses that fit a metric: their values, and each family trained on them."""

import numpy as np
import pytest
import toys
from sklearn import metrics

from ml4ray import InputError, Ml4Config, fit_pipeline
from ml4ray.automl.preparing import fold_fitter, generate_features
from ml4ray.automl.problem import Problem
from ml4ray.fits.records import FitKey, FitRequest
from ml4ray.scoring.metrics import resolve_metric

RNG = np.random.default_rng(0)
Y, PREDICTED, WEIGHTS = RNG.gamma(2, size=(3, 50))
HEAD = "execution.final_fit=head"
QUICK = {
    "GBM": {"num_boost_round": 40, "learning_rate": 0.2, "num_leaves": 4},
    "XGB": {"n_estimators": 40, "learning_rate": 0.3, "max_depth": 2},
    "CAT": {"iterations": 40, "learning_rate": 0.3, "depth": 2, "one_hot_max_size": 9},
    "MLP": {"min_steps": 200, "width": 16, "learning_rate": 0.02},
}


@pytest.mark.parametrize(
    ("name", "power"), [("poisson", 1), ("mean_gamma_deviance", 2), ("tweedie_deviance_1.2", 1.2)]
)
def test_a_deviance_is_scikit_learns(name, power):
    metric = resolve_metric(Ml4Config(eval_metric=name), "regression", Y, weighted=True)
    theirs = metrics.mean_tweedie_deviance(Y, PREDICTED, sample_weight=WEIGHTS, power=power)
    assert -metric.score(Y, PREDICTED, WEIGHTS, task="regression") == pytest.approx(theirs)


def test_pinball_loss_is_the_mean_of_scikit_learns_over_the_levels():
    metric = resolve_metric(Ml4Config(quantiles=[0.9, 0.2]), "regression", Y, weighted=False)
    output = np.column_stack([PREDICTED, PREDICTED + 1])
    theirs = [metrics.mean_pinball_loss(Y, output[:, n], alpha=a) for n, a in enumerate([0.2, 0.9])]
    assert -metric.score(Y, output, task="regression") == pytest.approx(np.mean(theirs))


def skewed(rows=1500):
    """A label whose mean is e^0.5 times its median, which is its geometric mean."""
    table = toys.table("regression", rows)
    return table.assign(
        y=1000 * np.exp(table["a"] / 2 + np.random.default_rng(1).normal(size=rows))
    )


def predictions(spec, *settings):
    """Return one fit's predictions of its validation rows, over each row's true median."""
    table = skewed()
    problem = Problem.of(
        table, "y", toys.config("untuned_single", f"roster.models=[{spec}]", *settings)
    )
    fitter, (own,) = fold_fitter(problem, generate_features(problem)), problem.specs
    params = problem.spaces[own.name].defaults() | QUICK[spec]
    model, fold = fitter.fit(FitRequest(own.name, FitKey("trial", 0, 0), {}, params))
    output = problem.objective.unit.restore(model.predict_proba(fold.val.X))
    return (output.T / (1000 * np.exp(table["a"].to_numpy()[fold.val.X.index] / 2))).T


@pytest.mark.parametrize("spec", QUICK)
@pytest.mark.parametrize("metric", ["mae", "rmsle", "poisson", "tweedie_1.3", "gamma"])
def test_each_family_learns_the_centre_that_its_metric_asks_for(spec, metric):
    centre = 1 if metric in ("mae", "rmsle") else np.exp(0.5)
    assert np.median(predictions(spec, f"eval_metric={metric}")) == pytest.approx(centre, rel=0.2)


@pytest.mark.parametrize("spec", QUICK)
@pytest.mark.parametrize("levels", [[0.84], [0.16, 0.5, 0.51, 0.84]])
def test_each_family_learns_quantiles_that_never_cross(spec, levels):
    ratios = predictions(spec, f"quantiles={levels}")
    assert (np.diff(ratios, axis=1) >= 0).all()
    normal = [{0.16: -1, 0.84: 1}.get(level, 0) for level in levels]
    np.testing.assert_allclose(np.log(np.median(ratios, axis=0)), normal, atol=0.25)


@pytest.mark.parametrize("spec", ["GBM", "XGB"])
def test_very_skewed_amounts_do_not_make_the_gamma_loss_diverge(spec):
    table, test = (toys.table("regression", 600, seed) for seed in (0, 1))
    table, test = (each.assign(y=np.exp(1.5 * each["y"])) for each in (table, test))
    config = toys.config("untuned_single", f"roster.models=[{spec}]", "eval_metric=gamma", HEAD)
    result = fit_pipeline(table, "y", config, test=test).test
    assert result["value"] < result["constant"]


def test_a_fold_that_ends_before_the_first_sale_fails_no_booster():
    table = toys.table("regression").assign(day=np.arange(400))
    table["y"] = (table["y"].abs() * (table["day"] >= 250)).round()
    settings = "roster.models=[GBM, XGB, CAT]", "split.time_column=day", "engine.num_bag_folds=2"
    config = toys.config("untuned_ensemble", *settings, "eval_metric=tweedie", HEAD)
    run = fit_pipeline(table, "y", config)
    assert not [warning for warning in run.warnings if "left out" in warning]
    assert np.isfinite(run.predict(table)).all()


def test_test_labels_that_the_metric_cannot_score_are_refused_early():
    config = toys.config("untuned_single", "eval_metric=gamma")
    with pytest.raises(InputError, match="cannot score test labels from 0"):
        Problem.of(skewed(100), "y", config, skewed(100).assign(y=np.arange(100)))


def test_a_loss_that_the_user_names_is_kept():
    named = "hpo.spaces.GBM.fixed.objective.value=l2"
    assert np.median(predictions("GBM", "eval_metric=mae", named)) > 1.3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["eval_metric=gamma"], "cannot score labels from 0 .* no labels of 0"),
        (["eval_metric=tweedie_3"], "a power, between 1"),
        (["eval_metric=pinball_loss"], "set problem_type=quantile"),
        (["problem_type=quantile", "eval_metric=mae"], "scored by pinball_loss"),
        (["problem_type=regression", "quantiles=[0.5]"], "are for problem_type=quantile"),
        (["quantiles=[10, 90]"], "levels between 0 and 1"),
        (["quantiles=[0.5]", "roster.models=[RF]"], "RF cannot fit a quantile problem"),
        (["quantiles=[0.5]", "roster.monotone_constraints.a=1"], "cannot keep"),
        (["quantiles=[0.5]", "hpo.spaces.GBM.fixed.objective.value=l2"], "need the pinball loss"),
    ],
)
def test_bad_targets_are_refused_early(settings, message):
    table = skewed(100).assign(y=np.arange(100))
    with pytest.raises(InputError, match=message):
        Problem.of(table, "y", toys.config("untuned_single", *settings))
