"""The installed versions of the packages that a fit's result, or its pickles, depend on."""

import platform
import sys
from collections.abc import Collection, Container, Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata

PACKAGES = (
    *("ml4ray", "autogluon.tabular", "optuna", "lightgbm", "xgboost-cpu", "xgboost", "catboost"),
    *("interpret-core", "imodels", "scikit-learn", "numpy", "pandas"),
)
# The libraries that can change a trial's draws or its score: each one's module, and how many
# parts of its version matter. The last three change their fits from one patch to the next.
_SCORING = {
    "optuna": ("optuna", 2),
    "scikit-learn": ("sklearn", 2),
    "autogluon.tabular": ("autogluon.tabular", 2),
    "lightgbm": ("lightgbm", 2),
    "xgboost": ("xgboost", 2),
    "catboost": ("catboost", 3),
    "interpret-core": ("interpret", 3),
    "imodels": ("imodels", 3),
}


@cache
def package_versions() -> dict[str, str]:
    return versions_of(PACKAGES)


def versions_of(packages: Iterable[str]) -> dict[str, str]:
    """Return the versions of those of `packages` that are installed."""
    found = {}
    for package in packages:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def distributions_of(modules: Iterable[str]) -> tuple[str, ...]:
    """Name the installed packages that provide these top modules, ml4ray and AutoGluon aside."""
    known = {module: name for name, (module, _) in _SCORING.items()}
    found = set()
    for module in set(modules) - sys.stdlib_module_names - {"ml4ray", "autogluon", "cloudpickle"}:
        if module in known or versions_of([module]):
            found.add(known.get(module, module))
        else:
            found.update(_providers().get(module, ()))
    return tuple(sorted(found))


@cache
def _providers() -> Mapping[str, list[str]]:
    """Return each top module's packages. This is slow, as it reads every package's file list."""
    return metadata.packages_distributions()


def recorded_versions() -> dict[str, str]:
    """Return the versions that a run records: those above, and what else its pickles need."""
    others = {package: metadata.version(package) for package in ("ray", "scipy", "cloudpickle")}
    return {"python": platform.python_version(), **others, **package_versions()}


def by_library(versions: Mapping[str, str]) -> dict[str, str]:
    """Return versions by library, so that xgboost-cpu counts as xgboost."""
    return {package.removesuffix("-cpu"): version for package, version in versions.items()}


def scoring_versions(libraries: Collection[str]) -> dict[str, str]:
    """Return these libraries' versions, each cut to the parts that can change a score."""
    installed = versions_of(set(libraries) - _SCORING.keys()) | by_library(package_versions())
    parts = {name: count for name, (_, count) in _SCORING.items()}
    return {
        name: ".".join(installed[name].split(".")[: parts.get(name, 2)])
        for name in sorted(libraries)
        if name in installed
    }


def scoring_libraries(modules: Container[str | None] = sys.modules) -> frozenset[str]:
    """Return the scoring libraries of these modules: by default, of all that are imported."""
    return frozenset(name for name, (module, _) in _SCORING.items() if module in modules)
