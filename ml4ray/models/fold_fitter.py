"""What a worker does with a roster fit: train the class that ships, and score it."""

import math
import tempfile
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from autogluon.common import FeatureMetadata

from ml4ray.config.specs import Spec
from ml4ray.data.dataset import Rows
from ml4ray.data.target import Target
from ml4ray.fits.records import Detail, FitRequest, Score, Status
from ml4ray.models.family import Family, TrialContext
from ml4ray.scoring.objective import Objective
from ml4ray.scoring.scored import Scored
from ml4ray.splits.policy import Fold, stratified_parts

CACHED_CELLS = 200_000_000  # of the prepared folds that one worker keeps
SCREEN_VAL_ROWS = 20_000
HOLDOUT_BLOCKS = 10
_STATUS: dict[str, Status] = {"converged": "ok", "hopeless": "stopped", "clock": "cut"}


def arrange(rows: np.ndarray, folds: list[Fold]) -> tuple[np.ndarray, list[Fold]]:
    """Order rows so that the first fold's sides are views of them, and renumber the folds."""
    first = np.concatenate(folds[0]) if folds else rows
    order = np.concatenate([first, rows[np.isin(rows, first, invert=True)]])
    position = np.empty(order.max() + 1, dtype=np.int32)
    position[order] = np.arange(len(order))
    return order, [Fold(position[train], position[val]) for train, val in folds]


@dataclass
class FoldData:
    """One fold's rows, and what each model class has made of them."""

    train: Rows
    val: Rows
    caches: dict[type, dict[Hashable, Any]] = field(default_factory=dict)


@dataclass
class FoldFitter:
    """Trains and scores a roster's fits on a worker, on features as the predictor sees them."""

    rows: Rows
    folds: list[Fold]
    # Full fits are also scored on these held-out rows, for the report alone: no study reads it.
    holdout_sample: Rows
    metadata: FeatureMetadata
    target: Target
    objective: Objective
    specs: dict[str, Spec]
    seed: int
    recheck_folds: list[Fold] = field(default_factory=list)  # numbered after `folds`
    _prepared: OrderedDict[Hashable, FoldData] = field(default_factory=OrderedDict)

    def load(self, study: str) -> None:
        self.specs[study].model_class()

    def evaluate(self, fit: FitRequest, seconds: float) -> Score:
        """Fit a request's model, and score it on its fold's validation rows."""
        model, fold = self.fit(fit, seconds)
        stopper = model.stopper
        status = _STATUS[stopper.ending] if stopper else "ok"
        detail: Detail = {}
        if stopper and math.isfinite(stopper.loss):
            detail = {"rounds": stopper.rounds, "loss": float(stopper.loss)}
        if fit.screen is None and fit.key.fold == len(self.folds) - 1 and len(self.holdout_sample):
            detail["holdout"] = self._holdout_scores(self._scored(model, self.holdout_sample))
        return Score(status, self._scored(model, fold.val).strict_score(), detail)

    def fit(self, fit: FitRequest, seconds: float = math.inf) -> tuple[Family, FoldData]:
        """Train a request's model, and return it with its fold."""
        kind = self.specs[fit.study].model_class()
        fold = self._fold(fit.key.fold, fit.screen.rows if fit.screen else None)
        model = kind(
            path=tempfile.gettempdir(),  # nothing is saved; without a path AutoGluon makes one
            name="trial",
            problem_type=self.target.task,
            eval_metric=self.objective.scorer,
            hyperparameters={"ag_args_fit": dict(self.objective.fit_arguments), **fit.params},
        )
        frames = fold.train.X, fold.val.X, self.holdout_sample.X
        cache = fold.caches.setdefault(kind, {})
        model.trial = TrialContext(frames, cache, fit.threads, fit.screen)
        model.fit(
            X=fold.train.X,
            y=pd.Series(self.objective.labels(fold.train.y)),
            X_val=fold.val.X,
            y_val=pd.Series(self.objective.labels(fold.val.y)),
            sample_weight=_unit_mean(fold.train.weights),
            sample_weight_val=_unit_mean(fold.val.weights),
            feature_metadata=self.metadata,
            num_classes=len(self.target.classes) or None,
            num_cpus=fit.threads,
            num_gpus=0,
            time_limit=max(seconds, 0.5) if kind.stops_on_time and seconds < math.inf else None,
        )
        return model, fold

    def _fold(self, number: int, sample: int | None) -> FoldData:
        train, val = (*self.folds, *self.recheck_folds)[number]
        key = number, sample if sample and sample < len(train) else None
        if key not in self._prepared:
            if key[1]:
                train, val = self._sample(train, key[1]), self._sample(val, SCREEN_VAL_ROWS)
            self._prepared[key] = FoldData(self.rows.take(train), self.rows.take(val))
        self._prepared.move_to_end(key)
        while len(self._prepared) > 1 and self._cached_cells() > CACHED_CELLS:
            self._prepared.popitem(last=False)
        return self._prepared[key]

    def _cached_cells(self) -> int:
        return sum(fold.train.X.size * (1 + len(fold.caches)) for fold in self._prepared.values())

    def _sample(self, rows: np.ndarray, count: int) -> np.ndarray:
        """Take evenly spaced rows from an order by label, so that every class keeps its share."""
        shuffled = np.random.default_rng(self.seed).permutation(rows)
        by_label = shuffled[np.argsort(self.rows.y[shuffled], kind="stable")]
        return np.sort(by_label[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)])

    def _scored(self, model: Family, rows: Rows) -> Scored:
        """Return the model's output as it would ship: in the user's units, and at its best cut."""
        output = self.objective.unit.restore(model.predict_proba(rows.X))
        return Scored(rows, output, self.target, self.objective.metric).at_own_cut()

    def _holdout_scores(self, scored: Scored) -> list[float | None]:
        classes = scored.rows.y if self.target.classes else np.zeros(len(scored.rows))
        blocks = stratified_parts(classes, HOLDOUT_BLOCKS)
        scores = map(scored.score, (*stratified_parts(classes, 1), *blocks))
        return [score if math.isfinite(score) else None for score in scores]


def _unit_mean(weights: np.ndarray | None) -> np.ndarray | None:
    """Scale weights as AutoGluon's trainer does."""
    return None if weights is None else weights / weights.mean()
