"""One call of `SearchCV.fit`, checked and laid out before any model is fitted."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.utils import check_random_state, get_tags

from ml4ray.errors import InputError
from ml4ray.estimators.arguments import Arguments
from ml4ray.estimators.decisions import is_binary
from ml4ray.estimators.evaluator import EstimatorEvaluator
from ml4ray.estimators.failures import stands_in
from ml4ray.estimators.pipelines import is_plain_pipeline
from ml4ray.estimators.plans import EstimatorPlan, pruning_of, strategy_settings
from ml4ray.estimators.routing import Router
from ml4ray.estimators.sample import Sample
from ml4ray.estimators.scoring import Scoring
from ml4ray.estimators.space import UserSpace, check_names
from ml4ray.runs.fingerprint import Fingerprint, digest
from ml4ray.splits import splitters
from ml4ray.splits.policy import Fold

if TYPE_CHECKING:
    from ml4ray.estimators.search_cv import SearchCV


MAIN = "SearchCV"


@dataclass(frozen=True)
class Job:
    """The studies that a `SearchCV` runs, and what evaluates their fits."""

    arguments: Arguments
    plans: list[EstimatorPlan]  # the search on all rows, then one per outer fold
    evaluator: EstimatorEvaluator
    outer: list[Fold]
    inner: list[Fold]  # of all rows, unless a validation set scores in their place

    @classmethod
    def of(
        cls,
        search: SearchCV,
        sample: Sample,
        groups: Any,
        validation: Sample | None,
        log: Callable[[str], None],
    ) -> Job:
        """Check a `SearchCV` against its rows, whose `params` are yet to be routed."""
        estimator, arguments = search.estimator, Arguments.of(search)
        settings = strategy_settings(arguments.strategy, search.strategy_params)
        space = UserSpace.of(arguments.space, estimator)
        resource = getattr(settings, "resource", "n_samples")
        if resource != "n_samples":
            for grid in space.grids:
                check_names({**grid, resource: None}, estimator)
        _check_values(sample, estimator, space)
        scoring = Scoring.of(search.scoring, search.refit, estimator, sample.y, log)
        scoring.target(scoring.scorers)  # raises if refit names none of several
        router = Router(search, scoring.scorers)
        sample, for_splitter = router.for_fit(sample, groups)
        validation = None if validation is None else router.for_scoring(validation)
        freeze = partial(splitters.folds_of, estimator, sample.X, sample.y, for_splitter)

        outer = [] if search.outer_cv is None else freeze(search.outer_cv)
        if outer or not splitters.replaced_by_validation(search.cv):
            validation = None
        if validation and not validation.score_params and sample.score_params:
            log("validation_data has no weights, so candidates are scored without any.")
        everything = np.arange(len(sample))
        inner = [] if validation else freeze(search.cv)
        splits: dict[str, Sequence[Fold]] = {MAIN: inner or [Fold(everything, everything[:0])]}
        for number, split in enumerate(outer):
            splits[f"{MAIN} inner {number}"] = freeze(search.cv, rows=split.train)
            splits[f"{MAIN} outer {number}"] = [split]

        state = search.random_state
        seeded = isinstance(state, int | np.integer)
        seed = int(state if seeded else check_random_state(state).randint(2**31))
        classes = len(np.unique(sample.y)) if is_classifier(estimator) else 1
        plans = []
        for name, own in splits.items():
            if " outer " not in name:
                pruning = pruning_of(settings, estimator, space, len(own))
                plan = EstimatorPlan(name, len(own), space, settings, pruning, seed)
                plans.append(plan.with_candidates(arguments, len(sample), classes))
        evaluator = EstimatorEvaluator(
            clone(estimator),
            sample,
            splits,
            scoring,
            validation,
            resource,
            seed,
            train_scores=search.return_train_score,
            tune_threshold=search.tune_threshold and is_binary(estimator, sample.y),
            error_score=arguments.error_score,
            config=get_config(),
        )
        return cls(arguments, plans, evaluator, outer, inner)

    def fingerprint(self, timeout: float | None) -> Fingerprint:
        """Return what must be the same, or larger, for a later `fit` to continue this one."""
        evaluator, plan = self.evaluator, self.plans[0]
        sample, validation, scoring = evaluator.sample, evaluator.validation, evaluator.scoring
        data = [sample.X, sample.y, validation and (validation.X, validation.y)]
        scored_by = [scoring.scorers, scoring.main, evaluator.train_scores]
        fixed = {
            "the data": joblib.hash(data),
            "the fit's arguments": digest(_described(sample.params)),
            "the splits": joblib.hash(evaluator.splits),
            "the estimator": digest(_described(evaluator.estimator)),
            "the space": digest(_described([plan.space.grids, list(plan.resources)])),
            "the scoring": digest(_described(scored_by)),
            "the candidates": digest(_described(list(plan.candidates))),
            "strategy_params": plan.settings.model_dump(),
            "random_state": plan.seed,
        }
        routed = [side.score_params for side in (sample, validation) if side and side.score_params]
        output, error_score = evaluator.config["transform_output"], evaluator.error_score
        optional = {
            "the scorers' arguments": routed and digest(_described(routed)),
            "refit": scoring.refit not in (True, False, scoring.main) and scoring.refit,
            "tune_threshold": evaluator.tune_threshold,
            "error_score": stands_in(error_score) and str(error_score),
            "transform_output": output != "default" and output,
        }
        fixed |= {name: value for name, value in optional.items() if value}
        if plan.candidates:  # they are drawn all at once, so more trials are other trials
            return Fingerprint({"n_trials": plan.trials} | fixed, {"timeout": timeout})
        return Fingerprint(fixed, {"n_trials": plan.trials, "timeout": timeout})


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
    if get_config()["assume_finite"]:
        return
    values, names = sample.X, None
    if isinstance(values, pd.DataFrame):
        numbers = values.select_dtypes("number")
        values, names = numbers.to_numpy("float64", na_value=np.nan), numbers.columns
    if not isinstance(values, np.ndarray) or values.dtype.kind != "f" or np.isfinite(values).all():
        return
    infinite = np.isinf(values).any()
    if not infinite and _admits_missing(estimator, space):
        return
    at = int(np.argwhere(np.isinf(values) if infinite else np.isnan(values))[0][-1])
    column = at if names is None else names[at]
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
    changes = [{name: value} for name, values in space.listed(prefix).items() for value in values]
    candidates = (clone(model).set_params(**change) for change in ({}, *changes))
    return any(get_tags(candidate).input_tags.allow_nan for candidate in candidates)
