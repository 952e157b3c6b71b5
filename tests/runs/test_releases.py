"""Run folders that earlier releases wrote. scripts/archive_release.py makes and describes them."""

import json
import pickletools
import pkgutil
import runpy
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
import toys
import yaml
from typer.testing import CliRunner

from ml4ray import InputError, load
from ml4ray.cli import app

SCRIPT = Path(__file__).parents[2] / "scripts/archive_release.py"
script = runpy.run_path(str(SCRIPT))
RELEASES = sorted(file.name.removesuffix(".tar.xz") for file in script["ARCHIVES"].iterdir())
# These scored trials otherwise than the present code does, so their searches cannot be continued.
NOT_CONTINUED = ("0.1.0", "0.2.0", "0.3.0")

# Every name of ours that a run's pickles may hold. Users' saved models import these for as long as
# they are kept, so add a line for each new one, and never remove or change a line.
# One that moves also needs an entry in ml4ray/_moved.py.
PICKLED = {
    "ml4ray.config.carried_code:CarriedCode",
    "ml4ray.data.columns:Column",
    "ml4ray.data.columns:Schema",
    "ml4ray.engine.bag:HeadBag",
    "ml4ray.engine.features:Features",
    "ml4ray.ensemble.bag:HeadBag",
    "ml4ray.ensemble.label_unit:LabelUnit",
    "ml4ray.ensemble.label_unit:QuantileLearner",
    "ml4ray.estimators.folds:ForwardSplit",
    "ml4ray.estimators.pipelines:IqrFilter",
    "ml4ray.estimators.search_cv:SearchCV",
    "ml4ray.features.generator:TableFeatures",
    "ml4ray.features.generator:WordFeatures",
    "ml4ray.features.units:FeatureUnit",
    "ml4ray.features.units:Unit",
    "ml4ray.inference.boosters:CatBoostTrees",
    "ml4ray.inference.boosters:LightGbmTrees",
    "ml4ray.inference.boosters:XgboostTrees",
    "ml4ray.inference.encoder:Encoder",
    "ml4ray.inference.inputs:Inputs",
    "ml4ray.inference.inputs:Lookup",
    "ml4ray.inference.inputs:Means",
    "ml4ray.inference.inputs:Pairs",
    "ml4ray.inference.linear:LinearTerms",
    "ml4ray.inference.model:Member",
    "ml4ray.inference.model:Model",
    "ml4ray.inference.network:Layers",
    "ml4ray.inference.text:Phrases",
    "ml4ray.inference.text:Statistic",
    "ml4ray.models.basis:Basis",
    "ml4ray.models.basis:_Number",
    "ml4ray.models.catboost:CatBoost",
    "ml4ray.models.ebm:Ebm",
    "ml4ray.models.estimator:Calibrated",
    "ml4ray.models.family:Family",
    "ml4ray.models.forest:ExtraTrees",
    "ml4ray.models.forest:RandomForest",
    "ml4ray.models.glm:Glm",
    "ml4ray.models.label_columns:LabelColumns",
    "ml4ray.models.label_columns:Term",
    "ml4ray.models.lightgbm:LightGBM",
    "ml4ray.models.linear:Linear",
    "ml4ray.models.metrics:Portable",
    "ml4ray.models.metrics:gini",
    "ml4ray.models.metrics:log_loss",
    "ml4ray.models.metrics:root_mean_squared_error",
    "ml4ray.models.network:Network",
    "ml4ray.models.own:own_class",
    "ml4ray.models.pairs:Pair",
    "ml4ray.models.perceptron:Perceptron",
    "ml4ray.models.rulefit:RuleFit",
    "ml4ray.models.scorecard:Bins",
    "ml4ray.models.scorecard:Scorecard",
    "ml4ray.models.torch_networks:FastaiNetwork",
    "ml4ray.models.torch_networks:TorchNetwork",
    "ml4ray.models.xgboost:XGBoost",
    "ml4ray.scoring.losses:Loss",
    "ml4ray.scoring.metrics:accuracy",
    "ml4ray.scoring.metrics:balanced_accuracy",
    "ml4ray.scoring.metrics:f_beta",
    "ml4ray.scoring.metrics:gini",
    "ml4ray.scoring.metrics:log_loss",
    "ml4ray.scoring.metrics:root_mean_squared_error",
    "ml4ray.scoring.metrics:root_mean_squared_log_error",
    "ml4ray.scoring.objective:InUserUnits",
    "ml4ray.scoring.own_metrics:Portable",
    "ml4ray.splits.splitters:ForwardSplit",
}

PREDICT_ALL = """
import json, pathlib, runpy, sys
script, way, root = sys.argv[1:]
predict, root = runpy.run_path(script)[way], pathlib.Path(root)
assert "ml4ray" not in sys.modules
for folder in sorted(root.glob("*/finished/*")):
    (folder / f"{way}.json").write_text(json.dumps(predict(folder)))
"""


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """A folder that holds each release's archive under its version."""
    root = tmp_path_factory.mktemp("releases")
    for release in RELEASES:
        archive = script["ARCHIVES"] / f"{release}.tar.xz"
        shutil.unpack_archive(archive, root / release, filter="data")
    return root


def finished(root, release="*"):
    folders = sorted(root.glob(f"{release}/finished/*"))
    assert folders
    return folders


def read(file):
    return json.loads(file.read_text())


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def command(*arguments):
    """Run a command in this process, and return what it printed."""
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def names_in_pickle(content):
    """Yield "module:name" for all that a pickle imports, and that pickles in its bytes import."""
    memo, pushed = {}, [None]
    for opcode, argument, _ in pickletools.genops(content):
        if opcode.name == "GLOBAL":
            yield argument.replace(" ", ":")
        elif opcode.name == "STACK_GLOBAL":
            yield f"{pushed[-2]}:{pushed[-1]}"
        elif isinstance(argument, bytes | bytearray) and argument.startswith(b"\x80"):
            with suppress(ValueError):  # an array's bytes may begin as a pickle does
                yield from list(names_in_pickle(bytes(argument)))

        if opcode.name == "MEMOIZE":
            memo[len(memo)] = pushed[-1]
        elif opcode.name.endswith("PUT"):
            memo[argument] = pushed[-1]
        elif opcode.name != "FRAME":
            value = memo.get(argument) if opcode.name.endswith("GET") else argument
            pushed = [pushed[-1], value]


def our_pickled_names(folder):
    found = (name for file in folder.rglob("*.pkl") for name in names_in_pickle(file.read_bytes()))
    return {name for name in found if name.startswith(("ml4ray.", "ml4ray:"))}


@pytest.mark.parametrize("way", ["through_load", "through_autogluon"])
def test_every_run_predicts_as_it_did_in_a_fresh_process(unpacked, way):
    toys.python("-c", PREDICT_ALL, SCRIPT, way, unpacked, cwd=unpacked)
    for folder in finished(unpacked):
        expected, found = read(folder / "expected.json")[way], read(folder / f"{way}.json")
        assert found.keys() == expected.keys(), folder
        for output, values in expected.items():
            is_label = isinstance(values[0], str)
            wanted = values if is_label else pytest.approx(values, rel=1e-6, abs=1e-7)
            assert found[output] == wanted, (folder, output)


@pytest.mark.parametrize("release", RELEASES)
def test_every_runs_records_open_whole(unpacked, release):
    for folder in finished(unpacked, release):
        run, record = load(folder / "run"), read(folder / "run/run.json")
        assert record["versions"]["ml4ray"] == release
        assert json.loads(command("show", run.path, "--json"))["state"] == "finished"
        assert run.leaderboard.shape == pd.read_csv(folder / "run/leaderboard.csv").shape
        shown = command("show", run.path)
        if record["kind"] == "recipe":
            assert f"Best of 2 trials: {record['best_params']}" in shown
            assert run.metrics == record["metrics"] and run.settings["modeling"]["cv_folds"] == 2
            continue
        assert "Held-out" in shown and record["best_model"] in shown
        assert (run.winners, run.held_out["value"]) == (
            record["winners"],
            record["held_out"]["value"],
        )
        written, config = yaml.safe_load((folder / "run/config.yaml").read_text()), run.config
        for section, values in written.items():
            now = config.to_dict()[section]
            assert values.items() <= now.items() if isinstance(values, dict) else values == now


@pytest.mark.parametrize("release", RELEASES)
def test_every_run_evaluates_as_it_did(unpacked, release):
    for folder in finished(unpacked, release):
        run, expected = load(folder / "run"), read(folder / "expected.json")
        # A user's metric is kept as bytecode, which only the same Python can run.
        if run.record.get("custom_metric") and expected["python"] != [*sys.version_info[:2]]:
            continue
        found = run.evaluate(folder / "rows.csv")
        assert {name: found[name] for name in expected["evaluate"]} == pytest.approx(
            expected["evaluate"], rel=1e-5
        ), folder


@pytest.mark.parametrize("release", RELEASES)
def test_a_tuned_run_keeps_its_search_and_its_test_score(unpacked, release):
    folder = unpacked / release / "finished/tuned"
    run = load(folder / "run")
    assert len(run.winners) == len(run.search["families"]) == 3 < len(run.leaderboard)
    assert run.config.hpo.provider == "ml4_optuna"
    log_loss = run.evaluate(folder / "rows.csv")["log_loss"]
    assert log_loss == pytest.approx(run.test["value"], rel=1e-5)


def test_winners_that_were_tuned_in_the_labels_own_units_are_refitted_in_them(unpacked, tmp_path):
    runs = (folder / "run" for folder in finished(unpacked, "0.3.0"))
    old = next(
        run
        for run in map(load, runs)
        if run.record["kind"] == "roster" and run.problem_type == "regression"
    )
    command("refit", old.path, Path(old.path).parent / "rows.csv", "--out", tmp_path / "new")
    assert not load(tmp_path / "new").config.engine.standardise_label


@pytest.mark.parametrize("release", RELEASES)
def test_an_archive_holds_every_kind_of_column_and_adjustment(unpacked, release):
    records = [read(folder / "run/run.json") for folder in finished(unpacked, release)]
    kinds = {column["kind"] for record in records for column in record["schema"]["columns"]}
    assert kinds >= {"number", "boolean", "date", "category", "text"}
    assert {record["problem_type"] for record in records} == {"binary", "multiclass", "regression"}
    assert {r["kind"] for r in records if r["decision_threshold"]} == {"roster", "recipe"}
    assert any(record.get("temperature") for record in records)
    assert any(record.get("split", {}).get("policy") == "temporal" for record in records)


@pytest.mark.parametrize("release", RELEASES)
def test_an_interrupted_search_shows_as_interrupted(unpacked, release):
    run = unpacked / release / "interrupted/run"
    assert "is interrupted" in command("show", run)
    with pytest.raises(InputError, match="no model yet"):
        load(run)


@pytest.mark.parametrize("release", NOT_CONTINUED)
def test_an_older_search_is_refused_untouched_until_it_is_overwritten(
    unpacked, release, cluster, tmp_path, monkeypatch
):
    folder = shutil.copytree(unpacked / release / "interrupted", tmp_path / "interrupted")
    monkeypatch.chdir(folder)
    fit, before = read(folder / "command.json"), contents(folder)
    old_id = read(folder / "run/question.json")["id"]
    with pytest.raises(InputError, match="--overwrite"):
        command(*fit)
    assert contents(folder) == before

    command(*fit, "--overwrite", "--set", "hpo.num_trials=2")
    run = load("run")
    assert run.record["id"] != old_id and not (folder / "run/log" / old_id).exists()
    assert run.evaluate("train.csv")["roc_auc"] > 0.7


@pytest.mark.parametrize("name", sorted(PICKLED))
def test_a_listed_name_imports(name):
    assert callable(pkgutil.resolve_name(name))


def test_the_archives_hold_only_listed_names(unpacked):
    assert our_pickled_names(unpacked) <= PICKLED
    assert len(our_pickled_names(unpacked / "0.3.0")) == 23  # all that this release could pickle


def test_new_runs_pickle_only_listed_names(cluster, tmp_path):
    for name, (task, settings) in script["runs"]().items():
        script["write_finished"](tmp_path / name, task, settings)
    found = our_pickled_names(tmp_path)
    assert found
    assert not found - PICKLED, f"New runs pickle unlisted names: {sorted(found - PICKLED)}"
