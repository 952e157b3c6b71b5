"""The commands and their options."""

import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from ml4ray.cli.process import CANCEL, STARTED
from ml4ray.errors import InputError
from ml4ray.report.text import printable, table

if TYPE_CHECKING:
    from ml4ray import Ml4Config
    from ml4ray.serving.finished import FinishedRun

app = typer.Typer(
    help="Tune tabular models on Ray and get an AutoGluon predictor.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Data = Annotated[
    str, Argument(metavar="DATA", help="CSV, TSV, JSON Lines, Parquet or Feather: a path or a URI.")
]
RunFolder = Annotated[str, Argument(metavar="RUN", help="A run folder: a path or a URI.")]
Label = Annotated[str | None, Option(metavar="COL", help="The column to predict.")]
Out = Annotated[str, Option(metavar="RUN", help="The run folder to write or continue.")]
Preset = Annotated[
    str | None, Option(metavar="NAME", help="See `ml4ray presets`. Default: tuned_ensemble.")
]
ConfigFile = Annotated[
    Path | None, Option("--config", metavar="FILE", help="A YAML file of settings.")
]
TimeLimit = Annotated[float | None, Option(metavar="S", help="Seconds for the whole run.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting, as YAML. Repeatable.")
]
Test = Annotated[
    str | None, Option(metavar="DATA", help="Labelled rows that score the shipped model.")
]
Validation = Annotated[
    str | None, Option(metavar="DATA", help="Labelled rows to validate on, in place of folds.")
]
Address = Annotated[
    str | None,
    Option(metavar="ADDR", help="A Ray cluster. Default: the job's, or an embedded one."),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the run that is in the folder.")]


@app.command()
def fit(
    data: Data,
    out: Out,
    label: Label = None,
    preset: Preset = None,
    config: ConfigFile = None,
    time_limit: TimeLimit = None,
    test: Test = None,
    validation: Validation = None,
    settings: Settings = None,
    address: Address = None,
    overwrite: Overwrite = False,
) -> None:
    """Search, fit and evaluate a model. Repeat the command to continue an interrupted run."""
    resolved = _config(preset, config, time_limit, settings)
    from ml4ray import fit_pipeline

    options: dict[str, Any] = {"test": test, "validation": validation}
    options |= {"address": address, "overwrite": overwrite}
    _watched(lambda **watch: fit_pipeline(data, label, resolved, out, **options, **watch))


@app.command()
def demo(out: Out, address: Address = None, overwrite: Overwrite = False) -> None:
    """Tune on scikit-learn's breast cancer data, in under a minute."""
    from sklearn.datasets import load_breast_cancer

    from ml4ray import fit_pipeline

    cancer = load_breast_cancer(as_frame=True)
    data = cancer.data.assign(diagnosis=cancer.target_names[cancer.target])
    config = _config("tuned_ensemble", None, 55, ["hpo.num_trials=16", "engine.num_bag_folds=3"])
    options: dict[str, Any] = {"address": address, "overwrite": overwrite}
    _watched(lambda **watch: fit_pipeline(data, "diagnosis", config, out, **options, **watch))


@app.command()
def plan(
    data: Data,
    label: Label = None,
    preset: Preset = None,
    config: ConfigFile = None,
    time_limit: TimeLimit = None,
    validation: Validation = None,
    settings: Settings = None,
) -> None:
    """Show what a fit would do and roughly cost, without starting Ray."""
    resolved = _config(preset, config, time_limit, settings)
    if isinstance(resolved, dict):
        from ml4ray.recipes.running import plan_lines, refuse_tables

        refuse_tables(validation)
        _say(plan_lines(data, label, resolved))
    else:
        from ml4ray.automl.estimate import estimate

        _say(estimate(data, label, resolved, validation).lines())


@app.command()
def predict(
    run: RunFolder,
    data: Data,
    out: Annotated[str, Option(metavar="FILE", help="A .csv, .tsv or .parquet file to write.")],
    proba: Annotated[bool, Option("--proba", help="Write a probability per class.")] = False,
    interval: Annotated[
        float | None, Option(metavar="SHARE", help="Write an interval of this coverage, as 0.9.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="Copy this column through. Repeatable.")
    ] = None,
    settings: Settings = None,
) -> None:
    """Write one prediction per row, in order. --set takes the data.* keys."""
    from ml4ray import Ml4Config, load
    from ml4ray.config.presets import with_settings
    from ml4ray.runs.overlap import refuse_file_over_inputs
    from ml4ray.serving.predictions import write_predictions

    loaded = load(run, lazy=True)
    refuse_file_over_inputs("--out", out, data, run, loaded.record)
    trained = {"data": {"missing_values": loaded.settings["data"]["missing_values"]}}
    values = with_settings(trained, settings or [])
    if others := sorted(values.keys() - {"data"}):
        raise InputError(f"predict takes only data.* settings; got {others[0]!r}.")
    options = Ml4Config.from_dict(values).data
    batches = loaded.stream(data, proba=proba, interval=interval, keep=keep or [], options=options)
    rows = write_predictions(batches, out)
    _say([f"Wrote {rows:,} predictions to {out}"])


@app.command()
def refit(
    run: RunFolder,
    data: Data,
    out: Out,
    test: Test = None,
    validation: Validation = None,
    settings: Settings = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit a run's winners on new data, with no search."""
    from ml4ray import load, pipeline

    options: dict[str, Any] = {"test": test, "validation": validation}
    options |= {"settings": settings, "overwrite": overwrite}
    _watched(lambda **watch: pipeline.refit(load(run, lazy=True), data, out, **options, **watch))


@app.command()
def decide(
    run: RunFolder,
    config: ConfigFile = None,
    settings: Settings = None,
    data: Annotated[
        str | None,
        Option("--data", metavar="DATA", help="The training table, if it has moved."),
    ] = None,
    validation: Annotated[
        str | None, Option(metavar="DATA", help="The validation table, if it has moved.")
    ] = None,
) -> None:
    """Give a run another decision rule, with no fit. --set takes the decision.* keys."""
    from ml4ray.config.presets import read_file, with_settings

    values = with_settings(
        {"decision": read_file(config).get("decision")} if config else {}, settings or []
    )
    if list(values) != ["decision"] or not isinstance(values["decision"], dict):
        raise InputError("decide takes one decision.* setting, as --set decision.min_recall=0.8.")
    from ml4ray import pipeline

    show(pipeline.decide(run, values["decision"], data=data, validation=validation).path)


@app.command()
def show(
    run: RunFolder, as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False
) -> None:
    """Summarise a run, finished or live."""
    from ml4ray.report.status import run_status, status_lines
    from ml4ray.runs.store import Store

    store = Store(run)
    status = run_status(store)
    _say([json.dumps(status, indent=2)] if as_json else status_lines(status, store.location))


@app.command()
def export(
    run: RunFolder,
    notebook: Annotated[str, Option(metavar="FILE", help="The .ipynb file to write.")],
    data: Annotated[
        str | None, Option("--data", metavar="DATA", help="Use this table, not the run's own.")
    ] = None,
) -> None:
    """Write a notebook that repeats a run's search."""
    from ml4ray import load
    from ml4ray.report.notebook import notebook_of
    from ml4ray.runs.overlap import refuse_file_over_inputs
    from ml4ray.runs.store import Store

    if not notebook.endswith(".ipynb"):
        raise InputError(f"--notebook must end in .ipynb; got {notebook!r}.")
    loaded = load(run, lazy=True)
    refuse_file_over_inputs("--notebook", notebook, data, run, loaded.record)
    folder, slash, name = notebook.rpartition("/")
    Store(folder + slash or ".").write(name, notebook_of(loaded, data))
    _say([f"Wrote {notebook}"])


@app.command()
def stop(run: RunFolder) -> None:
    """End a live run's search early. The run then fits and ships the best so far."""
    from ml4ray.runs.folder import request_stop
    from ml4ray.runs.store import Store

    request_stop(Store(run))
    _say(["The search will confirm its best trials and end. The final fit follows."])


@app.command()
def presets() -> None:
    """List the presets."""
    from ml4ray.config.presets import summaries

    _say(table(summaries().items()))


def _config(
    preset: str | None, file: Path | None, time_limit: float | None, settings: list[str] | None
) -> Ml4Config | dict[str, Any]:
    from ml4ray.config import Ml4Config
    from ml4ray.config.presets import is_recipe, resolve, with_settings
    from ml4ray.config.rules import check_settings
    from ml4ray.config.specs import roster

    values = resolve(preset, file, settings or [])
    key = "modeling.timeout" if is_recipe(values) else "engine.time_limit"
    values = with_settings(values, [] if time_limit is None else [f"{key}={time_limit}"])
    if is_recipe(values):
        return values
    config = Ml4Config.from_dict(values)
    check_settings(config, roster(config))  # before the slow imports
    return config


def _watched(start: Callable[..., FinishedRun]) -> None:
    from ml4ray.report.progress import ProgressDisplay

    with ProgressDisplay(sys.stdout) as display:
        run = start(on_event=display, cancel=CANCEL, started=STARTED)
    _say([""])
    show(run.path)


def _say(lines: Iterable[str]) -> None:
    print(printable("\n".join(lines)), flush=True)
