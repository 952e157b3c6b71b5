"""A bag whose folds are adopted from the workers, or fitted in threads of the driver.

AutoGluon's parallel folds are Ray tasks that may land on any node and save to its disk, and its
sequential folds leave most cores idle on a small table.
"""

import contextvars
import copy
import math
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd
from autogluon.core.models import StackerEnsembleModel
from autogluon.core.models.ensemble.fold_fitting_strategy import SequentialLocalFoldFittingStrategy
from autogluon.core.utils.exceptions import TimeLimitExceeded

from ml4ray.host.jobs import use_all_cores
from ml4ray.host.memory import free_memory
from ml4ray.models.family import choose_features
from ml4ray.models.kept import adopt, is_kept

FOLD_COPIES = 4  # of the table, at the peak of one fold's fit
MIN_FOLD_SECONDS = 0.2


class ThreadedFolds(SequentialLocalFoldFittingStrategy):
    """AutoGluon's strategy for a bag's folds, with as many at once as cores and memory allow."""

    time_limit: float | None
    num_cpus: int
    num_gpus: float

    def after_all_folds_scheduled(self) -> None:
        if is_kept(self._folder(self.jobs[0])):
            for job in self.jobs:
                self._adopt(job)
            return
        jobs, width = self.jobs, self._width()
        if self.time_limit is not None and self.time_limit <= 0:
            raise TimeLimitExceeded
        pool = ThreadPoolExecutor(width, initializer=use_all_cores)
        try:
            fits = [
                pool.submit(contextvars.copy_context().run, self._fit_one, number, width)
                for number in range(len(jobs))
            ]
            for job, fit in zip(jobs, fits, strict=True):
                self._update_bagged_ensemble(*fit.result(), job)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _folder(self, job: dict[str, Any]) -> Path:
        return Path(self.bagged_ensemble_model.path, job["model_name_suffix"])

    def _adopt(self, job: dict[str, Any]) -> None:
        """Do what `_update_bagged_ensemble` does, without loading the model and saving it again."""
        bag, (train, val) = self.bagged_ensemble_model, job["fold"]
        kept = adopt(self._folder(job), self.y.iloc[train])
        self.oof_pred_proba[val] += kept.output
        self.oof_pred_model_repeats[val] += 1
        times = SimpleNamespace(fit_time=kept.fit_seconds, predict_time=kept.predict_seconds)
        times.predict_1_time, times.predict_n_size = None, len(val)
        bag._add_child_times_to_bag(times)
        bag._add_child_num_cpus(kept.threads)
        bag._add_child_num_gpus(0)

    def _width(self) -> int:
        if self.num_gpus or not getattr(self.model_base, "threaded", False):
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

    def _validate_fit_memory_usage(self, **kwargs: Any) -> Any:
        kept = is_kept(Path(self.path, "S1F1"))
        return (None, None) if kept else super()._validate_fit_memory_usage(**kwargs)

    def _get_fold_fitting_strategy(self, model_base: Any, num_gpus: Any) -> type:
        return ThreadedFolds
