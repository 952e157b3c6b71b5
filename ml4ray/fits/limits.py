"""The limits under which a fit may run, in place of training in full.

All count work, never seconds, so that a fit scores the same on any machine.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Screen:
    """Makes a roster trial cheap: a sample of the rows, few rounds, and an early verdict."""

    rows: int  # training rows to sample
    max_rounds: int | None = None
    loss_to_beat: float | None = None  # the best trial's stopping loss on the same fold


@dataclass(frozen=True)
class Resources:
    """What a round of a halving search gives a candidate: rows, or a parameter's value."""

    amount: int


@dataclass(frozen=True)
class Thresholds:
    """The score that an estimator must reach after some steps of training, or be pruned."""

    by_step: Mapping[int, float]


@dataclass(frozen=True)
class NestedCut:
    """Makes an outer fold choose its decision threshold on the folds of its inner study."""

    inner_study: str


FitLimits = Screen | Resources | Thresholds | NestedCut | None
