"""Optuna's `OptunaSearchCV`, with its fits made by ml4ray."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.utils import check_random_state, indexable
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter
from sklearn.utils.validation import check_is_fitted

from ml4ray.errors import InputError
from ml4ray.estimators.batches import BatchRunner
from ml4ray.estimators.optuna_trials import STARTUP_TRIALS, Objective
from ml4ray.estimators.refitted import RefittedSearch, refit_best
from ml4ray.estimators.routing import Router, routing_enabled
from ml4ray.estimators.sample import Sample
from ml4ray.splits.splitters import folds_of

_DISTRIBUTIONS = FloatDistribution, IntDistribution, CategoricalDistribution


def _from_study(name: str) -> Any:
    def get(self: OptunaSearchCV) -> Any:
        check_is_fitted(self, "study_")
        return getattr(self.study_, name)

    return property(get, doc=f"`study_.{name}`.")


class _Fitted:
    """The attributes that `fit` sets, and those that are read from the study."""

    n_splits_: int
    sample_indices_: np.ndarray
    scorer_: Any
    study_: optuna.Study

    best_params_ = _from_study("best_params")
    best_score_ = _from_study("best_value")
    best_trial_ = _from_study("best_trial")
    trials_ = _from_study("trials")
    user_attrs_ = _from_study("user_attrs")
    set_user_attr = _from_study("set_user_attr")
    trials_dataframe = _from_study("trials_dataframe")

    @property
    def best_index_(self) -> int:
        return self.best_trial_.number

    @property
    def n_trials_(self) -> int:
        return len(self.trials_)

    @property
    def cv_results_(self) -> dict[str, list[Any]]:
        """A list for each of the trials' `user_attrs`, with NaN where a trial lacks it."""
        trials, columns = self.trials_, dict[str, list[Any]]()
        for row, trial in enumerate(trials):
            for name, value in trial.user_attrs.items():
                if name not in columns:
                    columns[name] = [math.nan] * len(trials)
                columns[name][row] = value
        return columns


@dataclass(eq=False, repr=False)
class OptunaSearchCV(_Fitted, RefittedSearch):
    """optuna-integration's `OptunaSearchCV`, with the same arguments and fitted attributes.

    The study stays in this process with its sampler, pruner and callbacks. Each trial knows all
    before it, so the trials are those of the original with `n_jobs=1`, whatever `n_jobs` is here.

    >>> space = {"C": FloatDistribution(0.1, 100, log=True)}
    >>> OptunaSearchCV(SVC(), space, n_trials=20, random_state=0).fit(X, y).study_.best_params
    """

    estimator: Any
    param_distributions: Mapping[str, BaseDistribution]
    _: KW_ONLY
    cv: Any = None
    enable_pruning: bool = False
    error_score: float | str = np.nan
    max_iter: int = 1000
    n_jobs: int | None = None
    n_trials: int | None = 10
    random_state: Any = None
    refit: bool = True
    return_train_score: bool = False
    scoring: Callable[..., float] | str | None = None
    study: optuna.Study | None = None
    subsample: float = 1.0
    timeout: float | None = None
    verbose: int = 0
    callbacks: list[Callable[[optuna.Study, FrozenTrial], None]] | None = None
    catch: Iterable[type[Exception]] | type[Exception] = ()

    # Whether `groups` is wanted is for the splitter to say.
    __metadata_request__fit = {"groups": UNUSED}

    def fit(self, X: Any, y: Any = None, groups: Any = None, **fit_params: Any) -> Self:
        """Run the trials, then refit the best candidate on all rows.

        Raises:
            InputError: An argument is unusable.
        """
        self._check()
        self.scorer_ = check_scoring(self.estimator, self.scoring)
        X, y, groups = indexable(X, y, groups)
        sample, for_splitter = Sample(X, y, fit_params), {"groups": groups}
        if routing_enabled():
            sample, for_splitter = Router(self, {"score": self.scorer_}).for_fit(sample, groups)
        random = check_random_state(self.random_state)
        rows = self.sample_indices_ = self._rows(len(sample), random)
        drawn = None if len(rows) == len(sample) else rows
        folds = folds_of(self.estimator, X, y, for_splitter, self.cv, drawn)
        self.n_splits_ = len(folds)

        runner = BatchRunner.of(self, sample, self.scorer_)
        epochs = self.max_iter if self.enable_pruning else None
        objective = Objective(runner, self.param_distributions, folds, epochs, self.n_trials)
        self._say(f"Searching on {len(rows):,} rows.")
        self.study_ = self.study or self._new_study(objective, random.randint(2**31 - 1))
        options: dict[str, Any] = {"catch": self.catch, "callbacks": self.callbacks}
        self.study_.optimize(objective, self.n_trials, self.timeout, **options)
        if self.refit:
            self._refit(sample)
        return self

    def score(self, X: Any, y: Any = None) -> float:
        """Return the refitted best estimator's score, by the search's scorer."""
        check_is_fitted(self, "best_estimator_")
        return self.scorer_(self.best_estimator_, X, y)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return what the estimator, the scorer and the splitter request, for scikit-learn."""
        router = Router(self, {"score": check_scoring(self.estimator, self.scoring)})
        return router.get_metadata_routing().add_self_request(self)

    def _refit(self, sample: Sample) -> None:
        finished = self.study_.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        params = self.best_params_ if finished else {}
        if not finished:
            message = "No trial finished, so the estimator is refitted with its own parameters."
            warnings.warn(message, FitFailedWarning, stacklevel=3)
        self._say(f"Refitting on {len(sample):,} rows with {params}.")
        refit_best(self, params, sample)

    def _new_study(self, objective: Objective, seed: int) -> optuna.Study:
        def sampler() -> optuna.samplers.BaseSampler:
            return optuna.samplers.TPESampler(seed=seed, n_startup_trials=STARTUP_TRIALS)

        # A batch cannot end at one of its trials, nor lose only one of them to an error.
        if self.timeout is None and not self.callbacks and not self.catch:
            objective.fit_startup_trials(sampler())
        return optuna.create_study(direction="maximize", sampler=sampler())

    def _rows(self, count: int, random: np.random.RandomState) -> np.ndarray:
        wanted = self.subsample
        size = wanted if isinstance(wanted, Integral) else int(wanted * count)
        if size >= count:
            return np.arange(count)
        return np.sort(random.choice(count, size, replace=False))

    def _say(self, message: str) -> None:
        if self.verbose > 0:
            print(message)

    def _check(self) -> None:
        space, study = self.param_distributions, self.study
        scoring, trials, timeout = self.scoring, self.n_trials, self.timeout
        rules = {
            "estimator": ("have a fit method", hasattr(self.estimator, "fit")),
            "param_distributions": (
                "map each name to a FloatDistribution, IntDistribution or CategoricalDistribution",
                isinstance(space, Mapping)
                and all(isinstance(values, _DISTRIBUTIONS) for values in space.values()),
            ),
            "enable_pruning": (
                "be False for an estimator without partial_fit",
                not self.enable_pruning or hasattr(self.estimator, "partial_fit"),
            ),
            "max_iter": ("be a whole number of at least 1", _at_least(self.max_iter, 1)),
            "n_trials": ("be None or a whole number", trials is None or _at_least(trials, 0)),
            "scoring": (
                "be one name or one function",
                scoring is None or isinstance(scoring, str) or callable(scoring),
            ),
            "study": (
                'be an Optuna study with the direction "maximize"',
                study is None
                or getattr(study, "directions", ()) == [optuna.study.StudyDirection.MAXIMIZE],
            ),
            "subsample": (
                "be a share or a number of rows above 0",
                isinstance(self.subsample, Real) and self.subsample > 0,
            ),
            "timeout": ("be None or seconds", timeout is None or isinstance(timeout, Real)),
        }
        for name, (rule, holds) in rules.items():
            if not holds:
                raise InputError(f"{name} must {rule}; got {getattr(self, name)!r}.")


def _at_least(value: Any, least: int) -> bool:
    return isinstance(value, int | np.integer) and bool(value >= least)
