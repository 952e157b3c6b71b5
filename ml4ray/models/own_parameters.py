"""Refusing a parameter that a user's own model does not have, or a value that it cannot take."""

from collections.abc import Collection
from typing import Any

from ml4ray.config.own_estimator import new_estimator
from ml4ray.config.specs import Parameter, Spec
from ml4ray.errors import InputError, unknown
from ml4ray.models.estimator import THREAD_PARAMETER


def check_own_parameter(
    spec: Spec, name: str, parameter: Parameter, tasks: Collection[str]
) -> None:
    """Raise an `InputError` unless the model takes the parameter in one of `tasks`.

    A `Family` that lists no `defaults` is trusted.
    """
    assert spec.code
    where = f"the space of {spec.name}"
    if not spec.estimator:
        if (known := spec.code.value.defaults) and name not in known:
            raise unknown(f"parameter of {spec.model} in {where}:", name, known)
        return
    if name.rpartition("__")[2] == THREAD_PARAMETER:
        raise InputError(f"{name!r} in {where} would be ignored: each fit gets one thread.")
    errors = []
    for task in tasks:
        try:
            _check(new_estimator(spec.code.value, task), name, parameter, where)
        except InputError as error:
            errors.append(error)
        else:
            return
    raise errors[0]


def _check(estimator: Any, name: str, parameter: Parameter, where: str) -> None:
    known = estimator.get_params()
    if name not in known:
        what = f"parameter of {type(estimator).__name__} in {where}:"
        if in_steps := [full for full in known if full.endswith(f"__{name}")]:
            raise InputError(f"Unknown {what} {name!r}. Did you mean {in_steps[-1]!r}?")
        raise unknown(what, name, known)
    step, _, own_name = name.rpartition("__")
    owner = known[step] if step else estimator
    # Only scikit-learn's own estimators list the values that they take, and it does so privately.
    if constraints := getattr(owner, "_parameter_constraints", {}).get(own_name):
        from sklearn.utils._param_validation import validate_parameter_constraints

        for value in () if parameter.derive else parameter.domain or [parameter.value]:
            try:
                rules = {own_name: constraints}
                validate_parameter_constraints(rules, {own_name: value}, type(owner).__name__)
            except ValueError as error:
                raise InputError(f"In {where}: {error}") from None
