"""Tune tabular models on Ray and get an AutoGluon predictor."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ml4ray import _moved

if TYPE_CHECKING:
    from ml4ray.config import Ml4Config
    from ml4ray.errors import Cancelled, InputError, RunError
    from ml4ray.estimators.drop_in import (
        GridSearchCV,
        HalvingGridSearchCV,
        HalvingRandomSearchCV,
        OptunaSearchCV,
        RandomizedSearchCV,
    )
    from ml4ray.estimators.search_cv import SearchCV
    from ml4ray.models.family import Family
    from ml4ray.pipeline import decide, fit_pipeline, refit
    from ml4ray.serving.evaluation import evaluate
    from ml4ray.serving.run import Run, load

__all__ = [
    "Cancelled",
    "Family",
    "GridSearchCV",
    "HalvingGridSearchCV",
    "HalvingRandomSearchCV",
    "InputError",
    "Ml4Config",
    "OptunaSearchCV",
    "RandomizedSearchCV",
    "Run",
    "RunError",
    "SearchCV",
    "decide",
    "evaluate",
    "fit_pipeline",
    "load",
    "refit",
]

# Imported on first use: `ml4ray --help` and every Ray actor import this package.
_HOMES = {
    "Cancelled": "errors",
    "Family": "models.family",
    "GridSearchCV": "estimators.drop_in",
    "HalvingGridSearchCV": "estimators.drop_in",
    "HalvingRandomSearchCV": "estimators.drop_in",
    "InputError": "errors",
    "Ml4Config": "config",
    "OptunaSearchCV": "estimators.drop_in",
    "RandomizedSearchCV": "estimators.drop_in",
    "Run": "serving.run",
    "RunError": "errors",
    "SearchCV": "estimators.search_cv",
    "decide": "pipeline",
    "evaluate": "serving.evaluation",
    "fit_pipeline": "pipeline",
    "load": "serving.run",
    "refit": "pipeline",
}


_moved.register()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ml4ray' has no attribute {name!r}")
    return getattr(import_module(f"ml4ray.{_HOMES[name]}"), name)
