"""The base of all model classes, ours and users': class balancing, kept fits, a trial's caches."""

import copy
import inspect
import math
import re
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from autogluon.common import FeatureMetadata
from autogluon.core.models import AbstractModel
from autogluon.core.models._utils import get_early_stopping_rounds
from autogluon.core.utils.early_stopping import NoES, SimpleES
from autogluon.core.utils.exceptions import NoValidFeatures
from sklearn.utils.class_weight import compute_sample_weight

from ml4ray.errors import listed
from ml4ray.features.units import Units
from ml4ray.fits.limits import Screen
from ml4ray.models.kept import adopt, is_kept
from ml4ray.models.stopping import Stopper

_UNSET = object()
TRAIN_EXTRAS = ("sample_weight", "validation", "threads")


@dataclass(frozen=True)
class TrialContext:
    """What a trial lends its model. The frames and the cache outlive the trial."""

    frames: tuple[pd.DataFrame, ...]
    cache: dict[Hashable, Any]
    threads: int
    screen: Screen | None


class Family(AbstractModel):
    """The base of every model that can be searched. docs/models.md has the whole contract.

    A model of your own writes `train`, and `output` unless `self.model` is like scikit-learn's.
    A spec names it as `model: module:Class`.

    >>> class Shrunk(Family):
    ...     tasks = ["regression"]
    ...     defaults = {"penalty": 1.0}
    ...
    ...     def train(self, X, y):
    ...         gram = X.T @ X + self.params["penalty"] * np.eye(X.shape[1])
    ...         self.mean, self.slopes = y.mean(), np.linalg.solve(gram, X.T @ (y - y.mean()))
    ...
    ...     def output(self, X):
    ...         return self.mean + X @ self.slopes

    A class may write AutoGluon's `_fit` and `_predict_proba` instead, as the shipped ones do.
    Among its bases, `Family` then precedes AutoGluon's class.
    """

    # The problems that a user's class fits. A shipped one's are in its spec.
    tasks: ClassVar[Sequence[str]] = ("binary", "multiclass", "regression")
    # Each parameter's value in an untuned fit. If there are any, a space may name no others.
    defaults: ClassVar[Mapping[str, Any]] = {}
    # Whether `train` gets a frame and a label in the user's own units, and not a scaled matrix.
    frame: ClassVar[bool] = False
    # Whether a fit ends itself at its time limit and says so. Other trials are killed instead.
    stops_on_time: ClassVar[bool] = False
    # Whether a fit releases the GIL, and gives the same model on any number of threads.
    threaded: ClassVar[bool] = False
    # Prefixes of the hyperparameters that change what preprocessing makes.
    shapes_preprocessing: ClassVar[tuple[str, ...]] = ()
    # Whether predictions go on rising with a feature beyond the values that training had.
    linear: ClassVar[bool] = False
    # Whether the mean of its folds' models beats one model of all rows.
    better_bagged: ClassVar[bool] = False
    # Whether `_fit` gets a made-up row of each class that its fold lacks.
    pads_classes: ClassVar[bool] = True
    trial: TrialContext | None = None
    stopper: Stopper | None = None
    no_gpu: str | None = None  # why the library trained on CPUs, though it was given a GPU

    def train(self, X: Any, y: np.ndarray) -> None:
        """Learn from rows with `self.params`, and keep what was learnt in any attributes of `self`.

        `X` is a matrix of scaled numbers with no gaps, unless `frame` is set. Classes are numbered
        from 0. To get more, add any of these arguments: `sample_weight`, an array or None;
        `validation`, a pair like `(X, y)` or None; and `threads`.
        """
        raise NotImplementedError

    def output(self, X: Any) -> np.ndarray:
        """Return a number per row or, for classes, a column of probabilities per class."""
        regression = self.problem_type == "regression"
        return self.model.predict(X) if regression else self.model.predict_proba(X)

    @property
    def seed(self) -> int:
        """The run's seed, for all that is random in a user's model."""
        return self.params_aux.get("seed", 0)

    @classmethod
    def is_plain(cls) -> bool:
        """Return whether the class writes `train`, and not AutoGluon's `_fit`."""
        return cls.train is not Family.train

    @classmethod
    def takes_weights(cls) -> bool:
        """Return whether the class has `sample_weight` among the arguments of its fit."""
        bases = cls.__mro__[: cls.__mro__.index(AbstractModel)]
        fits = [cls.train] if cls.is_plain() else [vars(base).get("_fit") for base in bases]
        return any("sample_weight" in inspect.signature(fit).parameters for fit in fits if fit)

    @classmethod
    def fault(cls) -> str | None:
        """Say how a user's subclass breaks the contract, if that shows before a fit."""
        if kept := [name for name in ("fit", "predict", "predict_proba") if name in vars(cls)]:
            return f"replaces {listed(kept)}, which AutoGluon needs. Write `train` and `output`"
        if not cls.is_plain():
            return "has no `train(self, X, y)`" if cls._fit is AbstractModel._fit else None
        names = list(inspect.signature(cls.train).parameters)
        try:
            extras = {name: None for name in TRAIN_EXTRAS if name in names}
            inspect.signature(cls.train).bind("self", "X", "y", **extras)
        except TypeError as error:
            return f"must have `train(self, X, y)`, with any of {listed(TRAIN_EXTRAS)} ({error})"
        if cls.stops_on_time:
            return "sets stops_on_time, but `train` is given no time limit. Remove that flag"
        return None

    def fit(self, **kwargs: Any) -> Self:
        """Train, or else become the model that a worker has already trained on these rows."""
        if not is_kept(folder := Path(self.path)):
            with _full_gpu_as_memory_error(kwargs.get("num_gpus")):
                return super().fit(**kwargs)
        adopt(folder, kwargs["y"])
        place = {"name": self.name, "path_root": self.path_root}  # its refit is saved beside it
        self.__dict__.update(vars(self.load(self.path, verbose=False)), **place)
        return self

    def cached[T](self, key: Hashable, build: Callable[[], T]) -> T:
        """Run `build` once per fold. Later trials get its value, and the attributes that it set."""
        if self.trial is None:
            return build()
        shaping = [p for p in self.params.items() if p[0].startswith(self.shapes_preprocessing)]
        key = key, repr(sorted(shaping))
        if key not in self.trial.cache:
            before = dict(vars(self))
            value = build()
            changed = {k: v for k, v in vars(self).items() if before.get(k, _UNSET) is not v}
            self.trial.cache[key] = value, changed
        value, changed = self.trial.cache[key]
        self.__dict__.update(changed)
        return value

    def preprocess(self, X: pd.DataFrame, *, keep: bool = True, **kwargs: Any) -> Any:
        """Preprocess a frame. `keep=False` is for one whose binned form is cached instead."""
        plain = super().preprocess
        if keep and self.trial and any(X is frame for frame in self.trial.frames):
            return self.cached(("preprocess", id(X), self.balanced), lambda: plain(X, **kwargs))
        return plain(X, **kwargs)

    def _set_default_params(self) -> None:
        super()._set_default_params()
        self.params.update(copy.deepcopy(dict(self.defaults)))

    def _preprocess_set_features(self, X: pd.DataFrame, feature_metadata: Any = None) -> None:
        self.cached("features", lambda: choose_features(self, X, feature_metadata))

    def _validate_fit_memory_usage(self, **kwargs: Any) -> Any:
        # Ray reserves and watches a trial's memory. What else runs on the node must not decide it.
        return (None, None) if self.trial else super()._validate_fit_memory_usage(**kwargs)

    def _preprocess_fit_args(self, **kwargs: Any) -> dict[str, Any]:
        kwargs = super()._preprocess_fit_args(**kwargs)
        # Penalties count in weight, so a fold's model must not depend on other folds' weights.
        for name in ("sample_weight", "sample_weight_val"):
            if kwargs.get(name) is not None:
                kwargs[name] = kwargs[name] / (kwargs[name].mean() or 1)
        if self.problem_type in ("regression", "quantile") or kwargs.get("y") is None:
            return kwargs
        X, y, weights = kwargs["X"], kwargs["y"], kwargs.get("sample_weight")
        if self.balanced:
            weights = compute_sample_weight("balanced", y)
        # A rare class may be absent from a fold. One all but weightless row keeps its column.
        absent = np.flatnonzero(np.bincount(y, minlength=self.num_classes) == 0)
        if self.pads_classes and len(absent):
            weights = np.ones(len(y)) if weights is None else weights
            weights = np.concatenate([weights, np.full(len(absent), 1e-3)])
            X = pd.concat([X, X.iloc[[0] * len(absent)]])
            y = pd.Series(np.append(y, absent), X.index, dtype=y.dtype)
        return {**kwargs, "X": X, "y": y, "sample_weight": weights}

    @property
    def balanced(self) -> bool:
        return bool(self.params_aux.get("balance_classes"))

    @property
    def stops_early(self) -> bool:
        return self.params_aux.get("early_stop", "adaptive") is not None

    def monotone(self, columns: list[str]) -> list[int]:
        """Return each column's monotone direction, or nothing if there are no constraints."""
        directions = self.params_aux.get("monotone")
        return [directions.get(column, 0) for column in columns] if directions else []

    def prediction_threads(self, all_cores: int) -> int:
        """Return a trial's threads, or else `all_cores`, the library's value for every core."""
        return self.trial.threads if self.trial else all_cores

    def start_stopper(self, rows: int, time_limit: float | None, min_delta: float = 0) -> Stopper:
        """Return what decides, after each round, whether a fit on this many rows goes on."""
        rule = self.params_aux.get("early_stop", "adaptive")
        if isinstance(rule, str | tuple | list):
            rule = get_early_stopping_rounds(num_rows_train=rows, strategy=rule)
        if rule is None:
            patience = NoES()
        else:
            patience = SimpleES(rule) if isinstance(rule, int) else rule[0](**rule[1])
        deadline = math.inf if time_limit is None else time.monotonic() + time_limit
        stopper = Stopper(patience, deadline, self.trial.screen if self.trial else None, min_delta)
        if self.trial:
            self.stopper = stopper
        return stopper

    def stopping_loss(self, y: pd.Series, output: np.ndarray, weights: np.ndarray | None) -> float:
        """Work out a stopping metric that the library does not have."""
        return -self.score_with_y_pred_proba(y.to_numpy(), output, self.stopping_metric, weights)

    def explanation_tables(self, units: Units) -> dict[str, pd.DataFrame]:
        """Return the tables that spell out a glass-box model in the user's units, by file name."""
        return {}

    def _ag_params(self) -> set[str]:
        return super()._ag_params() | {"balance_classes", "monotone", "early_stop", "seed"}

    def _more_tags(self) -> dict[str, Any]:
        return {"can_refit_full": True}


@contextmanager
def _full_gpu_as_memory_error(gpus: float | None) -> Iterator[None]:
    """Raise the error on which a fit is tried again, with a whole GPU to itself."""
    try:
        yield
    except Exception as error:
        if gpus and is_gpu_full(error):
            raise MemoryError(str(error)) from error
        raise


def is_gpu_full(error: Exception) -> bool:
    """Whether a library says that the GPU's memory ran out. Only its words tell."""
    return bool(re.search("out of memory|not enough memory|memory ?allocation", str(error), re.I))


def choose_features(model: AbstractModel, X: pd.DataFrame, metadata: Any) -> None:
    """Do AutoGluon's `_preprocess_set_features`, whose time grows with the columns' square."""
    metadata = model._infer_feature_metadata(X=X) if metadata is None else metadata
    metadata = model._update_feature_metadata(X=X, feature_metadata=copy.deepcopy(metadata))
    valid = set(model._get_valid_features(feature_metadata=metadata))
    model.features = [name for name in model.features or X.columns if name in valid]
    constant = _constant_columns(X) if model.aux_params.drop_unique else set()
    varying = [name for name in model.features if name not in constant]
    if not varying:
        raise NoValidFeatures(f"No feature varies in the rows that {model.name} is fitted on.")
    model.feature_metadata = _only(metadata, set(model.features))
    model._features_internal = model._features_internal_to_align = varying
    model._feature_metadata = _only(metadata, set(varying))
    model._is_features_in_same_as_ex = varying == model.features


def _constant_columns(X: pd.DataFrame) -> set[str]:
    numbers = X.head(100).select_dtypes("number")
    values = numbers.to_numpy(float)
    # The first rows show that most columns vary.
    varying = set(numbers.columns[np.fmax.reduce(values) > np.fmin.reduce(values)])
    return {name for name in X if name not in varying and X[name].nunique(dropna=False) < 2}


def _only(metadata: FeatureMetadata, names: set[str]) -> FeatureMetadata:
    raw = {name: kind for name, kind in metadata.type_map_raw.items() if name in names}
    groups = metadata.type_group_map_special.items()
    return FeatureMetadata(raw, {kind: [n for n in group if n in names] for kind, group in groups})
