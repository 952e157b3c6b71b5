"""XGBoost, trained round by round on a quantised matrix that trials share."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xgboost as xgb
from autogluon.tabular.models import XGBoostModel
from autogluon.tabular.models.xgboost.xgboost_utils import OheFeatureGenerator
from scipy import sparse

from ml4ray.models.losses import LARGEST_STEP, LossFamily
from ml4ray.models.streaming import StreamedRows, current_stream
from ml4ray.models.xgboost_stream import bin_stream
from ml4ray.scoring.losses import Loss

CHUNK_CELLS = 2_000_000
MIN_DELTA = 2e-6  # AutoGluon's, for a loss that creeps towards zero


class XGBoost(LossFamily, XGBoostModel):
    loss_parameter = "objective"
    stops_on_time = True
    threaded = True
    binned_bytes = 8
    shapes_preprocessing = ("proc.", "enable_categorical", "max_bin", "booster")

    def _fit(
        self,
        X: pd.DataFrame,
        y: pd.Series,
        X_val: pd.DataFrame | None = None,
        y_val: pd.Series | None = None,
        time_limit: float | None = None,
        num_cpus: int = 0,
        num_gpus: float = 0,
        sample_weight: np.ndarray | None = None,
        sample_weight_val: np.ndarray | None = None,
        **kwargs: Any,
    ) -> None:
        stopper = self.start_stopper(len(X), time_limit, MIN_DELTA)
        params = {"tree_method": "hist", **self._get_model_params(), "n_jobs": num_cpus}
        if num_gpus:
            params["device"] = "cuda"
        rounds, levels = params.pop("n_estimators"), params.pop("proc.max_category_levels")
        self._ohe = not params.pop("enable_categorical", False)
        if self.loss:
            params |= _loss_parameters(self.loss)
            if self.loss.power > 1:
                params.setdefault("max_delta_step", LARGEST_STEP)
        metric = params["eval_metric"] if self.loss else self.get_eval_metric()
        if isinstance(metric, str):
            params["eval_metric"] = metric

        def bin_rows() -> tuple[xgb.DMatrix, xgb.DMatrix | None]:
            options = {"nthread": num_cpus, "enable_categorical": not self._ohe}
            matrix = self.preprocess(X, y=y, is_train=True, max_category_levels=levels, keep=False)
            binned = options | {"max_bin": params.get("max_bin")}
            if stream := current_stream():
                train = bin_stream(StreamedRows(stream, self), matrix, binned)
            elif params["booster"] == "dart":  # it predicts every round, ten times slower from bins
                train = xgb.DMatrix(matrix, y, weight=sample_weight, **options)
            else:
                train = xgb.QuantileDMatrix(matrix, y, weight=sample_weight, **binned)
            if X_val is None or not self.stops_early:
                return train, None
            matrix = self.preprocess(X_val)
            return train, xgb.DMatrix(matrix, y_val, weight=sample_weight_val, **options)

        train, val = self.cached(("bins", self.balanced, self.stops_early), bin_rows)
        columns = self._ohe_generator.other_cols if self._ohe else self._features_internal
        if directions := self.monotone(columns):
            # The levels' columns come first. The encoder's own list has rare ones that it merged.
            levels = train.num_col() - len(columns)
            params["monotone_constraints"] = (*[0] * levels, *directions)
        booster = xgb.Booster(params, [train] if val is None else [train, val])

        def loss(val: xgb.DMatrix) -> float:
            if not isinstance(metric, str):
                return self.stopping_loss(y_val, booster.predict(val), sample_weight_val)
            score = float(booster.eval(val).rpartition(":")[2])
            return -score if metric == "auc" else score

        for number in range(rounds):
            booster.update(train, number)
            if stopper.stop_after(None if val is None else loss(val)):
                break
        if num_gpus and _device(booster) == "cpu":
            self.no_gpu = "XGBoost cannot use it, as with a driver that is older than its CUDA"
        self.model = booster[: stopper.rounds]
        if num_gpus:
            self.model.set_param({"device": "cpu"})  # where it predicts, here and once saved
        self.params_trained["n_estimators"] = stopper.rounds

    def _preprocess(self, X: pd.DataFrame, **kwargs: Any) -> Any:
        plain, step = super()._preprocess, max(1, CHUNK_CELLS // X.shape[1])
        if not self._ohe:
            return plain(X.copy(), **kwargs)
        if kwargs.pop("is_train", False):
            self._ohe_generator = OheFeatureGenerator(kwargs["max_category_levels"]).fit(X)
        # In one piece, the conversion takes six times the memory of the table.
        parts = (X.iloc[at : at + step] for at in range(0, len(X), step))
        chunks = [plain(part, **kwargs).astype(np.float32) for part in parts]
        matrix = sparse.vstack(chunks, format="csr")
        # In a sparse matrix a zero is a missing value, which no constraint orders.
        return matrix.toarray() if self.params_aux.get("monotone") else matrix

    def _predict_proba(self, X: pd.DataFrame, **kwargs: Any) -> np.ndarray:
        self.model.set_param({"nthread": self.prediction_threads(0)})
        return self.model.inplace_predict(self.preprocess(X, **kwargs), validate_features=False)


def _device(booster: xgb.Booster) -> str:
    return json.loads(booster.save_config())["learner"]["generic_param"]["device"]


def _loss_parameters(loss: Loss) -> dict[str, Any]:
    """Return what makes a booster train and stop on a loss."""
    objective, metric = {
        "absolute": ("reg:absoluteerror", "mae"),
        "log": ("reg:squarederror", "rmse"),
        "poisson": ("count:poisson", "poisson-nloglik"),
        "gamma": ("reg:gamma", "gamma-nloglik"),
        "tweedie": ("reg:tweedie", f"tweedie-nloglik@{loss.power}"),
        "pinball": ("reg:quantileerror", "quantile"),
    }[loss.kind]
    params: dict[str, Any] = {"objective": objective, "eval_metric": metric}
    if loss.kind == "tweedie":
        params["tweedie_variance_power"] = loss.power
    return params | {"quantile_alpha": np.array(loss.levels)} if loss.levels else params
