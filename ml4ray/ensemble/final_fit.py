"""AutoGluon's fit, in the driver's own process: it adopts kept models, and trains the others."""

import copy
import io
import shutil
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stderr
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

from ml4ray.config import Ml4Config
from ml4ray.data.dataset import Dataset, Rows
from ml4ray.ensemble.bag import HeadBag
from ml4ray.ensemble.evaluation import validated
from ml4ray.ensemble.label_unit import LabelUnit, QuantileLearner
from ml4ray.ensemble.plan import EnsemblePlan, Member
from ml4ray.errors import RunError
from ml4ray.features.generator import TableFeatures, blanked
from ml4ray.features.time_like import TimeChoice
from ml4ray.features.units import SAME
from ml4ray.fits.kept import KeptFit
from ml4ray.host.gpus import usable_share
from ml4ray.internals.autogluon import PredictorInternals
from ml4ray.models.interrupting import ending_within
from ml4ray.models.kept import adopting
from ml4ray.models.label_columns import splitting_by
from ml4ray.models.stopping import halting_after
from ml4ray.scoring.blend import Blend, choose_blend
from ml4ray.scoring.objective import Objective
from ml4ray.splits.plan import FoldPlan

OVERRUN_SECONDS = 3  # of boosting, for a first model that the time limit left no room for
ROWS_GROWTH = 1.3  # a refit trains on the validation rows and the holdout too


@dataclass(frozen=True)
class FinalFit:
    """Fits members with AutoGluon, on the tuning rows and our own folds. Only `refit` sees more."""

    dataset: Dataset
    folds: FoldPlan
    features: TableFeatures
    objective: Objective
    config: Ml4Config
    cores: int
    time_choice: TimeChoice = field(default_factory=TimeChoice)

    def fit(
        self, plan: EnsemblePlan, seconds: float | None, path: Path
    ) -> tuple[TabularPredictor, Blend | None]:
        """Fit and blend the members. If time allows none, overrun to fit the first."""
        has_time = seconds is None or seconds > 0
        predictor = self._fit(plan, seconds, path) if has_time else None
        if predictor is None or (seconds is not None and not predictor.model_names()):
            shutil.rmtree(path, ignore_errors=True)
            # Without AutoGluon's limit nothing is skipped, but a booster still stops adding rounds.
            with halting_after(OVERRUN_SECONDS), ending_within(OVERRUN_SECONDS):
                predictor = self._fit(EnsemblePlan(plan.members[:1]), None, path)
        if not predictor.model_names():
            reasons = "; ".join(f"{name}: {why}" for name, why in failures(predictor).items())
            raise RunError(f"No model could be fitted on this machine. {reasons}")
        inside = PredictorInternals(predictor)
        if self.objective.unit != SAME:
            # The trainer goes on in standard units. The learner, which the user meets, converts.
            inside.convert_labels(LabelUnit(self.objective.unit), self.objective.metric.scorer)
        blend = self._blend(predictor, plan) if self.config.engine.weighted_ensemble else None
        if blend:
            inside.add_blend(blend.weights, self.objective.fit_arguments)
        if self.objective.metric.tunes_cut:
            # AutoGluon takes its validation scores at a cut of 0.5.
            for name, scored in validated(predictor, self.dataset, self.objective.metric).items():
                inside.set_validation_score(name, scored.at_own_cut().score())
            if not blend:
                predictor.set_model_best(predictor.leaderboard()["model"].iloc[0])
        predictor.save()
        return predictor, blend

    def model_name(self, member: str) -> str:
        """Return what AutoGluon calls a member, at the first level."""
        return member + "_BAG_L1" * self.folds.bagged

    def _blend(self, predictor: TabularPredictor, plan: EnsemblePlan) -> Blend:
        if plan.blend:
            weights = {self.model_name(name): w for name, w in plan.blend.weights.items()}
            if weights.keys() <= set(predictor.model_names()):
                return replace(plan.blend, weights=weights)
        models = validated(predictor, self.dataset, self.objective.metric)
        outputs = {name: scored.output for name, scored in models.items()}
        return choose_blend(outputs, models[predictor.model_best])

    def refit_plan(
        self,
        predictor: TabularPredictor,
        members: Sequence[Member],
        seconds: float,
        but: Sequence[str] = (),
    ) -> tuple[list[str], list[str]]:
        """Split the best model's parts into those that `seconds` can refit, and the slowest."""
        inside = PredictorInternals(predictor)
        folds = max(1, inside.bag_folds)
        # Folds ran side by side, and a single fit uses the cores less well.
        growth = ROWS_GROWTH * min(self.cores, folds) ** 0.5 / folds
        # A refit also has the rows that a gap or the rule for groups left out.
        growth *= self.folds.rows / (len(self.folds.fitted) + len(self.folds.holdout))
        done = [self.model_name(member.name) for member in members if member.refit]
        names = (name for name in inside.members() if not (inside.is_blend(name) or name in but))
        costs = {name: 0 if name in done else growth * inside.fit_seconds(name) for name in names}
        parts = sorted(costs, key=costs.__getitem__)
        totals = accumulate(costs[name] for name in parts)
        count = sum(total <= max(seconds, 0) for total in totals)
        return parts[:count], parts[count:]

    def refit(
        self, predictor: TabularPredictor, members: Sequence[Member], parts: Sequence[str]
    ) -> None:
        """Retrain some of the best model's parts on every row, and ship those with the others."""
        inside, arguments = PredictorInternals(predictor), {}
        train, val = inside.rows()
        if len(added := np.append(val, self.folds.added_in_refit)):
            arguments["X_val"], arguments["y_val"] = self._for_refit(predictor, added)
        if self.time_choice.hidden != self.time_choice.hidden_in_refit:
            arguments["X"], arguments["y"] = self._for_refit(predictor, train)
        for name in inside.members():
            if not (inside.is_blend(name) or name in parts):
                inside.skip_refit(name)
        path = Path(predictor.path)
        kept = {self._folder(path, m, 0, "_FULL"): m.refit for m in members if m.refit}
        with adopting(kept), splitting_by(self.folds.policy):
            predictor.refit_full(predictor.model_best, **arguments, **self._resources)

    def _folder(self, path: Path, member: Member, fold: int, suffix: str = "") -> Path:
        """Return where AutoGluon saves one of a member's fits."""
        folder = path / "models" / (self.model_name(member.name) + suffix)
        return folder / f"S1F{fold + 1}" if self.folds.bagged else folder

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
        """What the head has. Without a GPU, it makes on CPUs any fit that the workers did not."""
        gpus = usable_share(int(self.config.execution.device == "cuda"))
        return {"num_cpus": self.cores, "num_gpus": gpus}

    def _fit(self, plan: EnsemblePlan, seconds: float | None, path: Path) -> TabularPredictor:
        target, hpo = self.dataset.target, self.config.hpo
        weighted = self.dataset.rows.weights is not None
        predictor = TabularPredictor(
            label=target.name,
            problem_type=target.problem_type,
            quantile_levels=list(target.quantiles) or None,
            **({"learner_type": QuantileLearner} if target.quantiles else {}),
            eval_metric=self.objective.scorer,
            path=str(path),
            verbosity=0,
            positive_class=target.classes[1] if target.task == "binary" else None,
            sample_weight=self.config.engine.sample_weight if weighted or target.classes else None,
            weight_evaluation=weighted,
            learner_kwargs={"label_count_threshold": 1, "random_state": self.config.execution.seed},
        )
        models: dict[type, list[dict[str, Any]]] = defaultdict(list)
        kept: dict[Path, KeptFit] = {}
        for rank, member in enumerate(plan.members):
            naming: dict[str, Any] = {"ag_args": {"name": member.name, "priority": -rank}}
            if self._resources["num_gpus"] and not member.spec.on_gpu:
                naming["ag.num_gpus"] = 0
            models[member.spec.model_class()].append({**copy.deepcopy(member.params), **naming})
            folder = partial(self._folder, Path(predictor.path), member)
            kept |= {folder(fold): fit for fold, fit in enumerate(member.kept)}
        search = {"num_trials": hpo.num_trials, "searcher": "auto", "scheduler": "local"}
        # AutoGluon's own search draws progress bars.
        with (
            redirect_stderr(io.StringIO()) if hpo.provider == "autogluon" else nullcontext(),
            self.features.hiding(self.time_choice.hidden),
            adopting(kept),
            splitting_by(self.folds.policy),
        ):
            return predictor.fit(
                **self._validation(plan),
                **self._resources,
                hyperparameters=dict(models),
                hyperparameter_tune_kwargs=search if hpo.provider == "autogluon" else None,
                feature_generator=self.features,
                ag_args_fit=dict(self.objective.fit_arguments),
                time_limit=seconds,
                fit_weighted_ensemble=False,
                dynamic_stacking=False,
                calibrate=False,
                calibrate_decision_threshold=False,
                raise_on_no_models_fitted=False,
            )

    def _validation(self, plan: EnsemblePlan) -> dict[str, Any]:
        rows, tuning, folds = self.dataset.rows, self.folds.tuning, self.folds.bag
        if not self.folds.bagged:
            train, val = (self._table(rows.take(side)) for side in folds[0])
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
