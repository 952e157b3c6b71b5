"""AutoGluon's fit of the winners, in the driver's own process."""

import copy
import io
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, redirect_stderr
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

from ml4ray.config import Ml4Config
from ml4ray.config.specs import Spec
from ml4ray.data.dataset import Dataset, Rows
from ml4ray.ensemble.bag import HeadBag
from ml4ray.ensemble.evaluation import validated
from ml4ray.ensemble.label_unit import LabelUnit
from ml4ray.ensemble.plan import MIN_BAG_FOLDS, ROWS_GROWTH, EnsemblePlan
from ml4ray.errors import RunError
from ml4ray.features.generator import TableFeatures, blanked
from ml4ray.features.time_like import TimeChoice
from ml4ray.features.units import SAME
from ml4ray.internals.autogluon import PredictorInternals
from ml4ray.models.stopping import halting_after
from ml4ray.scoring.objective import Objective
from ml4ray.splits.plan import FoldPlan

OVERRUN_SECONDS = 3  # of boosting, for a first model that the time limit left no room for


@dataclass(frozen=True)
class FinalFit:
    """Fits winners with AutoGluon, on the tuning rows and our own folds. Only `refit` sees more."""

    dataset: Dataset
    folds: FoldPlan
    features: TableFeatures
    objective: Objective
    config: Ml4Config
    cores: int
    time_choice: TimeChoice = field(default_factory=TimeChoice)

    def fit(
        self,
        winners: Sequence[tuple[Spec, Mapping[str, Any]]],
        plan: EnsemblePlan,
        seconds: float | None,
        path: Path,
    ) -> TabularPredictor:
        """Fit the models in the order given. If time allows none, overrun to fit the first."""
        has_time = seconds is None or seconds > 0
        predictor = self._fit(winners, plan, seconds, path) if has_time else None
        if predictor is None or (seconds is not None and not predictor.model_names()):
            shutil.rmtree(path, ignore_errors=True)
            # Without AutoGluon's limit nothing is skipped, but a booster still stops adding rounds.
            folds = min(plan.bag_folds, 0 if len(self.folds.holdout) else MIN_BAG_FOLDS)
            with halting_after(OVERRUN_SECONDS):
                predictor = self._fit(winners[:1], EnsemblePlan(folds, 0, False), None, path)
        if not predictor.model_names():
            reasons = "; ".join(f"{name}: {why}" for name, why in failures(predictor).items())
            raise RunError(f"No model could be fitted on this machine. {reasons}")
        if self.objective.unit != SAME:
            # The trainer goes on in standard units. The learner, which the user meets, converts.
            cleaner = LabelUnit(self.objective.unit)
            PredictorInternals(predictor).convert_labels(cleaner, self.objective.metric.scorer)
        if self.objective.metric.tunes_cut:
            self._rank_at_own_cuts(predictor)
        predictor.save()
        return predictor

    def _rank_at_own_cuts(self, predictor: TabularPredictor) -> None:
        """Replace AutoGluon's validation scores, which it takes at a cut of 0.5."""
        inside = PredictorInternals(predictor)
        for name, scored in validated(predictor, self.dataset, self.objective.metric).items():
            inside.set_validation_score(name, scored.at_own_cut().score())
        blends = list(filter(inside.is_blend, predictor.model_names()))
        # A blend is weighted by log loss, which is a steadier guide than few positives' flags.
        best = blends[-1] if blends else predictor.leaderboard()["model"].iloc[0]
        predictor.set_model_best(best)

    def refit_plan(
        self, predictor: TabularPredictor, seconds: float
    ) -> tuple[list[str], list[str]]:
        """Split the best model's parts into those that `seconds` can refit, and the slowest others.

        Bags go together or not at all, as AutoGluon would cut one that is left out to a fold.
        """
        inside = PredictorInternals(predictor)
        folds = max(1, inside.bag_folds)
        # Folds ran side by side, and a single fit uses the cores less well.
        growth = ROWS_GROWTH * min(self.cores, folds) ** 0.5 / folds
        members = (name for name in inside.members() if not inside.is_blend(name))
        costs = {name: growth * inside.fit_seconds(name) for name in members}
        parts = sorted(costs, key=costs.__getitem__)
        count = sum(total <= seconds for total in accumulate(costs[name] for name in parts))
        count = 0 if folds > 1 and count < len(parts) else count
        return parts[:count], parts[count:]

    def refit(self, predictor: TabularPredictor, kept: Sequence[str] = ()) -> None:
        """Retrain the best model's parts, but for `kept`, on every row, and ship those."""
        inside, arguments = PredictorInternals(predictor), {}
        train, val = inside.rows()
        if len(added := np.append(val, self.folds.holdout)):
            arguments["X_val"], arguments["y_val"] = self._for_refit(predictor, added)
        if self.time_choice.hidden != self.time_choice.hidden_in_refit:
            arguments["X"], arguments["y"] = self._for_refit(predictor, train)
        for name in kept:
            inside.skip_refit(name)
        predictor.refit_full(predictor.model_best, **arguments, **self._resources)

    def _for_refit(
        self, predictor: TabularPredictor, at: np.ndarray
    ) -> tuple[pd.DataFrame, pd.Series]:
        """Return rows as AutoGluon's trainer holds them."""
        rows = self.dataset.rows.take(at)
        X = blanked(self.features.transform(rows.X), self.time_choice.hidden_in_refit)
        y = pd.Series(self.objective.labels(rows.y), X.index)
        if rows.weights is not None:
            X[predictor.sample_weight] = rows.weights
        elif class_weights := PredictorInternals(predictor).class_weights:
            X[predictor.sample_weight] = y.map(class_weights).to_numpy()
        return X, y

    @property
    def _resources(self) -> dict[str, Any]:
        return {"num_cpus": self.cores, "num_gpus": int(self.config.execution.device == "cuda")}

    def _fit(
        self,
        winners: Sequence[tuple[Spec, Mapping[str, Any]]],
        plan: EnsemblePlan,
        seconds: float | None,
        path: Path,
    ) -> TabularPredictor:
        target, hpo = self.dataset.target, self.config.hpo
        weighted = self.dataset.rows.weights is not None
        predictor = TabularPredictor(
            label=target.name,
            problem_type=target.task,
            eval_metric=self.objective.scorer,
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
        with (
            redirect_stderr(io.StringIO()) if hpo.provider == "autogluon" else nullcontext(),
            self.features.hiding(self.time_choice.hidden),
        ):
            return predictor.fit(
                **self._validation(plan),
                **self._resources,
                hyperparameters=dict(models),
                hyperparameter_tune_kwargs=search if hpo.provider == "autogluon" else None,
                feature_generator=self.features,
                ag_args_fit=dict(self.objective.fit_arguments),
                aux_kwargs={"ag_args_fit": dict(self.objective.fit_arguments)},
                time_limit=seconds,
                fit_weighted_ensemble=self.config.engine.weighted_ensemble,
                dynamic_stacking=False,
                calibrate=False,
                calibrate_decision_threshold=False,
                raise_on_no_models_fitted=False,
            )

    def _validation(self, plan: EnsemblePlan) -> dict[str, Any]:
        rows, tuning = self.dataset.rows, self.folds.tuning
        folds = self.folds.bag(plan.bag_folds) if plan.bag_folds else []
        if len(folds) < 2:
            train, val = (self._table(rows.take(side)) for side in self.folds.bag(1)[0])
            unbagged = {"num_bag_folds": 0, "num_stack_levels": 0}
            return {"train_data": train, "tuning_data": val, **unbagged}
        splits = [tuple(np.searchsorted(tuning, side) for side in fold) for fold in folds]
        return {
            "train_data": self._table(rows.take(tuning)),
            "num_bag_folds": len(folds),
            "num_bag_sets": 1,
            "num_stack_levels": plan.stack_levels,
            "ag_args_ensemble": {"custom_splits": splits},
            "core_kwargs": {"ensemble_type": HeadBag},
        }

    def _table(self, rows: Rows) -> pd.DataFrame:
        table, target = rows.X.copy(deep=False), self.dataset.target
        table[target.name] = target.decode(self.objective.labels(rows.y))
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
        name: reasons.get(error, f"{error}: {message[:300]}")
        for name, (error, message) in PredictorInternals(predictor).failures().items()
    }
