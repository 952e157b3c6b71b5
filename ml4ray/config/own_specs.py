"""What a spec learns from a user's own estimator or `Family`, and the names that it may have."""

import re
from collections.abc import Collection, Mapping
from pkgutil import resolve_name
from typing import Any

from ml4ray.config.carried_code import CarriedCode
from ml4ray.errors import InputError, described
from ml4ray.host.own_code import imported, path_of

ESTIMATOR_MODEL = "ml4ray.models.estimator:Estimator"
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,39}")
# AutoGluon builds its models' names from the first three. Windows has no files of the others.
_RESERVED = re.compile(
    r"WeightedEnsemble.*|.*_(BAG|FULL).*|.*_L\d+|(?i:con|prn|aux|nul|(com|lpt)\d)"
)


def check_name(name: str, taken: Collection[str]) -> None:
    """Refuse a name or a title that is unsafe as a file name, or that another model may get."""
    for other in taken:
        # A spec's further candidates are numbered, and some file systems ignore case.
        pattern = re.escape(other).replace(":", "[:_]") + r"(_\d+)?"
        if re.fullmatch(pattern, name, re.IGNORECASE):
            raise InputError(
                f"Your model's name {name!r} clashes with the models of {other!r}. Choose another."
            )
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name a model, as it names files too. Use a letter, then up to 39 "
            "letters, digits, '_' and '-'."
        )
    if _RESERVED.fullmatch(name):
        raise InputError(f"AutoGluon or Windows reserves names like {name!r}. Choose another.")


def examined(
    name: str, key: str, source: Any, given: Mapping[str, Any]
) -> tuple[CarriedCode, dict]:
    """Import a spec's `estimator` or `model`. Return its code, and the fields that follow from it.

    `given` has the fields that the spec sets itself.
    """
    found = imported(source, f"{key} of {name},") if isinstance(source, str) else source
    what = f"The {key} of {name}, {path_of(source)},"
    is_family = isinstance(found, type) and issubclass(found, resolve_name("ml4ray:Family"))
    if key == "model" and not is_family:
        raise InputError(
            f"{what} is no subclass of ml4ray.Family. A scikit-learn estimator goes under "
            "`estimator`."
        )
    if key == "estimator" and is_family:
        raise InputError(f"{what} is a Family, so it goes under `model`.")
    fields = _of_family(found, what) if is_family else _of_estimator(found, what, given)
    return CarriedCode.of(found, what), fields


def _of_family(family: Any, what: str) -> dict[str, Any]:
    if fault := family.fault():
        raise InputError(f"{what} {fault}.")
    tasks = [family.tasks] if isinstance(family.tasks, str) else list(family.tasks)
    return {"tasks": tasks, "weights": family.takes_weights(), "frame": family.frame}


def _of_estimator(source: Any, what: str, given: Mapping[str, Any]) -> dict[str, Any]:
    from ml4ray.config import own_estimator  # scikit-learn is a slow import

    asked = given.get("tasks", ["binary", "multiclass", "regression"])
    if "quantile" in asked:
        raise InputError(f"{what} cannot fit quantiles. Remove 'quantile' from its tasks.")
    suited = {}
    for task in asked:
        try:
            estimator = own_estimator.new_estimator(source, task)
        except Exception as error:
            raise InputError(
                f"{what} could not be made for a {task} problem ({described(error, 200)}). Name a "
                "class or a function that needs no argument but `task`."
            ) from None
        if not all(hasattr(estimator, needed) for needed in ("predict", "__sklearn_tags__")):
            raise InputError(
                f"{what} gives a {type(estimator).__name__}, which is no scikit-learn classifier "
                "or regressor. Derive it from ClassifierMixin or RegressorMixin, and BaseEstimator."
            )
        if own_estimator.suits(estimator, task):
            suited[task] = estimator
        elif "tasks" in given:
            raise InputError(f"{what} cannot fit a {task} problem. Remove that from its tasks.")
    if not suited:
        raise InputError(
            f"{what} is neither a classifier nor a regressor. Put ClassifierMixin or "
            "RegressorMixin before BaseEstimator among its bases."
        )
    return {
        "tasks": list(suited),
        "weights": all(map(own_estimator.takes_weights, suited.values())),
        "raw_label": "regression" in suited and own_estimator.needs_raw_label(suited["regression"]),
    }
