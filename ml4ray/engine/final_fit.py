"""AutoGluon's fit of the winners, in the driver's own process."""

import copy
import io
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, redirect_stderr
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from autogluon.core.constants import REFIT_FULL_NAME
from autogluon.core.models import WeightedEnsembleModel
from autogluon.tabular import TabularPredictor

from ml4ray.config import Ml4Config
from ml4ray.config.specs import Spec
from ml4ray.data.dataset import Dataset, Rows
from ml4ray.engine.bag import HeadBag
from ml4ray.engine.features import Features
from ml4ray.engine.geometry import ROWS_GROWTH, Geometry
from ml4ray.errors import RunError
from ml4ray.models.metrics import Metric


@dataclass(frozen=True)
class FinalFit:
    """AutoGluon gets the tuning rows and the policy's own splits of them, never the holdout."""

    dataset: Dataset
    features: Features
    metric: Metric
    config: Ml4Config
    cores: int

    def fit(
        self,
        winners: Sequence[tuple[Spec, Mapping[str, Any]]],
        geometry: Geometry,
        seconds: float | None,
        path: Path,
    ) -> TabularPredictor:
        """Fit the models in the order given. If time allows none, overrun to fit the first."""
        predictor = self._fit(winners, geometry, seconds, path)
        if not predictor.model_names() and seconds is not None:
            shutil.rmtree(path)
            predictor = self._fit(winners[:1], geometry, None, path)
        if not predictor.model_names():
            reasons = "; ".join(f"{name}: {why}" for name, why in failures(predictor).items())
            raise RunError(f"No model could be fitted on this machine. {reasons}")
        return predictor

    def refit_plan(
        self, predictor: TabularPredictor, seconds: float
    ) -> tuple[list[str], list[str]]:
        """Split the best model's parts into those that `seconds` can refit, and the slowest others.

        Bags go together or not at all, as AutoGluon would cut one that is left out to a fold.
        """
        trainer = predictor._trainer
        folds = max(1, trainer.k_fold)
        # Folds ran side by side, and a single fit uses the cores less well.
        growth = ROWS_GROWTH * min(self.cores, folds) ** 0.5 / folds
        costs = {
            name: growth * trainer.get_model_attribute(name, "fit_time")
            for name in trainer.get_minimum_model_set(predictor.model_best)
            if not issubclass(trainer.get_model_attribute(name, "type"), WeightedEnsembleModel)
        }
        parts = sorted(costs, key=costs.__getitem__)
        count = sum(total <= seconds for total in accumulate(costs[name] for name in parts))
        count = 0 if folds > 1 and count < len(parts) else count
        return parts[:count], parts[count:]

    def refit(self, predictor: TabularPredictor, kept: Sequence[str] = ()) -> None:
        """Retrain the best model's parts, but for `kept`, on every row, and ship those."""
        trainer, holdout = predictor._trainer, self.dataset.rows.take(self.dataset.holdout)
        X, y = trainer.load_X_val(), trainer.load_y_val()
        if len(holdout):
            unseen = self.features.transform(holdout.X)
            if holdout.weights is not None:
                unseen[predictor.sample_weight] = holdout.weights
            X, y = pd.concat([X, unseen]), pd.concat([y, pd.Series(holdout.y, unseen.index)])
        if X is not None and predictor._learner.class_weights:
            X[predictor.sample_weight] = y.map(predictor._learner.class_weights).to_numpy()
        for name in kept:  # a copy stands in, as AutoGluon's does for a model that cannot refit
            same = trainer.load_model(name).convert_to_refit_full_via_copy()
            trainer._add_model(same, stack_name=REFIT_FULL_NAME, _is_refit=True)
            trainer.save_model(same)
            score = trainer.get_model_attribute(name, "val_score")
            trainer._update_model_attr(
                same.name,
                refit_full=True,
                refit_full_parent=name,
                refit_full_parent_val_score=score,
            )
        predictor.refit_full(predictor.model_best, X_val=X, y_val=y, **self._resources)

    @property
    def _resources(self) -> dict[str, Any]:
        return {"num_cpus": self.cores, "num_gpus": int(self.config.execution.device == "cuda")}

    def _fit(
        self,
        winners: Sequence[tuple[Spec, Mapping[str, Any]]],
        geometry: Geometry,
        seconds: float | None,
        path: Path,
    ) -> TabularPredictor:
        target, hpo = self.dataset.target, self.config.hpo
        weighted = self.dataset.rows.weights is not None
        predictor = TabularPredictor(
            label=target.name,
            problem_type=target.task,
            eval_metric=self.metric.scorer,
            path=str(path),
            verbosity=0,
            positive_class=target.classes[1] if target.task == "binary" else None,
            sample_weight=self.config.engine.sample_weight if weighted or target.classes else None,
            weight_evaluation=weighted,
            learner_kwargs={"label_count_threshold": 1, "random_state": self.config.execution.seed},
        )
        models: dict[type, list[dict[str, Any]]] = defaultdict(list)
        for rank, (spec, params) in enumerate(winners):
            naming = {"ag_args": {"name": spec.title, "priority": -rank}}
            models[spec.model_class()].append({**copy.deepcopy(params), **naming})
        search = {"num_trials": hpo.num_trials, "searcher": "auto", "scheduler": "local"}
        # AutoGluon's own search draws progress bars.
        with redirect_stderr(io.StringIO()) if hpo.provider == "autogluon" else nullcontext():
            return predictor.fit(
                **self._validation(geometry),
                **self._resources,
                hyperparameters=dict(models),
                hyperparameter_tune_kwargs=search if hpo.provider == "autogluon" else None,
                feature_generator=self.features,
                time_limit=seconds,
                fit_weighted_ensemble=self.config.engine.weighted_ensemble,
                dynamic_stacking=False,
                calibrate=False,
                calibrate_decision_threshold=False,
                raise_on_no_models_fitted=False,
            )

    def _validation(self, geometry: Geometry) -> dict[str, Any]:
        rows, tuning, policy = self.dataset.rows, self.dataset.tuning, self.dataset.policy
        folds = policy.folds(tuning, geometry.bag_folds) if geometry.bag_folds else []
        if len(folds) < 2:
            train, val = (self._table(rows.take(side)) for side in policy.folds(tuning, 1)[0])
            return {
                "train_data": train,
                "tuning_data": val,
                "num_bag_folds": 0,
                "num_stack_levels": 0,
            }
        splits = [tuple(np.searchsorted(tuning, side) for side in fold) for fold in folds]
        return {
            "train_data": self._table(rows.take(tuning)),
            "num_bag_folds": len(folds),
            "num_bag_sets": 1,
            "num_stack_levels": geometry.stack_levels,
            "ag_args_ensemble": {"custom_splits": splits},
            "core_kwargs": {"ensemble_type": HeadBag},
        }

    def _table(self, rows: Rows) -> pd.DataFrame:
        table, target = rows.X.copy(deep=False), self.dataset.target
        table[target.name] = target.decode(rows.y)
        if rows.weights is not None:
            table[self.config.engine.sample_weight] = rows.weights
        return table


def failures(predictor: TabularPredictor) -> dict[str, str]:
    """Return why each model that AutoGluon gave up on failed."""
    reasons = {
        "TimeLimitExceeded": "there was no time for it",
        "NotEnoughMemoryError": "this machine, the head, has too little memory for it",
    }
    return {
        name: reasons.get(error["exc_type"], f"{error['exc_type']}: {error['exc_str'][:300]}")
        for name, error in predictor._trainer._models_failed_to_train_errors.items()
    }
