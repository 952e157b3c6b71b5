"""The process around a command: its clock, its signals, its messages and its exit status."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType

from ml4ray.errors import FULL_DISK, Cancelled, InputError, RunError
from ml4ray.host.jobs import use_all_cores
from ml4ray.report.text import printable

STARTED = time.time()
CANCEL = threading.Event()
_received: list[int] = []


def run(app: Callable[[], None]) -> None:
    """Run a command. A signal cancels it, and an error raised on purpose is one line."""
    use_all_cores()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the locale cannot spell
    gc.set_threshold(100_000)  # or a fifth of the imports' time goes on collections
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _cancel)
    try:
        _call(app)
    except (InputError, RunError, Cancelled) as error:
        print(printable(f"ml4ray: {error}"), file=sys.stderr)
        sys.exit(128 + _received[0] if _received else 2 if isinstance(error, InputError) else 1)
    except OSError as error:
        if error.errno not in FULL_DISK:
            raise
        place = error.filename or "a temporary file"
        sys.exit(printable(f"ml4ray: Cannot write {place}: {os.strerror(error.errno)}."))
    finally:
        # Otherwise Python would end by walking all that the libraries define, for over a second.
        atexit.register(gc.freeze)


def _call(app: Callable[[], None]) -> None:
    try:
        app()
    except SystemError as error:
        # An exception that a signal raises inside Ray's native code comes out wrapped in this.
        if isinstance(error.__cause__, Cancelled):
            raise error.__cause__ from None
        raise


def _cancel(number: int, frame: FrameType | None) -> None:
    _received.append(number)
    if len(_received) > 1 and number == signal.SIGINT:
        os._exit(128 + number)
    # A library may swallow the exception, so the run also looks at the event.
    if not CANCEL.is_set():
        CANCEL.set()
        raise Cancelled
