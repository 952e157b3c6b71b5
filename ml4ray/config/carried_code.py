"""A user's model code as a value, which goes to the workers and into every saved model."""

import dis
import operator
import pickle
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from types import CodeType, FunctionType
from typing import Any, Self

from ml4ray.config.code_digest import code_digest, nested_code
from ml4ray.errors import InputError, described
from ml4ray.host.own_code import ByValuePickler, is_own_file
from ml4ray.host.versions import distributions_of

# By pickle, the object and its definitions. The process that pickled them keeps the originals:
# unpickling there would overwrite the methods and the attributes of the user's live classes.
_LOADED: dict[bytes, tuple[Any, list[Any]]] = {}
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


@dataclass(frozen=True)
class CarriedCode:
    """A class, a function or an estimator, with all that it uses from the user's own modules.

    Nothing is unpickled until `value` is read, so a study's actor imports none of its libraries.
    """

    pickled: bytes
    digest: str  # the same in any process, unlike the pickle
    libraries: tuple[str, ...]  # the installed packages that it uses
    python: str | None  # the version that its bytecode is for, if it has any

    @classmethod
    def of(cls, value: Any, what: str) -> Self:
        """Pickle `value`. Raises InputError, calling it `what`, if it could not run elsewhere."""
        pickler = ByValuePickler()
        try:
            pickled = pickler.dumps((value, pickler.own))
        except Exception as error:
            raise InputError(
                f"{what} cannot be sent to workers or saved ({described(error, 200)}). "
                "Create open files, locks and connections inside the functions that use them."
            ) from None
        functions = (each for each in pickler.own if isinstance(each, FunctionType))
        late = {name for each in functions for name in _late_imports(each.__code__, what)}
        _LOADED[pickled] = value, pickler.own
        libraries = distributions_of(pickler.libraries | late)
        return cls(pickled, code_digest(value), libraries, _PYTHON if pickler.own else None)

    @property
    def value(self) -> Any:
        return self._loaded()[0]

    def __getitem__(self, number: int) -> Any:
        """Return one of the user's classes, functions and modules."""
        return self._loaded()[1][number]

    def dumps(self, holder: Any) -> bytes:
        """Pickle an object that holds the code's classes or functions, for any process to load."""
        return _HolderPickler(self, self._loaded()[1], holder).dumps(holder)

    def _loaded(self) -> tuple[Any, list[Any]]:
        if self.python not in (None, _PYTHON):  # other bytecode could crash the interpreter
            raise InputError(
                f"This model holds your own code, compiled for Python {self.python}, and this is "
                f"Python {_PYTHON}. Use that version, or fit it again."
            )
        if self.pickled not in _LOADED:
            _LOADED.setdefault(self.pickled, pickle.loads(self.pickled))
        return _LOADED[self.pickled]


class _HolderPickler(ByValuePickler):
    """Refers to the carried definitions by number, so that each is unpickled once a process."""

    def __init__(self, code: CarriedCode, definitions: list[Any], holder: Any) -> None:
        super().__init__()
        self._code, self._holder = code, holder
        self._numbers = {id(each): number for number, each in enumerate(definitions)}

    def reducer_override(self, obj: Any) -> Any:
        if obj is self._holder:  # whose own `__reduce_ex__` may be what called `dumps`
            return object.__reduce_ex__(obj, pickle.DEFAULT_PROTOCOL)
        if id(obj) in self._numbers:
            return operator.getitem, (self._code, self._numbers[id(obj)])
        return super().reducer_override(obj)


def _late_imports(function: CodeType, what: str) -> Iterator[str]:
    """Yield the top modules that a function imports as it runs. The user's own are refused."""
    for code in nested_code(function):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for at, step in enumerate(steps):
            if step.opname != "IMPORT_NAME":
                continue
            name, is_relative = step.argval.partition(".")[0], steps[at - 2].argval
            if is_relative or _is_own(name):
                raise InputError(
                    f"{what} imports your module {step.argval or '.'!r} inside "
                    f"{code.co_qualname}, so it would not be saved with the model. "
                    "Move that import to the top of the file."
                )
            yield name


def _is_own(module: str) -> bool:
    found = None if module == "__main__" else find_spec(module)
    if found is None:
        return False
    places = [found.origin] if found.has_location else found.submodule_search_locations
    return any(is_own_file(str(place)) for place in places or ())
