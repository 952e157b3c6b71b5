"""Fitting a drop-in search's candidates on their folds, in this process or on Ray."""

import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, Self, cast

import cloudpickle
from sklearn import get_config
from sklearn.base import clone
from threadpoolctl import ThreadpoolController

from ml4ray.errors import RunError, described
from ml4ray.estimators.arguments import error_score_of, most_cpus
from ml4ray.estimators.evaluator import is_kernel
from ml4ray.estimators.fold_cache import FoldCache
from ml4ray.estimators.fold_reports import FoldReport, ReportDetail, ReportingEvaluator
from ml4ray.estimators.placement import Later, Placement
from ml4ray.estimators.sample import Sample
from ml4ray.estimators.scoring import Scoring
from ml4ray.fits.records import FitKey, FitRequest, FitResult, Score
from ml4ray.search.enumeration import NumberedPlan
from ml4ray.splits.policy import Fold

STUDY = "SearchCV"  # an idle actor is kept by this name, so all searches share one
Candidates = Sequence[dict[str, Any]]
# Takes a candidate's parameters, a fold's number and the report on them.
OnReport = Callable[[dict[str, Any], int, FoldReport], None]


@dataclass
class BatchRunner:
    """Runs the batches of one search, such as a whole grid, a round of halving or one trial."""

    evaluator: ReportingEvaluator
    max_cpus: int | None
    placement: Placement
    on_report: OnReport | None = None
    _warned: set[tuple[type[Warning], str]] = field(default_factory=set)

    @classmethod
    def of(cls, search: Any, sample: Sample, scorer: Any) -> Self:
        """Read a drop-in search's arguments. The `params` of `sample` are routed already."""
        cpus = most_cpus(search.n_jobs, getattr(search, "pre_dispatch", None))
        evaluator = ReportingEvaluator(
            clone(search.estimator),
            sample,
            {},
            Scoring({"score": scorer}, refit=False),
            train_scores=search.return_train_score,
            error_score=error_score_of(search.error_score),
            config=get_config(),
        )
        return cls(evaluator, cpus, Placement.of(search.n_jobs and cpus, sample.size))

    def run(self, candidates: Candidates, folds: Sequence[Fold], later: Later) -> list[FoldReport]:
        """Return a report per candidate and fold, in that order."""
        if folds is not self.evaluator.splits.get(STUDY):
            self.evaluator = replace(self.evaluator, splits={STUDY: folds}, _folds=FoldCache())
        self.evaluator.candidates = candidates
        places = product(range(len(candidates)), range(len(folds)))
        keys = [FitKey("trial", *place) for place in places]
        reports: dict[FitKey, FoldReport] = {}

        def keep(key: FitKey, report: FoldReport) -> None:
            reports[key] = report
            if self.on_report:
                self.on_report(candidates[key.trial], key.fold, report)

        for key in keys:
            if self._fits_on_ray():
                self._on_ray(list(reports), keep)
                break
            start = time.perf_counter()
            keep(key, self._here(key))
            self.placement.note(time.perf_counter() - start, len(keys) - len(reports), later)
        return [reports[key] for key in keys]

    def _fits_on_ray(self) -> bool:
        """Whether the fits left go to Ray. What every worker would raise is raised first."""
        if self.placement.mode != "ray":
            return False
        evaluator = self.evaluator
        for params in {tuple(params): params for params in evaluator.candidates}.values():
            is_kernel(evaluator.configured(params), evaluator.sample.X)
        try:
            cloudpickle.dumps(
                [
                    evaluator.estimator,
                    evaluator.scoring,
                    evaluator.candidates,
                    evaluator.sample.params,
                ]
            )
        except Exception as error:
            reason = f"the search cannot be sent to a worker. {described(error)}"
            warnings.warn(f"All fits are made in this process, as {reason}", stacklevel=2)
            self.placement.mode = "here"
        return self.placement.mode == "ray"

    def _here(self, key: FitKey) -> FoldReport:
        # A fit that could as well be a worker's gets a worker's one thread, to score the same.
        held = self.placement.mode != "here"
        with self._thread_pools.limit(limits=1) if held else nullcontext():
            return self.evaluator.report(FitRequest(STUDY, key, {}, {}), one_thread=held)

    @cached_property
    def _thread_pools(self) -> ThreadpoolController:
        return ThreadpoolController()

    def _on_ray(self, done: list[FitKey], keep: Callable[[FitKey, FoldReport], None]) -> None:
        from ml4ray.estimators.execution import Execution

        evaluator = replace(self.evaluator, _folds=FoldCache())

        def on_result(result: FitResult) -> None:
            if result.score.status == "ok":
                detail = cast(ReportDetail, result.score.detail)
                self._warn(cloudpickle.loads(detail["warned"]))
                keep(result.key, detail["report"])

        made = [FitResult(STUDY, key, {"candidate": key.trial}, Score("ok", 0.0)) for key in done]
        folds = len(evaluator.splits[STUDY])
        plan = NumberedPlan(STUDY, len(evaluator.candidates), folds, made)
        outcome = Execution(max_cpus=self.max_cpus, on_result=on_result).run([plan], evaluator)
        # Only a fit that ends its process fails a trial, and the later folds with it.
        for trial in (trial for trial in outcome[STUDY].trials if trial.state == "failed"):
            error = f"The fit of {evaluator.candidates[trial.number]} gave no score. {trial.error}"
            if evaluator.error_score == "raise":
                raise RunError(error)
            for fold in range(len(trial.fold_values) - 1, folds):
                keep(FitKey("trial", trial.number, fold), evaluator.failed(error, 0.0))

    def _warn(self, warned: list[tuple[type[Warning], str]]) -> None:
        """Repeat the workers' warnings under the caller's filters, each once a search."""
        for category, message in warned:
            if (category, message) not in self._warned:
                self._warned.add((category, message))
                # Not every class of warning can be built from a message alone.
                warning: Warning = UserWarning(message)
                with suppress(TypeError):
                    warning = category(message)
                warnings.warn(warning, stacklevel=2)
