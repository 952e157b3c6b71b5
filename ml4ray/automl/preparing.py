"""Before the search: the run's features, and what the user should know."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ml4ray.automl.problem import Problem
from ml4ray.features.time_like import TimeChoice
from ml4ray.host.jobs import in_ray_job
from ml4ray.runs.journal import Journal

if TYPE_CHECKING:
    from ml4ray.features.generator import TableFeatures
    from ml4ray.models.fold_fitter import FoldFitter

HOLDOUT_SAMPLE_ROWS = 10_000


def announce(problem: Problem, journal: Journal) -> None:
    """Pass on what was inferred from the table, and what is doubtful about it."""
    for note in problem.notes():
        journal.note(note)
    for warning in problem.warnings():
        journal.warn(warning)
    if in_ray_job() and journal.folder.store.local:
        journal.note(
            f"Unless {journal.folder.store.location} is on shared or persistent storage, this run "
            "would not survive the loss of the head. A URI such as s3://bucket/run would."
        )


@dataclass
class Generated:
    """The fitted features, and what is laid out with them for the search."""

    features: "TableFeatures"
    time_choice: TimeChoice
    fitter: "FoldFitter | None"  # if there is a search, until it is in the object store


def generate_features(problem: Problem) -> Generated:
    """Fit the generator on the tuning rows, and lay those out for the trials."""
    # Importing AutoGluon here, in the background, overlaps the start of Ray.
    from ml4ray.automl.backtests import choose_time_features
    from ml4ray.features.generator import TableFeatures, blanked
    from ml4ray.models.fold_fitter import FoldFitter, arrange

    dataset, plan, objective = problem.dataset, problem.folds, problem.objective
    linear = all(getattr(spec.model_class(), "linear", False) for spec in problem.specs)
    readable = any(spec.glass_box for spec in problem.specs)
    features = TableFeatures(dataset.schema, readable=readable, linear=linear)
    order, folds = arrange(plan.tuning, plan.search + problem.recheck_folds)
    rows = dataset.rows.take(order)
    rows = replace(rows, X=features.fit_transform(rows.X))
    choice = TimeChoice()
    if plan.temporal:
        choice = choose_time_features(
            dataset, plan.tuning, features, objective, problem.config.split, linear=linear
        )
    if not problem.searched:
        return Generated(features, choice, None)
    step = max(1, math.ceil(len(plan.holdout) / HOLDOUT_SAMPLE_ROWS))
    sample = dataset.rows.take(plan.holdout[::step])
    fitter = FoldFitter(
        rows=replace(rows, X=blanked(rows.X, choice.hidden)),
        folds=folds[: len(plan.search)],
        recheck_folds=folds[len(plan.search) :],
        holdout_sample=replace(sample, X=features.transform(sample.X)) if len(sample) else sample,
        metadata=features.feature_metadata,
        target=dataset.target,
        objective=objective,
        specs={spec.name: spec for spec in problem.searched},
        seed=problem.config.execution.seed,
    )
    return Generated(features, choice, fitter)
