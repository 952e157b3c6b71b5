"""The whole default run on the ten datasets, under the last release and under the present code."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from benchmarks import common, datasets

RELEASE, COMMIT = "0.3.0", "aaf0f88"


def installed(commit):
    """Return a folder that holds a commit's package, for PYTHONPATH."""
    folder = datasets.FOLDER / "releases" / commit
    if not folder.exists():
        folder.mkdir(parents=True)
        archive = subprocess.check_output(["git", "archive", commit, *common.SOURCE])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        for data in common.SOURCE[1:]:
            (folder / data).rename(folder / "ml4ray" / data)
    return folder


def default_run(entry, source):
    train, test = datasets.files(entry)
    subprocess.run([sys.executable, "-m", "compileall", "-q", source / "ml4ray"], check=True)
    settings = [word for setting in common.settings_for(entry) for word in ("--set", setting)]
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "ml4ray", "fit", train, "--label", entry.target]
        command += ["--test", test, "--out", "run", *settings]
        options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(source)}, "check": True}
        seconds = common.timed(partial(subprocess.run, command, capture_output=True, **options))
        record = json.loads(Path(folder, "run/run.json").read_text())
    stages = {name: stage.get("seconds") for name, stage in record["stages"].items()}
    return {"seconds": seconds, "loss": record["test"]["value"], "stages": stages}


def main(names=()):
    rows = [["Dataset", f"{RELEASE}, s", "Now, s", "Time", f"{RELEASE}'s loss", "Loss now"]]
    results, ratios = [], []
    for name in names or datasets.DATASETS:
        if not (common.measuring or common.recorded(f"releases/{name}/now")):
            continue
        run = partial(default_run, datasets.DATASETS[name])
        old = common.once(
            f"releases/{name}/{RELEASE}", lambda run=run: run(installed(COMMIT)), peer="ray"
        )
        results.append(new := common.once(f"releases/{name}/now", partial(run, common.ROOT)))
        ratios.append([new[key] / old[key] for key in ("seconds", "loss")])
        time, loss = (f"{ratio - 1:+.1%}" for ratio in ratios[-1])
        seconds = (f"{result['seconds']:.0f}" for result in (old, new))
        rows.append([name, *seconds, time, f"{old['loss']:.5g}", loss])
    time, loss = (f"**{geometric_mean(each) - 1:+.1%}**" for each in zip(*ratios, strict=True))
    rows.append(["**Geometric mean**", "", "", time, "", loss])
    common.write_section("releases", common.markdown(rows), results)


if __name__ == "__main__":
    main(sys.argv[1:])
