"""The commands, called in this process. The slower tests beside this file start their own."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest
import toys

from ml4ray import Ml4Config, load
from ml4ray.config import presets
from ml4ray.data import reading
from ml4ray.distributed import session
from ml4ray.events import Event
from ml4ray.report.progress import ProgressDisplay


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.csv"], "absent.csv does not exist"),
        (["t.csv", "--label", "color"], "Unknown label column 'color'. Did you mean 'colour'?"),
        (["t.csv", "--label", "one"], "in every row"),
        (["t.csv", "--set", "hpo.num_trails=3"], "Did you mean 'hpo.num_trials'?"),
        (["t.csv", "--set", "hpo.num_trials"], "KEY=VALUE"),
        (["t.csv", "--preset", "tuned_ensamble"], "Did you mean 'tuned_ensemble'?"),
        (["t.csv", "--config", "absent.yaml"], "absent.yaml"),
        (["t.csv", "--set", "roster.models=[GBM:gdbt]"], "Did you mean 'GBM:gbdt'?"),
        (["t.csv", "--set", "eval_metric=acuracy"], "Did you mean 'accuracy'?"),
        (["t.csv", "--set", "positive_class=spam"], "the classes of 'y' are 'fraud', 'legit'"),
        (["t.csv", "--set", "split.group_column=shop"], "split.group_column"),
        (["t.csv", "--time-limit", "-1"], "engine.time_limit"),
        (["t.csv", "--test", "bare.csv"], "label column 'y'"),
        (["t.csv", "--out", "mine"], "is not an ml4ray run, and holds 'run.json'"),
        (["t.csv", "--out", "mine", "--overwrite"], "is not an ml4ray run"),
        (["t.csv", "--out", "t.csv"], "is a file"),
    ],
)
def test_bad_input_gets_one_message_before_ray_starts(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(session, "ray_session", lambda *_, **__: pytest.fail("Ray was started"))
    toys.table().assign(one=1).to_csv("t.csv", index=False)
    toys.table().drop(columns="y").to_csv("bare.csv", index=False)
    Path("mine").mkdir()
    Path("mine/run.json").write_text("{}")

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = contents()
    message = cli("fit", "--label", "y", "--out", "run", *arguments, status=2)
    assert cause in message and message.count("\n") == 1 and contents() == before


def test_a_relative_folder_in_a_job_is_refused(cli, cancer, monkeypatch):
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    assert "Ray evicts" in cli("fit", cancer, "--label", "y", "--out", "run", status=2)


def test_every_preset_runs_on_real_data_and_loads_in_a_new_process(cli, cluster, cancer, tmp_path):
    names = [line.split()[0] for line in cli("presets").splitlines()]
    assert names == list(presets.summaries()) and len(names) == 13
    small = [
        "hpo.num_trials=2",
        "hpo.portfolio=1",
        "hpo.finalists=1",
        "hpo.spaces.MLP.fixed.min_steps.value=100",
        "hpo.spaces.CAT.fixed.iterations.value=40",
        "hpo.spaces.CAT:lossguide.fixed.iterations.value=40",
    ]
    small += [
        "hpo.spaces.RF.fixed.n_estimators.value=20",
        "hpo.spaces.XT.fixed.n_estimators.value=20",
    ]
    settings = [part for setting in small for part in ("--set", setting)]
    for name in names:
        extra = ["--set", "roster.monotone_constraints={mean radius: 1}"] * ("monotonic" in name)
        extra += ["--set", "engine.num_bag_folds=2"] * bool(
            Ml4Config.preset(name).engine.num_bag_folds
        )
        own = "--out", tmp_path / name, "--preset", name
        printed = cli("fit", cancer, "--label", "y", *own, *settings, *extra)
        assert "log_loss 0." in printed and str(tmp_path / name) in printed
        assert load(tmp_path / name).warnings == []
    script = (
        "import sys, pathlib, pandas, ml4ray; data = pandas.read_csv(sys.argv[1])\n"
        "for run in pathlib.Path(sys.argv[2]).iterdir():\n"
        "    print((ml4ray.load(run).predict(data) == data['y']).mean())\n"
        "assert 'ray' not in sys.modules"
    )
    accuracies = toys.python("-c", script, cancer, tmp_path).split()
    assert len(accuracies) == 13 and min(map(float, accuracies)) > 0.9


def test_predict_streams_rows_in_order_with_their_identifiers(
    cli, tuned, csv, tmp_path, monkeypatch
):
    monkeypatch.setattr(reading, "BATCH_CELLS", 700)
    table = toys.table(seed=3).drop(columns="y").assign(id=[f"{n:05d}" for n in range(400)])
    file = csv("Export\n" + table.iloc[:, ::-1].to_csv(index=False, sep=";", decimal=","))
    table.to_parquet(tmp_path / "in.parquet")
    cli("predict", tuned.path, file, "--out", tmp_path / "labels.csv", "--keep", "id")
    cli(
        "predict",
        tuned.path,
        tmp_path / "in.parquet",
        "--out",
        tmp_path / "proba.parquet",
        "--proba",
    )
    expected = pd.DataFrame({"id": table["id"], "y": tuned.predict(table)})
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "labels.csv", dtype=str), expected)
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "proba.parquet"), tuned.predict_proba(table)
    )
    assert len(list(tuned.stream(file))) > 1


def test_a_failed_prediction_overwrites_nothing(cli, tuned, csv):
    data, out = csv(toys.table().drop(columns=["a", "b"])), csv("kept", "out.csv")
    assert "'a', 'b'" in cli("predict", tuned.path, data, "--out", out, status=2)
    assert "overwrite the input" in cli("predict", tuned.path, data, "--out", data, status=2)
    assert out.read_text() == "kept" and len(list(out.parent.iterdir())) == 2


def test_show_and_refit(cli, tuned, csv, tmp_path):
    assert "Out-of-fold (optimistic) log_loss" in cli("show", tuned.path)
    shown = json.loads(cli("show", tuned.path, "--json"))
    assert (shown["state"], shown["search"]) == ("finished", tuned.search)
    assert "not an ml4ray run" in cli("show", tmp_path, status=2)
    assert "no live run" in cli("stop", tuned.path, status=2)
    cli(
        "refit",
        tuned.path,
        csv(toys.table(seed=4)),
        "--out",
        tmp_path / "again",
        "--set",
        "engine.num_bag_folds=0",
    )
    assert load(tmp_path / "again").winners == tuned.winners


def test_plan_needs_no_ray_and_keeps_names_as_text(cli, csv, monkeypatch):
    monkeypatch.setattr(session, "ray_session", lambda *_, **__: pytest.fail("Ray was started"))
    table = toys.table().assign(**{"\x1b[2J[red]": lambda t: t["y"]})
    printed = cli("plan", csv(table), "--label", "y", "--preset", "reliable_tuned_ensemble")
    rows = {
        line.split()[0]: line.split()[1:] for line in printed.splitlines() if line.startswith("  ")
    }
    assert rows["colour"] == ["category", "0%"] and rows["GBM:gbdt"][:3] == ["20", "120", "40"]
    assert "gives the label away" in printed and "\x1b" not in printed and "[2J[red]" in printed


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_a_table_on_a_terminal_and_plain_lines_in_a_log(terminal, monkeypatch):
    monkeypatch.setattr("ml4ray.report.progress.LINE_SECONDS", 1)
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    study = {
        "done": 3,
        "total": 60,
        "best": 0.25,
        "phase": "searching",
        "failed": 0,
        "busy_cores": 2,
    }
    with ProgressDisplay(stream) as display:
        display(
            Event("progress", 5, {"studies": {"GBM:gbdt": study}, "cpus": 2, "seconds_left": 75})
        )
        toys.until(lambda: "3/60" in stream.getvalue())
    shown = stream.getvalue()
    assert "0.25" in shown and "1:15" in shown
    assert ("Time left" in shown) == ("\x1b" in shown) == terminal
