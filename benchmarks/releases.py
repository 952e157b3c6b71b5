"""The whole default run under the last release, against the present one in that time and half."""

import subprocess
import sys
from functools import partial
from statistics import geometric_mean

from benchmarks import accuracy, common, datasets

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


def released_run(entry):
    return accuracy.own_run(entry, "tuned_ensemble", "none", 0, source=installed(COMMIT))


def main(names=()):
    rows = [
        ["Dataset", f"{RELEASE}, s", "Time now", "Loss now", f"Loss in half of {RELEASE}'s time"]
    ]
    results, ratios = [], []
    for name in names or datasets.DATASETS:
        if not (common.measuring or common.recorded(f"releases/{name}/half")):
            continue
        entry = datasets.DATASETS[name]
        old = common.once(f"releases/{name}/{RELEASE}", partial(released_run, entry), peer="ray")
        new = accuracy.measure(name, "tuned_ensemble/none/0")
        hurried = partial(accuracy.own_run, entry, "tuned_ensemble", f"{old['seconds'] / 2:.1f}", 0)
        results += [new, half := common.once(f"releases/{name}/half", hurried)]
        ratios.append(
            [new["seconds"] / old["seconds"], *(r["loss"] / old["loss"] for r in (new, half))]
        )
        cells = f"{old['seconds']:.0f}", *map(common.change, ratios[-1])
        rows.append([datasets.starred(name), *cells])
    means = (f"**{common.change(geometric_mean(each))}**" for each in zip(*ratios, strict=True))
    rows.append(["**Geometric mean**", "", *means])
    common.write_section("releases", common.markdown(rows), results)


if __name__ == "__main__":
    main(sys.argv[1:])
