"""The ways to make a run: fitting a table, and refitting or redeciding an earlier run."""

import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ml4ray.automl.deciding import replace_rule, training_rows
from ml4ray.automl.problem import Sources
from ml4ray.automl.running import run_roster
from ml4ray.config import Ml4Config
from ml4ray.config.presets import is_recipe, with_settings
from ml4ray.config.rules import check_decision
from ml4ray.config.schema import Decision
from ml4ray.data.locations import Location
from ml4ray.errors import InputError
from ml4ray.events import Observer
from ml4ray.host.jobs import use_all_cores
from ml4ray.host.quiet import quiet
from ml4ray.runs.folder import lock_finished
from ml4ray.runs.journal import RunOptions
from ml4ray.runs.overlap import is_within
from ml4ray.serving.finished import FinishedRun
from ml4ray.serving.run import RecipeRun, Run, load


def fit_pipeline(
    data: Any,
    label: str | None = None,
    config: Ml4Config | Mapping[str, Any] | None = None,
    path: Location | None = None,
    *,
    test: Any = None,
    validation: Any = None,
    address: str | None = None,
    overwrite: bool = False,
    on_event: Observer | None = None,
    cancel: threading.Event | None = None,
    winners: Mapping[str, dict[str, Any]] | None = None,
    members: Mapping[str, Sequence[dict[str, Any]]] | None = None,
    started: float | None = None,
) -> Run | RecipeRun:
    """Search, fit and evaluate a model, and write it to a run folder.

    Args:
        data: The training table: a path, a URI, or a pandas, Arrow or Polars table.
        label: The column to predict.
        config: The settings, or a recipe. The default is the preset `tuned_ensemble`.
        path: The run folder, which a repeated call continues. Without one, the run's files are
            removed with the returned object.
        test: Labelled rows that score the shipped model, and select nothing.
        validation: Labelled rows that score the trials and stop the fits, in place of folds.
        address: A Ray cluster. The default is the connected Ray, the job's, or an embedded one.
        overwrite: Whether to replace another run in `path`.
        on_event: Called with each `Event`.
        cancel: Setting it ends the call.
        winners: Hyperparameters by spec, for the specs that are not searched.
        members: Any number of sets of them by spec, to be blended in place of its winner.
        started: The `time.time()` from which the time limit counts.

    Returns:
        A `Run`, or a `RecipeRun` for a config with a `modeling` block.

    Raises:
        InputError: The table, the config or the folder cannot be used.
        RunError: The cluster or the storage failed.
        Cancelled: `cancel` was set.

    >>> run = fit_pipeline("train.csv", "y", Ml4Config.preset("tuned_ensemble"), "runs/a")
    """
    use_all_cores()
    options = RunOptions(address, overwrite, on_event, cancel, started or time.time())
    if isinstance(config, Mapping) and is_recipe(config):
        from ml4ray.recipes.running import refuse_tables, run_recipe

        refuse_tables(test, validation)
        with quiet():
            return run_recipe(data, label, config, path, options)
    if not isinstance(config, Ml4Config):
        config = Ml4Config.from_dict(config or {})
    with quiet():
        config = config.model_copy(deep=True)
        sources = Sources(data, test, validation)
        return run_roster(sources, label, config, path, winners, members, options)


def refit(
    run: Run | RecipeRun,
    data: Any,
    path: Location | None = None,
    *,
    settings: list[str] | None = None,
    **options: Any,
) -> Run | RecipeRun:
    """Fit the models of `run` on `data`, keeping its problem type and its positive class.

    `settings` are KEY=VALUE changes to its config, and `options` are those of `fit_pipeline`.
    """
    if not isinstance(run, Run) or run.config.hpo.provider == "autogluon":
        raise InputError("Only a roster that ml4ray tuned, or left untuned, has winners to refit.")
    in_place = path is not None and is_within(path, run.path) and is_within(run.path, path)
    if in_place and not options.get("overwrite"):
        raise InputError(
            f"{path} is the run that is being refitted. Choose another folder, or replace that "
            "run with --overwrite."
        )
    values = run.config.to_dict()
    values |= {"problem_type": run.problem_type, "positive_class": run.positive_class}
    values["hpo"]["provider"] = "none"
    # Penalties count in the label's units, and a run of format 1 was tuned in the user's own.
    values["engine"]["standardise_label"] = run.settings["engine"].get("standardise_label", False)
    # A column must not turn from codes into numbers because this month's all look like numbers.
    kinds = {column["name"]: column["kind"] for column in run.record["schema"]["columns"]}
    if run.label in run.config.data.categorical:
        kinds[run.label] = "category"
    values["data"]["categorical"] = [name for name, kind in kinds.items() if kind == "category"]
    changes = with_settings({}, settings or []).get("decision")
    if isinstance(changes, dict) and changes.keys() - run.config.decision.given.keys():
        del values["decision"]  # another kind of rule replaces the run's
    config = Ml4Config.from_dict(with_settings(values, settings or []))
    if run.record["custom_metric"] and config.eval_metric == run.config.eval_metric:
        config.eval_metric = run.predictor.eval_metric
    given: dict[str, Any] = {"winners": run.winners, "members": run.record.get("members")}
    return fit_pipeline(data, run.label, config, path, **given, **options)


def decide(
    run: Run | RecipeRun | Location,
    decision: Decision | Mapping[str, Any],
    *,
    data: Any = None,
    validation: Any = None,
) -> Run:
    """Give a finished run another decision rule, in its own folder and with no fit.

    Args:
        run: The run or its folder. Use the returned run from then on.
        decision: What a config has under `decision`. An empty one removes the rule.
        data: The training table, for new or corrected amounts. The default is the run's own path.
        validation: Likewise, the run's validation table.

    >>> decide("runs/a", {"min_precision": 0.9}).decision["held_out"]["recall"]
    """
    run = run if isinstance(run, FinishedRun) else load(run, lazy=True)
    if not isinstance(run, Run):
        raise InputError("A recipe's cut is chosen by its modeling.tune_threshold.")
    if not isinstance(decision, Decision):
        decision = Decision.from_dict(decision, "decision.")
    check_decision(decision)
    with quiet(), lock_finished(run.store) as folder:
        replace_rule(
            folder,
            decision,
            lambda: (training_rows(run, decision, data, validation), None),
            reread=data is not None or validation is not None,
        )
    return Run(run.store)
