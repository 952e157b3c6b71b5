"""The names and aliases of each library's hyperparameters, read from the library itself.

A library is imported only when it has a name to check.
"""

import difflib
import inspect
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any

from ml4ray.errors import InputError, unknown

Names = dict[str, str]  # from each spelling of a parameter to its main name
BOOSTERS = {"lightgbm": "LightGBM", "xgboost": "XGBoost", "catboost": "CatBoost"}
# XGBoost lists these among its parameters, without saying which main name each stands for.
_XGBOOST_ALIASES = {
    "learning_rate": "eta",
    "min_split_loss": "gamma",
    "reg_lambda": "lambda",
    "reg_alpha": "alpha",
    "n_jobs": "nthread",
    "random_state": "seed",
}
_XGBOOST_OBJECTIVES = (
    "binary:logistic reg:squarederror reg:pseudohubererror reg:quantileerror reg:tweedie "
    "survival:aft rank:ndcg"
)


@dataclass(frozen=True)
class Library:
    """The parameters that one model takes."""

    title: str
    names: Names
    defaults: Collection[str] = ()  # set under these spellings, whatever the user gives
    overridden: Mapping[str, str] = field(default_factory=dict)  # main name -> why it has no effect

    def check(self, name: str, others: Collection[str], where: str) -> None:
        """Refuse `name` if it would be ignored in a fit that also sets `others`."""
        if name not in self.names:
            raise self._unknown(name, others, where)
        if reason := self.overridden.get(self.names[name]):
            raise InputError(f"{name!r} in {where} would be ignored: {reason}.")
        if (taken := self._spelling_in_use(name, others)) != name:
            raise InputError(
                f"{name!r} in {where} is {self.title}'s other name for {taken!r}, which is set "
                f"already, so one of them would be ignored. Use {taken!r} alone."
            )

    def _spelling_in_use(self, name: str, others: Collection[str]) -> str:
        same = (n for n in (*others, *self.defaults) if self.names.get(n) == self.names[name])
        return next((other for other in same if other != name), name)

    def _unknown(self, name: str, others: Collection[str], where: str) -> InputError:
        what = f"parameter of {self.title} in {where}:"
        meant = [other for other in _synonyms(name) if other in self.names]
        if not (meant := meant or difflib.get_close_matches(name, self.names, n=1)):
            return unknown(what, name, sorted(set(self.names.values())))
        right = self._spelling_in_use(meant[0], others)
        return InputError(f"Unknown {what} {name!r}. Did you mean {right!r}?")


def library_of(estimator: Any) -> str | None:
    """Name the boosting library that a scikit-learn estimator belongs to, if any."""
    modules = (kind.__module__.partition(".")[0] for kind in type(estimator).__mro__)
    return next((module for module in modules if module in BOOSTERS), None)


def unaliased(*names: str) -> Names:
    """Return names that each stand for themselves."""
    return {name: name for name in names}


def arguments_of(module: str, *classes: str) -> Names:
    """Return the arguments that any of a module's `classes` is made with."""
    kinds = (getattr(import_module(module), name) for name in classes)
    return unaliased(*(name for kind in kinds for name in inspect.signature(kind).parameters))


@cache
def lightgbm_names() -> Names:
    """Return the names that LightGBM trains with."""
    from lightgbm.basic import _ConfigAliases

    groups = _ConfigAliases._get_all_param_aliases()
    return {name: main for main, group in groups.items() for name in group}


@cache
def _booster_names(booster: str) -> Names:
    """Read the names from the configurations of untrained models."""
    import xgboost

    names: Names = {}

    def collect(block: dict[str, Any]) -> dict[str, Any]:
        for key, inner in block.items():
            if key.endswith("_param"):
                names.update(unaliased(*inner))
        return block

    for objective in _XGBOOST_OBJECTIVES.split():
        params = {"booster": booster, "objective": objective, "num_feature": 1}
        with xgboost.config_context(verbosity=0):
            model = xgboost.Booster(params | {"quantile_alpha": 0.5, "validate_parameters": False})
            json.loads(model.save_config(), object_hook=collect)
    aliases = {alias: main for alias, main in _XGBOOST_ALIASES.items() if main in names}
    return names | aliases | unaliased("eval_metric", "verbosity")


def xgboost_names(boosters: Collection[Any]) -> Names:
    """Return the names that XGBoost trains with, which differ between its `boosters`."""
    named = [b for b in ("gbtree", "dart", "gblinear") if b in boosters] or ["gbtree"]
    return {name: main for booster in named for name, main in _booster_names(booster).items()}


@cache
def catboost_names(*classes: str) -> Names:
    """Return the names that any of CatBoost's `classes` takes."""
    from catboost.core import _process_synonyms_groups

    names = {}
    for name in arguments_of("catboost", *classes):
        _process_synonyms_groups(renamed := {name: True})
        names[name] = next(iter(renamed))
    return names | {"objective": "loss_function"}


def _synonyms(name: str) -> list[str]:
    """Return what other libraries call a parameter.

    LightGBM's aliases include most of XGBoost's and scikit-learn's names.
    """
    found = [name]
    for names in (catboost_names("CatBoostClassifier"), lightgbm_names()):
        mains = {names[known] for known in found if known in names}
        found += [other for other, main in names.items() if main in mains]
    return found
