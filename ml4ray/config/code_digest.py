"""A digest of a user's code, and of the values that it reads, that is the same in any process.

Comments, line numbers, the folder that the code is in, and whatever else its file defines do not
count. A pickle would not do: it holds all of those but the last, and random names for classes.
"""

import copyreg
import dis
import hashlib
import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ml4ray.host.own_code import DEFINITIONS, CachedFunction, own_module, path_of, public_names

_PLAIN = (type(None), bool, int, float, complex, str, bytes, type(...))
_PLACES = (PurePath, logging.Logger)  # these say where code runs, not what it does
_METHODS = (FunctionType, classmethod, staticmethod)


def code_digest(value: Any) -> str:
    return _Digests().of(value)[:16]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """Yield a function's code, and that of the functions and classes inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


class _Digests:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[Any, str]] = {}  # each value is held, so its id stays its own

    def of(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return _hashed(value if isinstance(value, bytes) else ascii(value).encode())
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"  # for a value that refers back to this one
            parts = [self.of(part) for part in self._parts(value)]
            parts = sorted(parts) if isinstance(value, set | frozenset) else parts
            self._seen[id(value)] = value, _hashed(" ".join(parts).encode())
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        if isinstance(value, DEFINITIONS):
            return _definition(value)
        if isinstance(value, CodeType):
            names = value.co_names, value.co_varnames
            return [value.co_code, value.co_exceptiontable, value.co_consts, *names]
        if isinstance(value, Mapping):
            return list(value.items())
        if isinstance(value, list | tuple | set | frozenset):
            return list(value)
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, classmethod | staticmethod):
            return [value.__func__]
        return [type(value), *(() if isinstance(value, _PLACES) else _state(value))]


def _definition(value: Any) -> list[Any]:
    if not own_module(value):
        return [value.__name__ if isinstance(value, ModuleType) else path_of(value)]
    if isinstance(value, ModuleType):
        return [public_names(value)]
    if isinstance(value, CachedFunction):
        return [value.__wrapped__]
    if isinstance(value, type):
        # Python adds other dunders, some of them only once the class has been used.
        members = {
            name: member
            for name, member in sorted(vars(value).items())
            if not name.startswith(("__annotat", "_abc_"))
            and (isinstance(member, _METHODS) or not name.startswith("__"))
        }
        return [value.__bases__, members]
    steps = (step for code in nested_code(value.__code__) for step in dis.get_instructions(code))
    used = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    read = [value.__globals__.get(name) for name in sorted(used) if not name.startswith("__")]
    cells = []
    for cell in value.__closure__ or ():
        with suppress(ValueError):  # an empty one
            cells.append(cell.cell_contents)
    return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, read]


def _state(value: Any) -> list[Any]:
    """Return what a pickle would hold of an object, if it has one."""
    with suppress(Exception):
        reducer = copyreg.dispatch_table.get(type(value))
        reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]
    return list(getattr(value, "__dict__", {}).items())


def _hashed(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
