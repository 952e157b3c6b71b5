"""Telling an outage of an object store from a lasting error, and waiting for its end."""

import logging
import random
import re
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ml4ray.errors import Cancelled, RunError

BRIEF_SECONDS = 10.0  # to wait where no work is at stake
LONG_SECONDS = 900.0
NOTICE_SECONDS = 3.0  # of errors, before the user is told
SILENCE_SECONDS = 30.0  # likewise, of a request with no answer
GRACE_SECONDS = 2.0  # for the requests under way, once the run is ending
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 3.0
POLL_SECONDS = 0.1
THREADS = 16

# Arrow gives the kind of a remote error only in its text.
_TEMPORARY = re.compile(
    r"AWS Error (NETWORK_CONNECTION|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|SLOW_DOWN|THROTTLING"
    r"|REQUEST_TIMEOUT|REQUEST_TIME_TOO_SKEWED|UNKNOWN \(HTTP status (408|429|50[0234])\))"
    r"|google::cloud::Status\((UNAVAILABLE|INTERNAL|DEADLINE_EXCEEDED|RESOURCE_EXHAUSTED)"
)


class Outage(RunError):
    """The storage cannot be used now, and may be usable later."""


def is_temporary(error: Exception) -> bool:
    """Return whether an error of Arrow's is one that the same request may not meet again."""
    return _TEMPORARY.search(str(error)) is not None


@dataclass
class Patience:
    """Repeats the calls that raise an `Outage`, until none has succeeded for `seconds`."""

    seconds: float
    cancel: threading.Event | None = None
    tell: Callable[[str], None] = logging.getLogger("ml4ray").warning
    waited: float = 0.0  # in all outages so far
    down: bool = False  # whether the latest attempt met an outage
    ending: bool = False  # the run has failed, so it waits no more than a cancelled one

    def run[T](self, calls: Sequence[Callable[[], T]], place: str, *, inline: bool) -> list[T]:
        """Return the results of the calls, which go to `place` and must be safe to repeat.

        Unless `inline`, they run in threads, as no signal is handled during a call to Arrow.
        """
        results: dict[int, T] = {}
        since, pause, told = time.monotonic(), FIRST_PAUSE, False
        while True:
            begun, done = time.monotonic(), len(results)
            try:
                if inline:
                    results = {number: call() for number, call in enumerate(calls)}
                else:
                    self._attempt(calls, results, place)
                break
            except Outage as outage:
                self.down = True
                if len(results) > done:
                    since = begun = time.monotonic()
                lasted = time.monotonic() - since
                if lasted >= self.seconds:
                    raise Outage(f"{outage} Gave up after {lasted:.0f} s.") from None
                if lasted >= NOTICE_SECONDS and not told and not self._is_over():
                    told = True
                    self.tell(f"{outage} Trying again for up to {self.seconds:.0f} s.")
            self._sleep(pause * random.SystemRandom().uniform(0.5, 1), place)
            self.waited += time.monotonic() - begun
            pause = min(2 * pause, LONGEST_PAUSE)
        self.down = False
        if told:
            self.tell(f"{place} is back after {begun - since:.0f} s.")
        return [results[number] for number in range(len(calls))]

    def _attempt(
        self, calls: Sequence[Callable[[], Any]], results: dict[int, Any], place: str
    ) -> None:
        """Make the calls that have no result yet, side by side, and start none after an error."""
        todo = iter([number for number in range(len(calls)) if number not in results])
        errors: list[BaseException] = []

        def work() -> None:
            while not errors and (number := next(todo, None)) is not None:
                try:
                    results[number] = calls[number]()
                except BaseException as error:
                    errors.append(error)

        # A ThreadPoolExecutor would keep the process from ending while a request hangs.
        count = min(THREADS, len(calls) - len(results))
        threads = [threading.Thread(target=work, daemon=True) for _ in range(count)]
        try:
            for thread in threads:
                thread.start()
            self._join(threads, results, place)
        except BaseException as interruption:
            errors.append(interruption)
            raise
        if errors:
            raise next((error for error in errors if not isinstance(error, Outage)), errors[0])

    def _join(self, threads: list[threading.Thread], results: dict[int, Any], place: str) -> None:
        heard, done, told = time.monotonic(), len(results), False
        for thread in threads:
            while thread.is_alive():
                thread.join(POLL_SECONDS)
                if len(results) > done:
                    heard, done = time.monotonic(), len(results)
                silence = time.monotonic() - heard
                if self._is_over() and silence > (0 if self.down else GRACE_SECONDS):
                    self.down = True
                    self._give_up(place)
                if silence > SILENCE_SECONDS and not told:
                    told = True
                    self.tell(f"Still waiting for {place}.")

    def _sleep(self, seconds: float, place: str) -> None:
        if not self._is_over():
            (self.cancel or threading.Event()).wait(seconds)
        if self._is_over():
            self._give_up(place)

    def _is_over(self) -> bool:
        return self.ending or (self.cancel is not None and self.cancel.is_set())

    def _give_up(self, place: str) -> None:
        raise RunError(f"{place} does not answer.") if self.ending else Cancelled
