"""Gathering what a run's report judges it on, and what it keeps for judging new rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ml4ray.automl.fitting import Fitted
from ml4ray.automl.problem import Problem
from ml4ray.internals.autogluon import PredictorInternals
from ml4ray.report.findings import Reviewed
from ml4ray.review.training_summary import TrainingSummary
from ml4ray.review.worst_segments import MOST_COLUMNS
from ml4ray.scoring.best_constant import best_constant
from ml4ray.scoring.intervals import Intervals
from ml4ray.scoring.scored import Scored

REVIEWED_ROWS = 20_000


def training_summary(problem: Problem, fitted: Fitted) -> TrainingSummary:
    """Summarise the training rows. The split's time column is left out, as it always moves on."""
    config, rows, target = problem.config, problem.dataset.rows, problem.dataset.target
    names = [name for name in _by_importance(fitted) if name != config.split.time_column]
    constant = fitted.evaluation.constant
    if len(problem.folds.tuning) < len(rows):
        constant = best_constant(replace(rows, X=rows.X.iloc[:, :0]), target, problem.metric)
    # Drift counts rows, and not the user's weights.
    counted = replace(rows, weights=problem.dataset.stands_for)
    return TrainingSummary.of(counted, target, constant, names)


def reviewed_rows(problem: Problem, fitted: Fitted, intervals: Intervals | None) -> Reviewed:
    evaluation, dataset = fitted.evaluation, problem.dataset
    known, cut = fitted.unseen.only("tuning", "held out"), evaluation.threshold
    output = known.output if known.as_shipped is None else known.as_shipped
    decisions = None if cut is None else output > cut
    unseen = Scored(known.rows, known.output, dataset.target, problem.metric, decisions)
    unseen = unseen.sample(REVIEWED_ROWS)
    places = dataset.rows.X.index.get_indexer(unseen.rows.X.index)
    names = _by_importance(fitted)[:MOST_COLUMNS]
    X = pd.DataFrame({name: dataset.rows.X[name].array[places] for name in names})
    times = next((column for _, column in X.items() if column.dtype.kind == "M"), None)
    if keys := dataset.split_columns.times:
        times = pd.Series(keys.values[keys.codes[places]], name=problem.config.split.time_column)
    test = None
    if problem.test:
        test = Scored(problem.test, fitted.unseen.only("test").output, unseen.target, unseen.metric)
    unseen = replace(unseen, rows=replace(unseen.rows, X=X))
    judged = evaluation.scored, evaluation.beats_constant, np.asarray(evaluation.constant)
    return Reviewed(*judged, unseen, times, test, intervals)


def _by_importance(fitted: Fitted) -> list[str]:
    used = PredictorInternals(fitted.predictor).features.features_in
    return list(dict.fromkeys([*fitted.importance.losses, *used]))
