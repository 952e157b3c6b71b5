"""The classes and functions that released runs pickle under names that have since moved."""

import sys
from functools import partial
from pkgutil import resolve_name
from types import ModuleType

MOVED = {
    "ml4ray.engine.bag:HeadBag": "ml4ray.ensemble.bag:HeadBag",
    "ml4ray.engine.features:Features": "ml4ray.features.generator:Format1Features",
    "ml4ray.estimators.folds:ForwardSplit": "ml4ray.splits.splitters:ForwardSplit",
    "ml4ray.models.metrics:Portable": "ml4ray.scoring.own_metrics:Portable",
    **{
        f"ml4ray.models.metrics:{name}": f"ml4ray.scoring.metrics:{name}"
        for name in ("log_loss", "root_mean_squared_error", "gini")
    },
}


def register() -> None:
    """Put an empty module at each old path, which imports a moved name when asked for it.

    An unpickler of our own would not do, as AutoGluon calls `pickle.load` itself.
    """
    for path in {"ml4ray.engine", *(old.partition(":")[0] for old in MOVED)}:
        sys.modules[path] = module = ModuleType(path)
        vars(module).update(__getattr__=partial(_find, path), __path__=[])


def _find(path: str, name: str) -> object:
    if f"{path}:{name}" not in MOVED:
        raise AttributeError(f"module {path!r} has no attribute {name!r}")
    return resolve_name(MOVED[f"{path}:{name}"])
