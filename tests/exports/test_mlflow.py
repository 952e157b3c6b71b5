"""`export --mlflow`, against MLflow's own tracking server and scoring server."""

import io
import os
import re
import subprocess
import sys
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
import pytest
import requests
import toys
from conftest import free_port

from ml4ray import fit_pipeline
from ml4ray.data.columns import Column
from ml4ray.exports import requirements

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
LOGGED = r"Logged the MLflow run (\w+), with the model (models:/\S+)\n\Z"


@contextmanager
def serving(*command, folder):
    """Run one of MLflow's servers on loopback, and yield its address and a wait for it."""

    def is_up():
        assert server.poll() is None, (folder / "log").read_text()
        with suppress(requests.ConnectionError):
            return requests.get(f"{url}/health").ok

    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [*command, "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    with (folder / "log").open("w") as log:
        server = psutil.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)
    try:
        yield url, lambda: toys.until(is_up, 180)
    finally:
        for process in [*server.children(recursive=True), server]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()


def table(seed):
    """It has the spellings that MLflow's own conversions would get wrong."""
    rows, rng = toys.table(seed=seed), np.random.default_rng(seed)
    fraud = (rows["y"] == "fraud") ^ (rng.random(400) < 0.3)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        rng.integers(90, size=400) + 60 * fraud, "D"
    )
    return rows.assign(
        member=np.where(fraud ^ (rng.random(400) < 0.2), "yes", "no"),
        day=days.dt.strftime("%d/%m/%Y"),
        count=(rows["a"] * 3).round().astype("Int64").mask(rows["b"] > 1),
        colour=rows["colour"].mask(rows["c"] > 1).replace("red", "007"),
    )


@pytest.fixture(scope="module")
def tracking(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracking")
    settings = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with patch.dict(os.environ, settings), serving("mlflow", "server", folder=folder) as started:
        yield started


@pytest.fixture(scope="module")
def logged(tracking, cluster, tmp_path_factory):
    url, wait = tracking
    small = "hpo.portfolio=1", "hpo.finalists=1", "hpo.num_trials=3"
    path = tmp_path_factory.mktemp("mlflow") / "first"
    run = fit_pipeline(table(0), "y", toys.config("tuned_single", *small), path, test=table(1))
    wait()
    printed = toys.ml4ray("export", path, "--mlflow", url)
    found = re.search(LOGGED, printed)
    assert found, printed
    with patch.dict(os.environ, MLFLOW_TRACKING_URI=url):
        yield SimpleNamespace(run=run, id=found[1], model=found[2])


def test_the_run_has_its_config_scores_trials_and_report(logged, tmp_path):
    import mlflow

    client, run = mlflow.MlflowClient(), logged.run
    found = client.get_run(logged.id)
    assert (found.info.status, found.info.run_name) == ("FINISHED", "first")
    assert client.get_experiment(found.info.experiment_id).name == "ml4ray"
    assert found.data.params["hpo.num_trials"] == "3"
    assert found.data.metrics["held_out_log_loss"] == run.held_out["value"]
    assert found.data.metrics["test_log_loss_high"] == run.test["interval"][1]
    folder = Path(client.download_artifacts(logged.id, "", str(tmp_path)))
    assert (folder / "report.html").read_bytes() == run.read("report.html")
    trials = pd.read_csv(folder / "trials.csv")
    assert trials["number"].tolist() == [0, 1, 2] and "params_learning_rate" in trials
    curve = client.get_metric_history(logged.id, "trials/GBM:gbdt")
    finished = trials[trials["state"] == "COMPLETE"]["value"]
    assert {point.step: point.value for point in curve} == pytest.approx(finished.to_dict())


def test_the_served_model_answers_as_predict_does(logged, tmp_path):
    import mlflow

    def ask(status=200, **request):
        response = requests.post(f"{url}/invocations", **request)
        assert response.status_code == status, response.text
        return pd.DataFrame(response.json()["predictions"]) if response.ok else response.text

    def records(rows, **params):
        body = {"dataframe_records": rows.replace({np.nan: None}).to_dict("records")}
        return body | {"params": params}

    run, rows = logged.run, table(2)[:40].drop(columns="y")
    assert {"member", "day", "count"} <= set(run.schema.names)
    folder = Path(mlflow.artifacts.download_artifacts(logged.model, dst_path=str(tmp_path / "m")))
    pins = (folder / "requirements.txt").read_text().split()
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+", pin) for pin in pins)
    assert f"lightgbm=={metadata.version('lightgbm')}" in pins
    assert "ml4ray" not in (folder / "conda.yaml").read_text() + "".join(pins)
    assert (folder / "code/ml4ray/spaces/gbm_gbdt.yaml").exists()
    assert not list(folder.rglob("unseen.parquet"))

    command = "mlflow", "models", "serve", "-m", logged.model, "--env-manager", "local"
    with serving(*command, folder=tmp_path) as (url, wait):
        wait()
        assert ask(json=records(rows))["y"].tolist() == run.predict(rows).tolist()
        text = rows.to_csv(index=False)
        found = ask(data=text, headers={"Content-Type": "text/csv"})
        assert found["y"].tolist() == run.predict(pd.read_csv(io.StringIO(text))).tolist()
        np.testing.assert_allclose(ask(json=records(rows, output="proba")), run.predict_proba(rows))
        gaps = rows[:1].assign(colour=None, count=None, member=None, day=None)
        np.testing.assert_allclose(ask(json=records(gaps, output="proba")), run.predict_proba(gaps))
        np.testing.assert_allclose(ask(json=records(rows, output="explain")), run.explain(rows))
        assert "holds dates" in ask(400, json=records(rows.assign(day="soon")))
        assert "missing inputs ['a']" in ask(400, json=records(rows.drop(columns="a")))


def test_a_recipe_is_logged_with_its_own_scores_and_trials(cli, logged, tmp_path):
    import mlflow

    modeling = {"type": "hyperparameter_tuner", "base_model": {"type": "ridge_regression"}}
    modeling |= {"strategy": "grid", "search_space": {"alpha": [1, 9]}, "metric": "r2"}
    rows = toys.table("regression")[["a", "b", "y"]]
    run = fit_pipeline(rows, "y", {"preprocessing": [], "modeling": modeling}, tmp_path / "run")
    number, model = re.search(LOGGED, cli("export", run.path, "--mlflow")).groups()
    assert mlflow.get_run(number).data.metrics["train_r2"] == run.metrics["train"]["r2"]
    trials = mlflow.artifacts.load_text(f"runs:/{number}/trials.csv")
    assert pd.read_csv(io.StringIO(trials)).shape == (2, 2)
    outputs = mlflow.models.get_model_info(model).signature.outputs
    assert outputs.to_dict() == [{"type": "double", "name": "y", "required": True}]


def test_a_csv_body_keeps_the_spelling_of_numbers_with_a_decimal_comma():
    from mlflow.pyfunc.scoring_server import parse_csv_input
    from mlflow.types import ColSpec, Schema

    from ml4ray.exports.mlflow_signature import _input_type

    schema = Schema([ColSpec(_input_type(Column("price", "number"), ","), "price")])
    assert parse_csv_input(io.StringIO("price\n4.200\n"), schema)["price"].tolist() == ["4.200"]


def test_what_came_from_no_index_is_never_pinned(tmp_path, monkeypatch):
    info = tmp_path / "our_models-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: our_models\nVersion: 1.0\nRequires-Dist: numpy\n")
    (info / "direct_url.json").write_text('{"url": "file:///our_models"}')
    monkeypatch.syspath_prepend(tmp_path)
    pins = [f"numpy=={np.__version__}"]
    assert requirements.pinned(["our_models"]) == (pins, ["our-models"])


def test_mistakes_get_one_line(cli, logged, monkeypatch):
    command = "export", logged.run.path
    assert "exactly one of" in cli(*command, status=2)
    assert "exactly one of" in cli(*command, "--mlflow", "--onnx", "a.onnx", status=2)
    assert "unexpected extra argument" in cli(*command, "--onnx", "a.onnx", "b", status=2)
    assert "Only --notebook takes --data" in cli(*command, "--mlflow", "--data", "a", status=2)
    with monkeypatch.context() as changed:
        changed.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        refusal = cli(*command, f"--mlflow=http://me:secret@127.0.0.1:{free_port()}", status=1)
    assert "http://***@127.0.0.1" in refusal and "secret" not in refusal
    assert refusal.startswith("ml4ray: Cannot log to MLflow: ") and refusal.count("\n") == 1
    monkeypatch.setitem(sys.modules, "mlflow", None)
    assert "needs the extra 'mlflow'" in cli(*command, "--mlflow", status=2)
