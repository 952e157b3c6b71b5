import json
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import jsonschema
import pandas as pd
import psutil
import pytest
import ray
import toys
import yaml
from ray._private.ray_constants import RAY_RUNTIME_ENV_CREATE_WORKING_DIR_ENV_VAR
from ray.autoscaler.tags import TAG_RAY_CLUSTER_NAME
from ray.runtime_env import RuntimeEnv

from ml4ray import Ml4Config, load
from ml4ray.host.versions import package_versions
from ml4ray.runs.log import read_log
from ml4ray.runs.store import Store

ROOT = Path(__file__).parents[2]
NAMESPACES = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def read(name):
    return yaml.safe_load((ROOT / "cluster" / name).read_text())


def test_the_launcher_file_suits_rays_schema():
    schema = json.loads((Path(ray.__file__).parent / "autoscaler/ray-schema.json").read_text())
    jsonschema.validate(read("launcher-aws.yaml"), schema)


def test_the_launchers_head_has_the_programs_and_the_rights_to_start_workers():
    installed = re.search(r"apt-get install (.*)", (ROOT / "cluster/Dockerfile").read_text())[1]
    assert {"openssh-client", "rsync"} <= set(installed.split())
    launcher = read("launcher-aws.yaml")
    launching, managing, _ = read("launcher-aws-policy.json")["Statement"]
    assert "ec2:RunInstances" in launching["Action"]
    tag = f"aws:ResourceTag/{TAG_RAY_CLUSTER_NAME}"
    assert managing["Condition"]["StringEquals"] == {tag: launcher["cluster_name"]}
    assert launcher["upscaling_speed"] >= launcher["max_workers"]


def test_the_runtime_env_installs_the_lock_and_this_wheel_and_nothing_else(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("dist").mkdir()
    env = RuntimeEnv(**read("runtime-env.yaml"))
    folder = f"${{{RAY_RUNTIME_ENV_CREATE_WORKING_DIR_ENV_VAR}}}"
    wheel = f"ml4ray-{package_versions()['ml4ray']}-py3-none-any.whl"
    assert env["uv"]["packages"] == [f"-r {folder}/requirements.lock", f"{folder}/{wheel}"]
    assert "--no-deps" in env["uv"]["uv_pip_install_options"] and "py_modules" not in env
    assert f"ray=={ray.__version__}" in (ROOT / "requirements.lock").read_text().split()


def test_the_rayjob_is_in_the_mode_that_retries_a_lost_head():
    spec = read("rayjob.yaml")["spec"]
    assert spec["submissionMode"] == "SidecarMode" and spec["backoffLimit"] > 0
    assert not spec.keys() & {"submitterConfig", "submitterPodTemplate", "clusterSelector"}


def test_the_rayjob_and_the_image_match_the_project():
    spec = read("rayjob.yaml")["spec"]
    command = shlex.split(spec["entrypoint"])
    assert Ml4Config.preset(command[command.index("--preset") + 1]).hpo.provider == "ml4_optuna"
    assert spec["rayClusterSpec"]["rayVersion"] == ray.__version__
    copies = [
        line.split()[1:-1]
        for line in (ROOT / "cluster/Dockerfile").open()
        if line.startswith("COPY")
    ]
    assert copies and all((ROOT / name).exists() for names in copies for name in names)


@pytest.mark.alone
def test_the_local_cluster_starts_on_loopback_and_ends_its_own_processes():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    command = [
        sys.executable,
        ROOT / "cluster/local_cluster.py",
        "--workers=1",
        f"--dashboard-port={port}",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script:
        try:
            assert port in script.stdout.readline()
            children = psutil.Process(script.pid).children(recursive=True)
            assert sum(child.name() == "raylet" for child in children) == 2
            listening = {
                c.laddr.ip
                for child in children
                for c in child.net_connections()
                if c.status == "LISTEN"
            }
        finally:
            script.send_signal(signal.SIGTERM)
    assert listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    toys.until(lambda: not any(c.is_running() and c.status() != "zombie" for c in children), 30)


@pytest.mark.alone
def test_jobs_succeed_on_token_authenticated_hosts_that_share_no_folder(cancer):
    probe = [*NAMESPACES, "ip", "link", "add", "probe", "type", "veth"]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("this user cannot make network, mount and PID namespaces")
    quick = "--set hpo.num_trials=3 --set hpo.portfolio=1 --set hpo.finalists=1"
    quick += " --set data.sample_above=40000"  # the first job's table then counts as large
    tables = {"large_dataset": toys.table(rows=12_000), "tuned_variants": pd.read_csv(cancer)}
    for spec in ("CAT", "CAT:lossguide"):
        quick += f" --set hpo.spaces.{spec}.fixed.iterations.value=50"
    with tempfile.TemporaryDirectory(dir="/tmp") as base:
        for preset, table in tables.items():
            table.to_csv(f"{base}/{preset}.csv", index=False)
        jobs = [
            f"ray job submit --address http://127.0.0.1:8265 -- ml4ray fit {base}/{preset}.csv "
            f"--label y --preset {preset} --out {base}/{preset} {quick}"
            for preset in tables
        ]
        script = Path(__file__).with_name("isolated_hosts.sh")
        done = subprocess.run(
            [*NAMESPACES, "bash", script, base, "\n".join(jobs)],
            capture_output=True,
            text=True,
            timeout=800,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert done.stdout.count("so the head reads the table and sends it on") == 1
        nodes = set()
        for preset, table in tables.items():
            run = load(f"{base}/{preset}")
            assert run.warnings == [] and len(run.predict(table)) == len(table)
            nodes |= {
                r["node"]
                for r in read_log(Store(run.path), f"log/{run.record['id']}")
                if r["kind"] == "result"
            }
        assert len(nodes) == 2
