"""The objective of an `OptunaSearchCV`: a trial's draws, its folds' scores and its attributes."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.terminator import report_cross_validation_scores
from sklearn.exceptions import FitFailedWarning

from ml4ray.estimators.batches import BatchRunner
from ml4ray.estimators.epochs import LearningFold
from ml4ray.estimators.failures import commonest
from ml4ray.estimators.fold_reports import FoldReport
from ml4ray.estimators.placement import Later
from ml4ray.search.space import suggest
from ml4ray.splits.policy import Fold

STARTUP_TRIALS = 10  # that TPE draws at random


@dataclass
class Objective:
    """Scores a trial as the mean of its folds that have a score."""

    runner: BatchRunner
    space: Mapping[str, BaseDistribution]
    folds: Sequence[Fold]
    epochs: int | None  # to learn by `partial_fit`, with a look from the pruner after each
    trials_left: int | None
    _ahead: list[tuple[dict[str, Any], Sequence[FoldReport]]] = field(default_factory=list)

    def fit_startup_trials(self, sampler: optuna.samplers.BaseSampler) -> None:
        """Fit the trials that depend on no score as one batch. `sampler` equals the study's."""
        if self.epochs or not self.trials_left or self.runner.placement.mode == "here":
            return
        # `create_study` would log that it has made a second study.
        storage = optuna.storages.InMemoryStorage()
        storage.create_new_study([optuna.study.StudyDirection.MAXIMIZE], "ahead")
        study = optuna.load_study(study_name="ahead", storage=storage, sampler=sampler)
        count = min(self.trials_left, STARTUP_TRIALS)
        candidates = [self._draw(study.ask()) for _ in range(count)]
        reports = self.runner.run(
            candidates, self.folds, Later(self.trials_left - count, len(self.folds))
        )
        by_trial = batched(reports, len(self.folds), strict=True)
        self._ahead = list(zip(candidates, by_trial, strict=True))

    def __call__(self, trial: optuna.Trial) -> float:
        params = self._draw(trial)
        self.trials_left = self.trials_left and self.trials_left - 1
        if self.epochs:
            return self._learn(trial, params, self.epochs)
        foreseen, reports = self._ahead.pop(0) if self._ahead else (None, ())
        if foreseen != params:
            # A study without a number of trials is taken to be halfway through.
            trials = trial.number if self.trials_left is None else self.trials_left
            reports = self.runner.run([params], self.folds, Later(trials, len(self.folds)))
        return self._record(trial, reports)

    def _draw(self, trial: optuna.Trial) -> dict[str, Any]:
        return {name: suggest(trial, name, values) for name, values in self.space.items()}

    def _learn(self, trial: optuna.Trial, params: dict[str, Any], epochs: int) -> float:
        folds = [LearningFold(self.runner.evaluator, params, fold) for fold in self.folds]
        for epoch in range(epochs):
            reports = [fold.epoch() for fold in folds]
            trial.report(_summary([report["test_scores"] for report in reports])[0], epoch)
            if trial.should_prune():
                self._record(trial, reports)
                raise optuna.TrialPruned(f"It was behind after epoch {epoch}.")
        return self._record(trial, reports)

    def _record(self, trial: optuna.Trial, reports: Sequence[FoldReport]) -> float:
        """Give a trial the attributes that `cv_results_` is made of, and return its value."""
        columns = {
            "fit_time": [report["fit_time"] for report in reports],
            "score_time": [report["score_time"] for report in reports],
            "test_score": [report["test_scores"] for report in reports],
        }
        if self.runner.evaluator.train_scores:
            columns["train_score"] = [report["train_scores"] for report in reports]
        for name, values in columns.items():
            for fold, value in enumerate(values if name.endswith("_score") else ()):
                trial.set_user_attr(f"split{fold}_{name}", np.float64(value))
            for kind, value in zip(("mean", "std"), _summary(values), strict=True):
                trial.set_user_attr(f"{kind}_{name}", value)
        if len(reports) > 1:
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                report_cross_validation_scores(trial, columns["test_score"])
        if errors := [r["fit_error"].splitlines()[-1] for r in reports if r["fit_error"]]:
            count = f"{len(errors)} of the {len(reports)} fits of trial {trial.number} failed."
            warnings.warn(f"{count} {commonest(errors)}", FitFailedWarning, stacklevel=2)
        return trial.user_attrs["mean_test_score"]


def _summary(values: Sequence[float]) -> tuple[float, float]:
    """Return the mean and the standard deviation of the values that are not NaN."""
    if np.isnan(values).all():
        return math.nan, math.nan
    return np.nanmean(values), np.nanstd(values)
