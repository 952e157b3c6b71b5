"""Write tests/runs/releases/VERSION.tar.xz: small run folders made by a release's own code.

    scripts/offline .venv/bin/python scripts/archive_release.py COMMIT

The commit's ml4ray runs on this environment's libraries. The archive holds:

    finished/NAME/run/            the run folder, less its report.html
    finished/NAME/rows.csv        new rows, with their labels
    finished/NAME/expected.json   what `through_load` and `through_autogluon` gave for them
    interrupted/run/              a search that was cancelled after some trials
    interrupted/train.csv         its table
    interrupted/command.json      the arguments that repeat it, from inside interrupted/

tests/runs/test_releases.py calls the same functions under the present code. ml4ray is imported
only inside functions, so that `through_autogluon` can run in a process that has not imported it.
"""

import io
import json
import os
import re
import socket
import subprocess
import sys
import tarfile
import tempfile
import threading
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
ARCHIVES = ROOT / "tests/runs/releases"
# By family. They keep the models small.
SHORT_FITS = {
    "GBM": {"num_boost_round": 8},
    "XGB": {"n_estimators": 8},
    "CAT": {"iterations": 8},
    "RF": {"n_estimators": 3, "max_depth": 3},
    "XT": {"n_estimators": 3, "max_depth": 3},
    "ebm": {
        "max_rounds": 5,
        "outer_bags": 1,
        "smoothing_rounds": 0,
        "max_bins": 16,
        "max_interaction_bins": 4,
        "interactions": 2,
    },
    "rulefit": {"n_estimators": 4, "max_rules": 6},
}
OWN_METRIC = """
def cost(labels, flagged):
    return float((4 * (labels > flagged) + (labels < flagged)).mean())
"""


def table(task: str, rows: int, seed: int) -> pd.DataFrame:
    """Return rows in time order, with every kind of column and a label `y` that depends on each."""
    rng = np.random.default_rng(seed)
    minutes = np.sort(rng.integers(0, 2 * 365 * 24 * 60, rows))
    when = pd.Timestamp("2022-01-01") + pd.to_timedelta(minutes, unit="min")
    words = ["late", "parcel", "refund", "thanks", "broken", "invoice", "again", "quick"]
    frame = pd.DataFrame(
        {
            "amount": (500 + 100 * rng.normal(size=rows)).round(1),
            "rate": rng.normal(size=rows).round(2),
            "visits": rng.poisson(4, rows),
            "member": rng.choice(["yes", "no"], rows),
            "when": when.strftime("%Y-%m-%d %H:%M:%S"),
            "colour": rng.choice(["red", "green", "blue", "grey"], rows),
            "note": [" ".join(rng.choice(words, 4)) for _ in range(rows)],
        }
    )
    signal = (
        (frame["amount"] - 500) / 100
        - frame["rate"] * frame["visits"] / 4
        + (frame["member"] == "yes")
        + (when.dayofweek >= 5)
        + (frame["colour"] == "red")
        + frame["note"].str.contains("refund")
        + rng.normal(size=rows) / 2
    )
    frame.loc[rng.random(rows) < 0.1, "rate"] = np.nan
    labels = {
        "binary": np.where(signal > 2.3, "fraud", "legit"),
        "multiclass": np.array(["low", "mid", "top"])[np.digitize(signal, [0.7, 2.5])],
        "regression": (1000 + 50 * signal).round(2),
    }
    return frame.assign(y=labels[task])


def short_fits(specs: list[str]) -> list[str]:
    """Return the settings for a roster of these specs, each with few rounds or trees."""
    settings = [f"roster.models={json.dumps(specs)}"]
    for spec in specs:
        for name, value in SHORT_FITS.get(spec.split(":")[0], {}).items():
            settings.append(f"hpo.spaces.{spec}.fixed.{name}.value={value}")
    return settings


def every_spec(task: str) -> list[str]:
    """Return the specs that can fit the task and need no optional package."""
    from ml4ray.config.specs import load_spec, spec_names

    return [s.name for s in map(load_spec, spec_names()) if task in s.tasks and not s.extra]


def config(preset: str, *settings: str) -> Any:
    from ml4ray import Ml4Config
    from ml4ray.config.presets import resolve

    return Ml4Config.from_dict(resolve(preset, None, list(settings)))


def own_metric() -> str:
    """Define a user's metric in a module that no later process can import, and return its name."""
    module = sys.modules["business"] = ModuleType("business")
    module.__file__ = "business.py"
    exec(compile(OWN_METRIC, module.__file__, "exec"), vars(module))
    return "business:cost"


def recipe(model: str, space: dict[str, list[Any]], **modeling: Any) -> dict[str, Any]:
    steps = ("TrainTestSplitter", "SimpleImputer", "IQR", "StandardScaler", "OneHotEncoder")
    return {
        "preprocessing": [{"name": step.lower(), "transformer": step} for step in steps],
        "modeling": {
            "type": "hyperparameter_tuner",
            "base_model": {"type": model},
            "strategy": "grid",
            "search_space": space,
            "cv_folds": 2,
            **modeling,
        },
        "data": {"exclude": ["note"] if "cv_time_column" in modeling else ["note", "when"]},
    }


def runs() -> dict[str, tuple[str, Any]]:
    """Return each finished run's task and config, by name."""
    from ml4ray.config.specs import load_spec

    boosters = short_fits(["GBM:gbdt", "XGB:gbtree", "CAT:symmetric"])
    # A temperature and a cut are chosen only on a holdout of some size.
    bagged = ["engine.num_bag_folds=2", "split.holdout_fraction=0.4"]
    blended = ["engine.num_bag_folds=0", "engine.refit_full=false"]
    pairs = ["hpo.spaces.GBM:gbdt.fixed.column_pairs.value=4"]
    pairs *= "column_pairs" in load_spec("GBM:gbdt").parameters

    def every_family(task: str, *settings: str) -> tuple[str, Any]:
        return task, config("untuned_ensemble", *short_fits(every_spec(task)), *blended, *settings)

    in_time = [f"eval_metric={own_metric()}", "split.time_column=when"]
    stacked = [*short_fits(["GBM:gbdt", "RF"]), "engine.num_stack_levels=1"]
    forward = {"cv_type": "time_series_split", "cv_time_column": "when"}
    return {
        "tuned": ("binary", config("tuned_ensemble", *boosters, *bagged, "hpo.num_trials=3")),
        "own_metric": ("binary", config("untuned_ensemble", *boosters, *bagged, *in_time)),
        "stacked": ("regression", config("untuned_ensemble", *stacked, *bagged, *pairs)),
        "binary": every_family("binary", "eval_metric=gini"),
        "multiclass": every_family("multiclass"),
        "regression": every_family("regression"),
        "scorecard": ("binary", config("regulated_scorecard")),
        "recipe_binary": (
            "binary",
            recipe(
                "logistic_regression", {"C": [0.01, 1]}, metric="f1", tune_threshold=True, **forward
            ),
        ),
        "recipe_regression": (
            "regression",
            recipe("ridge_regression", {"alpha": [0.1, 10]}, metric="r2"),
        ),
    }


def write_finished(folder: Path, task: str, settings: Any) -> None:
    """Fit one run into folder/run, and write new rows beside it."""
    from ml4ray import fit_pipeline

    # As a table and not a path, since a run records where its files were.
    train, rows = table(task, 500, seed=0), table(task, 40, seed=1)
    rows.loc[0, "colour"] = "unseen"
    is_recipe = isinstance(settings, dict)
    fit_pipeline(train, "y", settings, folder / "run", test=None if is_recipe else rows)
    (folder / "run/report.html").unlink(missing_ok=True)
    rows.to_csv(folder / "rows.csv", index=False)


def write_interrupted(folder: Path) -> None:
    """Start a search in folder/run, and cancel it once two trials have ended."""
    from ml4ray import Cancelled, fit_pipeline

    folder.mkdir()
    table("binary", 300, seed=0).to_csv(folder / "train.csv", index=False)
    wanted = 60
    settings = [*short_fits(["GBM:gbdt"]), f"hpo.num_trials={wanted}", "hpo.patience_trials=null"]
    options = ["--label", "y", "--out", "run", "--preset", "tuned_single"]
    command = ["fit", "train.csv", *options, *(part for s in settings for part in ("--set", s))]
    (folder / "command.json").write_text(json.dumps(command))
    cancel, trials = threading.Event(), []

    def count_trials(event: Any) -> None:
        if event.kind == "optuna_trial":
            trials.append(event)
        if len(trials) >= 2:
            cancel.set()

    with suppress(Cancelled):
        fit_pipeline(
            folder / "train.csv",
            "y",
            config("tuned_single", *settings),
            folder / "run",
            on_event=count_trials,
            cancel=cancel,
        )
    if len(trials) == wanted:
        sys.exit("The search ended before it was cancelled.")


def through_load(folder: Path) -> dict[str, Any]:
    """Return what `ml4ray.load` predicts for a finished run's rows, by output."""
    import ml4ray

    run = ml4ray.load(folder / "run")
    found = {"predict": run.predict(folder / "rows.csv").tolist()}
    if run.classes:
        found |= _columns("proba", run.predict_proba(folder / "rows.csv"))
    return found


def through_autogluon(folder: Path) -> dict[str, Any]:
    """Return what the bare predictor and each of its models predict. A recipe has none."""
    from autogluon.tabular import TabularPredictor

    if not (folder / "run/predictor").exists():
        return {}
    predictor = TabularPredictor.load(
        str(folder / "run/predictor"),
        verbosity=0,
        require_version_match=False,
        require_py_version_match=False,
    )
    rows = pd.read_csv(folder / "rows.csv")
    found = {"predict": predictor.predict(rows).tolist()}
    each = predictor.predict_proba_multi if predictor.can_predict_proba else predictor.predict_multi
    for model, output in each(rows).items():
        found |= _columns(model, pd.DataFrame(output))
    return found


def _columns(prefix: str, frame: pd.DataFrame) -> dict[str, list[float]]:
    return {f"{prefix}: {name}": column.tolist() for name, column in frame.items()}


def write_archive() -> None:
    """Write the archive of the ml4ray that this process imports, using the current folder."""
    import ml4ray

    if not Path(ml4ray.__file__).is_relative_to(os.environ["PYTHONPATH"]):
        sys.exit(f"ml4ray was imported from {ml4ray.__file__}, which is not the release.")
    for name, (task, settings) in runs().items():
        print(f"Writing {name}", flush=True)
        folder = Path("finished", name).resolve()
        write_finished(folder, task, settings)
        expected = {
            "python": sys.version_info[:2],
            "through_load": through_load(folder),
            "through_autogluon": through_autogluon(folder),
            "evaluate": ml4ray.load(folder / "run").evaluate(folder / "rows.csv"),
        }
        (folder / "expected.json").write_text(json.dumps(expected))
    write_interrupted(Path("interrupted"))
    pack(Path.cwd(), ARCHIVES / f"{metadata.version('ml4ray')}.tar.xz")


def pack(folder: Path, archive: Path) -> None:
    """Pack a folder's files with no owners or times, unless one of them names this machine."""
    places = (ROOT, sys.prefix, folder.parent, Path.home())
    private = [re.escape(os.fsencode(place)) for place in places]
    # Unquoted, a short host name would also match bytes of the models by chance.
    host = re.escape(socket.gethostname().encode())
    private.append(host if len(host) > 5 else rb'"' + host + rb'"')
    files = {file: file.read_bytes() for file in sorted(folder.rglob("*")) if file.is_file()}
    for file, content in files.items():
        if found := re.search(b"|".join(private), content):
            sys.exit(f"{file} names this machine: {found[0].decode()}")
    archive.parent.mkdir(exist_ok=True)
    with tarfile.open(archive, "w:xz", preset=9) as packed:
        for file, content in files.items():
            entry = tarfile.TarInfo(str(file.relative_to(folder)))
            entry.size = len(content)
            packed.addfile(entry, io.BytesIO(content))
    print(f"Wrote {archive}, {archive.stat().st_size:,} bytes")


def main(commit: str) -> None:
    """Install the commit in a temporary folder, and write its archive in a process of its own."""
    with tempfile.TemporaryDirectory() as temporary:
        source, installed, runs = (Path(temporary, n) for n in ("source", "installed", "runs"))
        exported = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(exported)) as files:
            files.extractall(source, filter="data")
        offline = ["--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--root-user-action=ignore"]
        subprocess.run([*pip, *offline, "--target", installed, source], check=True)
        runs.mkdir()
        code = f"import runpy; runpy.run_path({os.path.abspath(__file__)!r})['write_archive']()"
        environment = os.environ | {"PYTHONPATH": str(installed)}
        sys.exit(subprocess.run([sys.executable, "-c", code], cwd=runs, env=environment).returncode)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
