"""What a study reports: its trials, its progress, its candidates and its winner."""

from dataclasses import dataclass, field
from typing import Any, Literal

State = Literal["complete", "pruned", "failed"]  # of a trial


@dataclass(frozen=True)
class TrialRecord:
    """A trial that has ended."""

    number: int
    draws: dict[str, Any]
    state: State
    value: float | None
    fold_values: list[float | None]
    started: float
    seconds: float
    guided: bool = False  # drawn by a sampler that had finished its start-up
    screen_value: float | None = None
    error: str | None = None


@dataclass(frozen=True)
class Progress:
    """How far a study has come."""

    done: int
    total: int
    best: float | None
    phase: Literal["searching", "confirming", "done"]


@dataclass(frozen=True)
class Winner:
    """The parameters to ship, or the defaults that they are measured against."""

    params: dict[str, Any]
    trial: int | None = None  # None for the defaults
    value: float | None = None
    holdout: list[float | None] | None = None  # see `Detail.holdout`


@dataclass(frozen=True)
class Candidate:
    """Parameters with a kept model for each of the bag's folds."""

    params: dict[str, Any]
    value: float | None  # the mean of its folds' scores
    kept: list[str]  # the models' stored names, in the order of the folds
    trained: dict[str, int]  # the mean of their `Detail.trained`


@dataclass(frozen=True)
class StudyOutcome:
    """How a study ended."""

    trials: list[TrialRecord]
    stopped_early: str | None = None  # "patience" or "optimum"
    stopped_by_budget: bool = False
    winner: Winner | None = None
    baseline: Winner | None = None
    candidates: list[Candidate] = field(default_factory=list)

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> StudyOutcome:
        winners = {k: record[k] and Winner(**record[k]) for k in ("winner", "baseline")}
        trials = [TrialRecord(**trial) for trial in record["trials"]]
        candidates = [Candidate(**candidate) for candidate in record["candidates"]]
        return cls(**{**record, **winners, "trials": trials, "candidates": candidates})
