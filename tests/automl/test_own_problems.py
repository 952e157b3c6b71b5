"""Decision rules, intervals and quantiles, from the request to a loaded run's predictions."""

import shutil

import numpy as np
import pandas as pd
import pytest
import toys

from ml4ray import InputError, decide, fit_pipeline, load, refit

HEAD = "execution.final_fit=head"
BY_AMOUNT = "decision.costs={false_positive: 2, false_negative: amount}"


def payments(seed=0):
    amounts = np.random.default_rng(seed).lognormal(1, 1, (2, 800)).round(2)
    return toys.table(rows=800, seed=seed).assign(amount=amounts[0], fee=amounts[1])


def fit_payments(data, path, *settings, **options):
    config = toys.config("untuned_single", HEAD, "data.exclude=[amount, fee]", *settings)
    return fit_pipeline(data, "y", config, path, **options)


@pytest.fixture(scope="module")
def costed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("costed")
    payments().to_csv(folder / "train.csv", index=False)
    return fit_payments(folder / "train.csv", folder / "run", BY_AMOUNT, test=payments(1))


@pytest.fixture
def copy(costed, tmp_path):
    return shutil.copytree(costed.path, tmp_path / "run")


def test_predict_follows_the_rule_whose_result_the_summary_gives(costed, cli):
    new, run = payments(1), load(costed.path)
    flagged, fraud = run.predict(new) == "fraud", new["y"] == "fraud"
    paid = (2 * (flagged & ~fraud) + new["amount"] * (fraud & ~flagged)).mean()
    assert run.decision["test"]["value"] == pytest.approx(paid) == run.evaluate(new)["cost"]
    result = run.decision["held_out"]
    assert result["value"] < result["constant"]
    assert f"Held-out cost per row {result['value']:.5g}" in cli("show", run.path)


def test_only_a_decision_needs_the_amounts(costed):
    new = payments(1).head(5)
    assert len(costed.predict_proba(new.drop(columns="amount"))) == 5
    with pytest.raises(InputError, match=r"lacks columns .*'amount'"):
        costed.predict(new.drop(columns="amount"))
    with pytest.raises(InputError, match="'amount', which is empty in 5 rows"):
        costed.predict(new.assign(amount=np.nan))


def test_another_rule_needs_no_fit_and_is_what_a_fit_would_have_chosen(costed, copy, cli):
    (copy / "notes.txt").write_text("mine")
    assert "flagged" in cli("decide", copy, "--set", "decision.flag_share=0.1")
    run, new = load(copy), payments(1)
    fresh = fit_payments(payments(), None, "decision.flag_share=0.1", test=new)
    assert run.decision == fresh.decision and run.config.decision == fresh.config.decision
    assert run.predict(new).tolist() == fresh.predict(new).tolist()
    assert run.predict(new).tolist() == run.predictor.predict(new).tolist()
    page = (copy / "report.html").read_text()
    assert "decision.flag_share=0.1" in page and "lowest expected cost" not in page
    assert (copy / "notes.txt").read_text() == "mine"
    assert refit(run, new).config.decision.flag_share == 0.1
    dearer = refit(costed, new, settings=["decision.costs.false_positive=7"])
    assert dearer.config.decision.costs == {"false_positive": 7, "false_negative": "amount"}


def test_new_amounts_are_read_from_the_training_table_and_no_other(copy):
    costs = {"costs": {"false_positive": "fee", "false_negative": "amount"}}
    with pytest.raises(InputError, match="table that the run was fitted on"):
        decide(copy, costs, data=payments(1))
    row = payments(1).head(1)
    run = decide(copy, costs)
    assert [run.predict(row.assign(fee=fee))[0] for fee in (0, 1e9)] == ["fraud", "legit"]
    assert run.decision["test"] is None and decide(copy, {"min_recall": 0.5}).decision["test"]


def test_a_rule_follows_the_level_that_the_refit_learns_from_the_latest_period():
    rng, table = np.random.default_rng(0), toys.table(rows=2400).assign(day=np.arange(2400) // 10)
    odds = np.exp(table["a"] - 2 + 2 * (table["day"] >= 160))
    table["y"] = rng.random(2400) < odds / (1 + odds)
    settings = "split.time_column=day", "split.time_features=keep", "decision.flag_share=0.2"
    config = toys.config("untuned_single", HEAD, "positive_class=true", *settings)
    run = fit_pipeline(table[:2000], "y", config, test=table[2000:])
    assert run.decision["test"]["flagged"] == pytest.approx(0.2, abs=0.1)
    even = decide(run, {"costs": {"false_positive": "1e0", "false_negative": 1}})
    proba, y = even.predict_proba(table[2000:])[True], table["y"][2000:]
    in_hindsight = min(((proba > cut) != y).mean() for cut in np.linspace(0, 1, 50))
    assert even.decision["test"]["value"] < 1.1 * in_hindsight


def test_a_repeated_fit_changes_only_the_rule(costed, copy):
    events = []
    run = fit_payments(costed.record["source"], copy, test=payments(1), on_event=events.append)
    assert run.decision is None and not [event for event in events if event.kind == "stage"]
    new = payments(1)
    assert run.predict(new).tolist() == run.predict_proba(new).idxmax(axis=1).tolist()


def test_corrected_amounts_replace_the_stored_ones(costed, copy):
    def doubled(table):
        return table.assign(amount=2 * table["amount"])

    # With every cost doubled, the decisions are the same and cost twice as much.
    costs = {"costs": {"false_positive": 4, "false_negative": "amount"}}
    result = decide(copy, costs, data=doubled(payments())).decision["held_out"]
    assert result["value"] == pytest.approx(2 * costed.decision["held_out"]["value"])
    again = BY_AMOUNT.replace("2", "4")
    run = fit_payments(doubled(payments()), copy, again, test=doubled(payments(1)))
    assert run.decision["test"]["value"] == pytest.approx(2 * costed.decision["test"]["value"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([BY_AMOUNT, "decision.min_recall=0.5"], "one rule at a time"),
        ([BY_AMOUNT.replace("amount", "amont")], "Did you mean 'amount'"),
        ([BY_AMOUNT.replace("amount", "colour")], "'colour'"),
        ([BY_AMOUNT.replace("amount", "d")], "'d', which is empty in"),
        (["decision.flag_share=5"], "decision.flag_share"),
    ],
)
def test_bad_rules_are_refused_before_anything_is_written(settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        fit_payments(payments(), tmp_path / "run", *settings)
    assert not (tmp_path / "run").exists()


def sales(rows=900, seed=0):
    table = toys.table("regression", rows, seed)
    days = pd.date_range("2026-01-01", periods=rows // 3).repeat(3)
    return table.assign(y=1e6 + 100 * table["y"], day=days, same_as_a=table["a"])


def test_intervals_are_written_beside_kept_columns_and_backtested(cli, csv, tmp_path):
    config = toys.config("untuned_ensemble", HEAD, "split.time_column=day")
    run, new = fit_pipeline(sales(), "y", config), sales(seed=1)
    assert "In backtests, 80% intervals covered" in cli("show", run.path)
    cli("predict", run.path, csv(new), "--out", tmp_path / "out.csv", "--interval=0.8", "--keep=y")
    written = pd.read_csv(tmp_path / "out.csv")
    assert list(written) == ["y", "lower", "prediction", "upper"]
    np.testing.assert_allclose(written["prediction"], run.predict(new))
    np.testing.assert_allclose(written.iloc[:1, 1:], run.predict_interval(new.iloc[:1], 0.8))
    covered = written["y"].between(written["lower"], written["upper"]).mean()
    assert covered == pytest.approx(0.8, abs=0.07)  # three standard errors of the two samples


def test_each_kind_of_run_refuses_the_others_questions(costed):
    with pytest.raises(InputError, match="Intervals are for a regression"):
        costed.predict_interval(payments())
    config = toys.config("untuned_single", "decision.min_recall=0.5")
    with pytest.raises(InputError, match="chooses between classes"):
        fit_pipeline(sales(), "y", config)


def test_quantiles_are_searched_blended_refitted_and_the_same_on_one_core(cluster):
    settings = "roster.models=[GBM, XGB]", "engine.num_bag_folds=2", "hpo.portfolio=1"
    settings += ("problem_type=quantile", "quantiles=[0.9, 0.1, 0.5]", "hpo.finalists=1")
    run, alone = (
        fit_pipeline(sales(450), "y", toys.config("tuned_ensemble", *settings, cores))
        for cores in ("execution.max_cpus=2", "execution.max_cpus=1")
    )
    new = sales(seed=1)
    predicted = load(run.path).predict(new)
    assert list(predicted) == [0.1, 0.5, 0.9] and (np.diff(predicted, axis=1) >= 0).all()
    np.testing.assert_allclose(predicted.gt(new["y"], axis=0).mean(), [0.1, 0.5, 0.9], atol=0.1)
    pd.testing.assert_frame_equal(predicted, alone.predict(new))
    np.testing.assert_allclose(run.predictor.predict(new), predicted)
    assert run.evaluate(new)["pinball_loss"] < 0.7 * run.held_out["constant"]
    assert not run.warnings and list(refit(run, new).predict(new)) == [0.1, 0.5, 0.9]


def test_a_column_called_self_has_its_importance():
    table = toys.table().rename(columns={"a": "self"})
    run = fit_pipeline(table, "y", toys.config("untuned_single", HEAD))
    assert next(iter(run.record["feature_importance"])) == "self"
