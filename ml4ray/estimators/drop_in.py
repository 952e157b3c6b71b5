"""The searches that take the place of scikit-learn's and Optuna's, under the same names."""

from ml4ray.estimators.optuna_search import OptunaSearchCV
from ml4ray.estimators.sklearn_searches import (
    GridSearchCV,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
    RandomizedSearchCV,
)

__all__ = [
    "GridSearchCV",
    "HalvingGridSearchCV",
    "HalvingRandomSearchCV",
    "OptunaSearchCV",
    "RandomizedSearchCV",
]
