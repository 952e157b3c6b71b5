"""LightGBM, trained round by round on a binned dataset that trials share."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import lightgbm as lgb
import numpy as np
import pandas as pd
from autogluon.tabular.models import LGBModel
from autogluon.tabular.models.lgb.hyperparameters.parameters import (
    DEFAULT_NUM_BOOST_ROUND,
    get_lgb_objective,
)

from ml4ray.models.label_columns import LabelColumns, fit_label_columns
from ml4ray.models.lightgbm_stream import bin_stream
from ml4ray.models.losses import LARGEST_STEP, LossFamily
from ml4ray.models.pairs import Pair, choose_pairs, with_pairs
from ml4ray.models.streaming import StreamedRows, current_stream
from ml4ray.scoring.losses import Loss

ADDED_COLUMNS = ("column_pairs", "target_means", "crosses")  # ml4ray's own parameters


class LightGBM(LossFamily, LGBModel):
    loss_parameter = "objective"
    stops_on_time = True
    threaded = True
    shapes_preprocessing = ADDED_COLUMNS
    binned_bytes = 1.5
    model: Any  # a booster, or one for each quantile
    pairs: Sequence[Pair] = ()
    label_columns = LabelColumns()

    def _fit(
        self,
        X: pd.DataFrame,
        y: pd.Series,
        X_val: pd.DataFrame | None = None,
        y_val: pd.Series | None = None,
        time_limit: float | None = None,
        num_cpus: int = 0,
        sample_weight: np.ndarray | None = None,
        sample_weight_val: np.ndarray | None = None,
        **kwargs: Any,
    ) -> None:
        stopper = self.start_stopper(len(X), time_limit)
        metric, _ = self._get_stopping_metric_internal()
        native = bool(self.loss) or isinstance(metric, str)
        # An added column could undo another's constraint, and a list has no entry for it.
        listed = any(isinstance(value, list | tuple) for value in self.params.values())
        if listed or self.params_aux.get("monotone"):
            for name in ADDED_COLUMNS:
                self.params.pop(name, None)
        task = {
            "objective": get_lgb_objective(self.problem_type),
            "num_class": self.num_classes if self.problem_type == "multiclass" else 1,
            "verbose": -1,
            "feature_pre_filter": False,
            # Left to itself, LightGBM picks a layout by timing both, and they round differently.
            "force_col_wise": True,
            "deterministic": True,
        }
        params = {**task, "metric": metric if native else "None", **self._get_model_params()}
        params["num_threads"] = num_cpus
        per_booster = _loss_parameters(self.loss) if self.loss else [{}]
        if self.loss and self.loss.power > 1:
            params.setdefault("max_delta_step", LARGEST_STEP)
        task |= per_booster[len(per_booster) // 2]
        pairs, means, crosses = (params.pop(name, 0) for name in ADDED_COLUMNS)
        rounds = params.pop("num_boost_round", DEFAULT_NUM_BOOST_ROUND)
        binning, stream = lgb.Dataset(None, params=params).get_params(), current_stream()

        def bin_rows() -> tuple[lgb.Dataset, lgb.Dataset | None]:
            run = {"verbose": -1, "num_threads": num_cpus, "seed": params["seed"]}
            options = binning | run
            frame = self.preprocess(X, y=y, is_train=True, keep=False)
            if pairs:
                choose = partial(choose_pairs, frame, y, pairs, task | run)
                self.pairs = self.cached("pairs", choose)
                frame = with_pairs(frame, self.pairs)
            labelled = frame, y, sample_weight, self.num_classes
            columns, own = fit_label_columns(*labelled, target_means=means, crosses=crosses)
            if stream:
                rows = StreamedRows(stream, self, columns.terms)
                columns = rows.label_columns
                train = bin_stream(rows, columns(frame), options)
            else:
                train = lgb.Dataset(own, y, weight=sample_weight, params=options).construct()
            self.label_columns = columns
            if X_val is None or not self.stops_early:
                return train, None
            frame = self.preprocess(X_val)
            val = train.create_valid(frame, y_val, sample_weight_val, params=options)
            return train, val.construct()

        train, val = self.cached(("bins", repr(binning), self.balanced, self.stops_early), bin_rows)
        if directions := self.monotone(self._source_columns()):
            params["monotone_constraints"] = directions
        if stream and stream.network:
            params["tree_learner"] = "data"
            per_booster[0] |= stream.network  # the first connects the process, for all of them
        boosters = [lgb.Booster(params | own, train) for own in per_booster]
        if val is not None:
            for booster in boosters:
                booster.add_valid(val, "val")

        def own(output: np.ndarray, _: lgb.Dataset) -> tuple[str, float, bool]:
            return "loss", self.stopping_loss(y_val, output, sample_weight_val), False

        def loss(booster: lgb.Booster) -> float:
            _, _, score, higher_is_better = booster.eval_valid(None if native else own)[0][:4]
            return -score if higher_is_better else score

        for _ in range(rounds):
            for booster in boosters:
                booster.update()
            if stopper.stop_after(None if val is None else sum(map(loss, boosters))):
                break
        for booster in boosters:
            booster.best_iteration = stopper.rounds
            if not (self.trial and self.trial.screen):
                booster.model_from_string(booster.model_to_string())  # sheds the later rounds
            booster.free_dataset()
        if stream and stream.network:
            boosters[0].free_network()
        self.model = boosters if self.problem_type == "quantile" else boosters[0]
        self.params_trained["num_boost_round"] = stopper.rounds

    def _preprocess(self, X: pd.DataFrame, **kwargs: Any) -> pd.DataFrame:
        return self.label_columns(with_pairs(super()._preprocess(X, **kwargs), self.pairs))

    def _source_columns(self) -> list[str]:
        """The booster's columns, under the names that they had before AutoGluon cleaned them."""
        source = {clean: name for name, clean in (self._features_internal_map or {}).items()}
        return [source.get(name, name) for name in self._features_internal]

    def _predict_proba(self, X: pd.DataFrame, **kwargs: Any) -> np.ndarray:
        threads = self.prediction_threads(0)
        if self.problem_type != "quantile":
            return super()._predict_proba(X, **{**kwargs, "num_cpus": threads})
        X = self.preprocess(X, **kwargs)
        return np.column_stack([each.predict(X, num_threads=threads) for each in self.model])


def _loss_parameters(loss: Loss) -> list[dict[str, Any]]:
    """Return what makes a booster train and stop on a loss. Each quantile needs its own booster."""
    name = {"absolute": "l1", "log": "l2", "pinball": "quantile"}.get(loss.kind, loss.kind)
    shared: dict[str, Any] = {"objective": name, "metric": name}
    if loss.kind == "tweedie":
        shared["tweedie_variance_power"] = loss.power
    return [shared | {"alpha": level} for level in loss.levels] or [shared]
