"""What a worker does with a candidate of a `SearchCV`: fit it on one fold, and score it."""

import math
import time
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

import joblib
import numpy as np
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags

from ml4ray.errors import InputError, described
from ml4ray.estimators import failures
from ml4ray.estimators.arguments import ErrorScore
from ml4ray.estimators.checkpoints import fit_watched, on_one_thread
from ml4ray.estimators.decisions import Cuts, flagging, probabilities, scores_labels
from ml4ray.estimators.fold_cache import FoldCache, TransformedFold
from ml4ray.estimators.pipelines import RowFilter, fit_whole, for_last_step, is_plain_pipeline
from ml4ray.estimators.refitted import with_params
from ml4ray.estimators.routing import routing_enabled
from ml4ray.estimators.sample import Sample
from ml4ray.estimators.scoring import Decide, Scoring, is_standard
from ml4ray.fits.limits import FitLimits, NestedCut, Resources, Thresholds
from ml4ray.fits.records import Detail, FitRequest, Score
from ml4ray.search.thresholds import is_behind
from ml4ray.splits import splitters
from ml4ray.splits.policy import Fold

View = tuple[Any, Sample]  # a fitted model, and rows as it takes them


class _Pruned(Exception):
    pass


@dataclass
class EstimatorEvaluator:
    """Fits and scores candidates. Those that agree on a pipeline's first steps share them."""

    estimator: Any
    sample: Sample
    splits: dict[str, Sequence[Fold]]  # by study
    scoring: Scoring
    validation: Sample | None = None  # scores each split in place of its own second side
    resource: str = "n_samples"
    seed: int | None = None
    train_scores: bool = False
    tune_threshold: bool = False
    error_score: ErrorScore = math.nan
    config: dict[str, Any] = field(default_factory=dict)  # scikit-learn's, on the driver
    _folds: FoldCache = field(default_factory=FoldCache)

    def load(self, study: str) -> None:
        pass

    def evaluate(self, fit: FitRequest, seconds: float) -> Score:
        try:
            with config_context(**self.config):
                return self._evaluate(fit)
        except MemoryError:
            raise
        except Exception as error:
            if failures.is_fatal(error, self.error_score):
                return failures.fatal_score(error)
            if not failures.stands_in(self.error_score):
                raise
            return Score("ok", float(self.error_score), {"error": described(error)})

    def configured(self, params: dict[str, Any], resources: int | None = None) -> Any:
        """Return a new copy of the estimator, with a candidate's parameters."""
        if resources is not None and self.resource != "n_samples":
            params = {**params, self.resource: resources}
        return with_params(self.estimator, params)

    def threshold(self, params: dict[str, Any], splits: Sequence[Fold], model: Any) -> float:
        """Choose the cut on out-of-fold predictions. A user's scorer is shown `model`."""
        proba = []
        for train, val in splits:
            estimator = self.configured(params)
            columns = train if is_kernel(estimator, self.sample.X) else None
            fit_whole(estimator, self.sample.take(train, columns))
            proba.append(probabilities(estimator, self.sample.take(val, columns).X))
        unseen = self.sample.take(np.concatenate([val for _, val in splits]))
        return Cuts(self.scoring, model, unseen, np.concatenate(proba)).best()

    def _evaluate(self, fit: FitRequest) -> Score:
        limits = fit.limits
        resources = limits.amount if isinstance(limits, Resources) else None
        estimator = self.configured(fit.params, resources)
        start = time.perf_counter()
        raw, fold, model = self._prepare(estimator, fit, resources)
        on_one_thread(model)
        detail: Detail = {}
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", ConvergenceWarning)
                last_step = self._fit(model, fold, limits, detail)
            detail["unconverged"] = any(issubclass(w.category, ConvergenceWarning) for w in caught)
        except _Pruned:
            return Score("pruned", detail["curve"][-1][1], detail)
        detail["fit_time"] = time.perf_counter() - start
        whole = fold.ending_in(estimator, model)
        cut = None
        if isinstance(limits, NestedCut) and hasattr(model, "predict_proba"):
            inner = self.splits[limits.inner_study]
            cut = detail["threshold"] = self.threshold(fit.params, inner, whole)
        start = time.perf_counter()
        value = self._score("test", (model, fold.val), (whole, raw.val), cut, detail)
        detail["score_time"] = time.perf_counter() - start
        if last_step:
            detail["curve"].append((last_step, value))
        if fold.seen is not None:
            self._score("train", (model, fold.seen), (whole, raw.train), cut, detail)
        return Score("ok", value, detail)

    def _prepare(
        self, estimator: Any, fit: FitRequest, resources: int | None, *, shared: bool = True
    ) -> tuple[TransformedFold, TransformedFold, Any]:
        """Return the fold before and after its preprocessing, and the model to fit.

        Unless a pipeline's first steps are `shared`, they stay part of that model.
        """
        share = resources / len(self.sample) if resources and self.resource == "n_samples" else None
        kernel = is_kernel(estimator, self.sample.X)
        key: tuple[Hashable, ...] = fit.study, fit.key.fold, share, kernel
        split = self.splits[fit.study][fit.key.fold]
        raw = fold = self._folds.get(key, partial(self.fold_of, estimator, split, share))
        if not (shared and is_plain_pipeline(estimator)) or "steps" in fit.params:
            return raw, fold, estimator
        for name, _ in estimator.steps[:-1]:
            own = {k: v for k, v in fit.params.items() if k.split("__")[0] == name}
            takes_resources = self.resource.split("__")[0] == name
            key = (*key, _identity(own) if own else None, takes_resources and resources)
            fold = self._folds.get(key, partial(fold.after, estimator, name))
        fold = replace(fold, train=for_last_step(estimator, fold.train))
        return raw, fold, estimator.steps[-1][1]

    @cached_property
    def _classes(self) -> np.ndarray | None:
        return splitters.class_codes(self.estimator, self.sample.y)

    def fold_of(self, estimator: Any, split: Fold, share: float | None = None) -> TransformedFold:
        """Return a split's rows, or a share of them, as an estimator takes them."""
        train, val = split
        if share is not None:
            train, val = (splitters.subsample(s, share, self.seed, self._classes) for s in split)
        columns = train if is_kernel(estimator, self.sample.X) else None
        unseen = self.sample.take(val, columns) if self.validation is None else self.validation
        rows = self.sample.take(train, columns)
        return TransformedFold(rows, unseen, rows if self.train_scores else None)

    def _fit(
        self, model: Any, fold: TransformedFold, limits: FitLimits, detail: Detail
    ) -> int | None:
        if not isinstance(limits, Thresholds):
            fit_whole(model, fold.train)
            return None
        detail["curve"] = []

        def look(step: int, so_far: Any) -> None:
            decide = self._decisions(so_far, fold.val, None)
            detail["curve"].append((step, self.scoring.value(so_far, fold.val, decide)))
            if is_behind(detail["curve"], limits.by_step):
                raise _Pruned

        return fit_watched(model, fold.train.for_fit, look)

    def _decisions(self, model: Any, sample: Sample, cut: float | None) -> Decide | None:
        """Return the decisions at `cut`, or else at the model's own best cuts if those count."""
        main = self.scoring.scorers[self.scoring.main]
        if not (self.tune_threshold and scores_labels(main) and hasattr(model, "predict_proba")):
            return None
        proba = probabilities(model, sample.X)
        if cut is not None:
            return flagging(proba, proba >= cut)
        return Cuts(self.scoring, model, sample, proba).cross_fitted()

    def _score(
        self,
        side: Literal["test", "train"],
        last: View,
        whole: View,
        cut: float | None,
        detail: Detail,
    ) -> float:
        """Put one side's scores in `detail`, and return the one to maximise.

        `last` is the pipeline's last step with the prepared rows, which is quicker to score.
        """
        scoring, scores = self.scoring, detail.setdefault(side, {})
        filters = any(isinstance(step, RowFilter) for _, step in getattr(whole[0], "steps", ()))
        views = {
            name: whole if not filters and needs_pipeline(scorer) else last
            for name, scorer in scoring.scorers.items()
        }
        decide = self._decisions(*views[scoring.main], cut)
        value = math.nan
        for name, (model, sample) in views.items():
            try:
                own = scoring.scores(name, model, sample, decide)
            except Exception as error:
                fails = (side, name) == ("test", scoring.main)
                ends_trial = fails and not failures.stands_in(self.error_score)
                if ends_trial or failures.is_fatal(error, self.error_score):
                    raise
                detail["error"] = described(error)
                value = float(self.error_score) if fails else value
            else:
                scores |= own
                value = own[scoring.target(own)] if name == scoring.main else value
        return value


def _identity(params: dict[str, Any]) -> Hashable:
    """Return what is equal for equal parameters. Those that cannot be pickled equal no others."""
    try:
        return joblib.hash(params)
    except Exception:  # such as a lambda
        return object()


def needs_pipeline(scorer: Any) -> bool:
    """A user's function may look into the steps, and `Pipeline.score` may route to them."""
    return not is_standard(scorer) or (routing_enabled() and not hasattr(scorer, "_score_func"))


def is_kernel(estimator: Any, X: Any) -> bool:
    """Whether the estimator takes X as values between rows. Raises InputError if X cannot be."""
    if not get_tags(estimator).input_tags.pairwise:
        return False
    shape = getattr(X, "shape", None)
    if shape is None or shape != (shape[0],) * 2:
        found = f"the shape {shape}" if shape else f"a {type(X).__name__}"
        raise InputError(f"A precomputed kernel must be a square matrix; got {found}.")
    return True
