"""When a booster stops adding rounds."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Literal

from autogluon.core.utils.early_stopping import AbstractES, AdaptiveES

from ml4ray.fits.limits import Screen

Ending = Literal["converged", "hopeless", "clock"]
FIRST_VERDICT_ROUND = 24
# Asked after every round, so that a cancelled run does not wait for its fits to converge.
HALTED: ContextVar[Callable[[], bool]] = ContextVar("halted", default=lambda: False)


@contextmanager
def halting_after(seconds: float) -> Iterator[None]:
    """Stop this block's fits from adding rounds, `seconds` after the first fit's first round."""
    outer, deadline = HALTED.get(), cache(lambda: time.monotonic() + seconds)
    token = HALTED.set(lambda: outer() or time.monotonic() > deadline())
    try:
        yield
    finally:
        HALTED.reset(token)


class Stopper:
    """AutoGluon's patience, a deadline, and for a screen the limits on hopeless fits."""

    def __init__(
        self, patience: AbstractES, deadline: float, screen: Screen | None, min_delta: float = 0
    ) -> None:
        self._patience = AdaptiveES(adaptive_rate=0.2, adaptive_offset=15) if screen else patience
        self._deadline = deadline
        self._halted = HALTED.get()
        self._screen = screen
        self._min_delta = min_delta
        self._best_so_far: list[float] = []
        self.loss = math.inf
        self.rounds = 0  # up to and including the best one
        self.ending: Ending = "converged"
        self.ended = False

    @property
    def seen(self) -> int:
        """The rounds that it has been told of."""
        return len(self._best_so_far)

    def stop_after(self, loss: float | None) -> bool:
        """Take a round's validation loss, or None if nothing validates, and say whether to stop."""
        return self.stop_after_all([loss])

    def stop_after_all(self, losses: Iterable[float | None]) -> bool:
        """Take the losses of several rounds. They are trained, so the clock discards none."""
        self.ended = any(map(self._has_ended, losses))
        if not self.ended and (time.monotonic() >= self._deadline or self._halted()):
            self.ended, self.ending = True, "clock"
        return self.ended

    def affords(self, rounds: int, seconds_each: float, least: int) -> int:
        """Return how many of these further rounds there is time for. Below `least`, time is up."""
        affordable = (self._deadline - time.monotonic()) / seconds_each
        if affordable < min(least, rounds):
            self.ended, self.ending = True, "clock"
            return 0
        return int(min(rounds, affordable))

    def _has_ended(self, loss: float | None) -> bool:
        done = self.seen + 1
        improved = loss is None or done == 1 or loss < self.loss - self._min_delta
        if improved:
            self.rounds, self.loss = done, math.inf if loss is None else loss
        self._best_so_far.append(self.loss)
        if self._patience.update(cur_round=done - 1, is_best=improved):
            return True
        if self._screen and self._is_hopeless(self._screen, done):
            self.ending = "hopeless"
        return self.ending == "hopeless"

    def _is_hopeless(self, screen: Screen, done: int) -> bool:
        if screen.max_rounds is not None and done >= screen.max_rounds:
            return True
        if screen.loss_to_beat is None or done < FIRST_VERDICT_ROUND:
            return False
        # Learning curves flatten: all later rounds seldom gain more than the last half did.
        recent_gain = self._best_so_far[done // 2 - 1] - self.loss
        return self.loss - recent_gain > screen.loss_to_beat
