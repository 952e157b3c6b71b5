"""Keeps the libraries' chatter out of the user's terminal."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_LOGGERS = ("autogluon", "interpret", "optuna")


@contextmanager
def quiet() -> Iterator[None]:
    """What matters among their warnings and logs, ml4ray finds out and reports itself."""
    levels = {logger: logger.level for logger in map(logging.getLogger, _LOGGERS)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
