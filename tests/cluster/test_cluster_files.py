import json
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import jsonschema
import psutil
import pytest
import ray
import toys
import yaml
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


def test_the_runtime_env_pins_this_ray_and_names_this_wheel(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "requirements.lock", tmp_path)
    Path("dist").mkdir()
    Path(f"dist/ml4ray-{package_versions()['ml4ray']}-py3-none-any.whl").touch()
    env = RuntimeEnv(**read("runtime-env.yaml"))
    assert f"ray=={ray.__version__}" in env["uv"]["packages"]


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


def test_jobs_succeed_on_token_authenticated_hosts_that_share_no_folder(cancer):
    probe = [*NAMESPACES, "ip", "link", "add", "probe", "type", "veth"]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("this user cannot make network, mount and PID namespaces")
    quick = "--set hpo.num_trials=3 --set hpo.portfolio=1 --set hpo.finalists=1"
    for spec in ("CAT", "CAT:lossguide"):
        quick += f" --set hpo.spaces.{spec}.fixed.iterations.value=50"
    with tempfile.TemporaryDirectory(dir="/tmp") as base:
        shutil.copy(cancer, base)
        jobs = [
            f"ray job submit --address http://127.0.0.1:8265 -- ml4ray fit {base}/cancer.csv "
            f"--label y --preset {preset} --out {base}/{preset} {quick}"
            for preset in ("large_dataset", "tuned_variants")
        ]
        script = Path(__file__).with_name("isolated_hosts.sh")
        done = subprocess.run(
            [*NAMESPACES, "bash", script, base, "\n".join(jobs)],
            capture_output=True,
            text=True,
            timeout=800,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        nodes = set()
        for preset in ("large_dataset", "tuned_variants"):
            run = load(f"{base}/{preset}")
            assert run.warnings == [] and len(run.predict(cancer)) == 569
            nodes |= {
                r["node"]
                for r in read_log(Store(run.path), f"log/{run.record['id']}")
                if r["kind"] == "result"
            }
        assert len(nodes) == 2
