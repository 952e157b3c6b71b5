"""The time of each command and of each call on a finished run, on a small and a large table."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import common, datasets
from ml4ray import load

TABLES = ("loans", "flights")
LIMIT, EXPLAINED_ROWS = 30, 1000
ROSTER = "roster.models=[GBM, XGB]"  # which exports to ONNX


def commands(entry, folder):
    """Return each command's arguments by its name, in an order in which they can run."""
    (train, test), run, few = datasets.files(entry), folder / "run", folder / "few.parquet"
    datasets.load(entry)[1].head(EXPLAINED_ROWS).to_parquet(few)
    settings = [part for each in (*common.settings_for(entry), ROSTER) for part in ("--set", each)]
    request = [train, "--label", entry.target, "--time-limit", str(LIMIT), *settings]
    out = ["--out", folder / "out.parquet"]
    return {
        "plan": ["plan", *request],
        "fit": ["fit", *request, "--out", run],
        "show": ["show", run],
        "predict": ["predict", run, test, *out],
        "predict --explain": ["predict", run, few, "--explain", *out],
        "evaluate": ["evaluate", run, test],
        "evaluate --against": ["evaluate", run, test, "--against", run],
        "refit": ["refit", run, train, "--out", folder / "refit"],
        "decide": ["decide", folder / "refit", "--set", "decision.min_recall=0.8"],
        "export --notebook": ["export", run, "--notebook", folder / "run.ipynb"],
        "export --onnx": ["export", run, "--onnx", folder / "run.onnx"],
        "export --mlflow": ["export", run, "--mlflow", f"sqlite:///{folder}/mlflow.db"],
    }


def calls(path, test):
    run = load(path)
    return {
        "run.predict": partial(run.predict, test),
        "run.predict_proba": partial(run.predict_proba, test),
        "run.explain": partial(run.explain, test.head(EXPLAINED_ROWS)),
        "run.evaluate": partial(run.evaluate, test),
        "run.out_of_fold": lambda: run.out_of_fold,
    }


def measure(entry):
    with tempfile.TemporaryDirectory() as folder:
        command = partial(subprocess.run, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        seconds = {
            f"ml4ray {name}": common.timed(partial(command, [sys.executable, "-m", "ml4ray", *own]))
            for name, own in commands(entry, Path(folder)).items()
        }
        train, test = datasets.load(entry)
        for name, call in calls(Path(folder, "run"), test).items():
            seconds[name] = common.timed(call)
    return {"rows": [len(train), len(test)], "seconds": list(seconds.items())}


def main():
    entries = [datasets.DATASETS[name] for name in TABLES]
    found = [common.once(f"commands/{entry.name}", partial(measure, entry)) for entry in entries]
    head = [
        "{}: {:,} and {:,} rows".format(datasets.starred(name), *result["rows"])
        for name, result in zip(TABLES, found, strict=True)
    ]
    lines = [
        [f"`{each[0][0]}`", *(f"{seconds:.2f}" for _, seconds in each)]
        for each in zip(*(result["seconds"] for result in found), strict=True)
    ]
    common.write_section("commands", common.markdown([["Seconds", *head], *lines]), found)


if __name__ == "__main__":
    main()
