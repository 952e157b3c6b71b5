"""Keeps the libraries' chatter out of the user's terminal."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_LOGGERS = ("autogluon", "interpret", "optuna")


@contextmanager
def quiet() -> Iterator[None]:
    """Silence the libraries' warnings and logs in the block. ml4ray reports what matters."""
    before = {log: (log.handlers, log.propagate) for log in map(logging.getLogger, _LOGGERS)}
    with open(os.devnull, "w", encoding="utf-8") as void, warnings.catch_warnings(action="ignore"):
        # AutoGluon resets its logger's level, and adds a stream handler unless it finds one.
        for log in before:
            log.handlers, log.propagate = [logging.StreamHandler(void)], False
        try:
            yield
        finally:
            for log, state in before.items():
                log.handlers, log.propagate = state
