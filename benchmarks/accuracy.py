"""Test loss against time: ml4ray's whole command beside its peers, on the same cores and rows.

A contender is "autogluon/240", "flaml/30", or a preset with its limit and seed, such as
"tuned_ensemble/30/0" or "best/none/0". Each result is recorded as it is measured.
"""

import argparse
import os
import subprocess
import sys
import time
from functools import partial
from tempfile import TemporaryDirectory

from benchmarks import accuracy_tables, common, datasets
from benchmarks.peers import automl

PEERS = {"autogluon": (automl.best_quality, "torch"), "flaml": (automl.flaml, "flaml")}
LIMITS = (15, 30, 60, 120, 240)
CONTENDERS = (
    *("autogluon/240", "flaml/30", "flaml/240", "best/240/0"),
    *(f"tuned_ensemble/{limit}/0" for limit in LIMITS),
    *("tuned_ensemble/30/1", "tuned_ensemble/30/2"),
)
# These may stand in a preset's place. Each is a preset with one thing changed.
VARIANTS = {
    "no_pairs": ("tuned_ensemble", common.UNPAIRED),
    "no_target_means": ("tuned_ensemble", "hpo.spaces.GBM.parameters.target_means=null"),
    "no_crosses": ("tuned_ensemble", "hpo.spaces.GBM.parameters.crosses=null"),
    "no_refit": ("tuned_ensemble", "engine.refit_full=false"),
}
PREDICTED_ROWS = 10_000


def peer_run(peer, entry, seconds):
    start = time.perf_counter()
    predicted = peer(entry, seconds)
    taken = time.perf_counter() - start
    losses = common.row_losses(entry, datasets.load(entry)[1], predicted)
    return {"seconds": taken} | common.summarise(entry, losses)


def own_run(entry, preset, limit, seed, settings=(), source=common.ROOT):
    """Time `ml4ray fit` as a user would, then score the run on test rows that it never saw."""
    from ml4ray import load

    train, test = datasets.files(entry)[0], datasets.load(entry)[1]
    subprocess.run([sys.executable, "-m", "compileall", "-q", source / "ml4ray"], check=True)
    with TemporaryDirectory() as out:
        command = [sys.executable, "-m", "ml4ray", "fit", train, "--label", entry.target]
        command += ["--out", out, "--preset", preset]
        command += [] if limit == "none" else ["--time-limit", limit]
        for setting in (*common.settings_for(entry, seed), *settings):
            command += ["--set", setting]
        options = {"cwd": source, "env": os.environ | {"PYTHONPATH": str(source)}, "check": True}
        seconds = common.timed(partial(subprocess.run, command, stdout=subprocess.PIPE, **options))
        run = load(out)
        record, batch = run.record, test.sample(PREDICTED_ROWS, replace=True, random_state=0)
        return {
            "seconds": seconds,
            "quoted": {key: record["held_out"][key] for key in ("value", "interval")},
            "members": sum(map(len, record.get("members", {}).values())),
            "cut": any(family["stopped_by_budget"] for family in run.search["families"]),
            "prediction_seconds": min(common.timed(partial(run.predict, batch)) for _ in range(2)),
            "stages": {name: stage.get("seconds") for name, stage in record["stages"].items()},
        } | common.test_loss(entry, run, test)


def measure(name, contender):
    entry, (who, limit, *seed) = datasets.DATASETS[name], contender.split("/")
    if who in PEERS:
        peer, package = PEERS[who]
        run = partial(peer_run, peer, entry, int(limit))
    else:
        preset, *settings = VARIANTS.get(who, [who])
        package, run = None, partial(own_run, entry, preset, limit, int(seed[0]), settings)
    return common.once(f"accuracy/{name}/{contender}", run, peer=package)


def write_tables():
    accuracy_tables.write_all()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    names = datasets.DATASETS
    parser.add_argument("--datasets", nargs="*", choices=names, default=names)
    parser.add_argument("--contenders", nargs="*", default=CONTENDERS)
    chosen = parser.parse_args()
    for name in chosen.datasets:
        for contender in chosen.contenders:
            result = measure(name, contender)
            print(f"{name} {contender}: {result['loss']:.5g} in {result['seconds']:.1f} s")


if __name__ == "__main__":
    main()
