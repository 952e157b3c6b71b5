"""Taking turns at what threads cannot share: loading a model, and calling one through AutoGluon.

AutoGluon and users' own models promise nothing about threads, and `quiet` changes the whole
process's loggers.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, wraps
from typing import Any

from ml4ray.host.quiet import quiet

_TURN = threading.RLock()


@contextmanager
def in_turn() -> Iterator[None]:
    """Run a block quietly, while no other thread runs such a block."""
    with _TURN, quiet():
        yield


def loaded_once[T](load: Callable[[Any], T]) -> cached_property[T]:
    """As `cached_property`, but threads that ask at the same moment get one and the same value."""

    @wraps(load)
    def first(owner: Any) -> T:
        with _TURN:
            if load.__name__ not in vars(owner):
                vars(owner)[load.__name__] = load(owner)
            return vars(owner)[load.__name__]

    return cached_property(first)
