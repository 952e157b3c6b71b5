"""Whole processes: jobs, signals, the embedded Ray, and installed copies."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import pandas as pd
import psutil
import pytest
import ray
import toys
from ray.job_submission import JobSubmissionClient

from ml4ray import fit_pipeline, load
from ml4ray.runs.log import read_log
from ml4ray.runs.store import Store

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
SMALL = ["--set", "roster.models=[GBM, XGB]", "--set", "hpo.num_trials=4"]
SMALL += ["--set", "engine.num_bag_folds=2"]


def logged(run, kind):
    store = Store(run)
    question = store.read_json("question.json")
    records = read_log(store, f"log/{question['id']}") if question else []
    return [record for record in records if record["kind"] == kind]


def start(*arguments, **options):
    command = [sys.executable, "-m", "ml4ray", *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def test_a_job_runs_its_fits_on_the_worker_and_leaves_a_run_that_predicts(
    cluster, cancer, tmp_path
):
    job = [BIN / "ml4ray", "fit", cancer, "--label", "y", "--out", tmp_path / "run", *SMALL]
    submit = [
        BIN / "ray",
        "job",
        "submit",
        "--address",
        cluster.url,
        "--submission-id",
        "fit",
        "--",
    ]
    subprocess.run([*submit, *job], check=True, capture_output=True)
    assert {result["node"] for result in logged(tmp_path / "run", "result")} == {
        cluster.worker.node_id[:8]
    }
    log = JobSubmissionClient(cluster.url).get_job_logs("fit")
    assert "would not survive the loss of the head" in log and "(optimistic) log_loss" in log
    assert len(log.splitlines()) < 22 and "\x1b" not in log

    out = tmp_path / "out.csv"
    toys.ml4ray(
        "predict",
        tmp_path / "run",
        cancer,
        "--out",
        out,
        env={**os.environ, "RAY_ADDRESS": "127.0.0.1:1"},
    )
    assert (pd.read_csv(out)["y"] == pd.read_csv(cancer)["y"]).mean() > 0.9


def test_a_missing_or_wrong_token_is_one_message(cluster, cancer, tmp_path):
    fit = [BIN / "ml4ray", "fit", cancer, "--label", "y", "--out", tmp_path / "run"]
    bare = {name: value for name, value in os.environ.items() if not name.startswith("RAY_AUTH")}
    for token in ({}, {"RAY_AUTH_TOKEN": "another"}):
        env = {**bare, **token, "HOME": str(tmp_path)}
        command = [*fit, "--address", cluster.address]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 1 and "Traceback" not in done.stderr
        assert "Cannot reach a Ray cluster" in done.stderr and "token" in done.stderr


def test_the_users_token_opens_a_cluster_after_an_embedded_ray(cluster, tmp_path):
    script = (
        "import os, pathlib, sys, ray\n"
        "from ml4ray.distributed.session import ray_session\n"
        "token = os.environ.pop('RAY_AUTH_TOKEN')\n"
        "with ray_session(cpus=1): pass\n"
        "os.umask(0o077)\n"
        "pathlib.Path(sys.argv[1], '.ray').mkdir()\n"
        "pathlib.Path(sys.argv[1], '.ray/auth_token').write_text(token)\n"
        "with ray_session(sys.argv[2]): print(ray.cluster_resources()['CPU'])\n"
    )
    env = {**os.environ, "HOME": str(tmp_path)}
    assert toys.python("-c", script, tmp_path, cluster.address, env=env) == "2.0\n"


def test_a_driver_that_is_stopped_or_killed_resumes_to_the_undisturbed_result(
    cluster, s3, tmp_path
):
    table, out = toys.table(rows=3000), f"{s3}/resumed"
    table.to_parquet(tmp_path / "t.parquet")
    settings = ["roster.models=[GBM, XGB]", "hpo.num_trials=90", "hpo.patience_trials=null"]
    settings += ["engine.num_bag_folds=2"]
    fit = [
        "fit",
        tmp_path / "t.parquet",
        "--label",
        "y",
        "--out",
        out,
        "--address",
        cluster.address,
    ]
    fit += [part for setting in settings for part in ("--set", setting)]
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    rng = random.Random(0)

    def interrupt(number, when):
        process = start(*fit, env={**os.environ, "TMPDIR": str(scratch)})
        toys.until(when)
        time.sleep(rng.uniform(0, 0.2))
        process.send_signal(number)
        printed = process.communicate()[0]
        toys.until(
            lambda: (
                not [name for name in ray.util.list_named_actors(True) if "ml4ray" in name["name"]]
            )
        )
        return process.returncode, printed

    def live():
        return logged(out, "result") and "GBM:gbdt" in toys.ml4ray("show", out)

    status, printed = interrupt(signal.SIGTERM, live)
    assert status == 128 + signal.SIGTERM and "Traceback" not in printed
    assert json.loads(toys.ml4ray("show", out, "--json"))["state"] == "interrupted"
    before = len(logged(out, "result"))
    interrupt(signal.SIGKILL, lambda: len(logged(out, "result")) > before)
    assert not any(stage["name"] == "ag_fit" for stage in logged(out, "stage"))
    interrupt(
        signal.SIGKILL, lambda: any(stage["name"] == "ag_fit" for stage in logged(out, "stage"))
    )
    assert "its winners are reused" in toys.ml4ray(*fit, env={**os.environ, "TMPDIR": str(scratch)})

    undisturbed = fit_pipeline(table, "y", toys.config("tuned_ensemble", *settings))
    assert (load(out).winners, load(out).held_out) == (undisturbed.winners, undisturbed.held_out)
    fits = [
        (r["study"], r["stage"], r["trial"], r["fold"])
        for r in logged(out, "result")
        if r["status"] != "cut"
    ]
    assert len(fits) == len(set(fits))
    assert sum(stage == "trial" for _, stage, *_ in fits) == 2 * 90
    assert not list(scratch.glob("ml4ray*"))


def test_the_embedded_ray_stays_on_loopback_asks_nobody_and_leaves_nothing(cancer, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    bare = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    # A metric from __main__, with Ray imported before ml4ray has had any say.
    script = (
        "import sys, ray, ml4ray\n"
        "def misses(y, predicted): return float((y != predicted).mean())\n"
        "def pause(event):\n"
        "    if event.kind == 'optuna_trial' and event.data['number'] == 0:\n"
        "        print(flush=True); input()\n"
        "config = ml4ray.Ml4Config(eval_metric=misses, roster={'models': ['GBM']})\n"
        "config.hpo = {'provider': 'ml4_optuna', 'num_trials': 2}\n"
        "ml4ray.fit_pipeline(sys.argv[1], 'y', config, sys.argv[2], on_event=pause)\n"
    )
    # Without the guard this would reach out, so it is checked before any Ray process starts.
    tripwire = (
        "import os, ray._private.node as node, ray._private.ray_constants as constants\n"
        "start = node.Node.__init__\n"
        "def checked(*args, **kwargs):\n"
        "    assert os.path.exists(os.path.expanduser('~/ray_bootstrap_config.yaml'))\n"
        "    assert not constants.ENABLE_RAY_CLUSTER\n"
        "    start(*args, **kwargs)\n"
        "node.Node.__init__ = checked\n"
    )
    command = [sys.executable, "-c", tripwire + script, cancer, tmp_path / "run"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={**bare, "HOME": str(home)}
    ) as process:
        assert process.stdout.readline() == b"\n"
        children = psutil.Process(process.pid).children(recursive=True)
        sockets, homes = [], set()
        for child in (psutil.Process(process.pid), *children):
            with suppress(psutil.NoSuchProcess):
                sockets += child.net_connections()
                if child.name() in ("raylet", "gcs_server") or "dashboard.py" in " ".join(
                    child.cmdline()
                ):
                    assert child.environ()["RAY_USAGE_STATS_ENABLED"] == "0"
                    homes.add(Path(child.environ()["HOME"]))
        (ray_home,) = homes
        workers = [child for child in children if child.is_running() and "ray::" in child.name()]
        assert {worker.nice() for worker in workers} == {os.nice(0)}
        assert (ray_home / "ray_bootstrap_config.yaml").exists()
        process.communicate(b"\n")
    addresses = [ip_address(end.ip) for each in sockets for end in (each.laddr, each.raddr) if end]
    assert sum(each.status == "LISTEN" for each in sockets) > 3
    assert all(
        (getattr(address, "ipv4_mapped", None) or address).is_loopback for address in addresses
    )
    assert process.returncode == 0 and not list(home.iterdir()) and not ray_home.exists()
    toys.until(lambda: not any(c.is_running() and c.status() != "zombie" for c in children))
    run = load(tmp_path / "run")
    assert run.held_out["metric"] == "misses" and len(run.predict(cancer)) == 569


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_runs_from_another_folder(route, cluster, cancer, tmp_path):
    source, venv = tmp_path / "source", tmp_path / "venv"
    for name in ("ml4ray", "spaces", "configs"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--quiet"]
    if route == "wheel":
        toys.python("-m", "pip", "wheel", *offline, "--wheel-dir", tmp_path, source)
        (package,) = tmp_path.glob("*.whl")
    else:
        git = "git init -q && git add . && git -c user.name=t -c user.email=t@t commit -qm t"
        subprocess.run(git, shell=True, cwd=source, check=True)
        package = f"git+file://{source}"
    # The new environment borrows the dependencies, but not the hook that finds the checkout.
    toys.python("-m", "venv", "--without-pip", venv)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    subprocess.run(
        [venv / "bin/python", "-m", "pip", "install", "--ignore-installed", *offline, package],
        check=True,
    )
    shutil.rmtree(source)
    # The demo has a time limit, so only the other command is sure to run every study.
    small = ["fit", cancer, "--label", "y", *SMALL, "--address", cluster.address]
    command = [venv / "bin/ml4ray", *(["demo"] if route == "wheel" else small), "--out", "run"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    run = load(tmp_path / "run")
    assert run.held_out["value"] < 0.3
    if route == "git":
        assert [family["trials_screened"] for family in run.search["families"]] == [4, 4]


def test_a_signal_that_lands_inside_ray_is_a_plain_cancel(cluster):
    script = (
        "import os, signal, sys, threading, time, ray\n"
        "from ml4ray.cli.process import run\n"
        "from ml4ray.distributed.session import ray_session\n"
        "def wait():\n"
        "    with ray_session(sys.argv[1]):\n"
        "        slow = ray.remote(lambda: time.sleep(60)).remote()\n"
        "        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGTERM]).start()\n"
        "        ray.wait([slow], timeout=3)\n"
        "run(wait)\n"
    )
    printed = toys.python("-c", script, cluster.address, status=128 + signal.SIGTERM)
    assert printed == "ml4ray: Cancelled. Repeat the command to go on; a search keeps its fits.\n"
