"""cluster/serve.yaml, deployed as `serve deploy` does it and asked over HTTP."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
import toys
import yaml
from conftest import free_port

from ml4ray import InputError, fit_pipeline
from ml4ray.distributed.predicting_service import build
from ml4ray.serving import batches

ROWS = json.loads(toys.table("regression", 40, seed=1).drop(columns="y").to_json(orient="records"))


@pytest.fixture(scope="module")
def run():
    return fit_pipeline(toys.table("regression"), "y", toys.config())


@pytest.fixture(scope="module")
def url(cluster, run, tmp_path_factory):
    from ray import serve
    from ray.dashboard.modules.serve.sdk import ServeSubmissionClient

    def is_running():
        status = client.get_serve_details()["applications"]["ml4ray"]
        assert status["status"] != "DEPLOY_FAILED", status["message"]
        return status["status"] == "RUNNING"

    config = yaml.safe_load((Path(__file__).parents[2] / "cluster/serve.yaml").read_text())
    config["http_options"]["port"] = port = free_port()
    copy = shutil.copytree(run.path, tmp_path_factory.mktemp("serve") / "run")
    config["applications"][0]["args"]["run"] = str(copy)
    client = ServeSubmissionClient(cluster.url)
    client.deploy_applications(config)
    try:
        toys.until(is_running, 180)
        shutil.rmtree(copy)
        yield f"http://127.0.0.1:{port}"
    finally:
        serve.shutdown()


def ask(url, body, status=200):
    response = requests.post(url, json=body)
    assert response.status_code == status, response.text
    return pd.DataFrame(response.json()["predictions"]) if response.ok else response.json()["error"]


def test_each_path_answers_as_the_run_does(url, run):
    assert requests.get(url).json()["columns"]["colour"] == "category"
    assert ask(f"{url}/predict", ROWS)["y"].tolist() == run.predict(ROWS).tolist()
    assert ask(f"{url}/predict", []).empty
    found = ask(f"{url}/interval?coverage=0.8", ROWS[0])
    pd.testing.assert_frame_equal(found, run.predict_interval(ROWS[0], 0.8))
    pd.testing.assert_frame_equal(ask(f"{url}/explain", ROWS), run.explain(ROWS))


def test_a_bad_request_gets_its_reason(url, run):
    assert "must be a row" in ask(f"{url}/predict", f"{run.path}/probe.parquet", 400)
    assert "one value" in ask(f"{url}/predict", ROWS[0] | {"a": [1, 2]}, 400)
    assert "no class probabilities" in ask(f"{url}/proba", ROWS, 400)
    assert "coverage must be a number" in ask(f"{url}/interval?coverage=most", ROWS, 400)
    assert "/explain" in ask(f"{url}/why", ROWS, 404)
    assert "not JSON" in requests.post(f"{url}/predict", data=b"\xff").json()["error"]


def test_requests_at_once_get_their_own_answers(url, run):
    def one(row):
        return ask(f"{url}/predict", row, 400 if row["a"] == "many" else 200)

    with ThreadPoolExecutor(20) as pool:
        *found, bad = pool.map(one, [*ROWS, ROWS[0] | {"a": "many"}])
    np.testing.assert_allclose(pd.concat(found)["y"], run.predict(ROWS))
    assert "row 1 has 'many'" in bad


def test_a_batch_is_one_call_and_a_mistake_in_it_fails_only_its_own_request(run, monkeypatch):
    def answers(*bodies):
        return batches.answer_all(run, [batches.Question(rows, "predict", 0.9) for rows in bodies])

    def counted(run, rows, *form):
        calls.append(len(rows))
        return answer(run, rows, *form)

    calls, answer = [], batches.answer
    monkeypatch.setattr(batches, "answer", counted)
    first, second = answers(ROWS[:1], ROWS[1:3])
    assert calls == [3] and [row["y"] for row in first + second] == run.predict(ROWS[:3]).tolist()
    found = answers([ROWS[0] | {"a": "many"}], ROWS[:1], [{"a": 1}], ROWS[1:3])
    assert found[1::2] == [first, second]
    assert "holds numbers" in str(found[0]) and "lacks columns" in str(found[2])


def test_bad_arguments_and_a_missing_extra_are_named(run, monkeypatch):
    with pytest.raises(InputError, match="needs the argument `run`"):
        build({})
    with pytest.raises(InputError, match="Did you mean 'batch'"):
        build({"run": run.path, "batches": 8})
    monkeypatch.setitem(sys.modules, "fastapi", None)
    with pytest.raises(InputError, match="needs the extra 'serve'"):
        build({"run": run.path})
