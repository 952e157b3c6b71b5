"""The commands that make a run, or plan one."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ml4ray.cli.options import (
    Address,
    ConfigFile,
    Data,
    Label,
    Out,
    Overwrite,
    Preset,
    RunFolder,
    Settings,
    Test,
    TimeLimit,
    Validation,
    app,
    say,
)
from ml4ray.cli.process import CANCEL, STARTED
from ml4ray.cli.runs import show
from ml4ray.errors import InputError

if TYPE_CHECKING:
    from ml4ray import Ml4Config
    from ml4ray.serving.finished import FinishedRun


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
        say(plan_lines(data, label, resolved))
    else:
        from ml4ray.automl.estimate import estimate

        say(estimate(data, label, resolved, validation).lines())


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
    say([""])
    show(run.path)
