"""Before the search: the run's features, and what the user should know."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ml4ray.data.leaks import suspected_leaks
from ml4ray.engine.problem import Problem
from ml4ray.errors import listed
from ml4ray.runs.folder import in_ray_job
from ml4ray.runs.journal import Journal

if TYPE_CHECKING:
    from ml4ray.engine.backtests import TimeChoice
    from ml4ray.engine.features import TableFeatures
    from ml4ray.engine.trials import TrialEvaluator

AUDIT_ROWS = 10_000


def announce(problem: Problem, journal: Journal) -> None:
    for note in problem.notes():
        journal.note(note)
    for warning in (*problem.warnings(), *suspected_leaks(problem.dataset)):
        journal.warn(warning)
    if in_ray_job() and journal.claim.store.local:
        journal.note(
            f"Unless {journal.claim.store.location} is on shared or persistent storage, this run "
            "would not survive the loss of the head. A URI such as s3://bucket/run would."
        )


@dataclass
class Generated:
    features: "TableFeatures"
    time_choice: "TimeChoice"
    evaluator: "TrialEvaluator | None"  # if there is a search, until it is in the object store


def generate_features(problem: Problem) -> Generated:
    """Fit the generator on the tuning rows, and lay those out for the trials."""
    # Importing AutoGluon here, in the background, overlaps the start of Ray.
    from ml4ray.engine.backtests import TimeChoice, choose_time_features
    from ml4ray.engine.features import TableFeatures, blanked
    from ml4ray.engine.trials import TrialEvaluator, arrange

    dataset = problem.dataset
    linear = all(getattr(spec.model_class(), "linear", False) for spec in problem.specs)
    readable = any(spec.glass_box for spec in problem.specs)
    features = TableFeatures(dataset.schema, readable=readable, rounds=not linear)
    order, folds = arrange(dataset.tuning, problem.folds + problem.spare_folds)
    rows = dataset.rows.take(order)
    rows = replace(rows, X=features.fit_transform(rows.X))
    specs = {spec.name: spec for spec in problem.searched}
    choice = TimeChoice()
    if dataset.policy.name == "temporal":
        split = problem.config.split
        choice = choose_time_features(dataset, features, problem.objective, split, linear=linear)
    if not specs:
        return Generated(features, choice, None)
    rows = replace(rows, X=blanked(rows.X, choice.hidden))
    audit = dataset.rows.take(
        dataset.holdout[:: max(1, math.ceil(len(dataset.holdout) / AUDIT_ROWS))]
    )
    audit = replace(audit, X=features.transform(audit.X)) if len(audit) else audit
    seed = problem.config.execution.seed
    return Generated(
        features,
        choice,
        TrialEvaluator(
            rows,
            folds[: len(problem.folds)],
            audit,
            features.feature_metadata,
            dataset.target,
            problem.objective,
            specs,
            seed,
            folds[len(problem.folds) :],
        ),
    )


def report_unused(problem: Problem, features: "TableFeatures", journal: Journal) -> None:
    if unused := [
        name for name in problem.dataset.schema.names if name not in features.features_in
    ]:
        journal.note(
            f"Dropped, as they repeat another column or hardly vary: {listed(unused, 50)}."
        )
