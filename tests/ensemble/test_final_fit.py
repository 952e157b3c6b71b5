"""The stages on the head, through untuned runs that need no Ray."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toys
from scipy.special import expit, logit
from sklearn.metrics import f1_score, log_loss
from toy_models import Spy

from ml4ray import InputError, fit_pipeline
from ml4ray.automl.problem import Problem
from ml4ray.data.dataset import Rows
from ml4ray.scoring.calibration import at_predicted_shares, calibrate, scale
from ml4ray.scoring.objective import distribution

SPY = "hpo.spaces.GBM.model=toy_models:Spy"


def fit(table, *settings, preset="untuned_single", **options):
    return fit_pipeline(table, "y", toys.config(preset, *settings), **options)


@pytest.mark.parametrize("bag", [0, 3])
@pytest.mark.parametrize("key", ["group_column", "time_column"])
def test_no_group_or_later_time_crosses_a_split_and_only_the_refit_sees_the_holdout(key, bag):
    table = toys.table().assign(
        row=np.arange(400) + 0.5, unit=np.random.default_rng(0).integers(0, 40, 400)
    )
    settings = [
        f"split.{key}=unit",
        f"engine.num_bag_folds={bag}",
        f"engine.num_stack_levels={min(bag, 1)}",
        SPY,
    ]
    Spy.fits.clear()
    run = fit(table, *settings, "hpo.cv_folds=4")
    problem = Problem.of(table, "y", run.config)
    tuning, holdout = problem.folds.tuning, problem.folds.holdout
    seen = [[[int(row) for row in side] for side in sides] for sides in Spy.fits]
    validated = [(train, val) for train, val in seen if val]
    temporal = key == "time_column"
    assert len(validated) == max(1, bag * (1 if temporal else 2))
    assert not any(set(holdout) & {*train, *val} for train, val in validated)
    assert all(len(train) == 400 for train, val in seen if not val) and not seen[-1][1]
    for train, val in [*validated, *problem.folds.search, (tuning, holdout)]:
        earlier, later = table["unit"][train], table["unit"][val]
        assert earlier.max() < later.min() if temporal else not set(earlier) & set(later)
    assert ("unit" in run.predictor.original_features) == temporal
    assert any("forward-only" in note for note in run.record["notes"]) == temporal


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_the_held_out_and_test_scores_are_what_the_predictions_give(task):
    table, test = toys.table(task), toys.table(task, seed=1)
    run = fit(table, "engine.refit_full=false", "engine.calibrate=false", test=test)
    holdout = table.iloc[Problem.of(table, "y", run.config).folds.holdout]
    for rows, summary in ((holdout, run.held_out), (test, run.test)):
        if task == "regression":
            expected = np.sqrt(np.mean((run.predict(rows) - rows["y"]) ** 2))
        else:
            expected = log_loss(rows["y"], run.predict_proba(rows))
        assert summary["value"] == pytest.approx(expected, rel=1e-5)
        assert summary["interval"][0] < expected < summary["interval"][1]


def test_awkward_columns_and_rare_classes_work_in_every_family():
    table = toys.table("multiclass", 300).rename(columns={"a": "a b", "b": "a_b", "c": "c[0]<1:,"})
    table.loc[:2, "y"], table.loc[3, "y"] = "rare", "lone"
    table.loc[4, "a_b"], table.loc[5:20, "colour"] = np.inf, None
    models = "[GBM, XGB, CAT, RF, XT, LR, glm, ebm, 'GBM:extra', 'GBM:arith']"
    quick = [
        "hpo.spaces.ebm.fixed.max_rounds.value=5",
        "hpo.spaces.ebm.fixed.smoothing_rounds.value=0",
        "hpo.spaces.CAT.fixed.iterations.value=30",
    ]
    run = fit(
        table,
        f"roster.models={models}",
        "engine.num_bag_folds=2",
        *quick,
        preset="untuned_ensemble",
    )
    assert (
        not [warning for warning in run.warnings if "left out" in warning]
        and "'lone', 'rare'" in run.warnings[0]
    )
    new = pd.concat([table.head(5)] * 2).assign(colour="unseen", extra=1).iloc[:, ::-1]
    for model in run.predictor.model_names():
        assert (run.predictor.predict_proba(new, model=model).sum(axis=1).round(4) == 1).all()
    proba = run.predict_proba(new)
    assert list(proba.index) == list(new.index) and (proba[["lone", "rare"]] > 0).all(axis=None)
    with pytest.raises(InputError, match="lacks columns that the model uses: 'a b'"):
        run.predict(new.drop(columns="a b"))


@pytest.mark.parametrize("name", toys.BOOSTERS)
def test_a_monotone_run_is_monotone(name):
    table = toys.table("regression", 600).rename(columns={"a": "a [x]"})
    table["d"] = table["d"].round()  # with many zeros
    constraints = "roster.monotone_constraints={'a [x]': 1, d: -1}"
    run = fit(
        table, f"roster.models=['{name}']", constraints, "hpo.spaces.CAT.fixed.iterations.value=60"
    )
    grid = np.linspace(-3, 3, 25)
    for column, direction in (("a [x]", 1), ("d", -1)):
        rows = table.iloc[np.repeat(range(20), len(grid))].assign(**{column: np.tile(grid, 20)})
        steps = np.diff(run.predict(rows).to_numpy().reshape(20, -1)) * direction
        assert steps.min() >= -1e-6 and (column == "d" or steps.max() > 0)


@pytest.mark.parametrize("bag", [0, 2])
def test_row_weights_reach_the_fit_the_refit_and_the_score(bag):
    table = toys.table(rows=800)
    bagging = f"engine.num_bag_folds={bag}"
    plain = fit(table, bagging).predict_proba(table)["fraud"].mean()
    heavy = fit(
        table.assign(w=np.where(table["y"] == "fraud", 9, 1)), bagging, "engine.sample_weight=w"
    )
    balanced = fit(table, bagging, "engine.sample_weight=balance_weight")
    assert heavy.predict_proba(table)["fraud"].mean() > plain + 0.05
    assert balanced.predict_proba(table)["fraud"].mean() > plain + 0.01
    assert not heavy.warnings + balanced.warnings and heavy.record["best_model"].endswith("FULL")


def test_calibration_mends_overconfidence_and_leaves_honest_probabilities_alone():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0.05, 0.95, 3000)
    rows = Rows(pd.DataFrame(index=range(3000)), (rng.random(3000) < truth).astype(int), None)
    assert calibrate(rows, expit(3 * logit(truth)))[0] == pytest.approx(3, rel=0.1)
    assert calibrate(rows, truth)[0] is None
    assert calibrate(Rows(rows.X, rows.y * 0, None), truth / 10)[0] is None


def test_the_temperature_and_the_threshold_ship_with_the_refitted_model():
    table, test = toys.table(rows=4000), toys.table(rows=2000, seed=1)
    overfit = [
        "hpo.spaces.GBM.fixed={ag.early_stop: {value: null}, num_boost_round: {value: 600}}",
        "hpo.spaces.GBM.fixed.learning_rate.value=0.2",
    ]
    raw = fit(table, *overfit, "engine.calibrate=false", test=test)
    scaled = fit(table, *overfit, test=test)
    assert scaled.record["temperature"] > 1.5 and scaled.test["value"] < 0.8 * raw.test["value"]

    table, test = (t.drop(columns="a") for t in (table, test))
    cut = fit(table, "eval_metric=f1", test=test)
    assert cut.record["decision_threshold"] < 0.5
    assert cut.test["value"] == pytest.approx(
        f1_score(test["y"], cut.predict(test), pos_label="fraud")
    )
    assert cut.test["value"] > f1_score(
        test["y"] == "fraud", cut.predict_proba(test)["fraud"] > 0.5
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_overconfidence_is_still_corrected_in_a_period_with_other_class_shares(classes):
    rng = np.random.default_rng(0)
    truth = rng.dirichlet([2] * classes, 20_000)
    y = (truth.cumsum(axis=1) < rng.random((20_000, 1))).sum(axis=1)
    kept = (y > 0) | (rng.random(20_000) < 0.3)
    rows = Rows(pd.DataFrame(index=range(kept.sum())), y[kept], None)
    bold = scale(truth[kept, 1] if classes == 2 else truth[kept], 1 / 3)
    assert calibrate(at_predicted_shares(rows, bold), bold)[0] == pytest.approx(3, rel=0.15)


def test_a_model_of_noise_is_warned_about():
    table = toys.table("regression").assign(y=np.random.default_rng(1).normal(size=400))
    assert "does not beat a constant" in " ".join(fit(table, "roster.models=[XT]").warnings)


def test_without_a_refit_a_bag_is_scored_out_of_fold_and_says_so():
    run = fit(toys.table(), "engine.num_bag_folds=2", preset="high_accuracy")
    assert (run.held_out["kind"], run.held_out["rows"]) == ("out-of-fold, optimistic", 400)


def test_the_states_of_a_search_that_did_not_run():
    untuned = fit(toys.table())
    assert untuned.search["provider"] == "none"
    assert untuned.record["stages"]["hyperparameter_search"]["reason"] == "disabled_by_config"
    assert "too few" in fit(toys.table(rows=90), preset="tuned_single").search["refusal"]
    assert (
        "no spec has"
        in fit(toys.table(), "roster.models=['GBM:extra']", preset="tuned_single").search["refusal"]
    )
    for bag in (0, 2):
        native = fit(
            toys.table(rows=1500),
            "hpo.provider=autogluon",
            "hpo.num_trials=3",
            f"engine.num_bag_folds={bag}",
        )
        assert native.search["provider"] == "autogluon" and not native.warnings
        assert native.leaderboard["model"].str.contains("T3").any()


@pytest.mark.alone
def test_the_latency_limit_picks_a_faster_model_or_is_refused():
    settings = ["roster.models=[RF, LR]", "hpo.spaces.RF.fixed.n_estimators.value=1000"]
    table = toys.table("regression").assign(y=lambda t: np.sin(3 * t["a"]))
    slow = fit(table, *settings, "deployment.max_inference_seconds_per_row=1")
    limit = slow.record["inference_seconds_per_row"] / 3
    fast = fit(table, *settings, f"deployment.max_inference_seconds_per_row={limit:.12f}")
    assert (slow.record["best_model"], fast.record["best_model"]) == (
        "RandomForest_FULL",
        "LinearModel_FULL",
    )
    with pytest.raises(InputError, match="No model predicts within"):
        fit(table, "deployment.max_inference_seconds_per_row=1.0e-12")


@pytest.mark.parametrize("bag", [0, 2])
def test_a_short_refit_retrains_the_quick_parts_of_a_blend(bag, tmp_path):
    table = toys.table("regression", 1000)
    config = toys.config("untuned_ensemble", "roster.models=[RF, LR]")
    config.engine.num_bag_folds = bag
    problem = Problem.of(table, "y", config)
    final = toys.final_fit(problem)
    plan = toys.members(*((spec, problem.spaces[spec.name].defaults()) for spec in problem.specs))
    predictor, _ = final.fit(plan, None, tmp_path)
    forest, linear = predictor.model_names(level=1)
    for name, seconds in {forest: 100, linear: 1}.items():
        predictor._trainer._update_model_attr(name, fit_time=seconds)
    assert final.refit_plan(predictor, plan.members, 1000) == ([linear, forest], [])
    assert final.refit_plan(predictor, plan.members, 10) == ([linear], [forest])

    final.refit(predictor, plan.members, [linear])
    predictor = predictor.load(str(tmp_path))
    each = predictor.predict_multi(table)
    assert each[f"{forest}_FULL"].equals(each[forest])
    assert not each[f"{linear}_FULL"].equals(each[linear])
    weights = predictor._trainer.load_model("WeightedEnsemble_L2")._get_model_weights()
    blend = sum(weight * each[f"{name}_FULL"] for name, weight in weights.items())
    np.testing.assert_allclose(predictor.predict(table), blend, atol=1e-4)
    assert len(predictor.leaderboard()) == 6


def test_a_short_limit_still_delivers_a_model_and_says_what_it_left_out():
    run = fit(
        toys.table(), "roster.models=[GBM, RF]", "engine.time_limit=0.01", preset="untuned_ensemble"
    )
    assert len(run.predict(toys.table())) == 400 and "no room for the refit" in " ".join(
        run.warnings
    )


def limits(run, name):
    return pd.read_csv(Path(run.path, name))


def test_the_glms_coefficients_give_its_predictions_under_any_seed():
    table = toys.table().drop(columns="d")
    runs = [fit(table, f"execution.seed={seed}", preset="regulated_glassbox") for seed in (1, 2)]
    first, second = (
        limits(run, "coefficients.csv")
        .fillna({"level": ""})
        .set_index(["feature", "level"])["coefficient"]
        .sort_index()
        for run in runs
    )
    pd.testing.assert_series_equal(first, second, rtol=1e-9)
    score = (
        first["(intercept)", ""]
        + sum(table[c] * first[c, ""] for c in "abc")
        + table["colour"].map(first["colour"])
    )
    np.testing.assert_allclose(expit(score), runs[0].predict_proba(table)["fraud"], atol=1e-5)


def test_the_scorecards_points_give_its_predictions():
    table = toys.table()[["a", "colour", "y"]]
    run = fit(table, preset="regulated_scorecard")
    points = limits(run, "points.csv").set_index(["feature", "bin"])["points"]
    cuts = [float(name.split(", ")[1][:-1]) for name in points["a"].index[:-1]]
    total = (
        points["(base)"].iloc[0]
        + points["a"].to_numpy()[np.searchsorted(cuts, table["a"])]
        + table["colour"].map(points["colour"])
    )
    np.testing.assert_allclose(
        1 / (1 + 50 * 2 ** ((total - 600) / 20)), run.predict_proba(table)["fraud"], atol=1e-5
    )


@pytest.mark.parametrize(
    ("kind", "file", "column"), [("ebm", "shapes.csv", "term"), ("rulefit", "rules.csv", "rule")]
)
def test_glass_box_terms_use_the_datas_names_and_stay_text(kind, file, column):
    table = toys.table().rename(columns={"a": "=cmd()"})
    quick = "hpo.spaces.ebm.fixed={max_rounds: {value: 20}, smoothing_rounds: {value: 0}}"
    names = limits(
        fit(table, f"roster.regulated_kind={kind}", quick, preset="regulated_glassbox"), file
    )[column]
    assert names.str.startswith("'=cmd()").any() and not names.str.startswith("=").any()


def test_the_glm_family_follows_the_label():
    rng = np.random.default_rng(0)
    amounts = rng.gamma(1, 500, 1000)
    labels = [
        rng.normal(size=1000),
        rng.poisson(1, 1000) * 1.0,
        amounts,
        amounts * (rng.random(1000) < 0.3),
    ]
    assert list(map(distribution, labels)) == ["gaussian", "poisson", "gamma", "tweedie"]
    run = fit(toys.table(rows=1000).assign(y=labels[3]), preset="regulated_glassbox")
    assert run.winners["glm"]["family"] == "tweedie" and (run.predict(toys.table()) > 0).all()


def test_tuning_coefficients_on_a_ranking_metric_is_warned_about():
    config = toys.config("tuned_single", "roster.models=[scorecard]", "eval_metric=roc_auc")
    assert "only ranks" in Problem.of(toys.table(), "y", config).warnings()[0]
