"""The exceptions that ml4ray raises on purpose. Each carries one message fit to show a user."""

import difflib
import errno
from collections.abc import Iterable

FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class InputError(ValueError):
    """The data, the config or the output folder cannot be used."""


class RunError(RuntimeError):
    """The cluster or the storage cannot do what the run needs."""


class NoWorkers(RunError):
    """The cluster has offered no CPU for longer than the run may wait."""


class Cancelled(BaseException):
    """The run was told to stop. Like KeyboardInterrupt, it passes `except Exception`."""

    def __init__(self) -> None:
        super().__init__("Cancelled. Repeat the command to go on; a search keeps its fits.")


def unknown(what: str, name: object, known: Iterable[object]) -> InputError:
    """Build the error for a name that is not among `known`, suggesting the nearest one."""
    names = {str(option).casefold(): str(option) for option in known}
    nearest = difflib.get_close_matches(str(name).casefold(), names, n=1)
    if nearest:
        return InputError(f"Unknown {what} {name!r}. Did you mean {names[nearest[0]]!r}?")
    return InputError(f"Unknown {what} {name!r}. Choose from: {listed(names.values(), 20)}.")


def listed(names: Iterable[object], most: int = 8) -> str:
    """Quote and join names for a message, counting those past `most`."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def described(error: BaseException, most: int = 500) -> str:
    """Return another library's error as one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:most]}"
