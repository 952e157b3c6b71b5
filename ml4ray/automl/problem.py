"""A checked request: everything that can be refused has been, and nothing has been written."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ml4ray.config import Ml4Config
from ml4ray.config.rules import check_settings, check_task
from ml4ray.config.specs import Spec, roster
from ml4ray.data.dataset import Dataset, Rows, load_dataset, load_test
from ml4ray.ensemble.plan import EnsemblePlan
from ml4ray.errors import InputError
from ml4ray.features.units import Unit
from ml4ray.models.parameters import check_spec
from ml4ray.scheduling.allocator import search_deadline
from ml4ray.scoring.metrics import PROPER, RANKING, Metric, resolve_metric
from ml4ray.scoring.objective import Objective, distribution, has_log_link, names_its_loss
from ml4ray.search.roster import RosterPlan
from ml4ray.search.screening import RECHECK_FOLDS, Screens
from ml4ray.search.space import DataFacts, Space
from ml4ray.splits.policy import Fold

MIN_SEARCH_ROWS = 100


@dataclass(frozen=True)
class Problem:
    config: Ml4Config
    specs: list[Spec]
    dataset: Dataset
    metric: Metric
    test: Rows | None
    sources: tuple[Any, Any]  # of the data and the test rows

    @classmethod
    def of(cls, data: Any, label: str | None, config: Ml4Config, test: Any = None) -> "Problem":
        if label is None:
            raise InputError("Name the column to predict, with --label.")
        specs = roster(config)
        check_settings(config, specs)
        dataset = load_dataset(data, label, config)
        rows, task = dataset.rows, dataset.target.task
        check_task(config, specs, task)
        metric = resolve_metric(config, task, rows.y, weighted=rows.weights is not None)
        problem = cls(
            config,
            specs,
            dataset,
            metric,
            None
            if test is None
            else load_test(
                test, dataset.target, dataset.schema, config.data, config.engine.sample_weight
            ),
            (data, test),
        )
        for space in problem.spaces.values():
            check_spec(space.spec, task)
            space.check()
        return problem

    @cached_property
    def folds(self) -> list[Fold]:
        return self.dataset.policy.folds(self.dataset.tuning, self.config.hpo.cv_folds)

    @cached_property
    def recheck_folds(self) -> list[Fold]:
        """Other validation rows for a small table, where a single slice mostly ranks by luck."""
        screens = [Screens(self.spaces[spec.name]) for spec in self.searched if spec.screening]
        small = self.config.hpo.accelerate and screens and not screens[0].sampled
        if not small or len(self.folds) != 1:
            return []
        folds = self.dataset.policy.folds(self.dataset.tuning, RECHECK_FOLDS)
        return sorted(folds, key=lambda fold: np.isin(fold.val, self.folds[0].val).mean())[:-1]

    @cached_property
    def spaces(self) -> dict[str, Space]:
        facts, capped = self._facts(), self.config.hpo.space_tier == "capacity_capped"
        return {spec.name: Space(spec, facts, capped) for spec in self.specs}

    @cached_property
    def objective(self) -> Objective:
        dataset = self.dataset
        if dataset.target.classes:
            return Objective(self.metric)
        if not self.config.engine.standardise_label or any(map(names_its_loss, self.specs)):
            return Objective(self.metric, Unit(floor=self.metric.floor))
        keep_zero = any(has_log_link(spec, self._distribution) for spec in self.specs)
        return Objective.standardised(
            self.metric, dataset.rows.y[dataset.tuning], keep_zero=keep_zero
        )

    @cached_property
    def _distribution(self) -> str:
        return "gaussian" if self.dataset.target.classes else distribution(self.dataset.rows.y)

    @property
    def refusal(self) -> str | None:
        """Why ml4ray's search, if it was asked for, cannot run."""
        if self.config.hpo.provider != "ml4_optuna":
            return None
        if (rows := len(self.dataset.tuning)) < MIN_SEARCH_ROWS:
            return f"{rows} training rows are too few to rank trials; it takes {MIN_SEARCH_ROWS}"
        if not self.folds:
            return "no tuning folds could be carved"
        return None if any(spec.has_space for spec in self.specs) else "no spec has a search space"

    @property
    def searched(self) -> list[Spec]:
        runs = self.config.hpo.provider == "ml4_optuna" and not self.refusal
        return [spec for spec in self.specs if runs and spec.has_space]

    def plans(self) -> list[RosterPlan]:
        temporal = self.dataset.policy.name == "temporal"
        return [
            RosterPlan(
                self.spaces[spec.name],
                self.config.hpo,
                len(self.folds),
                temporal,
                self.metric.optimum,
                spec.model_class().threaded,
                len(self.recheck_folds),
                search_deadline(self.config.engine.time_limit),
            )
            for spec in self.searched
        ]

    @property
    def ensemble_plan(self) -> EnsemblePlan:
        engine, temporal = self.config.engine, self.dataset.policy.name == "temporal"
        return EnsemblePlan(
            engine.num_bag_folds, 0 if temporal else engine.num_stack_levels, engine.refit_full
        )

    def notes(self) -> list[str]:
        notes = list(self.dataset.notes)
        if self.dataset.policy.name == "temporal":
            notes.append(
                "Splits are forward-only in time and nothing is stacked: the earliest rows are "
                "never validated on, so they have no out-of-fold predictions to stack."
            )
        if self.searched and len(self.folds) < self.config.hpo.cv_folds:
            notes.append(
                f"The data allows {len(self.folds)} of the {self.config.hpo.cv_folds} tuning folds."
            )
        return notes

    def warnings(self) -> list[str]:
        warnings = list(self.dataset.warnings)
        if self.refusal:
            warnings.append(f"The search was skipped, and the defaults are used: {self.refusal}.")
        if self.metric.name in RANKING and any(spec.reads_coefficients for spec in self.searched):
            warnings.append(
                f"{self.metric.name} only ranks, so it cannot see the search shrink every "
                "coefficient towards 0. Tune a glm or a scorecard on log_loss or brier."
            )
        return warnings

    def _facts(self) -> DataFacts:
        dataset = self.dataset
        y, kinds = dataset.rows.y[dataset.tuning], Counter(c.kind for c in dataset.schema.columns)
        shares = np.bincount(y) / len(y) if dataset.target.classes else None
        return DataFacts(
            task=dataset.target.task,
            rows=max((len(fold.train) for fold in self.folds), default=len(y)),
            columns=len(dataset.schema.columns),
            seed=self.config.execution.seed,
            has_categories=bool(kinds["category"] or kinds["text"]),
            weighted=dataset.rows.weights is not None,
            may_balance=not (
                self.config.hpo.accelerate and self.objective.smooth_metric.name in PROPER
            ),
            may_pair=self.config.hpo.accelerate and kinds["number"] + kinds["date"] > 1,
            class_ratio=1 if shares is None else float(shares[0] / shares[1]),
            impurity=float(
                self.objective.labels(y).var() if shares is None else 1 - shares @ shares
            ),
            distribution=self._distribution,
            monotone=dict(self.config.roster.monotone_constraints),
        )
