"""The class that fits for a user's own model, and that pickles with the user's code inside.

AutoGluon saves models, and their classes too, with plain `pickle`. So the class is made here, on
top of the user's, with a metaclass that tells `pickle` to save it as a call of `own_class`.
"""

import copyreg
import math
import pickle
import sys
import time
from abc import ABCMeta
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, lru_cache
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from autogluon.core.utils.exceptions import TimeLimitExceeded
from threadpoolctl import ThreadpoolController

from ml4ray.config.carried_code import CarriedCode
from ml4ray.config.specs import Spec
from ml4ray.errors import InputError, described
from ml4ray.models.estimator import Estimator
from ml4ray.models.family import Family
from ml4ray.models.interrupting import CAN_FORK, DEADLINE, ending_within, in_child
from ml4ray.models.plain import PlainFamily
from ml4ray.models.stopping import HALTED

# Of the time that AutoGluon gives a fit. One that is killed must leave some for the next model.
TIME_SHARE = 0.85


class Own(Family):
    """Keeps a user's model to its threads and its time, and saves it with its code."""

    code: ClassVar[CarriedCode]

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return pickle.loads, (self.code.dumps(self),)

    def _fit(self, **kwargs: Any) -> None:
        limit = kwargs.get("time_limit")
        seconds = math.inf if limit is None else TIME_SHARE * limit
        deadline, halted = min(DEADLINE.get(), time.monotonic() + seconds), HALTED.get()
        if self.stops_on_time or deadline == math.inf or kwargs.get("num_gpus") or not CAN_FORK:
            self._fit_here(kwargs)
            return

        def fit() -> bytes:
            self._fit_here(kwargs)
            self.trial = None  # its rows and caches stay in the parent
            return pickle.dumps(self)

        _thread_pools(len(sys.modules))  # once here, and not in every child
        fitted = in_child(fit, lambda: time.monotonic() >= deadline or halted())
        if fitted is None:
            raise TimeLimitExceeded
        self.__dict__.update(vars(pickle.loads(fitted)), trial=self.trial)

    def _fit_here(self, kwargs: dict[str, Any]) -> None:
        with self._own_threads():
            super()._fit(**(kwargs if self.threaded else {**kwargs, "num_cpus": 1}))

    def _predict_proba(self, X: pd.DataFrame, **kwargs: Any) -> np.ndarray:
        with self._own_threads():
            return super()._predict_proba(X, **kwargs)

    def _own_threads(self) -> AbstractContextManager[Any]:
        """Unless it says otherwise, a model's sums and ties may depend on its threads."""
        return nullcontext() if self.threaded else _thread_pools(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Find OpenMP's pools, whose limits hold for one thread. More `modules` may bring another."""
    return ThreadpoolController().select(user_api="openmp")


@contextmanager
def probing(spec: Spec, seconds: float) -> Iterator[None]:
    """Give the block's fit of a user's model some seconds, and make its error an InputError."""
    try:
        with ending_within(seconds):
            yield
    except Exception as error:
        if not spec.code:
            raise
        if not isinstance(error, TimeLimitExceeded):
            raise InputError(f"{spec.name} failed on a sample: {described(error)}") from None


class _SavedWithCode(ABCMeta):
    code: CarriedCode
    frame: bool


@cache
def own_class(code: CarriedCode, frame: bool) -> type[Family]:
    """Return the model class for a user's `Family` or estimator."""
    is_family = isinstance(code.value, type) and issubclass(code.value, Family)
    family = code.value if is_family else Estimator
    plain = (PlainFamily,) if family.is_plain() else ()
    namespace = {"code": code, "frame": frame, "__module__": __name__}
    made: Any = _SavedWithCode(family.__name__, (Own, family, *plain), namespace)
    return made


def _as_call(kind: _SavedWithCode) -> tuple[Any, tuple[Any, ...]]:
    return own_class, (kind.code, kind.frame)


copyreg.pickle(_SavedWithCode, _as_call)
