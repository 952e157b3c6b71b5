"""The terms on which a cheap, screening fit runs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Screen:
    """All terms count work, never seconds, so a screen scores the same on any machine."""

    rows: int  # training rows to sample
    max_rounds: int | None = None
    loss_to_beat: float | None = None  # the best trial's stopping loss on the same fold
