"""What a run would do and roughly cost, worked out in seconds and without Ray."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ml4ray.automl.cluster import fit_memory
from ml4ray.automl.problem import Problem, Sources
from ml4ray.automl.sampling import local_problem
from ml4ray.config import Ml4Config
from ml4ray.data.reading import BYTES_PER_CELL
from ml4ray.features.generator import TableFeatures
from ml4ray.fits.limits import Screen
from ml4ray.fits.records import FitKey, FitRequest
from ml4ray.host.quiet import quiet
from ml4ray.large.sizes import FitSize
from ml4ray.models.fold_fitter import FoldFitter
from ml4ray.models.own import probing
from ml4ray.models.stopping import halting_after
from ml4ray.report.text import duration, table
from ml4ray.search.candidates import REFIT_COST, SCREENS_PER_FULL_FIT
from ml4ray.search.roster_plan import RosterPlan
from ml4ray.splits.drawing import LEGEND, fold_table
from ml4ray.splits.policy import Fold

PROBE_ROWS = 3000
PROBE_SECONDS = 0.7
START_SECONDS = 10


@dataclass(frozen=True)
class StudyEstimate:
    """The size of one spec's study."""

    spec: str
    trials: int
    fits: int  # at most: patience and pruning only lower it
    cores: int  # that its open trials can keep busy
    core_seconds: float


@dataclass(frozen=True)
class RunEstimate:
    """What `ml4ray plan` prints."""

    problem: Problem
    studies: list[StudyEstimate]
    final_core_seconds: float
    warnings: list[str]

    def lines(self) -> list[str]:
        """Return the text: the columns, the splits, the search, the final fit and any warnings."""
        problem, plan, engine = self.problem, self.problem.folds, self.problem.config.engine
        X, schema, cores = problem.dataset.rows.X, problem.dataset.schema, problem.head_cores
        columns = [(c.name, c.kind, f"{X[c.name].isna().mean():.0%}") for c in schema.columns]
        final = min(self.final_core_seconds / cores, engine.time_limit or math.inf)
        return [
            f"{problem.table_rows or len(X):,} rows, scored by {problem.metric.name}.",
            *problem.notes(),
            *("", *table([("Column", "Type", "Missing"), *columns]), ""),
            f"Splits are {plan.policy.name}. {LEGEND}",
            *("", *table(fold_table(plan, problem.dataset, searched=bool(self.studies)))),
            *(self._search_lines() if self.studies else [""]),
            *self._all_rows_lines(),
            f"The final fit takes roughly {duration(final + 1)} on this machine's {cores} cores, "
            f"and {1 + X.size * BYTES_PER_CELL / 1e9:.1f} GB. "
            "Times may be out by a factor of three.",
            *(f"Warning: {warning}" for warning in self.warnings),
        ]

    def _all_rows_lines(self) -> Iterator[str]:
        problem, dataset = self.problem, self.problem.dataset
        for spec in problem.specs if problem.table_rows else ():
            shape = problem.table_rows or 0, len(dataset.schema.columns), dataset.target
            size = FitSize.of(spec, *shape, problem.config.data.fit_gb)
            yield (
                f"{size.rows:,} rows train {spec.name} on {size.workers} worker"
                f"{'s, each' * (size.workers > 1)} with roughly {size.memory / 1e9:.1f} GB."
            )

    def _search_lines(self) -> list[str]:
        problem, studies = self.problem, self.studies
        rows = [(s.spec, s.trials, s.fits, s.cores, duration(s.core_seconds)) for s in studies]
        usable, work = sum(s.cores for s in studies), sum(s.core_seconds for s in studies)
        cores, limit = min(problem.head_cores, usable), problem.search_seconds
        here, there = (duration(min(START_SECONDS + work / n, limit)) for n in (cores, usable))
        memory = fit_memory(problem.dataset.rows.X.size)
        return [
            *("", *table([("Spec", "Trials", "Fits, at most", "Cores", "Core time"), *rows]), ""),
            f"The search can use {usable} cores: roughly {there} on those, {here} on this machine.",
            f"Each running fit needs roughly {memory / 1e9:.1f} GB.",
        ]


def estimate(
    data: Any, label: str | None, config: Ml4Config | None = None, validation: Any = None
) -> RunEstimate:
    """Check a request as `fit_pipeline` would, and time one small fit of each spec."""
    with quiet():
        problem = local_problem(Sources(data, None, validation), label, config or Ml4Config())
        per_row = _probe(problem)
    folds = problem.folds
    full = {name: seconds * len(folds.bag[-1].train) for name, seconds in per_row.items()}
    searched, levels = {spec.name for spec in problem.searched}, 1 + problem.stack_levels
    # A searched spec's first level is kept from its study.
    bags = sum(fit * len(folds.bag) * (levels - (name in searched)) for name, fit in full.items())
    refits = sum(full[spec.name] for spec in problem.specs if problem.refits(spec))
    final = bags + REFIT_COST * levels * refits
    if problem.table_rows:
        final = sum(per_row.values()) * problem.table_rows
    studies = [_study(roster, full[roster.name]) for roster in problem.plans()]
    return RunEstimate(problem, studies, final, problem.warnings())


def _study(roster: RosterPlan, full_fit: float) -> StudyEstimate:
    screens, plan, hpo = roster.screens, roster.fits, roster.hpo
    trial, rows = full_fit, screens.rows if screens else plan.rows
    if screens:
        trial *= rows / plan.rows / (SCREENS_PER_FULL_FIT if roster.space.spec.screening else 1)
    candidates = roster.portfolio + min(hpo.finalists, roster.trials) + 1 if hpo.accelerate else 2
    trial_fits, full_fits = roster.folds * roster.trials, candidates * len(plan.folds)
    width = min(hpo.parallel_trials, roster.trials)
    cores = roster.folds * width * plan.threads(rows) + full_fits * plan.threads(plan.rows)
    work = trial_fits * trial + full_fits * full_fit
    return StudyEstimate(roster.name, roster.trials, trial_fits + full_fits, cores, work)


def _probe(problem: Problem) -> dict[str, float]:
    """Return each spec's core-seconds per row of a full fit. Slow families get a booster's."""
    dataset = problem.dataset
    sample = np.sort(np.random.default_rng(0).permutation(problem.folds.tuning)[:PROBE_ROWS])
    rows = dataset.rows.take(sample)
    raw = any(spec.frame for spec in problem.specs)
    features = TableFeatures(dataset.schema, readable=raw, raw=raw)
    rows = replace(rows, X=features.fit_transform(rows.X))
    order = np.arange(len(rows))
    fold = Fold(order[order % 5 > 0], order[order % 5 == 0])
    specs = {spec.name: spec for spec in problem.specs}
    fitter = FoldFitter(
        rows=rows,
        folds=[fold],
        bag=[0],
        layout="",
        holdout_sample=rows.take(order[:0]),
        metadata=features.feature_metadata,
        target=dataset.target,
        objective=problem.objective,
        specs=specs,
        policy=problem.folds.policy,
    )
    costs = {}
    for name, space in problem.spaces.items():
        if not (space.spec.code or getattr(space.spec.model_class(), "stops_on_time", False)):
            continue
        screening = space.spec.screening
        params = space.defaults() | (screening.cheap if screening else {})
        start = time.perf_counter()
        with halting_after(PROBE_SECONDS), probing(space.spec, PROBE_SECONDS):
            fitter.fit(FitRequest(name, FitKey("trial", 0, 0), {}, params, Screen(len(rows))))
        seconds = (time.perf_counter() - start) * (SCREENS_PER_FULL_FIT if screening else 1)
        costs[name] = seconds / len(fold.train)
    typical = max(costs.values(), default=2e-5 * len(dataset.schema.columns))
    return {name: costs.get(name, typical) for name in specs}
