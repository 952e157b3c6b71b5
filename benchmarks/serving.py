"""A finished run at work: Ray Serve's requests, explanations, and `predict --address`."""

import asyncio
import json
import socket
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import common
from benchmarks.large_tables import rows_of
from ml4ray import Ml4Config, fit_pipeline, load
from ml4ray.config.presets import resolve

TRAIN_ROWS, FILE_ROWS = 5000, 250_000
PREDICTED_ROWS = (1000, 2_000_000)
# For each roster, the rows that are explained.
EXPLAINED_ROWS = {"GBM, XGB, CAT": (1, 10_000), "MLP": (1, 1000)}
BATCHES, CLIENTS, SECONDS = (1, 64), (1, 32), 5


def table(rows, seed):
    return rows_of(rows, seed)[0].drop(columns="shop")


def fitted(roster, path):
    settings = [f"roster.models=[{roster}]", "engine.num_bag_folds=2"]
    config = Ml4Config.from_dict(resolve("untuned_ensemble", None, settings))
    return fit_pipeline(table(TRAIN_ROWS, 0), "y", config, path)


def explaining(path, sizes):
    run, rows = load(path), table(max(sizes), 1)
    found = {"first": common.timed(partial(run.explain, rows[:1]))}
    run.predict_proba(rows[:1])
    for size in sizes:
        calls = run.explain, run.predict_proba
        found[str(size)] = [common.timed(partial(call, rows[:size])) for call in calls]
    return found


def predicting(path, rows, folder):
    """Time the whole command, without Ray and with one that it starts."""
    (data := folder / f"{rows} rows").mkdir()
    for at in range(0, rows, FILE_ROWS):
        table(min(FILE_ROWS, rows - at), 1 + at).to_parquet(data / f"{at:09d}.parquet")
    command = [sys.executable, "-m", "ml4ray", "predict", path, data, "--proba", "--out"]
    ways = [folder / "out.parquet"], [folder / "out", "--address", "local"]
    call = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    return [common.timed(partial(call, [*command, *way])) for way in ways]


async def asking(url, bodies, clients, seconds):
    """Have each client send a row as soon as it has its last answer."""
    import aiohttp

    async def client(number):
        while (start := time.perf_counter()) < end:
            async with session.post(url, data=bodies[(number + len(waits)) % len(bodies)]) as reply:
                await reply.read()
            waits.append(time.perf_counter() - start)

    async with aiohttp.ClientSession(raise_for_status=True) as session:
        waits, began = [], time.perf_counter()
        end = began + seconds
        await asyncio.gather(*map(client, range(clients)))
        rate = len(waits) / (time.perf_counter() - began)
    return [rate, *np.percentile(waits, [50, 99]).tolist()]


def serving(path):
    from ray import serve

    from ml4ray.distributed.predicting_service import build
    from ml4ray.distributed.session import ray_session

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    bodies = [json.dumps(row) for row in table(500, 1).drop(columns="y").to_dict("records")]
    ask, found = partial(asking, f"http://127.0.0.1:{port}/proba", bodies), {}
    logs = {"enable_access_log": False}
    with ray_session("local"):
        serve.start(http_options={"host": "127.0.0.1", "port": port}, logging_config=logs)
        for batch in BATCHES:
            serve.run(build({"run": str(path), "batch": batch}), logging_config=logs)
            asyncio.run(ask(max(CLIENTS), 1))  # to warm up
            found |= {f"{batch}/{count}": asyncio.run(ask(count, SECONDS)) for count in CLIENTS}
            serve.delete("default")
        serve.shutdown()
    return found


def measure():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        paths = {roster: fitted(roster, folder / roster).path for roster in EXPLAINED_ROWS}
        boosters = next(iter(paths.values()))
        return {
            "explain": {r: explaining(paths[r], sizes) for r, sizes in EXPLAINED_ROWS.items()},
            "predict": {str(rows): predicting(boosters, rows, folder) for rows in PREDICTED_ROWS},
            "serve": serving(boosters),
        }


def main():
    result = common.once("serving", measure)
    serve = [["Largest batch", "Clients", "Requests a second", "Median, ms", "99th percentile, ms"]]
    for case, (rate, *waits) in result["serve"].items():
        serve.append([*case.split("/"), f"{rate:,.0f}", *(f"{1000 * wait:.1f}" for wait in waits)])
    explain = [["Roster", "Rows", "`explain`, s", "`predict_proba`, s", "First `explain`, s"]]
    for roster, found in result["explain"].items():
        for size in EXPLAINED_ROWS[roster]:
            seconds = (f"{each:.3g}" for each in (*found[str(size)], found["first"]))
            explain.append([roster, f"{size:,}", *seconds])
    predict = [["Rows", "`predict`, s", "With `--address local`, s"]]
    for rows, seconds in result["predict"].items():
        predict.append([f"{int(rows):,}", *(f"{each:.1f}" for each in seconds)])
    tables = map(common.markdown, (serve, explain, predict))
    common.write_section("serving", "\n\n".join(tables), [result])


if __name__ == "__main__":
    main()
