"""Reading, a whole run, the report and `predict`, on synthetic tables of 30 columns."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet

from benchmarks import common
from ml4ray import Ml4Config, fit_pipeline
from ml4ray.automl import fitting, publishing
from ml4ray.data import dataset

BARE = """
import sys, pandas
from autogluon.tabular import TabularPredictor
TabularPredictor.load(sys.argv[1]).predict(pandas.read_parquet(sys.argv[2])).to_frame().to_parquet(sys.argv[3])
"""
LIMITS = {300_000: 60, 3_000_000: 180}


def table(rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({f"x{i}": rng.normal(size=rows) for i in range(27)})
    for i in range(3):
        frame[f"c{i}"] = np.array([f"level {n}" for n in range(12)], dtype=object)[
            rng.integers(0, 12, rows)
        ]
    signal = frame["x0"] * frame["x1"] + np.sin(2 * frame["x2"]) + (frame["c0"] == "level 1")
    return frame.assign(y=(signal + rng.normal(size=rows) > 0).astype(int))


def memory_of(process):
    """Proportional set size, which counts shared memory once."""
    total = 0
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.Error):
            total += each.memory_full_info().pss
    return total


def command(*arguments):
    """Return a Python command's seconds, and its peak memory in GB."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, psutil.Process(process.pid).memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 1e9


def whole_run(file, out, limit):
    peaks, report = [], []

    def watch(event):
        if event.kind == "progress" and event.seconds > 3 * len(peaks):
            peaks.append(memory_of(psutil.Process()))

    def clocked(function):
        def wrapper(*arguments):
            start = time.perf_counter()
            value = function(*arguments)
            report.append(time.perf_counter() - start)
            return value

        return wrapper

    config = Ml4Config.preset("large_dataset")
    config.engine.time_limit = limit
    with (
        patch.object(publishing, "render_report", clocked(publishing.render_report)),
        patch.object(fitting, "feature_importance", clocked(fitting.feature_importance)),
    ):
        run = fit_pipeline(file, "y", config, out, on_event=watch)
    return {
        "run": run.record["seconds"],
        "limit": limit,
        "report": sum(report),
        "search_gb": max(peaks) / 1e9,
        "stages": run.record["stages"],
        "warnings": run.warnings,
    }


def reading_times(file):
    calls = (
        lambda: dataset.load_dataset(file, "y", Ml4Config()),
        lambda: pyarrow.parquet.read_table(file).to_pandas(),
    )
    return [min(common.timed(call) for _ in range(3)) for call in calls]


def measure(rows):
    with tempfile.TemporaryDirectory() as folder:
        file, run, out = (
            str(Path(folder, name)) for name in ("table.parquet", "run", "out.parquet")
        )
        table(rows).to_parquet(file, row_group_size=250_000)
        read = reading_times(file)
        result = {"read": read} | whole_run(file, run, LIMITS[rows])
        result["predict"] = command("-m", "ml4ray", "predict", run, file, "--out", out)
        result["bare"] = command("-c", BARE, f"{run}/predictor", file, out)
        return result | {"help": command("-m", "ml4ray", "--help")[0]}


def main():
    found = [common.once(f"large_tables/{rows}", partial(measure, rows)) for rows in LIMITS]
    lines = {
        "Reading and typing / `read_table` + `to_pandas`": lambda r: (
            "{:.2f} s / {:.2f} s".format(*r["read"]) + f" = {r['read'][0] / r['read'][1]:.2f}"
        ),
        "`large_dataset`: run / time limit": lambda r: f"{r['run']:.0f} s / {r['limit']} s",
        "Peak memory of the driver and Ray in the search": lambda r: f"{r['search_gb']:.1f} GB",
        "The report's share of the run": lambda r: f"{r['report'] / r['run']:.1%}",
        "`ml4ray predict` / the bare predictor": lambda r: (
            f"{r['predict'][0]:.1f} s / {r['bare'][0]:.1f} s = {r['predict'][0] / r['bare'][0]:.2f}"
        ),
        "Their peak memory": lambda r: f"{r['predict'][1]:.2f} GB / {r['bare'][1]:.2f} GB",
        "`ml4ray --help`": lambda r: f"{r['help']:.2f} s",
    }
    rows = [
        ["", *(f"{rows:,} rows" for rows in LIMITS)],
        *([name, *map(cell, found)] for name, cell in lines.items()),
    ]
    common.write_section("large_tables", common.markdown(rows), found)


if __name__ == "__main__":
    main()
