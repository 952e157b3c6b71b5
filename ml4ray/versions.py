"""The installed versions of the packages that a fit's result, or its pickles, depend on."""

from contextlib import suppress
from functools import cache
from importlib import metadata

PACKAGES = (
    *("ml4ray", "autogluon.tabular", "optuna", "lightgbm", "xgboost-cpu", "xgboost", "catboost"),
    *("interpret-core", "imodels", "scikit-learn", "numpy", "pandas"),
)


@cache
def package_versions() -> dict[str, str]:
    found = {}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found
