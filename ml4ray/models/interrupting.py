"""Ending a fit on the head that cannot end itself. On a worker, Ray kills such a fit."""

import math
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from threading import Thread
from typing import NoReturn

from ml4ray.errors import described

POLL_SECONDS = 0.05
CAN_FORK = sys.platform == "linux"  # macOS's system libraries crash after a fork
# A `time.monotonic()` for fits that AutoGluon gives no limit of their own.
DEADLINE: ContextVar[float] = ContextVar("deadline", default=math.inf)


@contextmanager
def ending_within(seconds: float) -> Iterator[None]:
    """Kill any fit of a user's own model in this block, `seconds` from now."""
    token = DEADLINE.set(min(DEADLINE.get(), time.monotonic() + seconds))
    try:
        yield
    finally:
        DEADLINE.reset(token)


def in_child(work: Callable[[], bytes], give_up: Callable[[], bool]) -> bytes | None:
    """Return what `work` gives in a copy of this process, or kill that once `give_up` says so.

    A fork starts in milliseconds with the rows in place, where a new process would take seconds.
    """
    receiver, sender = Pipe(duplex=False)
    parent = os.getpid()
    with receiver:
        with sender:
            if not (child := os.fork()):
                _serve(work, sender, parent)
        try:
            while not receiver.poll(POLL_SECONDS):
                if give_up():
                    return None
            error = pickle.loads(receiver.recv_bytes())
            if error is None:
                return receiver.recv_bytes()
        except EOFError:
            error = RuntimeError("The fit crashed its process, or ran out of memory.")
        finally:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    raise error


def _serve(work: Callable[[], bytes], sender: Connection, parent: int) -> NoReturn:
    def answer() -> None:
        try:
            result = work()
        except Exception as error:
            sender.send_bytes(_pickled(error))
        else:
            sender.send_bytes(pickle.dumps(None))
            sender.send_bytes(result)

    try:
        # OpenMP would wait for ever for the pool that the forking thread had. A new one has none.
        thread = Thread(target=copy_context().run, args=(answer,))
        thread.start()
        while thread.is_alive() and os.getppid() == parent:
            thread.join(POLL_SECONDS)
    finally:
        os._exit(0)


def _pickled(error: Exception) -> bytes:
    try:
        pickle.loads(pickled := pickle.dumps(error))
    except Exception:
        return pickle.dumps(RuntimeError(described(error)))
    return pickled
