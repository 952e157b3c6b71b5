"""A fault in each stage of a run on a large table, against an undisturbed run."""

import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import common
from benchmarks.faults import fitting_workers, records, replace_a_node, two_workers
from benchmarks.large_tables import rows_of
from ml4ray import load
from ml4ray.distributed.session import private_ray

ROWS, NUMBERS = 600_000, 5
SETTINGS = (
    *("roster.models=[GBM]", "hpo.num_trials=4", "engine.time_limit=null"),
    *("data.sample_above=1000000", "hpo.spaces.GBM.fixed.num_boost_round.value=100"),
)
SHARED_FIT = "data.fit_gb=0.03"
# The stage, the names that its processes take, and how the table describes it.
WRITING = "shards", ("ray::MapBatches",), "while shards are written"
FITTING = "all_rows", ("ray::GBM",), "while the winner trains"
SHARING = "all_rows", ("ray::RayTrainWorker",), "while Ray Train's workers share that fit"
ADOPTING = "ag_fit", (), "while it is adopted"
FAULTS = (
    *((what, when) for when in (WRITING, FITTING) for what in ("process", "node", "driver")),
    ("driver", ADOPTING),
    ("process", SHARING),
    ("node", SHARING),
)
NAMESPACES = ("unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc")


def command(folder, out, *settings):
    words = [sys.executable, "-m", "ml4ray", "fit", folder / "table", "--label", "y"]
    words += ["--preset", "large_dataset", "--out", out]
    return [*map(str, words), *(part for s in (*SETTINGS, *settings) for part in ("--set", s))]


def start(words):
    return subprocess.Popen(words, stdout=subprocess.DEVNULL)


def answer(out):
    run = load(out)
    return (
        run.winners,
        run.held_out,
        run.predict_proba(rows_of(5000, 0, NUMBERS)[0]).values.tolist(),
    )


def await_stage(driver, out, when):
    """Return the stage's processes, once there are any."""
    stage, names, _ = when
    while not any(record.get("name") == stage for record in records(out)):
        assert driver.poll() is None, "the run had ended before the fault"
        time.sleep(0.02)
    while names and not (found := fitting_workers(names)):
        assert driver.poll() is None, "the run had ended before the fault"
    if when is SHARING:
        time.sleep(8)  # they import the libraries first
    return found if names else []


def struck(cluster, words, out, what, when, rng):
    driver = start(words)
    processes = await_stage(driver, out, when)
    if what == "process":
        rng.choice(processes).kill()
    elif what == "node":
        replace_a_node(cluster, rng)
    else:
        driver.kill()
        driver.wait()
        assert not Path(out, "run.json").exists(), "the run had ended before the fault"
        driver = start(words)
    return driver.wait(600) == 0


def with_no_shared_disk(folder):
    """Run on three hosts, of which only the head has the table, and kill the winner's process."""
    out, script = folder / "apart", common.ROOT / "tests/cluster/isolated_hosts.sh"
    words = shlex.join([*command(folder, out), "--address", "10.77.0.1:6379"])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    driver = start(["env", f"PATH={path}", *NAMESPACES, "bash", script, folder, words])
    await_stage(driver, out, FITTING)[0].kill()
    return driver.wait(600) == 0 and answer(out)


def measure(folder):
    (folder / "table").mkdir()
    for number, rows in enumerate(np.diff(np.linspace(0, ROWS, 25).astype(int))):
        rows_of(rows, 1 + number, NUMBERS)[0].to_parquet(folder / f"table/{number:02}.parquet")
    same, expected = {}, {}
    with two_workers() as cluster:
        for number, (what, when) in enumerate(FAULTS):
            settings, out = (SHARED_FIT,) * (when is SHARING), folder / str(number)
            address = "--address", cluster.address
            if settings not in expected:
                calm = folder / f"calm{number}"
                start([*command(folder, calm, *settings), *address]).wait()
                expected[settings] = answer(calm)
            words = [*command(folder, out, *settings), *address]
            ended = struck(cluster, words, out, what, when, random.Random(number))
            name = f"{'the' if what == 'driver' else 'a'} {what}, {when[2]}"
            same[name] = ended and answer(out) == expected[settings]
            print(name, same[name], flush=True)
    name = f"a process, {FITTING[2]}, on hosts with no shared disk"
    return {"same": same | {name: with_no_shared_disk(folder) == expected[()]}}


def main():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, private_ray(Path(folder)):
        os.environ["RAY_TMPDIR"] = folder
        result = common.once("large_faults", lambda: measure(Path(folder)))
    rows = [[name, "yes" if same else "no"] for name, same in result["same"].items()]
    head = ["Killed", "Same winners, held-out score and predictions"]
    common.write_section("large_faults", common.markdown([head, *rows]), [result])


if __name__ == "__main__":
    main()
