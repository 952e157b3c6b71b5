"""What a worker does with a candidate of a `SearchCV`: fit it on one fold, and score it."""

import time
import warnings
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags, resample

from ml4ray.estimators.pipelines import (
    RowFilter,
    Sample,
    fit_whole,
    is_plain_pipeline,
    learn,
    through,
)
from ml4ray.estimators.scoring import best_threshold, label_score
from ml4ray.models.checkpoints import fit_watched, on_one_thread
from ml4ray.search.bars import is_behind
from ml4ray.search.records import Fit, Score

Split = tuple[np.ndarray, np.ndarray]
CACHED_BYTES = 2**29


class _Pruned(Exception):
    pass


@dataclass(frozen=True)
class Stage:
    """A fold's two sides, after the fitted `steps`."""

    train: Sample
    val: Sample
    steps: tuple[tuple[str, Any], ...] = ()

    @property
    def size(self) -> int:
        return sum(8 * int(getattr(side.X, "size", len(side))) for side in (self.train, self.val))


@dataclass
class EstimatorEvaluator:
    """Candidates that agree on a pipeline's first steps share those steps' output on each fold."""

    estimator: Any
    sample: Sample
    splits: dict[str, Sequence[Split]]  # by study
    scorers: dict[str, Any]
    target: str  # the scorer that the search maximises
    validation: Sample | None = None  # scores each split in place of its own second side
    resource: str = "n_samples"
    seed: int | None = None
    train_scores: bool = False
    _stages: OrderedDict[Hashable, Stage] = field(default_factory=OrderedDict)

    def load(self, study: str) -> None:
        pass

    def evaluate(self, fit: Fit, seconds: float) -> Score:
        terms = fit.terms or {}
        estimator = self.configured(fit.params, terms.get("resources"))
        start = time.perf_counter()
        share = (
            terms["resources"] / len(self.sample)
            if "resources" in terms and self.resource == "n_samples"
            else None
        )
        raw, stage, model = self._prepare(estimator, fit, share)
        on_one_thread(model)
        detail: dict[str, Any] = {}
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", ConvergenceWarning)
                last_step = self._fit(model, stage, terms.get("bar"), detail)
            detail["unconverged"] = bool(caught)
        except _Pruned:
            return Score("pruned", detail["curve"][-1][1], detail)
        fitted = time.perf_counter()
        scores = self._scores(model, stage.steps, stage.val, raw.val)
        if last_step:
            detail["curve"].append((last_step, scores[self.target]))
        detail |= {
            "fit_time": fitted - start,
            "score_time": time.perf_counter() - fitted,
            "test": scores,
        }
        if self.train_scores:
            detail["train"] = self._scores(model, stage.steps, stage.train, raw.train)
        if "threshold_splits" in terms:
            detail["threshold"] = cut = self.threshold(fit.params, terms["threshold_splits"])
            if getattr(scorer := self.scorers[self.target], "_response_method", None) == "predict":
                labels = model.classes_[(model.predict_proba(stage.val.X)[:, 1] >= cut).astype(int)]
                scores[self.target] = float(label_score(scorer)(stage.val.y, labels))
        return Score("ok", scores[self.target], detail)

    def configured(self, params: dict[str, Any], resources: int | None = None) -> Any:
        if resources is not None and self.resource != "n_samples":
            params = {**params, self.resource: resources}
        return clone(self.estimator).set_params(**clone(params, safe=False))

    def threshold(self, params: dict[str, Any], splits: Sequence[Split]) -> float:
        """Choose the cut on out-of-fold predictions."""
        y, proba = [], []
        for train, val in splits:
            model, unseen = (
                fit_whole(self.configured(params), self.sample.take(train)),
                self.sample.take(val),
            )
            y.append(unseen.y)
            proba.append(model.predict_proba(unseen.X)[:, 1])
        return best_threshold(np.concatenate(y), np.concatenate(proba), self.scorers[self.target])

    def _prepare(self, estimator: Any, fit: Fit, share: float | None) -> tuple[Stage, Stage, Any]:
        """Return the fold before and after its preprocessing, and the model to fit."""
        key: tuple[Any, ...] = fit.study, fit.key.fold, share
        raw = stage = self._cached(
            key, lambda: self._split(estimator, *self.splits[fit.study][fit.key.fold], share)
        )
        if not is_plain_pipeline(estimator) or "steps" in fit.params:
            return raw, stage, estimator
        for name, step in estimator.steps[:-1]:
            own = {k: v for k, v in fit.params.items() if k.split("__")[0] == name}
            resources = self.resource.split("__")[0] == name and fit.terms["resources"]
            key = (*key, joblib.hash(own) if own else None, resources)
            stage = self._cached(key, lambda: _advance(stage, name, step))  # noqa: B023
        name, model = estimator.steps[-1]
        train = replace(stage.train, params=stage.train.params_of(name, last=True))
        return raw, replace(stage, train=train), model

    def _split(
        self, estimator: Any, train: np.ndarray, val: np.ndarray, share: float | None
    ) -> Stage:
        if share is not None:
            train, val = (
                resample(
                    rows, replace=False, random_state=self.seed, n_samples=int(share * len(rows))
                )
                if len(rows)
                else rows
                for rows in (train, val)
            )
        columns = train if get_tags(estimator).input_tags.pairwise else None
        unseen = self.sample.take(val, columns) if self.validation is None else self.validation
        return Stage(self.sample.take(train, columns), unseen)

    def _cached(self, key: Hashable, build: Callable[[], Stage]) -> Stage:
        if key not in self._stages:
            self._stages[key] = stage = build()
            for X in (stage.train.X, stage.val.X):
                if isinstance(X, np.ndarray):
                    X.flags.writeable = False  # so that a step that works in place takes a copy
            while sum(each.size for each in self._stages.values()) > max(CACHED_BYTES, stage.size):
                self._stages.popitem(last=False)
        self._stages.move_to_end(key)
        stage = self._stages[key]
        return replace(stage, train=_own(stage.train), val=_own(stage.val))

    def _fit(
        self, model: Any, stage: Stage, bar: dict[int, float] | None, detail: dict[str, Any]
    ) -> int | None:
        if bar is None:
            fit_whole(model, stage.train)
            return None
        detail["curve"] = []

        def look(step: int, so_far: Any) -> None:
            score = _score(self.scorers[self.target], so_far, stage.val)
            detail["curve"].append((step, score))
            if is_behind(detail["curve"], bar):
                raise _Pruned

        return fit_watched(model, stage.train.X, stage.train.y, stage.train.params, look)

    def _scores(
        self, model: Any, steps: Sequence[tuple[str, Any]], prepared: Sample, raw: Sample
    ) -> dict[str, float]:
        # A user's function may look into the pipeline, so it gets it whole, if it drops no rows.
        whole = steps and not any(isinstance(step, RowFilter) for _, step in steps)
        return {
            name: _score(scorer, Pipeline([*steps, (self.estimator.steps[-1][0], model)]), raw)
            if whole and not is_standard(scorer)
            else _score(scorer, model, prepared)
            for name, scorer in self.scorers.items()
        }


def _own(sample: Sample) -> Sample:
    """Copy a frame or a sparse matrix, which cannot be made read-only."""
    return sample if isinstance(sample.X, np.ndarray) else replace(sample, X=sample.X.copy())


def _advance(stage: Stage, name: str, step: Any) -> Stage:
    train = learn(name, step, stage.train)
    return Stage(train, through(step, stage.val), (*stage.steps, (name, step)))


def is_standard(scorer: Any) -> bool:
    return type(scorer).__module__.startswith("sklearn.")


def _score(scorer: Any, model: Any, sample: Sample) -> float:
    weighs = is_standard(scorer) and scorer._accept_sample_weight()
    weights = sample.params.get("sample_weight") if weighs else None
    options = {} if weights is None else {"sample_weight": weights}
    return float(scorer(model, sample.X, *([] if sample.y is None else [sample.y]), **options))
