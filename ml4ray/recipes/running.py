"""Running a recipe into a run folder, and describing one without running it."""

import json
import threading
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import yaml

from ml4ray.data.locations import Location
from ml4ray.distributed.session import ray_session
from ml4ray.estimators.execution import Execution
from ml4ray.estimators.job import MAIN
from ml4ray.events import Observer
from ml4ray.host.scratch import Scratch
from ml4ray.host.versions import recorded_versions
from ml4ray.recipes import parts
from ml4ray.recipes.preparing import MODEL, RecipeJob, prepare
from ml4ray.runs import folder
from ml4ray.runs.journal import Journal
from ml4ray.runs.layout import COMMON_FILES, FORMAT
from ml4ray.runs.probe import write_probe
from ml4ray.runs.tables import write_report_csv
from ml4ray.serving.metrics import recipe_metrics
from ml4ray.serving.outputs import estimator_output
from ml4ray.serving.run import RecipeRun, source_of
from ml4ray.splits.splitters import freeze


def run_recipe(
    data: Any,
    label: str | None,
    config: Mapping[str, Any],
    path: Location | None,
    address: str | None,
    overwrite: bool,
    started: float,
    on_event: Observer | None,
    cancel: threading.Event | None,
) -> RecipeRun:
    store = folder.open_for_writing(path, reads=[data], writes=[*COMMON_FILES, "model.pkl"])
    prepared = prepare(data, label, config)
    search = prepared.search
    with (
        folder.lock(store, prepared.job.fingerprint(search.timeout), overwrite=overwrite) as locked,
        ray_session(address),
        Scratch() as bundle,
    ):
        journal = Journal(locked, started, on_event, cancel)
        for note in prepared.notes:
            journal.note(note)
        with journal.stage("hyperparameter_search"):
            search.set_params(log_callback=journal.note).fit_job(
                prepared.job, prepared.validation, journal
            )
        record = _record(prepared, journal) | {"source": source_of(data)}
        with journal.stage("publish"):
            _write(prepared, record, bundle)
            locked.publish(bundle)
    return RecipeRun(store)


def _record(prepared: RecipeJob, journal: Journal) -> dict[str, Any]:
    search, target = prepared.search, prepared.target
    sides = {"train": prepared.train, "validation": prepared.validation, "test": prepared.test}
    return {
        "format_version": FORMAT,
        "id": journal.folder.id,
        "kind": "recipe",
        "label": target.name,
        "problem_type": target.task,
        "classes": list(target.classes),
        "eval_metric": search.scoring,
        "best_params": {
            name.removeprefix(f"{MODEL}__"): value for name, value in search.best_params_.items()
        },
        "best_score": search.best_score_,
        "trials": len(search.cv_results_["params"]),
        "evaluation_scores": _evaluation_scores(prepared, journal),
        "nested": bool(prepared.job.outer),
        "decision_threshold": search.threshold_,
        "metrics": {
            name: recipe_metrics(search, rows.X, rows.y, len(target.classes))
            for name, rows in sides.items()
            if rows
        },
        "schema": asdict(prepared.schema),
        "notes": journal.notes,
        "seconds": journal.seconds,
        "versions": recorded_versions(),
    }


def _evaluation_scores(prepared: RecipeJob, journal: Journal) -> list[float | None]:
    """Return the outer folds' scores, or else the winner's on folds cut with cv_random_state."""
    search, modeling, job = prepared.search, prepared.recipe.modeling, prepared.job
    if job.outer:
        return [None if np.isnan(score) else score for score in search.nested_scores_.tolist()]
    if not modeling.cv_enabled:
        return []
    splitter = parts.splitter_of(
        prepared.folding, modeling.cv_folds, modeling, modeling.cv_random_state
    )
    splits = freeze(splitter, search.estimator, prepared.train, prepared.groups)
    evaluator = replace(job.evaluator, splits={MAIN: splits}, validation=None)
    plan = replace(
        job.plans[0].only(MAIN, search.best_params_, None), folds=len(splits), limits=None
    )
    journal.check()
    return Execution(None, None, None).run([plan], evaluator)[MAIN].trials[0].fold_values


def _write(prepared: RecipeJob, record: dict[str, Any], bundle: Path) -> None:
    search = prepared.search.set_params(log_callback=None)
    (bundle / "model.pkl").write_bytes(cloudpickle.dumps(search))
    # A dict may hold objects, such as distributions, that no file can: they are kept as their repr.
    plain = json.loads(json.dumps(prepared.recipe.model_dump(), default=repr))
    (bundle / "config.yaml").write_text(yaml.safe_dump(plain, sort_keys=False), "utf-8")
    board = (
        pd.DataFrame(search.cv_results_)
        .drop(columns="params")
        .sort_values("rank_test_score", kind="stable")
    )
    write_report_csv(board, bundle / "leaderboard.csv")
    # A recipe encodes each text whole, so its probe needs known texts and not made-up ones.
    texts = [column.name for column in prepared.schema.columns if column.kind == "text"]
    rows = prepared.train.X.astype(dict.fromkeys(texts, "category"), copy=False)
    write_probe(bundle, rows, prepared.target.name, lambda X: estimator_output(search, X))
    folder.write_record(bundle, record, _plain)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else repr(value)


def plan_lines(data: Any, label: str | None, config: Mapping[str, Any]) -> list[str]:
    prepared = prepare(data, label, config)
    plans, sides = prepared.job.plans, (prepared.train, prepared.validation, prepared.test)
    trials = [plan.strategy().total for plan in plans]
    fits = sum(count * plan.folds for count, plan in zip(trials, plans, strict=True))
    scored = (
        "the validation rows"
        if prepared.job.evaluator.validation
        else f"{plans[0].folds} folds ({prepared.folding})"
    )
    return [
        "{:,} training, {:,} validation and {:,} test rows.".format(
            *(len(side or ()) for side in sides)
        ),
        *prepared.notes,
        f"{trials[0]} trials, scored by {prepared.search.scoring} on {scored}.",
        f"At most {fits:,} fits, in {len(plans)} studies side by side."
        if len(plans) > 1
        else f"At most {fits:,} fits.",
        str(plans[0].pruning),
    ]
