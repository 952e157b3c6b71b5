"""The stages of a run on a large table: shards, a search on the sample, winners on all rows."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from ml4ray.automl.cluster import Cluster
from ml4ray.automl.members import plan_ensemble
from ml4ray.automl.preparing import Generated, fold_fitter
from ml4ray.automl.problem import Problem
from ml4ray.automl.sampling import Spread
from ml4ray.automl.searching import Given
from ml4ray.automl.winners import Contender, afford
from ml4ray.config import Ml4Config
from ml4ray.config.rules import BALANCE_WEIGHT
from ml4ray.config.specs import Spec
from ml4ray.distributed.session import cluster_capacity
from ml4ray.distributed.train_workers import SpreadFitter
from ml4ray.ensemble.plan import EnsemblePlan, Member
from ml4ray.errors import RunError, listed
from ml4ray.fits.outcomes import StudyOutcome
from ml4ray.fits.records import FitKey
from ml4ray.large.block_typing import RowKeys
from ml4ray.large.fitter import TrainingShards
from ml4ray.large.shards import Encoder
from ml4ray.large.sides import Parts
from ml4ray.large.sizes import FitSize
from ml4ray.models.fold_fitter import FoldFitter
from ml4ray.runs.fingerprint import digest
from ml4ray.runs.journal import Journal
from ml4ray.search.candidates import MAX_THREADS, GivenPlan

TRIALS_SHARE = 0.75  # of the search's time. Its finalists get the rest
LEAST_SEARCH_SHARE = 0.3  # of the time that is left after the table has been read
LEFT_OUT = 0.1  # of any class's rows, past which the winners are fitted again with them
WEIGHT_COLUMN = "__weight__"


class TableCluster(Cluster):
    """A cluster that makes every fit, as the head has only a sample, under each stage's limits."""

    def takes(self, spec: Spec) -> bool:
        return True

    def begin(self, stage: Problem) -> Problem:
        self._problem = stage
        return stage


class AllRows:
    """Has the workers turn a large table into shards, and later train the winners on those."""

    def __init__(
        self,
        problem: Problem,
        spread: Spread,
        generated: Generated,
        journal: Journal,
        cluster: TableCluster,
    ) -> None:
        self._problem, self._spread, self._generated = problem, spread, generated
        self._journal, self._cluster = journal, cluster
        census, plan = spread.census, problem.folds
        many_left_out = (census.training < (1 - LEFT_OUT) * census.labelled).any()
        self._refits = problem.config.engine.refit_full and bool(many_left_out or plan.temporal)
        parts = Parts.of(problem.dataset, plan)
        self._encoder = Encoder(spread.typing, generated.features, spread.sides, parts)
        with journal.stage("shards"):
            self._stored = spread.blocks.keep(self._encoder, spread.typing.columns)

    def search_stage(self) -> Problem:
        """Return the problem of the search, all of which ends at half the time limit."""
        now, last = self._journal.seconds, self._problem.fit_seconds
        # Where reading took that half, a model of the sample may be the best that time allows.
        end = max(self._problem.search_seconds, now + LEAST_SEARCH_SHARE * (last - now))
        trials_end = now + TRIALS_SHARE * (end - now)
        stage = _with_engine(self._problem, refit_full=False)
        return self._cluster.begin(replace(stage, stage_ends=(trials_end, end)))

    def plan(
        self, outcomes: Mapping[str, StudyOutcome], given: Given
    ) -> tuple[Problem, EnsemblePlan]:
        """Fit the winners on all rows. Returns the final fit's problem, and its plan."""
        problem, journal, generated = self._problem, self._journal, self._generated
        stage = self._stage(judged=True)
        with journal.stage("all_rows"):
            fitted = self._fit(stage, outcomes, given)
        refits = self._refits and bool(fitted)
        if not fitted:
            journal.warn(
                "The time limit left no room to train on the whole table, so the model has learnt "
                f"only from a sample of {len(problem.dataset.index):,} rows."
            )
        generated = replace(generated, on_all_rows=lambda own: self._fitter(own, judged=False))
        stage = self._cluster.begin(_with_engine(self._stage(judged=False), refit_full=refits))
        plan = plan_ensemble(stage, fitted or outcomes, given, generated, journal, self._cluster)
        for message in self._failures(lambda key: key.stage == "refit").values():
            self._journal.warn(message)
        # A spec whose candidates are all the search's has seen only the sample, unless refitted.
        trained = {
            name
            for name, outcome in fitted.items()
            if any(each not in outcomes[name].candidates for each in outcome.candidates)
        }
        if shipped := [m for m in _shipped(plan) if m.refit or m.spec.name in trained]:
            self._describe(shipped, judged=not (refits and all(m.refit for m in shipped)))
        # Weights that undo the sample's extra rows of rare classes come from no column.
        column = problem.config.engine.sample_weight
        if problem.dataset.rows.weights is not None and column in (None, BALANCE_WEIGHT):
            column = WEIGHT_COLUMN
        if problem.config.engine.refit_full:
            problem = replace(problem, why_no_refit="few_rows_left_out" if fitted else "time_limit")
        return _with_engine(problem, refit_full=refits, sample_weight=column), plan

    def _stage(self, *, judged: bool) -> Problem:
        memory = max(size.memory * (size.workers == 1) for size in self._sizes(judged).values())
        stage = _with_engine(self._problem, refit_full=self._refits)
        return self._cluster.begin(replace(stage, shard_bytes=memory))

    def _fit(
        self, stage: Problem, outcomes: Mapping[str, StudyOutcome], given: Given
    ) -> dict[str, StudyOutcome]:
        """Return the outcomes with the fits of all rows as their candidates, if there are any."""
        chosen, sizes, plans = self._chosen(stage, outcomes, given), self._sizes(True), []
        specs = {spec.name: spec for spec in stage.specs}
        for name, every in chosen.items():
            if (workers := sizes[name].workers) > 1:
                self._journal.note(f"{name} trains on {workers} workers, by data.fit_gb.")
            # Their numbers must differ from those of any fit on the sample, or of another size.
            params = {int(digest([each, sizes[name]])[:12], 16): each for each in every}
            fits = replace(stage.fit_plan(specs[name]), rows=sizes[name].rows, other_folds=[])
            fits = replace(fits, gpu=fits.gpu and sizes[name].workers == 1)
            plans.append(GivenPlan(fits, "given", params))

        def fitter() -> FoldFitter:
            return self._fitter(fold_fitter(stage, self._generated), judged=True)

        found = self._cluster.fit(plans, fitter, trials_end=0)
        numbers = {number for plan in plans for number in plan.params}
        failed = self._failures(lambda key: key.trial in numbers)
        if not any(outcome.candidates for outcome in found.values()):
            if failed:
                raise RunError(next(iter(failed.values())))
            return {}
        for message in failed.values():
            self._journal.warn(message)
        own = {name: found[name].candidates if name in found else [] for name in outcomes}
        if late := [name for name in outcomes if not (own[name] or name in failed)]:
            self._journal.warn(f"The time limit left no room to train {listed(late)} on all rows.")
        best, fitted = max(each.value or 0 for each in chain(*own.values())), {}
        for name, outcome in outcomes.items():
            # Where the clock cut the fits of all rows, one of the sample can beat them.
            better = [each for each in outcome.candidates if (each.value or 0) > best][:1]
            if better:
                self._journal.warn(
                    f"{name}, trained on the sample alone, beat every fit of all rows. It may ship."
                )
            fitted[name] = replace(outcome, candidates=own[name] + better, stopped_by_budget=True)
        return fitted

    def _failures(self, is_meant: Callable[[FitKey], bool]) -> dict[str, str]:
        """Say, by spec, why one of these fits failed."""
        results = (r for r in self._journal.results if is_meant(r.key))
        failed = (result for result in results if result.score.status == "failed")
        return {r.study: f"{r.study} failed on all rows. {r.score.error}" for r in failed}

    def _chosen(
        self, stage: Problem, outcomes: Mapping[str, StudyOutcome], given: Given
    ) -> dict[str, list[dict[str, Any]]]:
        """Return the parameters to fit, by spec. A later attempt must not choose others."""
        journal, config, sizes = self._journal, stage.config, self._sizes(True)
        contenders = [
            Contender.of(space, outcomes[name], given.get(name), journal.results)
            for name, space in stage.spaces.items()
            if name in outcomes
        ]
        asked = digest([config.engine.time_limit, sizes, [each.params for each in contenders]])
        file, store = f"{journal.folder.log_folder}/all_rows.json", journal.folder.store
        if (saved := store.read_json(file)) and saved["asked"] == asked:
            return dict(saved["chosen"])
        capacity = cluster_capacity()
        seconds = stage.fit_seconds - journal.seconds
        if self._refits:
            seconds /= 1 + self._rows(judged=False) / self._rows(judged=True)
        threads = max(1, min(capacity.most_cpus, config.execution.max_cpus or np.inf, MAX_THREADS))
        cores = max(1, min(capacity.cpus, config.execution.max_cpus or np.inf))
        sample = len(stage.folds.bag[0].train)
        chosen = afford(contenders, sizes, sample, seconds, int(threads), int(cores))
        store.write_json(file, {"asked": asked, "chosen": list(chosen.items())})
        return chosen

    def _describe(self, shipped: list[Member], *, judged: bool) -> None:
        rows, sizes = self._rows(judged=judged), self._sizes(judged)
        others = " The others judged them, or are too close to those that did." * judged
        self._journal.note(f"The winners have learnt from {rows:,} rows.{others}")
        for name in dict.fromkeys(member.spec.name for member in shipped):
            if sizes[name].rows < rows:
                self._journal.warn(
                    f"{name} needs its rows on one node, and trained on the {sizes[name].rows:,} "
                    "that data.fit_gb allows."
                )

    def _rows(self, *, judged: bool) -> int:
        census = self._spread.census
        return int(census.training.sum() if judged else census.labelled.sum() + len(self._added))

    def _sizes(self, judged: bool) -> dict[str, FitSize]:
        problem, columns = self._problem, len(self._generated.features.features_out)
        shape = self._rows(judged=judged), columns, problem.dataset.target
        return {s.name: FitSize.of(s, *shape, problem.config.data.fit_gb) for s in problem.specs}

    @cached_property
    def _added(self) -> np.ndarray:
        """The places in the dataset of a validation table's rows, which no shard has."""
        return np.arange(len(self._problem.dataset.index), len(self._problem.dataset.rows))

    def _fitter(self, sample: FoldFitter, *, judged: bool) -> SpreadFitter:
        dataset, choice, added = self._problem.dataset, self._generated.time_choice, []
        if len(at := self._added) and not judged:
            keys = RowKeys.of(dataset.split_columns, at, self._spread.typing.layout.rows + at)
            shard = self._encoder.shard(dataset.rows.take(at), keys)
            # The sample's own weights, for its rare classes, have no place among all rows.
            weighted = self._problem.config.engine.sample_weight not in (None, BALANCE_WEIGHT)
            added = [shard if weighted else shard._replace(weights=None)]
        hidden = choice.hidden if judged else choice.hidden_in_refit
        rows = self._rows(judged=judged)
        shards = TrainingShards(self._stored, self._encoder.parts, hidden, rows, judged, added)
        own = {field.name: getattr(sample, field.name) for field in fields(sample)}
        return SpreadFitter(**own, shards=shards, sizes=self._sizes(judged))


def as_given(given: Given, config: Ml4Config) -> Given:
    """Have workers balance the classes where, for a smaller table, the head's AutoGluon would."""
    if config.engine.sample_weight != BALANCE_WEIGHT:
        return given
    return {name: [p | {"ag.balance_classes": True} for p in own] for name, own in given.items()}


def _shipped(plan: EnsemblePlan) -> list[Member]:
    if plan.blend:
        return [member for member in plan.members if member.name in plan.blend.weights]
    return [member for member in plan.members if member.refit] or list(plan.members)


def _with_engine(problem: Problem, **settings: Any) -> Problem:
    engine = problem.config.engine.model_copy(update=settings)
    return replace(problem, config=problem.config.model_copy(update={"engine": engine}))
