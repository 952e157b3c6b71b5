"""Before the search: the run's features, and what the user should know."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ml4ray.automl.problem import Problem
from ml4ray.data.dataset import Rows
from ml4ray.features.time_like import TimeChoice
from ml4ray.host.jobs import in_ray_job
from ml4ray.runs.journal import Journal
from ml4ray.splits.policy import Fold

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
    """The fitted features, and the tuning rows as they make them."""

    features: TableFeatures
    time_choice: TimeChoice
    rows: Rows | None  # in the order of `_arranged`, until they are laid out for the workers
    # Of a large table: what makes the refit's fitter train on every row, and not on the sample.
    on_all_rows: Callable[[FoldFitter], FoldFitter] | None = None


def generate_features(problem: Problem, levels: Mapping[str, pd.Index] | None = None) -> Generated:
    """Fit the generator on the tuning rows, and on a large table's `levels`."""
    # Importing AutoGluon here, in the background, overlaps the start of Ray.
    from ml4ray.automl.backtests import choose_time_features
    from ml4ray.features.generator import TableFeatures

    dataset, plan, objective = problem.dataset, problem.folds, problem.objective
    linear = all(getattr(spec.model_class(), "linear", False) for spec in problem.specs)
    raw = any(spec.frame for spec in problem.specs)
    readable = raw or any(spec.glass_box for spec in problem.specs)
    features = TableFeatures(dataset.schema, readable=readable, linear=linear, raw=raw)
    rows = dataset.rows.take(_arranged(problem)[0])
    rows = replace(rows, X=features.fit_transform(rows.X, levels=levels))
    choice = TimeChoice()
    if plan.temporal:
        choice = choose_time_features(
            dataset, plan, features, objective, problem.config.split, linear=linear
        )
    return Generated(features, choice, rows)


def fold_fitter(problem: Problem, generated: Generated) -> FoldFitter:
    """Lay the tuning rows out for trials and candidates. `generated` lets go of its own copy."""
    order, folds = _arranged(problem)
    rows, generated.rows = generated.rows or _transformed(problem, generated, order), None
    step = max(1, math.ceil(len(problem.folds.holdout) / HOLDOUT_SAMPLE_ROWS))
    sample = _transformed(problem, generated, problem.folds.holdout[::step])
    bag = problem.numbered_folds[1]
    fitter = _fitter(problem, generated, rows, generated.time_choice.hidden, folds, bag, sample)
    accelerated = problem.config.hpo.accelerate
    compared = bag[-1] if accelerated else len(problem.folds.search) - 1
    return replace(fitter, compared_fold=compared, time_limit=problem.config.engine.time_limit)


def refitter(problem: Problem, generated: Generated) -> FoldFitter:
    """Lay all rows out as one fold with nothing to validate on, in the order of a refit's."""
    plan = problem.folds
    order = np.concatenate([plan.fitted, plan.added_in_refit])
    rows, hidden = _transformed(problem, generated, order), generated.time_choice.hidden_in_refit
    fold = Fold(np.arange(len(order)), order[:0])
    fitter = _fitter(problem, generated, rows, hidden, [fold], [0], rows.take(fold.val))
    return generated.on_all_rows(fitter) if generated.on_all_rows else fitter


def _arranged(problem: Problem) -> tuple[np.ndarray, list[Fold]]:
    from ml4ray.models.fold_fitter import arrange

    return arrange(problem.folds.tuning, problem.numbered_folds[0])


def _transformed(problem: Problem, generated: Generated, at: np.ndarray) -> Rows:
    rows = problem.dataset.rows.take(at)
    return replace(rows, X=generated.features.transform(rows.X)) if len(rows) else rows


def _fitter(
    problem: Problem,
    generated: Generated,
    rows: Rows,
    hidden: Collection[str],
    folds: list[Fold],
    bag: list[int],
    holdout_sample: Rows,
) -> FoldFitter:
    from ml4ray.features.generator import blanked
    from ml4ray.models.fold_fitter import FoldFitter

    return FoldFitter(
        rows=replace(rows, X=blanked(rows.X, hidden)),
        folds=folds,
        bag=bag,
        layout=problem.layout,
        holdout_sample=holdout_sample,
        metadata=generated.features.feature_metadata,
        target=problem.dataset.target,
        objective=problem.objective,
        specs={spec.name: spec for spec in problem.specs},
        policy=problem.folds.policy,
    )
