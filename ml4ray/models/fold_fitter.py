"""What a worker does with a roster fit: train the class that ships, score it, and keep it."""

import math
import tempfile
import time
from collections import OrderedDict
from collections.abc import Hashable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from autogluon.common import FeatureMetadata
from threadpoolctl import threadpool_limits

from ml4ray.config.specs import Spec
from ml4ray.data.dataset import Rows
from ml4ray.data.target import Target
from ml4ray.fits.kept import content_digest, rows_digest
from ml4ray.fits.records import Detail, FitRequest, Score, Status
from ml4ray.host.gpus import usable_share
from ml4ray.models.family import Family, TrialContext
from ml4ray.models.kept import keep
from ml4ray.models.label_columns import splitting_by
from ml4ray.scoring.objective import Objective
from ml4ray.scoring.scored import Scored
from ml4ray.splits.policy import Fold, SplitPolicy, stratified_parts

CACHED_CELLS = 200_000_000  # of the prepared folds that one worker keeps
SCREEN_VAL_ROWS = 20_000
HOLDOUT_BLOCKS = 10
LEAST_SECONDS = 0.3
NO_DRIVER = "NVIDIA's driver finds none there"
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
    caches: dict[type, dict[Any, Any]] = field(default_factory=dict)

    @property
    def copies(self) -> int:
        """How many forms of the rows the caches hold: one per class and kind of preprocessing."""
        return sum(len({key[1] for key in cache}) for cache in self.caches.values())


@dataclass
class FoldFitter:
    """Trains and scores a roster's fits on a worker, on features as the predictor sees them."""

    rows: Rows
    folds: list[Fold]
    bag: list[int]  # the numbers of the bag's folds
    # A digest of all but its parameters that a kept model depends on. A later command may differ.
    layout: str
    # Full fits are also scored on these held-out rows, for the report alone: no study reads it.
    holdout_sample: Rows
    metadata: FeatureMetadata
    target: Target
    objective: Objective
    specs: dict[str, Spec]
    policy: SplitPolicy
    compared_fold: int = 0  # whose fits the report compares
    time_limit: float | None = None  # the run's
    _prepared: OrderedDict[Hashable, FoldData] = field(default_factory=OrderedDict)

    def load(self, study: str) -> None:
        self.specs[study].model_class()

    def evaluate(self, fit: FitRequest, seconds: float) -> Score:
        """Fit a request's model, and score it on its fold's validation rows if there are any."""
        model, fold = self.fit(fit, seconds)
        stopper = model.stopper
        status = _STATUS[stopper.ending] if stopper else "ok"
        status = "short" if status == "cut" and fit.siblings else status
        detail: Detail = {"layout": self.layout} if fit.keep else {}
        if fit.gpus and (why := model.no_gpu if usable_share(fit.gpus) else NO_DRIVER):
            detail["no_gpu"] = why
        if status == "short":
            detail["time_limit"] = self.time_limit
        if stopper and math.isfinite(stopper.loss):
            detail |= {"rounds": stopper.rounds, "loss": float(stopper.loss)}
        value, output = None, np.empty(0)
        if len(fold.val):
            output = model.predict_proba(fold.val.X, record_time=True)
            scored = self._scored(output, fold.val)
            value = model.val_score = scored.strict_score()
            if fit.screen is None and fit.key.fold == self.compared_fold:
                if len(unseen := self.holdout_sample):
                    scored = self._scored(model.predict_proba(unseen.X), unseen)
                detail["holdout"] = self._block_scores(scored)
        if not fit.keep or status == "cut":
            return Score(status, value, detail)
        model.trial = model.stopper = None
        rows = rows_digest(fold.train.X.index, self.objective.labels(fold.train.y))
        kept = keep(model, rows, output.astype(np.float32), fit.threads)
        if len(packed := kept.packed()) > fit.keep:
            return Score(status, value, detail)
        detail["kept"], detail["bytes"] = content_digest(packed), len(packed)
        detail["row_seconds"] = kept.predict_seconds * fit.threads / max(1, len(fold.val))
        detail["trained"] = {k: v for k, v in model.params_trained.items() if isinstance(v, int)}
        return Score(status, value, detail, model=packed)

    def fit(self, fit: FitRequest, seconds: float = math.inf) -> tuple[Family, FoldData]:
        """Train a request's model, and return it with its fold."""
        kind = self.specs[fit.study].model_class()
        fold = self._fold(fit.key.fold, fit.screen.rows if fit.screen else None)
        place = self.bag.index(fit.key.fold) if fit.key.fold in self.bag else 0
        model = kind(
            path=tempfile.gettempdir(),  # nothing is saved here; without a path AutoGluon makes one
            name=f"S1F{place + 1}",  # as a bag names its folds
            problem_type=self.target.problem_type,
            eval_metric=self.objective.scorer,
            hyperparameters={"ag_args_fit": dict(self.objective.fit_arguments), **fit.params},
        )
        frames = fold.train.X, fold.val.X, self.holdout_sample.X
        cache = fold.caches.setdefault(kind, {})
        model.trial = TrialContext(frames, cache, fit.threads, fit.screen)
        limit = max(seconds, LEAST_SECONDS) if kind.stops_on_time and seconds < math.inf else None
        begun = time.monotonic()
        # With more BLAS threads, a sum's last digits could depend on their number.
        one_blas = threadpool_limits(1, "blas") if fit.threads > 1 else nullcontext()
        with splitting_by(self.policy), one_blas:
            model.fit(
                **self._arguments(fold.train),
                **(self._arguments(fold.val, "_val") if len(fold.val) else {}),
                feature_metadata=self.metadata,
                num_classes=len(self.target.classes) or None,
                num_cpus=fit.threads,
                num_gpus=usable_share(fit.gpus),
                time_limit=limit,
            )
        model.fit_time = time.monotonic() - begun
        return model, fold

    def _arguments(self, rows: Rows, side: str = "") -> dict[str, Any]:
        y = pd.Series(self.objective.labels(rows.y), rows.X.index)
        return {f"X{side}": rows.X, f"y{side}": y, f"sample_weight{side}": rows.weights}

    def _fold(self, number: int, sample: int | None) -> FoldData:
        train, val = self.folds[number]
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
        return sum(fold.train.X.size * (1 + fold.copies) for fold in self._prepared.values())

    def _sample(self, rows: np.ndarray, count: int) -> np.ndarray:
        """Take evenly spaced rows from an order by label, so that every class keeps its share."""
        shuffled = np.random.default_rng(self.policy.seed).permutation(rows)
        by_label = shuffled[np.argsort(self.rows.y[shuffled], kind="stable")]
        return np.sort(by_label[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)])

    def _scored(self, output: np.ndarray, rows: Rows) -> Scored:
        """Return a model's output as it would ship: in the user's units, and at its best cut."""
        output = self.objective.unit.restore(output)
        return Scored(rows, output, self.target, self.objective.metric).at_own_cut()

    def _block_scores(self, scored: Scored) -> list[float | None]:
        classes = scored.rows.y if self.target.classes else np.zeros(len(scored.rows))
        blocks = stratified_parts(classes, HOLDOUT_BLOCKS)
        scores = map(scored.score, (*stratified_parts(classes, 1), *blocks))
        return [score if math.isfinite(score) else None for score in scores]
