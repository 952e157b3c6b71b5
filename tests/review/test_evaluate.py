"""`ml4ray evaluate`, on runs that need no Ray."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toys
from sklearn.metrics import log_loss

from ml4ray import InputError, decide, evaluate, fit_pipeline, load
from ml4ray.report.evaluation import evaluation_lines
from ml4ray.report.notebook import notebook_of

NEW = toys.table(rows=500, seed=1).assign(
    shop=np.arange(500) % 3, day=pd.date_range("2026-01-01", periods=500, freq="6h")
)


def fit(table, *settings, **options):
    quick = "hpo.spaces.GBM.fixed.num_boost_round.value=60", "execution.max_cpus=1"
    return fit_pipeline(table, "y", toys.config("untuned_single", *quick, *settings), **options)


@pytest.fixture(scope="module")
def good():
    return fit(toys.table(), test=NEW)


@pytest.fixture(scope="module")
def poor():
    """It lacks the main column, and has the other class as its positive one."""
    return fit(toys.table().drop(columns="a"), "positive_class=legit")


def test_new_rows_score_as_a_test_table_does(good, cli, csv):
    result = json.loads(cli("evaluate", good.path, csv(NEW), "--json"))
    assert result["value"] == pytest.approx(log_loss(NEW["y"], good.predict_proba(NEW)))
    for key in ("value", "constant", "rows"):
        assert result[key] == pytest.approx(good.test[key], rel=1e-5)
    assert result["interval"] == pytest.approx(good.test["interval"], rel=0.01)
    assert result["held_out"]["value"] == good.held_out["value"]
    assert result["metrics"]["f1"] == good.evaluate(NEW)["f1"]
    assert (result["drift"], result["notes"], result["against"]) == ([], [], None)


def test_segments_and_periods_of_columns_that_are_no_features(good):
    table = NEW.assign(y=NEW["y"].mask(NEW.index % 10 == 0))
    result = evaluate(good, table, by=["shop", "day"], period="month")
    for each in result["by"]["shop"]:
        rows = table[table["shop"] == int(each["segment"])].dropna(subset="y")
        assert each["value"] == pytest.approx(log_loss(rows["y"], good.predict_proba(rows)))
        assert each["interval"][0] < each["value"] < each["interval"][1]
    assert [each["segment"] for each in result["by"]["day"]] == [f"2026-0{n}" for n in range(1, 6)]
    assert result["notes"] == ["Rows left out, having no label or holding totals: 50."]


def test_drift_is_named_and_names_cannot_drive_the_terminal(good, cli, csv):
    table = NEW.assign(a=NEW["a"] + 2, shop="\x1b[2J")
    printed = cli("evaluate", good.path, csv(table), "--by", "shop")
    assert "the new rows score worse" in printed and "\x1b" not in printed
    assert [line.split()[0] for line in printed.split("Drifted")[1].splitlines()[2:]] == ["a"]


def test_the_exit_status_gates_a_deployment(good, poor, cli, csv):
    file = csv(NEW)
    gate = json.loads(cli("evaluate", good.path, file, "--against", poor.path, "--json"))["against"]
    assert gate["value"] == pytest.approx(poor.evaluate(NEW)["log_loss"])
    assert gate["gain"] == pytest.approx(gate["value"] - good.test["value"], rel=1e-5)
    assert gate["verdict"] == "better"
    assert cli("evaluate", poor.path, file, "--against", good.path, status=3) == ""
    assert "Passed" in cli("evaluate", good.path, file, "--against", good.path)
    cli("evaluate", good.path, file, "--against", good.path, "--min-gain", 0, status=3)
    assert "Passed" in cli("evaluate", poor.path, file, "--against", good.path, "--min-gain", -1)


def test_the_same_model_with_a_dearer_rule_fails_the_gate(good, tmp_path):
    copies = [shutil.copytree(good.path, tmp_path / name) for name in "ab"]
    wary = decide(copies[0], {"costs": {"false_positive": 1, "false_negative": 9}})
    unwary = decide(copies[1], {"costs": {"false_positive": 9, "false_negative": 1}})
    result = evaluate(wary, NEW, against=unwary)
    assert result["decision"]["value"] == pytest.approx(wary.evaluate(NEW)["cost"])
    assert result["against"]["gain"] == 0 and result["against"]["decision"]["verdict"] == "better"
    frauds = NEW.assign(y="fraud")
    failed = evaluate(unwary, frauds, against=wary)
    assert not failed["against"]["passed"] and "decisions are worse" in evaluation_lines(failed)[-1]
    assert "rules differ, and are not compared" in evaluate(good, NEW, against=wary)["notes"][0]


def test_the_other_run_reads_the_table_as_it_would_when_deployed():
    def table(seed):
        rows = toys.table(seed=seed).assign(stake=5.0)
        return rows.assign(c=rows["c"].mask((rows["y"] == "fraud") & (rows.index % 2 == 0), -999))

    costs = "decision.costs={false_positive: 1, false_negative: stake}"
    old = fit(table(0), "data.exclude=[stake]", costs)
    new = fit(table(0), "data.exclude=[stake]", "data.missing_values=['-999']")
    theirs = evaluate(new, table(1), against=old)["against"]["value"]
    assert theirs == pytest.approx(log_loss(table(1)["y"], old.predict_proba(table(1))))


def test_a_notebook_fits_the_parameters_that_a_refit_was_given(csv):
    members, names = {"GBM:gbdt": [{"num_leaves": 2, "num_boost_round": 5}]}, {}
    run = fit(csv(toys.table(rows=150)), members=members)
    for cell in json.loads(notebook_of(run))["cells"][1:3]:
        exec(cell["source"], names)
    assert names["run"].held_out == run.held_out


def test_a_regression_has_its_weights_and_its_intervals_checked(good, csv):
    def weighted(seed):
        return toys.table("regression", seed=seed).assign(w=np.arange(400) % 3, shop=range(400))

    file, new = csv(weighted(0)), weighted(1)
    run = fit(file, "engine.sample_weight=w", "eval_metric=mae", "split.group_column=shop")
    result, ends = evaluate(run, new), run.predict_interval(new, 0.8)
    assert result["value"] == pytest.approx(run.evaluate(new)["mae"])
    inside = new["y"].between(ends["lower"], ends["upper"])
    assert result["coverage"]["0.8"] == pytest.approx(np.average(inside, weights=new["w"]))
    unweighted, ungrouped = evaluate(run, new.drop(columns="w").assign(shop=1))["notes"]
    assert "not weighted" in unweighted and "single rows" in ungrouped and not result["notes"]
    assert "was fitted on this file" in evaluate(run, file)["notes"][0]
    with pytest.raises(InputError, match="is a binary run, and not a regression one"):
        evaluate(run, new, against=good)


def test_a_metric_of_several_classes_scores_the_shipped_decisions():
    run = fit(toys.table("multiclass"), "eval_metric=balanced_accuracy")
    new = toys.table("multiclass", seed=1)
    assert evaluate(run, new)["value"] == run.evaluate(new)["balanced_accuracy"]


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (NEW, ["--by", "shopp"], "Did you mean 'shop'"),
        (NEW, ["--by", "day", "--period", "moon"], "Unknown period"),
        (NEW, ["--by", "shop", "--period", "day"], "names no column of them"),
        (NEW, ["--min-gain", "0"], "--against"),
        (NEW, ["--set", "hpo.num_trials=1"], "only data.* settings"),
        (NEW.drop(columns="y"), [], "label column"),
        (NEW.drop(columns="a"), [], "lacks columns"),
        (NEW.head(3), ["--against", None], "it takes 10 labelled rows"),
    ],
)
def test_refusals(good, cli, csv, rows, arguments, message):
    arguments = [argument or good.path for argument in arguments]
    assert message in cli("evaluate", good.path, csv(rows), *arguments, status=2)


def test_an_earlier_releases_runs_are_scored_and_say_what_needs_a_refit(tmp_path):
    archive = Path(__file__).parents[1] / "runs/releases/0.3.0.tar.xz"
    shutil.unpack_archive(archive, tmp_path, filter="data")
    for name in ("recipe_binary", "recipe_regression", "regression"):
        run, rows = (
            load(tmp_path / "finished" / name / "run"),
            f"{tmp_path}/finished/{name}/rows.csv",
        )
        result = evaluate(run, rows, by="member", against=run)
        assert result["value"] == pytest.approx(run.evaluate(rows)[run.record["eval_metric"]])
        assert result["drift"] is None and "earlier ml4ray" in result["notes"][0]
    with pytest.raises(InputError, match="ml4ray refit"):
        _ = run.out_of_fold
    # Its bytecode is from another Python, and would crash this one.
    folder = tmp_path / "finished/own_metric"
    result = evaluate(folder / "run", folder / "rows.csv")
    assert (result["metric"], result["held_out"]) == ("log_loss", None)
    assert "the default metric stands in" in result["notes"][0]
    assert "cost" not in load(folder / "run").evaluate(folder / "rows.csv")
