"""Logging a run to MLflow: its settings, scores, trials and report, and a model that serves."""

import json
import logging
import math
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from mlflow.entities import Metric
from mlflow.exceptions import MlflowException

from ml4ray.errors import RunError, described
from ml4ray.exports import mlflow_model
from ml4ray.exports.mlflow_signature import signature_of
from ml4ray.exports.requirements import copy_package, pinned
from ml4ray.host.quiet import quiet
from ml4ray.host.scratch import Scratch
from ml4ray.host.versions import recorded_versions
from ml4ray.runs.layout import RUN
from ml4ray.runs.store import Store
from ml4ray.serving.answers import warm_up
from ml4ray.serving.finished import FinishedRun
from ml4ray.serving.portable import model_files, write_files
from ml4ray.serving.run import Run

EXPERIMENT = "ml4ray"
DOCUMENTS = (RUN, "config.yaml", "leaderboard.csv", "report.html", "ensemble_composition.json")
PARAM_CHARACTERS = 6000  # MLflow's limit. config.yaml has the whole value.
_CREDENTIALS = re.compile(r"://[^/\s]*@")  # in a URI, which MLflow's errors quote
_TORCH_MODELS = ("NeuralNetTorch", "NeuralNetFastAI")


def export_mlflow(run: FinishedRun, uri: str | None = None) -> list[str]:
    """Log a run to the tracking server at `uri`, or else to MLflow's own, and return what to say.

    The experiment is the one that MLflow's variables name, or else "ml4ray".
    """
    warm_up(run)
    requirements, private = pinned(_needs(run))
    with Scratch() as folder, _tracked(uri, run) as tracked:
        mlflow.log_params(dict(_params(run.settings)))
        mlflow.log_metrics(dict(_scores(run)))
        documents = {n: run.read(n) for n in DOCUMENTS if n in (RUN, *run.record["files"])}
        write_files(documents, Store(folder / "documents"))
        if len(trials := _trials(run, folder)):
            trials.to_csv(folder / "documents/trials.csv", index=False)
            mlflow.MlflowClient().log_batch(tracked, list(_curves(trials)))
        mlflow.log_artifacts(str(folder / "documents"))
        write_files(model_files(run), Store(folder / mlflow_model.ARTIFACT))
        model = mlflow.pyfunc.log_model(
            name="model",
            python_model=mlflow_model.__file__,
            artifacts={mlflow_model.ARTIFACT: str(folder / mlflow_model.ARTIFACT)},
            code_paths=[str(copy_package(folder / "code"))],
            pip_requirements=requirements,
            signature=signature_of(run),
        )
    lines = [f"Logged the MLflow run {tracked}, with the model {model.model_uri}"]
    if others := [name for name in private if name != "ml4ray"]:
        lines.append(f"Its requirements leave out what came from no index: {', '.join(others)}.")
    return lines


@contextmanager
def _tracked(uri: str | None, run: FinishedRun) -> Iterator[str]:
    """Yield the id of a new MLflow run, which is marked as failed if the block raises."""
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    record = run.record
    tags = {f"ml4ray.{key}": record[key] for key in ("id", "label", "problem_type", "eval_metric")}
    try:
        if uri:
            mlflow.set_tracking_uri(uri)
        if not {"MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID"} & os.environ.keys():
            mlflow.set_experiment(EXPERIMENT)
        with quiet(), mlflow.start_run(run_name=Path(run.path).name, tags=tags) as started:
            yield started.info.run_id
    except MlflowException as error:
        reason = _CREDENTIALS.sub("://***@", described(error, len(str(error))))
        raise RunError(f"Cannot log to MLflow: {reason[:300]}") from None


def _needs(run: FinishedRun) -> list[str]:
    """Return ml4ray with its extras, and the libraries of the user's own models."""
    members = run.composition["models"] if isinstance(run, Run) else []
    torch = any(member["name"].startswith(_TORCH_MODELS) for member in members)
    own = run.record["versions"].keys() - recorded_versions().keys()
    return ["ml4ray[mlflow,torch]" if torch else "ml4ray[mlflow]", *own]


def _key(name: str) -> str:
    """Spell a name in the characters that MLflow takes."""
    return re.sub(r"[^\w.: -]|\.{2,}", "_", name)[:250]


def _params(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from _params(value, f"{prefix}{name}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value)
            yield _key(f"{prefix}{name}"), text[:PARAM_CHARACTERS]


def _scores(run: FinishedRun) -> Iterator[tuple[str, float]]:
    """Yield each score under the name of the rows that it was taken on, in its usual sign."""
    record = run.record
    found = {"seconds": record["seconds"]}
    for side, metrics in record.get("metrics", {}).items():  # of a recipe
        found |= {f"{side}_{name}": value for name, value in metrics.items()}
    for side in ("held_out", "test"):
        if score := record.get(side):
            kind = score.get("kind", side).partition(",")[0]
            rows = side if kind == "holdout" else kind.replace("-", "_")
            name, (low, high) = f"{rows}_{score['metric']}", score["interval"] or (None, None)
            found |= {name: score["value"], f"{name}_low": low, f"{name}_high": high}
            found[f"{name}_of_a_constant"] = score["constant"]
    return ((_key(name), value) for name, value in found.items() if value is not None)


def _trials(run: FinishedRun, folder: Path) -> pd.DataFrame:
    """Return a row per trial of each study. A higher value is better."""
    if not isinstance(run, Run):
        board = run.leaderboard.filter(regex="^param_|^mean_test_score$")
        return board.rename(columns={"mean_test_score": "value"})
    import optuna

    tables = []
    for name in run.record["files"]:
        if name.startswith("predictor/optuna/"):
            (file := folder / Path(name).name).write_bytes(run.read(name))
            study = optuna.load_study(study_name=file.stem, storage=f"sqlite:///{file}")
            table = study.trials_dataframe(("number", "value", "state", "duration", "params"))
            table.insert(0, "spec", study.user_attrs["spec"])
            tables.append(table)
    return pd.concat(tables) if tables else pd.DataFrame()


def _curves(trials: pd.DataFrame) -> Iterator[Metric]:
    """Yield each finished trial's value as a step of its spec's metric, which MLflow plots."""
    now = int(1000 * time.time())
    for trial in trials.itertuples() if "spec" in trials else ():
        if trial.state == "COMPLETE" and math.isfinite(trial.value):
            yield Metric(f"trials/{_key(trial.spec)}", trial.value, now, trial.number)
