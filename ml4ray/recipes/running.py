"""Running a recipe into a run folder, and describing one without running it."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from ml4ray.data.dataset import Rows
from ml4ray.data.locations import Location
from ml4ray.distributed.session import ray_session
from ml4ray.errors import InputError
from ml4ray.estimators.execution import Execution
from ml4ray.estimators.fitting import Fitting
from ml4ray.estimators.job import MAIN
from ml4ray.estimators.sample import Sample
from ml4ray.host.scratch import Scratch
from ml4ray.recipes import parts
from ml4ray.recipes.preparing import MODEL, RecipeJob, prepare
from ml4ray.review.training_summary import TrainingSummary
from ml4ray.runs.folder import open_for_writing
from ml4ray.runs.journal import Journal, RunOptions, open_journal
from ml4ray.runs.layout import COMMON_FILES, INTERVALS, TRAINING_SUMMARY
from ml4ray.runs.probe import write_probe
from ml4ray.runs.record import RunRecord
from ml4ray.runs.store import Store
from ml4ray.scoring.best_constant import best_constant
from ml4ray.scoring.intervals import fit_intervals
from ml4ray.scoring.unseen import Unseen
from ml4ray.serving.metrics import recipe_metrics
from ml4ray.serving.outputs import estimator_output
from ml4ray.serving.recipe_metric import recipe_metric
from ml4ray.serving.run import RecipeRun
from ml4ray.splits.splitters import folds_of


def run_recipe(
    data: Any,
    label: str | None,
    config: Mapping[str, Any],
    path: Location | None,
    options: RunOptions,
) -> RecipeRun:
    """Do what `fit_pipeline` describes, for a recipe."""
    store = open_for_writing(path, reads=[data], writes=[*COMMON_FILES, "model.pkl"])
    prepared = prepare(data, label, config)
    search, target = prepared.search, prepared.target
    with (
        open_journal(store, prepared.job.fingerprint(search.timeout), options) as journal,
        ray_session(options.address),
        Scratch() as bundle,
    ):
        for note in prepared.notes:
            journal.note(note)
        with journal.stage("hyperparameter_search"):
            search.set_params(log_callback=journal.note)
            Fitting(search, prepared.job, prepared.validation).run(journal)
        record = _record(prepared, data, journal)
        with journal.stage("publish"):
            search.set_params(log_callback=None)
            (bundle / "model.pkl").write_bytes(cloudpickle.dumps(search))
            # A recipe encodes each text whole, so its probe needs known texts, not made-up ones.
            texts = [column.name for column in prepared.schema.columns if column.kind == "text"]
            rows = prepared.train.X.astype(dict.fromkeys(texts, "category"), copy=False)
            write_probe(bundle, rows, target.name, lambda X: estimator_output(search, X))
            if not target.classes and (unseen := prepared.test or prepared.validation):
                _write_intervals(prepared, unseen, bundle)
            _write_training_summary(prepared, bundle)
            record.publish(bundle, journal)
    return RecipeRun(store)


def _write_intervals(prepared: RecipeJob, sample: Sample, bundle: Path) -> None:
    """Calibrate a regression's intervals on rows that its model was not trained on."""
    X = sample.X.reset_index(drop=True)
    output = np.ravel(prepared.search.predict(sample.X))
    unseen = Unseen(Rows(X[[]], sample.y, None), output, np.full(len(X), "test"), None)
    intervals = fit_intervals(unseen, X, prepared.schema.names, prepared.train.y)
    Store(bundle).write_json(INTERVALS, asdict(intervals))


def _write_training_summary(prepared: RecipeJob, bundle: Path) -> None:
    rows, target = Rows(prepared.train.X, prepared.train.y, None), prepared.target
    constant = best_constant(rows, target, recipe_metric(prepared.search))
    summary = TrainingSummary.of(rows, target, constant, prepared.schema.names)
    Store(bundle).write_json(TRAINING_SUMMARY, asdict(summary))


def _record(prepared: RecipeJob, data: Any, journal: Journal) -> RunRecord:
    search, target = prepared.search, prepared.target
    sides = {"train": prepared.train, "validation": prepared.validation, "test": prepared.test}
    details = {
        "best_params": {k.removeprefix(f"{MODEL}__"): v for k, v in search.best_params_.items()},
        "best_score": search.best_score_,
        "trials": len(search.cv_results_["params"]),
        "evaluation_scores": _evaluation_scores(prepared, journal),
        "nested": bool(prepared.job.outer),
        "metrics": {
            name: recipe_metrics(search, rows.X, rows.y, len(target.classes))
            for name, rows in sides.items()
            if rows
        },
    }
    board = pd.DataFrame(search.cv_results_).drop(columns="params")
    board = board.sort_values("rank_test_score", kind="stable")
    common = data, target, prepared.schema, search.scoring, search.threshold_
    return RunRecord("recipe", *common, details, prepared.recipe.model_dump(), board)


def _evaluation_scores(prepared: RecipeJob, journal: Journal) -> list[float | None]:
    """Return the outer folds' scores, or else the winner's on folds cut with cv_random_state."""
    search, modeling, job = prepared.search, prepared.recipe.modeling, prepared.job
    if job.outer:
        return [None if np.isnan(score) else score for score in search.nested_scores_.tolist()]
    if not modeling.cv_enabled:
        return []
    seed = modeling.cv_random_state
    splitter = parts.splitter_of(prepared.folding, modeling.cv_folds, modeling, seed)
    X, y = prepared.train.X, prepared.train.y
    splits = folds_of(search.estimator, X, y, {"groups": prepared.groups}, splitter)
    evaluator = replace(job.evaluator, splits={MAIN: splits}, validation=None)
    plan = replace(job.plans[0].only(MAIN, search.best_params_, None), folds=len(splits), limits=())
    journal.check()
    return Execution().run([plan], evaluator)[MAIN].trials[0].fold_values


def refuse_tables(*tables: Any) -> None:
    """Refuse a test or a validation table, which only a run of the roster takes."""
    if any(table is not None for table in tables):
        raise InputError(
            "A recipe's test and validation rows come from its TrainTestSplitter step."
        )


def plan_lines(data: Any, label: str | None, config: Mapping[str, Any]) -> list[str]:
    """Return what `ml4ray plan` prints for a recipe."""
    prepared = prepare(data, label, config)
    plans, sides = prepared.job.plans, (prepared.train, prepared.validation, prepared.test)
    trials = [plan.strategy().total for plan in plans]
    fits = sum(count * plan.folds for count, plan in zip(trials, plans, strict=True))
    scored = f"{plans[0].folds} folds ({prepared.folding})"
    scored = "the validation rows" if prepared.job.evaluator.validation else scored
    train, validation, test = (len(side or ()) for side in sides)
    studies = f", in {len(plans)} studies side by side" if len(plans) > 1 else ""
    return [
        f"{train:,} training, {validation:,} validation and {test:,} test rows.",
        *prepared.notes,
        f"{trials[0]} trials, scored by {prepared.search.scoring} on {scored}.",
        f"At most {fits:,} fits{studies}.",
        str(plans[0].pruning),
    ]
