"""A bag whose folds are fitted side by side, in threads of the driver.

AutoGluon's parallel folds are Ray tasks that may land on any node and save to its disk, and its
sequential folds leave most cores idle on a small table.
"""

import contextvars
import copy
import math
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pandas as pd
from autogluon.core.models import StackerEnsembleModel
from autogluon.core.models.ensemble.fold_fitting_strategy import SequentialLocalFoldFittingStrategy
from autogluon.core.utils.exceptions import TimeLimitExceeded

from ml4ray.host.memory import free_memory
from ml4ray.models.family import choose_features

FOLD_COPIES = 4  # of the table, at the peak of one fold's fit
MIN_FOLD_SECONDS = 0.2


class ThreadedFolds(SequentialLocalFoldFittingStrategy):
    """AutoGluon's strategy for a bag's folds, with as many at once as cores and memory allow."""

    time_limit: float | None
    num_cpus: int

    def after_all_folds_scheduled(self) -> None:
        jobs, width = self.jobs, self._width()
        if self.time_limit is not None and self.time_limit <= 0:
            raise TimeLimitExceeded
        pool = ThreadPoolExecutor(width)
        try:
            fits = [
                pool.submit(contextvars.copy_context().run, self._fit_one, number, width)
                for number in range(len(jobs))
            ]
            for job, fit in zip(jobs, fits, strict=True):
                self._update_bagged_ensemble(*fit.result(), job)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _width(self) -> int:
        if not getattr(self.model_base, "threaded", False):
            return 1
        each = FOLD_COPIES * self.X.memory_usage().sum()
        affordable = int(free_memory() // each)
        return max(1, min(len(self.jobs), self.num_cpus, affordable))

    def _fit_one(self, number: int, width: int) -> tuple[Any, Any]:
        job, first_of_wave = self.jobs[number], number - number % width
        left = len(self.jobs) - first_of_wave
        seconds = None
        if self.time_limit is not None:
            remaining = self.time_start + self.time_limit - time.time()
            seconds = max(0.9 * remaining / math.ceil(left / width), MIN_FOLD_SECONDS)
        own = copy.copy(self)
        own.num_cpus, own.time_limit = max(1, self.num_cpus // min(width, left)), None
        model = own._fit(self.model_base, time.time(), seconds, job, self.model_base_kwargs)
        return own._predict_oof(model, job)


class HeadBag(StackerEnsembleModel):
    """AutoGluon's bag, with `ThreadedFolds`."""

    def _preprocess_set_features(self, X: pd.DataFrame, feature_metadata: Any = None) -> None:
        choose_features(self, X, feature_metadata)

    def _get_fold_fitting_strategy(self, model_base: Any, num_gpus: Any) -> type:
        return ThreadedFolds
