"""`large_dataset` on synthetic tables of 1 to 30 million rows, beside AutoGluon and FLAML.

Name some of the parts `peers`, `sizes`, `growth` and `memory` to measure only those.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager, suppress
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet
from scipy.special import ndtr
from sklearn.metrics import log_loss

from benchmarks import common
from ml4ray import load

LIMITS = {3_000_000: 180, 12_000_000: 600, 30_000_000: 240}
PEER_ROWS, PEER_FACTOR = 3_000_000, 4
GROWTH_ROWS = (1_100_000, 3_000_000, 10_000_000)
TEST_ROWS, GROUP_ROWS, LEVELS = 300_000, 250_000, 20_000
SHIFTS = 0.25 * np.random.default_rng(1).normal(size=LEVELS)
CONFINED_GB, CONFINED_ROWS, CONFINED_NUMBERS = 7, 11_000_000, 237
ROUNDS = "hpo.spaces.GBM.fixed.num_boost_round.value"
FIXED_WORK = (
    *("roster.models=[GBM]", "engine.time_limit=null", "engine.refit_full=false"),
    *("hpo.provider=none", f"{ROUNDS}=100"),
)


def rows_of(count, seed, numbers=27):
    """Return rows, and each one's true chance. Few columns matter, and every shop a little."""
    rng = np.random.default_rng([2, seed])
    table = pd.DataFrame(rng.normal(size=(count, numbers)).round(3)).add_prefix("x")
    codes = {"c0": 12, "c1": 12, "shop": LEVELS}
    codes = {name: rng.integers(0, levels, count) for name, levels in codes.items()}
    names = np.array([f"level {n}" for n in range(LEVELS)], dtype=object)
    signal = table["x0"] * table["x1"] + np.sin(2 * table["x2"]) + (codes["c0"] == 1)
    chance = ndtr(signal + SHIFTS[codes["shop"]])
    table = table.assign(**{name: names[own] for name, own in codes.items()})
    return table.assign(y=(rng.random(count) < chance).astype(int)), chance


@contextmanager
def parquet_file(rows, numbers=27):
    with tempfile.TemporaryDirectory() as folder:
        file, starts = Path(folder, "table.parquet"), range(0, rows, GROUP_ROWS)
        groups = (rows_of(min(GROUP_ROWS, rows - at), 1 + at, numbers)[0] for at in starts)
        first = pa.Table.from_pandas(next(groups))
        with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
            writer.write_table(first)
            for group in groups:
                writer.write_table(pa.Table.from_pandas(group))
        yield file


@cache
def test_rows():
    return rows_of(TEST_ROWS, 0)


def judged(proba):
    """Return the test loss, and how well the shops' shifts were learnt."""
    return {"loss": log_loss(test_rows()[0]["y"], proba(test_rows()[0])), "shops": _shops(proba)}


def _shops(proba):
    """Correlate each shop's true shift with the model's, on rows that differ in nothing else."""
    base = test_rows()[0].iloc[[0] * LEVELS].assign(x0=0.0, x2=0.0, c0="level 0")
    chances = proba(base.assign(shop=[f"level {n}" for n in range(LEVELS)]))
    return float(np.corrcoef(chances, SHIFTS)[0, 1]) if np.ptp(chances) else 0


def fit(file, *settings, start=None):
    """Run the whole command. Return the run, and its seconds and the driver's peak memory."""
    command = [sys.executable, "-m", "ml4ray", "fit", file, "--label", "y"]
    command += ["--preset", "large_dataset", "--out", file.with_name("run")]
    command += [part for setting in settings for part in ("--set", setting)]
    began, peak = time.perf_counter(), 0
    process = subprocess.Popen(command, stdout=sys.stderr, preexec_fn=start)
    while process.poll() is None:
        with suppress(psutil.Error):
            memory = psutil.Process(process.pid).memory_info()
            peak = max(peak, memory.rss - memory.shared)
        time.sleep(0.1)
    assert process.returncode == 0
    figures = {"seconds": time.perf_counter() - began, "driver_gb": peak / 1e9}
    run = load(file.with_name("run"))
    stages = {name: stage.get("seconds") for name, stage in run.record["stages"].items()}
    return run, figures | {"stages": stages, "warnings": run.warnings}


def size(rows):
    with parquet_file(rows) as file:
        run, figures = fit(file, f"engine.time_limit={LIMITS[rows]}")
        figures["trials"] = sum(study["trials_screened"] for study in run.search["families"])
        return figures | judged(lambda X: run.predict_proba(X)[1])


def growth(rows):
    with parquet_file(rows) as file:
        return fit(file, *FIXED_WORK)[1]


def confined():
    """Fit a table of three times the memory that a control group allows all of the processes."""
    own = next(
        line.split(":")[2]
        for line in Path("/proc/self/cgroup").read_text().split()
        if ":memory:" in line
    )
    group = Path(f"/sys/fs/cgroup/memory{own}/ml4ray-{os.getpid()}")
    group.mkdir()
    try:
        (group / "memory.limit_in_bytes").write_text(str(CONFINED_GB * 10**9))
        with parquet_file(CONFINED_ROWS, CONFINED_NUMBERS) as file:
            join = partial((group / "cgroup.procs").write_text, "0")
            run, figures = fit(file, *FIXED_WORK, f"{ROUNDS}=10", start=join)
            gigabytes = CONFINED_ROWS * (CONFINED_NUMBERS + 4) * 8 / 1e9
            return figures | {"table_gb": gigabytes, "notes": run.record["notes"]}
    finally:
        time.sleep(2)  # for Ray's processes to leave it
        group.rmdir()


def autogluon(table, seconds):
    from autogluon.tabular import TabularPredictor

    with tempfile.TemporaryDirectory() as path:
        predictor = TabularPredictor("y", "binary", "log_loss", path, verbosity=0)
        predictor.fit(table, time_limit=seconds)
        return time.perf_counter(), judged(lambda X: predictor.predict_proba(X)[1])


def flaml(table, seconds):
    from flaml import AutoML

    automl, boosters = AutoML(), ["lgbm", "xgboost", "catboost"]
    options = {"metric": "log_loss", "estimator_list": boosters, "seed": 0, "verbose": 0}
    options["retrain_full"] = "budget"  # or its last fit, on all rows, ignores the limit
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        automl.fit(table.drop(columns="y"), table["y"], time_budget=seconds, **options)
    return time.perf_counter(), judged(lambda X: automl.predict_proba(X.drop(columns="y"))[:, 1])


def peer(function):
    with parquet_file(PEER_ROWS) as file:
        began = time.perf_counter()
        ended, figures = function(pd.read_parquet(file), PEER_FACTOR * LIMITS[PEER_ROWS])
        return figures | {"seconds": ended - began}


def sizes_table():
    found = {rows: common.once(f"large_tables/{rows}", partial(size, rows)) for rows in LIMITS}
    head = ["Rows", "Run / limit", "Driver's peak", "Trials of 45", "Test loss", "Shops learnt"]
    lines = [
        [
            *(f"{rows:,}", f"{r['seconds']:.0f} s / {LIMITS[rows]} s", f"{r['driver_gb']:.2f} GB"),
            *(r["trials"], f"{r['loss']:.4f}", f"{r['shops']:.2f}"),
        ]
        for rows, r in found.items()
    ]
    table, chance = test_rows()
    floor = f"The true chances have a loss of {log_loss(table['y'], chance):.4f}."
    text = f"{common.markdown([head, *lines])}\n\n{floor}"
    common.write_section("large_tables", text, found.values())


def peers_table():
    packages = {"AutoGluon": (autogluon, "autogluon.tabular"), "FLAML": (flaml, "flaml")}
    lines = [["Peer, on 3,000,000 rows", "Seconds", "Test loss", "Shops learnt"]]
    for name, (function, package) in packages.items():
        r = common.once(f"large_tables/{name}", partial(peer, function), peer=package)
        lines.append([name, f"{r['seconds']:.0f}", f"{r['loss']:.4f}", f"{r['shops']:.2f}"])
    common.write_section("large_peers", common.markdown(lines))


def growth_table():
    found = [common.once(f"large_tables/growth/{n}", partial(growth, n)) for n in GROWTH_ROWS]
    rows, seconds = np.array(GROWTH_ROWS), np.array([r["seconds"] for r in found])
    added = ["", *(f"{each:.1f}" for each in np.diff(seconds) / np.diff(rows) * 1e6)]
    lines = [[f"{n:,}", f"{s:.0f}", a] for n, s, a in zip(rows, seconds, added, strict=True)]
    head = ["Rows", "Seconds", "For each further million"]
    common.write_section("large_growth", common.markdown([head, *lines]), found)


def memory_table():
    r = common.once("large_tables/confined", confined)
    text = (
        f"With {CONFINED_GB} GB for all processes, {CONFINED_ROWS:,} rows by "
        f"{CONFINED_NUMBERS + 4} columns ({r['table_gb']:.1f} GB at 8 bytes a cell) trained."
    )
    common.write_section("large_memory", text, [r])


PARTS = {"sizes": sizes_table, "peers": peers_table, "growth": growth_table, "memory": memory_table}


def write_tables():
    for table in PARTS.values():
        with suppress(SystemExit):  # a part that has not been measured
            table()


def main(parts=()):
    for name in parts or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
