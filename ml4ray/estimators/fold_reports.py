"""A drop-in search's fits, each scored and reported as scikit-learn would do it."""

import sys
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NotRequired, TypedDict

import cloudpickle
from sklearn import config_context
from sklearn.model_selection._validation import _score
from sklearn.pipeline import Pipeline

from ml4ray.estimators import failures
from ml4ray.estimators.checkpoints import on_one_thread
from ml4ray.estimators.evaluator import EstimatorEvaluator, needs_pipeline
from ml4ray.estimators.fold_cache import TransformedFold
from ml4ray.estimators.pipelines import is_plain_pipeline
from ml4ray.estimators.routing import routing_enabled
from ml4ray.estimators.sample import Sample
from ml4ray.fits.records import Detail, FitRequest, Score


class FoldReport(TypedDict):
    """One candidate on one fold, under the keys that scikit-learn makes `cv_results_` from."""

    fit_error: str | None
    fit_time: float
    score_time: float
    test_scores: Any  # a number, or numbers by name
    train_scores: NotRequired[Any]


class ReportDetail(Detail):
    """What a worker sends back."""

    report: FoldReport
    warned: bytes  # pickled classes and messages, so that the actor imports none of the classes


@dataclass
class ReportingEvaluator(EstimatorEvaluator):
    """Fits `candidates` by their numbers. A failed fit is a report too, and ends no trial."""

    candidates: Sequence[dict[str, Any]] = ()

    def evaluate(self, fit: FitRequest, seconds: float) -> Score:
        """Make a fit in a worker. Its warnings and any error that it raises go to the driver."""
        with warnings.catch_warnings(record=True, action="default") as caught:
            try:
                with config_context(**self.config):
                    report = self.report(fit, one_thread=True)
            except Exception as error:
                return failures.fatal_score(error)
        warned = cloudpickle.dumps([(each.category, str(each.message)) for each in caught])
        return Score("ok", 0.0, ReportDetail(report=report, warned=warned))

    def report(self, fit: FitRequest, *, one_thread: bool) -> FoldReport:
        """Make a fit in this process."""
        fit = replace(fit, params=self.candidates[fit.key.trial])
        start = time.perf_counter()
        estimator, raw, fold, model = self._stages(fit)
        if one_thread:
            on_one_thread(model)
        whole = any(map(needs_pipeline, self._named_scorers.values() or [self._scorer]))
        scored = (fold.ending_in(estimator, model), raw) if whole else (model, fold)
        return self.fit_and_score(model.fit, fold.train, *scored, start)

    def fit_and_score(
        self, fit: Callable[..., Any], rows: Sample, model: Any, fold: TransformedFold, start: float
    ) -> FoldReport:
        """Call `fit` on a copy of `rows`, and score `model` on a fold. It began at `start`."""
        X, y, params = rows.for_fit()
        try:
            fit(X, *([] if y is None else [y]), **params)
        except Exception:
            if self.error_score == "raise":
                raise
            return self.failed(traceback.format_exc(), time.perf_counter() - start)
        fitted = time.perf_counter()
        report: FoldReport = {
            "fit_error": None,
            "fit_time": fitted - start,
            "test_scores": self._scores(model, fold.val),
            "score_time": time.perf_counter() - fitted,
        }
        if fold.seen is not None:
            report["train_scores"] = self._scores(model, fold.seen)
        return report

    def failed(self, error: str, seconds: float) -> FoldReport:
        """Return the report of a fit that failed, with `error_score` for each of its scores."""
        scores = dict.fromkeys(self._named_scorers, self.error_score) or self.error_score
        report = FoldReport(fit_error=error, fit_time=seconds, score_time=0.0, test_scores=scores)
        if self.train_scores:
            report["train_scores"] = scores
        return report

    def _stages(self, fit: FitRequest) -> tuple[Any, TransformedFold, TransformedFold, Any]:
        """Return the estimator, its fold before and after the shared steps, and the rest of it."""
        estimator = self.configured(fit.params)
        if is_plain_pipeline(estimator) and self._can_share(estimator):
            # After an error the pipeline is run whole, to tell a failed fit from a failed score.
            with suppress(Exception):
                return estimator, *self._prepare(estimator, fit, None)
            estimator = self.configured(fit.params)
        return estimator, *self._prepare(estimator, fit, None, shared=False)

    def _can_share(self, pipeline: Pipeline) -> bool:
        """Whether fitting one step at a time does all that the pipeline's own `fit` does."""
        prefixes = tuple(f"{name}__" for name in pipeline.named_steps)
        addressed = routing_enabled() or all(n.startswith(prefixes) for n in self.sample.params)
        return addressed and pipeline.memory is None and not pipeline.verbose

    @property
    def _scorer(self) -> Any:
        return self.scoring.scorers["score"]

    @property
    def _named_scorers(self) -> dict[str, Any]:
        """The parts of a scorer that scikit-learn has made from several."""
        return getattr(self._scorer, "_scorers", {})

    def _scores(self, model: Any, sample: Sample) -> Any:
        X, y, params = sample.for_scorer("score")
        return _score(model, X, y, self._scorer, params, self.error_score)

    def __getstate__(self) -> dict[str, Any]:
        # The path is unpickled first, so that a worker finds the user's own modules.
        return {"_import_path": _ImportPath(), **vars(self)}


class _ImportPath:
    """Adds this process's `sys.path` to that of the process that unpickles it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _extend_path, (list(sys.path),)


def _extend_path(folders: list[str]) -> None:
    sys.path += [folder for folder in folders if folder not in sys.path]
