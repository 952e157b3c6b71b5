"""An earlier run's winners, fitted on new data with no search."""

from typing import Any

from ml4ray.config import Ml4Config
from ml4ray.config.presets import with_settings
from ml4ray.data.locations import Location
from ml4ray.errors import InputError
from ml4ray.pipeline import fit_pipeline
from ml4ray.runs.overlap import is_within
from ml4ray.serving.run import RecipeRun, Run


def refit(
    run: Run | RecipeRun,
    data: Any,
    path: Location | None = None,
    *,
    settings: list[str] | None = None,
    **options: Any,
) -> Run:
    """Fit `run`'s winners on `data`, keeping its problem type and its positive class.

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
    values: dict[str, Any] = run.config.to_dict() | {
        "problem_type": run.problem_type,
        "positive_class": run.positive_class,
    }
    values["hpo"]["provider"] = "none"
    # Penalties count in the label's units, and a run of format 1 was tuned in the user's own.
    values["engine"]["standardise_label"] = run.settings["engine"].get("standardise_label", False)
    # A column must not turn from codes into numbers because this month's all look like numbers.
    kinds = {column["name"]: column["kind"] for column in run.record["schema"]["columns"]}
    values["data"]["categorical"] = [name for name, kind in kinds.items() if kind == "category"]
    config = Ml4Config.from_dict(with_settings(values, settings or []))
    if run.record["custom_metric"] and config.eval_metric == run.config.eval_metric:
        config.eval_metric = run.predictor.eval_metric
    return fit_pipeline(data, run.label, config, path, winners=run.winners, **options)
