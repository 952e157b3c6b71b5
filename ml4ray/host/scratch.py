"""Temporary folders that are removed even if their process was killed."""

import fcntl
import os
import secrets
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

PREFIX = "ml4ray-tmp"


class Scratch:
    """A folder that goes when it is closed, or dropped, or else when the next one is made.

    The system releases a dead process's lock, which is how an abandoned folder is known.
    """

    def __init__(self, parent: str | None = None) -> None:
        for folder in Path(parent or tempfile.gettempdir()).glob(PREFIX + "[0-9a-f]" * 8):
            with suppress(OSError):
                _remove(folder, _lock(folder))
        # It takes its name only once it is locked, or another process could sweep it.
        new = Path(tempfile.mkdtemp(prefix="", dir=parent))
        lock = _lock(new)
        self.path = new.rename(new.with_name(PREFIX + secrets.token_hex(4)))
        self.close = weakref.finalize(self, _remove, self.path, lock)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.close()


def _lock(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise
    return descriptor


def _remove(folder: Path, lock: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    os.close(lock)
