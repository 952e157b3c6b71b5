"""A roster run's request, checked before anything is written."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import joblib
import numpy as np

from ml4ray.config import Ml4Config
from ml4ray.config.rules import check_settings, check_task
from ml4ray.config.specs import Spec, roster
from ml4ray.data.amounts import check_amount_columns
from ml4ray.data.dataset import Dataset, Rows, load_dataset, load_test
from ml4ray.data.leaks import suspected_leaks
from ml4ray.errors import InputError
from ml4ray.features.units import Unit
from ml4ray.models.basis import has_many_levels
from ml4ray.models.parameters import check_spec
from ml4ray.runs.fingerprint import digest, digest_arrays
from ml4ray.scheduling.deadlines import fit_deadline, search_deadline
from ml4ray.scoring.goals import goal_of
from ml4ray.scoring.metrics import PROPER, RANKING, Metric, check_labels, resolve_metric
from ml4ray.scoring.objective import (
    Objective,
    distribution,
    has_log_link,
    is_near_zero,
    names_its_loss,
)
from ml4ray.search.candidates import FitPlan
from ml4ray.search.roster_plan import RosterPlan
from ml4ray.search.space import DataFacts, Space
from ml4ray.splits.plan import FoldPlan
from ml4ray.splits.policy import Fold

MIN_SEARCH_ROWS = 100
# From here on, the mean of a bag gains more than a refit does from the rows that each fold lacks.
BAG_ROWS = 5000
TIMED_ROWS = 1000  # that the shipped model predicts, to measure its speed


class Sources(NamedTuple):
    """The user's tables, or their locations."""

    data: Any
    test: Any = None
    validation: Any = None


def checked_label(label: str | None, config: Ml4Config) -> str:
    """Return the label's name, after the checks that need no table."""
    if label is None:
        raise InputError("Name the column to predict, with --label.")
    check_settings(config, roster(config))
    return str(label).strip()


@dataclass(frozen=True)
class Problem:
    """What a roster run is asked to do, with its table read and split."""

    config: Ml4Config
    specs: list[Spec]
    dataset: Dataset
    folds: FoldPlan
    metric: Metric
    test: Rows | None
    sources: Sources
    # Where the dataset is a sample:
    table_rows: int | None = None
    least_label: float = math.inf  # in the whole table
    stage_ends: tuple[float, float] | None = None  # of the trials and of all fits, in one stage
    shard_bytes: float = 0  # that a fit of that stage needs, beside its sample
    why_no_refit: str = "disabled_by_config"

    @classmethod
    def of(
        cls,
        data: Any,
        label: str | None,
        config: Ml4Config,
        test: Any = None,
        validation: Any = None,
        *,
        sampling: bool = False,
    ) -> Problem:
        """Read and check a request. Raises InputError for all that can be refused early."""
        label = checked_label(label, config)
        dataset = load_dataset(data, label, config, validation, sampling=sampling)
        return cls.on(dataset, config, Sources(data, test, validation))

    @classmethod
    def on(
        cls, dataset: Dataset, config: Ml4Config, sources: Sources, table_rows: int | None = None
    ) -> Problem:
        """Check a request whose table has been read, or sampled from so many `table_rows`."""
        specs, test = roster(config), sources.test
        # With so many rows, a bag would cost five fits and gain little.
        unbagged = {"engine": config.engine.model_copy(update={"num_bag_folds": 0})}
        folds = FoldPlan.of(dataset, config.model_copy(update=unbagged) if table_rows else config)
        rows, task = dataset.rows, dataset.target.task
        check_task(config, specs, dataset.target.problem_type)
        metric = resolve_metric(config, task, rows.y, weighted=rows.weights is not None)
        goal_of(config.decision, dataset.target, rows)
        check_amount_columns(config.decision.columns, dataset.schema)
        weights = config.engine.sample_weight
        labelled = dataset.target, dataset.schema, config.data, weights, config.decision.columns
        test_rows = None if test is None else load_test(test, *labelled)
        if test_rows and task == "regression":
            check_labels(metric, test_rows.y, "test labels")
        problem = cls(config, specs, dataset, folds, metric, test_rows, sources, table_rows)
        for space in problem.spaces.values():
            check_spec(space.spec, task)
            space.check()
        return problem

    @cached_property
    def spaces(self) -> dict[str, Space]:
        """Each spec's search space on this table, by the spec's name."""
        facts, capped = self._facts(), self.config.hpo.space_tier == "capacity_capped"
        return {spec.name: Space(spec, facts, capped) for spec in self.specs}

    @cached_property
    def objective(self) -> Objective:
        """The metric, with the unit in which the models get the label."""
        if self.dataset.target.classes:
            return Objective(self.metric)
        y, loss = self.dataset.rows.y[self.folds.tuning], self.metric.loss
        raw = any(spec.raw_label or names_its_loss(spec) for spec in self.specs)
        if raw or not self.config.engine.standardise_label:
            return Objective(self.metric, Unit(floor=self.metric.floor)).with_loss(y)
        keep_zero = bool(loss and loss.is_relative and is_near_zero(y)) or any(
            has_log_link(spec, self._distribution) for spec in self.specs
        )
        return Objective.standardised(self.metric, y, keep_zero=keep_zero).with_loss(y)

    @property
    def head_cores(self) -> int:
        """The cores that the final fit may use."""
        return int(min(joblib.cpu_count(), self.config.execution.max_cpus or math.inf))

    @property
    def search_seconds(self) -> float:
        """When the trials end, counted from the start of the command."""
        limit = self.config.engine.time_limit
        return self.stage_ends[0] if self.stage_ends else search_deadline(limit)

    @property
    def fit_seconds(self) -> float:
        """When all fits must have ended."""
        last = fit_deadline(self.config.engine.time_limit, *self.dataset.rows.X.shape)
        return self.stage_ends[1] if self.stage_ends else last

    @cached_property
    def _distribution(self) -> str:
        if self.dataset.target.classes:
            return "gaussian"
        y = self.dataset.rows.y
        return distribution(np.append(y, self.least_label) if self.least_label < y.min() else y)

    @property
    def skip_reason(self) -> str | None:
        """Why ml4ray's search, if it was asked for, cannot run."""
        if self.config.hpo.provider != "ml4_optuna":
            return None
        if (rows := len(self.folds.tuning)) < MIN_SEARCH_ROWS:
            return f"{rows} training rows are too few to rank trials; it takes {MIN_SEARCH_ROWS}"
        if not self.folds.search:
            return "no tuning folds could be carved"
        return None if any(spec.has_space for spec in self.specs) else "no spec has a search space"

    @property
    def searched(self) -> list[Spec]:
        """The specs that get a study."""
        runs = self.config.hpo.provider == "ml4_optuna" and not self.skip_reason
        return [spec for spec in self.specs if runs and spec.has_space]

    def plans(self) -> list[RosterPlan]:
        """Return what the actors build their studies from."""
        shared = len(self.folds.search), self.folds.temporal, self.metric.optimum
        return [
            RosterPlan(self.spaces[spec.name], self.config.hpo, self.fit_plan(spec), *shared)
            for spec in self.searched
        ]

    def fit_plan(self, spec: Spec) -> FitPlan:
        """Return where a spec's candidates are fitted."""
        folds, (_, bag) = self.folds, self.numbered_folds
        # A bag of fewer folds than the trials have would choose the winner with more luck.
        more = spec in self.searched and len(bag) < len(folds.search)
        return FitPlan(
            spec.name,
            rows=max(len(fold.train) for fold in folds.bag),
            columns=len(self.dataset.schema.columns),
            bag=bag,
            other_folds=[n for n in range(len(folds.search)) if more and n not in bag],
            threaded=spec.model_class().threaded,
            refits=self.refits(spec),
            predictions=self._predicted_rows(spec) / self.head_cores,
            gpu=spec.on_gpu,
        )

    def refits(self, spec: Spec) -> bool:
        """Whether a spec's models are refitted. Where a bag has seen every row, some stay bags."""
        config, folds = self.config, self.folds
        whole = folds.bagged and not (len(folds.holdout) or folds.temporal)
        large = len(self.dataset.rows) >= BAG_ROWS
        better = getattr(spec.model_class(), "better_bagged", False) or (
            large and not config.deployment.max_inference_seconds_per_row
        )
        return config.engine.refit_full and not (whole and better)

    @cached_property
    def numbered_folds(self) -> tuple[list[Fold], list[int]]:
        return self.folds.numbered()

    def _predicted_rows(self, spec: Spec) -> float:
        """The rows that each model of a bag predicts on the head. A refit is one model."""
        models = len(self.folds.bag) if self.refits(spec) else 1
        return len(self.folds.holdout) + (TIMED_ROWS + len(self.test or ())) / models

    @property
    def stack_levels(self) -> int:
        return self.config.engine.num_stack_levels if self.folds.stackable else 0

    @cached_property
    def layout(self) -> str:
        """A digest of what a kept model depends on, beyond a search's fingerprint."""
        config, scoring = self.config, self.objective
        bag = digest_arrays(*(fold.val for fold in self.folds.bag))
        unit = f"{scoring.unit.origin:.6g} {scoring.unit.scale:.6g}"
        models = [spec.model for spec in self.specs if spec not in self.searched]
        return digest([bag, unit, self.metric.tunes_cut, config.split.model_dump(), models])

    def notes(self) -> list[str]:
        """Return what was inferred from the table, for the user to check."""
        notes = [*self.dataset.notes, *self.folds.notes]
        if self.folds.temporal:
            notes.append(
                "Splits are forward-only in time and nothing is stacked: the earliest rows are "
                "never validated on, so they have no out-of-fold predictions to stack."
            )
        found, wanted = len(self.folds.search), self.config.hpo.cv_folds
        if self.searched and found < wanted:
            notes.append(f"The data allows {found} of the {wanted} tuning folds.")
        return notes

    def warnings(self) -> list[str]:
        """Return what is doubtful about the table or the request."""
        warnings = list(self.dataset.warnings)
        if reason := self.skip_reason:
            warnings.append(f"The search was skipped, and the defaults are used: {reason}.")
        if self.metric.name in RANKING and any(spec.reads_coefficients for spec in self.searched):
            warnings.append(
                f"{self.metric.name} only ranks, so it cannot see the search shrink every "
                "coefficient towards 0. Tune a glm or a scorecard on log_loss or brier."
            )
        return warnings + suspected_leaks(self.dataset, self.folds.tuning)

    def _facts(self) -> DataFacts:
        dataset, X, accelerate = self.dataset, self.dataset.rows.X, self.config.hpo.accelerate
        y = dataset.rows.y[self.folds.tuning]
        kinds = Counter(column.kind for column in dataset.schema.columns)
        shares = np.bincount(y) / len(y) if dataset.target.classes else None
        impurity = self.objective.labels(y).var() if shares is None else 1 - shares @ shares
        return DataFacts(
            task=dataset.target.task,
            rows=max((len(fold.train) for fold in self.folds.search), default=len(y)),
            columns=len(dataset.schema.columns),
            seed=self.config.execution.seed,
            has_categories=bool(kinds["category"] or kinds["text"]),
            many_levels=accelerate and any(has_many_levels(X[name]) for name in X),
            trees=len(dataset.target.classes) if dataset.target.task == "multiclass" else 1,
            weighted=dataset.rows.weights is not None,
            may_balance=not (accelerate and self.objective.smooth_metric.name in PROPER),
            may_pair=accelerate and kinds["number"] + kinds["date"] > 1,
            may_cross=accelerate and len(dataset.schema.columns) > 1,
            sampled=self.table_rows is not None,
            class_ratio=1 if shares is None else float(shares[0] / shares[1]),
            impurity=float(impurity),
            distribution=self._distribution,
            monotone=dict(self.config.roster.monotone_constraints),
        )
