"""One call of `SearchCV.fit`, checked and laid out before any model is fitted."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils import check_random_state, get_tags

from ml4ray.errors import InputError
from ml4ray.estimators import folds
from ml4ray.estimators.evaluator import EstimatorEvaluator
from ml4ray.estimators.pipelines import Sample, is_plain_pipeline
from ml4ray.estimators.plans import EstimatorPlan, pruning_of, strategy_settings
from ml4ray.estimators.scoring import make_scorers
from ml4ray.estimators.space import UserSpace
from ml4ray.runs.question import Question, digest

MAIN = "SearchCV"


@dataclass(frozen=True)
class Job:
    plans: list[EstimatorPlan]  # the search on all rows, then one per outer fold
    evaluator: EstimatorEvaluator
    outer: list[folds.Split]
    inner: list[folds.Split]  # of all rows, also where a validation set scores in their place

    @classmethod
    def of(
        cls,
        search: Any,
        sample: Sample,
        groups: Any,
        validation: Sample | None,
        log: Callable[[str], None],
    ) -> "Job":
        estimator = search.estimator
        settings = strategy_settings(search.strategy, search.strategy_params)
        space = UserSpace.of(search.space, estimator)
        if search.n_trials is not None and search.n_trials < 1:
            raise InputError(f"n_trials must be at least 1; got {search.n_trials}.")
        _check_values(sample, estimator, space)
        scorers = make_scorers(search.scoring, estimator, sample.y, log)
        target = (
            search.refit
            if isinstance(search.refit, str) and len(scorers) > 1
            else next(iter(scorers))
        )
        if target not in scorers or (search.refit is True and len(scorers) > 1):
            raise InputError(
                f"With several scorers, refit must name one of {list(scorers)}, or be False."
            )

        outer = (
            []
            if search.outer_cv is None
            else folds.freeze(search.outer_cv, estimator, sample, groups)
        )
        if outer or not folds.yields_to_validation(search.cv):
            validation = None
        everything = np.arange(len(sample))
        inner = [] if validation else folds.freeze(search.cv, estimator, sample, groups)
        splits: dict[str, Any] = {MAIN: inner or [(everything, everything[:0])]}
        for number, split in enumerate(outer):
            splits[f"{MAIN} inner {number}"] = folds.freeze(
                search.cv, estimator, sample, groups, split[0]
            )
            splits[f"{MAIN} outer {number}"] = [split]

        state = search.random_state
        seed = int(
            state
            if isinstance(state, int | np.integer)
            else check_random_state(state).randint(2**31)
        )
        classes = len(np.unique(sample.y)) if is_classifier(estimator) else 1
        plans = [
            EstimatorPlan.of(
                name,
                search.strategy,
                settings,
                space,
                pruning_of(settings, estimator, space, len(own)),
                trials=search.n_trials,
                seed=seed,
                folds=len(own),
                rows=len(sample),
                classes=classes,
            )
            for name, own in splits.items()
            if " outer " not in name
        ]
        resource = getattr(settings, "resource", "n_samples")
        evaluator = EstimatorEvaluator(
            clone(estimator),
            sample,
            splits,
            scorers,
            target,
            validation,
            resource,
            seed,
            search.return_train_score,
        )
        return cls(plans, evaluator, outer, inner)

    def question(self, timeout: float | None) -> Question:
        evaluator, plan = self.evaluator, self.plans[0]
        sample, validation = evaluator.sample, evaluator.validation
        fixed = {
            "the data": joblib.hash(
                [sample.X, sample.y, validation and (validation.X, validation.y)]
            ),
            "the fit's arguments": digest(_described(sample.params)),
            "the splits": joblib.hash(evaluator.splits),
            "the estimator": digest(_described(evaluator.estimator)),
            "the space": digest(_described([plan.space.grids, list(plan.resources)])),
            "the scoring": digest(
                _described([evaluator.scorers, evaluator.target, evaluator.train_scores])
            ),
            "the candidates": digest(_described(list(plan.candidates))),
            "strategy_params": plan.settings.model_dump(),
            "random_state": plan.seed,
        }
        if plan.candidates:  # they are drawn all at once, so more trials are other trials
            return Question({"n_trials": plan.trials} | fixed, {"timeout": timeout})
        return Question(fixed, {"n_trials": plan.trials, "timeout": timeout})


def _described(value: Any) -> Any:
    """Reduce settings to plain values that are the same in every process."""
    if isinstance(value, dict):
        return {str(key): _described(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_described(inner) for inner in value]
    if isinstance(value, np.ndarray | pd.Series):
        return joblib.hash(np.asarray(value))
    if hasattr(value, "get_params") and not isinstance(value, type):
        return [type(value).__name__, _described(value.get_params(deep=False))]
    if hasattr(value, "dist"):
        return _described([value.dist.name, value.args, value.kwds])
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def _check_values(sample: Sample, estimator: Any, space: UserSpace) -> None:
    if sample.y is None:
        if get_tags(estimator).target_tags.required:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
    elif not sparse.issparse(sample.y):
        y = np.asarray(sample.y)
        if pd.isna(y).any() or (y.dtype.kind == "f" and np.isinf(y).any()):
            raise InputError("Input y contains NaN or infinity. Drop the rows without a target.")
    numbers = sample.X.select_dtypes("number") if isinstance(sample.X, pd.DataFrame) else sample.X
    values = (
        numbers.to_numpy("float64", na_value=np.nan)
        if isinstance(numbers, pd.DataFrame)
        else numbers
    )
    if not isinstance(values, np.ndarray) or values.dtype.kind != "f" or np.isfinite(values).all():
        return
    infinite = np.isinf(values).any()
    if not infinite and _admits_missing(estimator, space):
        return
    at = int(np.argwhere(np.isinf(values) if infinite else np.isnan(values))[0][-1])
    column = numbers.columns[at] if isinstance(numbers, pd.DataFrame) else at
    if infinite:
        raise InputError(f"Input X contains infinity, in column {column!r}.")
    raise InputError(
        f"Input X contains NaN, in column {column!r}, and the model takes no missing values. "
        "Add an imputer."
    )


def _admits_missing(estimator: Any, space: UserSpace) -> bool:
    """Whether some candidate might take them. Each fit still has the last word."""
    if is_plain_pipeline(estimator) and len(estimator.steps) == 1:
        prefix, model = f"{estimator.steps[0][0]}__", estimator.steps[0][1]
    elif hasattr(estimator, "steps") or not hasattr(estimator, "__sklearn_tags__"):
        return True
    else:
        prefix, model = "", estimator
    changes = [
        {},
        *({name: value} for name, values in space.listed(prefix).items() for value in values),
    ]
    return any(
        get_tags(clone(model).set_params(**change)).input_tags.allow_nan for change in changes
    )
