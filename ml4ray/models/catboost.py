"""CatBoost, trained on pools that trials share."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import catboost
import numpy as np
import pandas as pd
from autogluon.tabular.models import CatBoostModel
from autogluon.tabular.models.catboost.catboost_utils import CATBOOST_EVAL_METRIC_TO_LOSS_FUNCTION
from catboost.core import is_maximizable_metric

from ml4ray.models.catboost_stages import can_shrink, train_in_stages
from ml4ray.models.family import is_gpu_full
from ml4ray.models.losses import LossFamily
from ml4ray.models.stopping import Stopper
from ml4ray.scoring.losses import Loss

_TAKE_HINTS = ("Logloss", "MultiClass", "RMSE", "Poisson")  # MAE, for one, fails with a hint
MIN_DELTA = 1e-5  # of a deviance, which creeps on for ever where the labels are 0
GPU_MEMORY = 0.9  # of a fit's share. CatBoost takes at once what it may, and by default nearly all
# Within these, copying the history for a callback comes to take longer than a round does.
SMALL_ROWS, MANY_ROUNDS = 20_000, 2000
HIGHEST_POWER = 1.99  # CatBoost has no gamma loss, and refuses a Tweedie power of 2


class CatBoost(LossFamily, CatBoostModel):
    loss_parameter = "loss_function"
    stops_on_time = True
    threaded = True

    def _fit(
        self,
        X: pd.DataFrame,
        y: pd.Series,
        X_val: pd.DataFrame | None = None,
        y_val: pd.Series | None = None,
        time_limit: float | None = None,
        num_cpus: int = -1,
        num_gpus: float = 0,
        sample_weight: np.ndarray | None = None,
        sample_weight_val: np.ndarray | None = None,
        **kwargs: Any,
    ) -> None:
        stopper = self.start_stopper(
            len(X), time_limit, MIN_DELTA if self.loss and self.loss.power else 0
        )
        params = {**self._get_model_params(), "thread_count": num_cpus}
        metric = params["eval_metric"]
        usual = "Logloss" if self.problem_type == "binary" else "MultiClass"
        if regression := self.problem_type in ("regression", "quantile"):
            usual = CATBOOST_EVAL_METRIC_TO_LOSS_FUNCTION.get(metric, metric)
        loss = params.get("loss_function", usual)
        if self.loss:
            loss = metric = _loss_function(self.loss)
        # CatBoost hands a callback the whole history of each metric, every round. This halves it.
        params["loss_function"] = f"{loss}:hints=skip_train~true" if loss in _TAKE_HINTS else loss
        if metric in (loss, loss.partition(":")[0]):
            params["eval_metric"] = params["loss_function"]

        def pool_rows() -> tuple[catboost.Pool, catboost.Pool | None]:
            frame = self.preprocess(X, y=y, is_train=True, keep=False)
            options = {"cat_features": self._category_features, "thread_count": num_cpus}
            train = catboost.Pool(frame, y, weight=sample_weight, **options)
            if X_val is None or not self.stops_early:
                return train, None
            val = catboost.Pool(self.preprocess(X_val), y_val, weight=sample_weight_val, **options)
            return train, val

        # The pools stay raw: a quantised one gives other predictions once a category is one-hot.
        train, val = self.cached(("pools", self.balanced, self.stops_early), pool_rows)
        if any(directions := self.monotone(train.get_feature_names())):
            params["monotone_constraints"] = directions
        kind = catboost.CatBoostRegressor if regression else catboost.CatBoostClassifier
        self.model = self._train(kind, params, (train, val), stopper, metric, num_gpus)
        self.params_trained["iterations"] = self.model.tree_count_

    def _train(
        self,
        kind: type[catboost.CatBoost],
        params: dict[str, Any],
        pools: tuple[catboost.Pool, catboost.Pool | None],
        stopper: Stopper,
        metric: str,
        gpus: float,
    ) -> catboost.CatBoost:
        (train, val), losses = pools, partial(_losses, metric)
        if gpus:
            # On a GPU, the default boosting type would change with the rounds of each stage.
            on_gpu = {"boosting_type": "Plain", **params, "task_type": "GPU", "devices": "0"}
            on_gpu["gpu_ram_part"] = GPU_MEMORY * gpus
            try:
                return train_in_stages(kind, on_gpu, pools, stopper, losses)
            except catboost.CatBoostError as error:
                if stopper.seen or is_gpu_full(error):
                    raise
                self.no_gpu = f"CatBoost says {str(error).splitlines()[0]!r}"
        callback = _Callback(stopper, None if val is None else metric)
        long = train.num_row() <= SMALL_ROWS and params["iterations"] > MANY_ROUNDS
        if long and can_shrink(params):
            return train_in_stages(kind, params, pools, stopper, losses, callback)
        options = {"use_best_model": val is not None, "logging_level": "Silent"}
        return kind(**params).fit(train, eval_set=val, callbacks=[callback], **options)

    def _predict_proba(self, X: pd.DataFrame, **kwargs: Any) -> np.ndarray:
        X, threads = self.preprocess(X, **kwargs), self.prediction_threads(-1)
        if self.problem_type in ("regression", "quantile"):
            return self.model.predict(X, thread_count=threads)
        proba = self.model.predict_proba(X, thread_count=threads)
        return self._convert_proba_to_unified_form(proba)


def _loss_function(loss: Loss) -> str:
    if loss.levels:
        many = "Multi" * (len(loss.levels) > 1)
        return f"{many}Quantile:alpha={','.join(map(str, loss.levels))}"
    tweedie = f"Tweedie:variance_power={min(loss.power, HIGHEST_POWER)}"
    return {"absolute": "MAE", "log": "RMSE", "poisson": "Poisson"}.get(loss.kind, tweedie)


def _history(metric: str, histories: Mapping[str, list[float]]) -> list[float]:
    # CatBoost respells a loss that has parameters, which is then the only metric.
    return histories.get(metric) or next(iter(histories.values()))


def _sign(metric: str | None) -> int:
    return -1 if metric and is_maximizable_metric(metric) else 1


def _losses(metric: str, histories: Mapping[str, list[float]]) -> list[float]:
    return (_sign(metric) * np.array(_history(metric, histories))).tolist()


class _Callback:
    def __init__(self, stopper: Stopper, metric: str | None) -> None:
        self._stopper = stopper
        self._metric = metric
        self._sign = _sign(metric)

    def after_iteration(self, info: Any) -> bool:
        if not self._metric:
            return not self._stopper.stop_after(None)
        history = _history(self._metric, info.metrics["validation"])
        return not self._stopper.stop_after(self._sign * history[-1])
