"""A user's own code: importing it by its path, and pickling it for where it is not installed."""

import copyreg
import difflib
import io
import os
import pkgutil
import sys
import sysconfig
import threading
from collections.abc import Iterable
from functools import cache, lru_cache, reduce
from importlib import import_module
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from ml4ray.errors import InputError, described

CachedFunction = type(cache(len))
# What a pickle would otherwise name by its module.
DEFINITIONS = (type, FunctionType, CachedFunction, ModuleType)
_REGISTRY = threading.RLock()  # cloudpickle has one list of modules for all threads
if hasattr(os, "register_at_fork"):  # a child could never take a lock that another thread held
    os.register_at_fork(
        before=_REGISTRY.acquire,
        after_in_parent=_REGISTRY.release,
        after_in_child=_REGISTRY.release,
    )


def imported(path: str, what: str) -> Any:
    """Return what `module:name` or `module.name` names, looking in the current folder too."""
    module, mark, name = path.rpartition(":" if ":" in path else ".")
    failure = f"Cannot import the {what} {path!r}"
    if not (module and name):
        raise InputError(f"{failure}: give its module too, as module:name.")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found = import_module(module)
    except Exception as error:  # a module may raise anything
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and f"{module}.".startswith(f"{missing}."):
            raise InputError(f"{failure}: {error}. {_module_advice(missing, path)}") from None
        raise InputError(f"{failure}: {described(error)}.") from None
    try:
        return reduce(getattr, name.split("."), found)
    except AttributeError:
        near = _nearest(name, dir(found))
        advice = f" Did you mean {module + mark + near!r}?" if near else ""
        raise InputError(f"{failure}: {module} has no {name!r}.{advice}") from None


def _module_advice(missing: str, path: str) -> str:
    package, _, name = missing.rpartition(".")
    folders = getattr(sys.modules[package], "__path__", []) if package else None
    near = _nearest(name, (module.name for module in pkgutil.iter_modules(folders)), bool(package))
    guess = near and path.replace(missing, missing.removesuffix(name) + near, 1)
    advice = [f"Did you mean {guess!r}?"] if guess else []
    if not package:
        advice.append(
            f"If {name}.py is yours, run this in its folder or put that folder on PYTHONPATH."
        )
    return " ".join(advice)


def _nearest(name: str, known: Iterable[str], few: bool = True) -> str | None:
    """Return the name that was probably meant. Unless `known` are few, it must be very close."""
    names = {each.casefold(): each for each in known if not each.startswith("_")}
    near = difflib.get_close_matches(name.casefold(), names, cutoff=0.65 if few else 0.8)
    near.sort(key=lambda each: sorted(each) != sorted(name.casefold()))  # swapped letters first
    return names[near[0]] if near else None


def path_of(code: Any) -> str:
    """Return the import path of a class or a function. Any other object has only its type's."""
    if isinstance(code, str):
        return code
    if hasattr(code, "__qualname__"):
        return f"{code.__module__}:{code.__qualname__}"
    return f"<{type(code).__name__} object>"


@cache
def is_own_file(file: str) -> bool:
    """Return whether a file or a folder is outside Python's library and the installed packages."""
    path = Path(file)
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    roots = Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1]
    return not installed and not any(path.is_relative_to(root) for root in roots)


def own_module(definition: Any) -> ModuleType | None:
    """Return the module of a class or a function, or a module itself, if that is the user's."""
    module = definition
    if not isinstance(definition, ModuleType):
        module = sys.modules.get(getattr(definition, "__module__", ""))
    if module is None or module.__name__ == "__main__":
        return module
    if file := vars(module).get("__file__"):
        return module if file.endswith(".py") and is_own_file(file) else None
    return module if any(map(is_own_file, vars(module).get("__path__", ()))) else None


def public_names(module: ModuleType) -> dict[str, Any]:
    """Return what a module defines, without what the import system put there."""
    return {name: value for name, value in vars(module).items() if not name.startswith("__")}


class ByValuePickler(cloudpickle.Pickler):
    """Pickles the code of all the user's modules that it meets, and only the names of others."""

    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        self._registered: list[ModuleType] = []
        self.own: list[Any] = []  # the definitions that it met in the user's modules
        self.libraries: set[str] = set()  # the top modules of the others
        super().__init__(self._buffer)

    def dumps(self, value: Any) -> bytes:
        with _REGISTRY:
            try:
                self.dump(value)
            finally:
                for module in self._registered:
                    cloudpickle.unregister_pickle_by_value(module)
        return self._buffer.getvalue()

    def reducer_override(self, obj: Any) -> Any:
        if not isinstance(obj, DEFINITIONS):
            return super().reducer_override(obj)
        if type(obj) in copyreg.dispatch_table:  # a class whose metaclass says how it pickles
            return NotImplemented
        if not (module := own_module(obj)):
            home = obj.__name__ if isinstance(obj, ModuleType) else obj.__module__
            self.libraries.add(str(home).partition(".")[0])
            return super().reducer_override(obj)
        self.own.append(obj)
        if isinstance(obj, ModuleType):
            return ModuleType, (obj.__name__,), public_names(obj)
        if isinstance(obj, CachedFunction):
            return lru_cache(**obj.cache_parameters()), (obj.__wrapped__,)
        if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self._registered.append(module)
        return super().reducer_override(obj)


def pickled_by_value(code: Any) -> bytes:
    """Pickle a function or a class, with its code unless that is an installed package's."""
    return ByValuePickler().dumps(code)
