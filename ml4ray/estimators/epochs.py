"""An `OptunaSearchCV` trial under `enable_pruning`, whose folds learn side by side."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ml4ray.estimators.fold_reports import FoldReport, ReportingEvaluator
from ml4ray.splits.policy import Fold


class LearningFold:
    """One fold's model, which learns an epoch at a time by `partial_fit`."""

    def __init__(self, evaluator: ReportingEvaluator, params: dict[str, Any], fold: Fold) -> None:
        self._evaluator, self._model = evaluator, evaluator.configured(params)
        self._fold = evaluator.fold_of(self._model, fold)
        self._rows = self._fold.train
        if is_classifier(self._model):
            params = {"classes": np.unique(evaluator.sample.y)} | self._rows.params
            self._rows = replace(self._rows, params=params)
        self._fit_time = self._score_time = 0.0

    def epoch(self) -> FoldReport:
        """Learn one more epoch. The report has its scores, and the times of all epochs so far."""
        model, start = self._model, time.perf_counter()
        report = self._evaluator.fit_and_score(
            model.partial_fit, self._rows, model, self._fold, start
        )
        self._fit_time += report["fit_time"]
        self._score_time += report["score_time"]
        return report | {"fit_time": self._fit_time, "score_time": self._score_time}
