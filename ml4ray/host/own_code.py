"""A user's own code: importing it by its path, and pickling it for where it is not installed."""

import inspect
import os
import sys
import sysconfig
from importlib import import_module
from typing import Any

import cloudpickle

from ml4ray.errors import InputError


def imported(path: str, what: str) -> Any:
    """Return what `module:name` or `module.name` names, looking in the current folder too."""
    module, _, name = path.rpartition(":" if ":" in path else ".")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import the {what} {path!r}: {error}.") from None


def pickled_by_value(code: Any) -> bytes:
    """Pickle a function or a class, with its code unless that is an installed package's."""
    module = inspect.getmodule(code)
    installed = (sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"))
    own = module and not (getattr(module, "__file__", None) or "").startswith(installed)
    if own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(code)
    finally:
        if own:
            cloudpickle.unregister_pickle_by_value(module)
