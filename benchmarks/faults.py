"""Thirty runs, each with one fault at a seeded random moment, against an undisturbed run."""

import contextlib
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
import ray
from ray.cluster_utils import Cluster

from benchmarks import common, datasets
from ml4ray import load
from ml4ray.distributed.session import private_ray
from ml4ray.runs.log import read_log
from ml4ray.runs.store import Store

FAULTS = (
    "a worker process",
    "a node",
    "a StudyActor",
    "the BudgetActor",
    "the driver, in the search",
    "the driver, in the final fit",
)
SETTINGS = (
    "roster.models=[GBM, XGB]",
    "hpo.num_trials=50",
    "hpo.patience_trials=null",
    "engine.time_limit=null",
    "engine.num_bag_folds=3",
)


def records(out):
    question = Store(out).read_json("question.json")
    return read_log(Store(out), f"log/{question['id']}") if question else []


def start(cluster, out):
    entry = datasets.DATASETS["credit"]
    command = [
        sys.executable,
        "-m",
        "ml4ray",
        "fit",
        datasets.files(entry)[0],
        "--label",
        entry.target,
        "--out",
        out,
        "--address",
        cluster.address,
    ]
    return subprocess.Popen(
        [*command, *(part for s in SETTINGS for part in ("--set", s))], stdout=subprocess.DEVNULL
    )


def answer(out):
    trials = {
        (r["spec"], r["number"]): (r["draws"], r["value"])
        for r in records(out)
        if r["kind"] == "optuna_trial"
    }
    return trials, load(out).winners, load(out).held_out


def fitting_workers(names=("ray::GBM", "ray::XGB")):
    found = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [process] * "".join(process.cmdline()).startswith(names)
    return found


def replace_a_node(cluster, rng):
    nodes = sorted(cluster.worker_nodes, key=lambda node: node.node_id)
    cluster.remove_node(rng.choice(nodes), allow_graceful=False)
    cluster.add_node(num_cpus=1, wait=False)


def inject(fault, cluster, driver, out, rng):
    """Wait until the stage is under way, then for a random moment in it, and strike."""
    final = "final" in fault
    while not (
        any(r.get("name") == "ag_fit" for r in records(out)) if final else fitting_workers()
    ):
        time.sleep(0.1)
    time.sleep(rng.uniform(0, 0.5 if final else 2))
    if "driver" in fault:
        driver.kill()
        driver.wait()
        assert not Path(out, "run.json").exists(), "the run had ended before the fault"
        return start(cluster, out)
    if "worker" in fault:
        while not (workers := fitting_workers()):
            assert driver.poll() is None, "the run had ended before the fault"
        rng.choice(workers).kill()
    elif "node" in fault:
        replace_a_node(cluster, rng)
    else:
        actors = [
            a
            for a in ray.util.list_named_actors(True)
            if ("budget" in a["name"]) == ("Budget" in fault)
        ]
        ray.kill(ray.get_actor(**rng.choice(actors)))
    return driver


@contextlib.contextmanager
def two_workers():
    # Ray notices a silent node after about 15 s by default, which is all that this would wait for.
    quick = {
        "health_check_initial_delay_ms": 0,
        "health_check_period_ms": 500,
        "health_check_failure_threshold": 4,
    }
    cluster = Cluster(
        True, True, {"num_cpus": 0, "include_dashboard": False, "_system_config": quick}
    )
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=1)
        yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()


def measure(folder):
    with two_workers() as cluster:
        start(cluster, folder / "calm").wait()
        expected, tally = answer(folder / "calm"), {fault: Counter() for fault in FAULTS}
        for seed in range(30):
            fault, out = FAULTS[seed % len(FAULTS)], folder / str(seed)
            status = inject(fault, cluster, start(cluster, out), out, random.Random(seed)).wait(120)
            fits = Counter(
                (r["study"], r["stage"], r["trial"], r["fold"])
                for r in records(out)
                if r["kind"] == "result" and r["status"] != "cut"
            )
            tally[fault].update(
                runs=1,
                same=int(status == 0 and answer(out) == expected),
                repeated=fits.total() - len(fits),
            )
            print(fault, dict(tally[fault]), flush=True)
        return {"tally": tally}


def main():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, private_ray(Path(folder)):
        os.environ["RAY_TMPDIR"] = folder
        result = common.once("faults", lambda: measure(Path(folder)))
    head = ["Killed", "Runs", "Same trials, winners and held-out score", "Logged fits repeated"]
    rows = [[fault, n["runs"], n["same"], n["repeated"]] for fault, n in result["tally"].items()]
    common.write_section("faults", common.markdown([head, *rows]), [result])


if __name__ == "__main__":
    main()
