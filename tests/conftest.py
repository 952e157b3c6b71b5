import logging
import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import hypothesis
import pandas as pd
import pytest
import toys
from sklearn.datasets import load_breast_cancer

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["PYTHONPATH"] = str(Path(__file__).parent)  # so that every process finds the toys
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex()  # of every Ray that the tests start
os.environ.pop("RAY_ADDRESS", None)

# Frequent reports cost CPU time, and only one test, which runs alone, reads them.
REPORTS = {"RAY_metrics_report_interval_ms": "1000"}
if "PYTEST_XDIST_WORKER" in os.environ:
    REPORTS = {"REPORTER_UPDATE_INTERVAL_MS": "60000"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests for the second pass of scripts/test, and start its longest one first."""
    for item in items:
        if "cluster" in item.fixturenames and not item.get_closest_marker("alone"):
            item.add_marker(pytest.mark.paired)
    items.sort(key=lambda item: item.path.name != "test_docs.py")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def sharing_actors():
    """Have a module's runs hand their actors on, as SearchCV does. Starting them takes seconds."""
    from ml4ray.automl.cluster import Cluster
    from ml4ray.distributed.running import lasting_actors

    def connect_and_share(self):
        connect(self)
        self._actors = lasting_actors()

    connect = Cluster._connect
    return patch.object(Cluster, "_connect", connect_and_share)


@pytest.fixture(scope="session")
def cluster():
    """One Ray for all tests: a head with no CPUs and a dashboard, and a worker with two."""
    import ray
    from ray.cluster_utils import Cluster

    from ml4ray.distributed.session import private_ray

    folder = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))
    cluster = Cluster()
    (folder / "ray").mkdir()
    os.environ["RAY_TMPDIR"] = str(
        folder
    )  # Ray notes its address there, not in the user's /tmp/ray

    def add_node(**options):
        with private_ray(folder), patch.dict(os.environ, REPORTS):
            return cluster.add_node(
                object_store_memory=300 * 2**20, include_log_monitor=False, **options
            )

    try:
        head = {"include_dashboard": True, "dashboard_port": free_port()}
        # Jobs go through the head's agent, whose default port another test process's Ray may hold.
        head["dashboard_agent_listen_port"] = 0
        head["_system_config"] = {"health_check_period_ms": 1000}  # to notice a lost node sooner
        add_node(num_cpus=0, metrics_export_port=free_port(), **head)
        cluster.worker = add_node(num_cpus=2)
        cluster.add_private_node = add_node
        with private_ray(folder):
            cluster.url = "http://" + ray.init(cluster.address, log_to_driver=False).dashboard_url
        with sharing_actors():
            yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="session")
def s3():
    """The URI of a bucket on a real S3 server on loopback."""
    import boto3
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    port = free_port()
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "test-key-id",
        "AWS_SECRET_ACCESS_KEY": "test-secret-0123",
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    with patch.dict(os.environ, settings):
        boto3.client("s3").create_bucket(Bucket="bucket")
        yield "s3://bucket"
    server.stop()


@pytest.fixture(scope="session")
def cancer(tmp_path_factory):
    """Real data in a CSV file: eight columns of scikit-learn's breast cancer table."""
    data = load_breast_cancer(as_frame=True)
    file = tmp_path_factory.mktemp("data") / "cancer.csv"
    data.data.iloc[:, :8].assign(y=data.target_names[data.target]).to_csv(file, index=False)
    return file


@pytest.fixture(scope="session")
def tuned(cluster, tmp_path_factory):
    """A finished tuned_ensemble run of all three boosters, and the events that it gave."""
    from ml4ray import fit_pipeline

    events = []
    settings = "roster.models=[GBM, XGB, CAT]", "hpo.num_trials=12", "engine.num_bag_folds=3"
    config = toys.config("tuned_ensemble", *settings)
    path = tmp_path_factory.mktemp("tuned") / "run"
    test = toys.table(seed=1)
    run = fit_pipeline(toys.table(rows=600), "y", config, path, test=test, on_event=events.append)
    run.events = events
    return run


@pytest.fixture
def cli(monkeypatch, capsys):
    """The `ml4ray` command, called in this process."""
    from ml4ray.cli import main

    def call(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["ml4ray", *map(str, arguments)])
        monkeypatch.setattr(signal, "signal", lambda *_: None)
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        assert stopped.value.code == status, printed
        return printed.err if status else printed.out

    return call


@pytest.fixture
def csv(tmp_path):
    def write(content, name="table.csv", encoding="utf-8"):
        text = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture(scope="module", autouse=True)
def no_idle_actors_afterwards():
    """Searches keep their actors for the next, and other tests count actors."""
    yield
    idle_actors = getattr(sys.modules.get("ml4ray.distributed.running"), "_idle_actors", {})
    while idle_actors:
        for actor in idle_actors.popitem()[1].values():
            sys.modules["ray"].kill(actor)
