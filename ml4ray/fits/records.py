"""What a study asks of a fit, and what the fit returns."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypedDict

from ml4ray.fits.limits import FitLimits, Screen

# stopped: ended as hopeless, with a score that still ranks it.
# short: given fewer rounds than it wanted, so that its candidate's other folds end in time too.
# pruned: ended by a pruner during the fit, which ends its trial.
# cut: ended by the clock or a cancel, so it says nothing about the parameters.
Status = Literal["ok", "stopped", "short", "pruned", "failed", "cut"]
# trial: drawn by the sampler. baseline: the library's defaults.
# portfolio: a trial's draws on the bag's folds, at a quick rate. confirm: the same at a low rate.
# given: parameters that no study chose. refit: a member of the shipped model, on all rows.
Stage = Literal["trial", "baseline", "portfolio", "confirm", "given", "refit"]


class FitKey(NamedTuple):
    """Names a fit within its study."""

    stage: Stage
    trial: int
    fold: int


@dataclass(frozen=True)
class FitRequest:
    """One model to train and score."""

    study: str
    key: FitKey
    draws: dict[str, Any]  # the sampler's raw values
    params: dict[str, Any]  # the hyperparameters that follow from them
    limits: FitLimits = None
    threads: int = 1
    useful_threads: int = 1  # if there are cores to spare; the result is the same
    work: float = 1  # roughly, against the search's other fits
    speculative: bool = False  # pruning may yet discard it
    keep: float = 0  # its model comes back, if that has no more bytes than this
    siblings: int = 0  # the fits of its candidate, itself included, which must all end in time
    refit_cost: float = 0  # of its candidate's refit, in fits like this one
    seconds: float = math.inf  # after which it stops itself
    share: float = 1  # of the time that is left when it starts, after which it does so too
    gpus: float = 0  # the share of one GPU that it reserves: a power of two, up to 1

    @property
    def screen(self) -> Screen | None:
        return self.limits if isinstance(self.limits, Screen) else None


class Detail(TypedDict, total=False):
    """What a fit reports beside its score. The log keeps it as JSON."""

    # Of a roster fit:
    rounds: int  # up to the best one
    loss: float  # the stopping loss there
    holdout: list[float | None]  # the score on rows that no trial saw, then on each block of them
    no_gpu: str  # why it trained on CPUs, though it had reserved a GPU
    # Of one whose model is kept:
    kept: str  # the name under which it is stored
    bytes: int
    layout: str  # see `FoldFitter.layout`
    time_limit: float | None  # of the run, if that took rounds from the fit
    row_seconds: float  # of a prediction
    trained: dict[str, int]  # what a refit takes over, such as the number of rounds
    # Of a SearchCV fit:
    test: dict[str, float]  # by scorer
    train: dict[str, float]
    curve: list[tuple[int, float]]  # the score after each step that was looked at
    fit_time: float
    score_time: float
    threshold: float
    unconverged: bool
    error: str  # of a fit or a scorer that `error_score` stood in for
    fatal: tuple[bytes, str]  # a pickled error that ends the search, and its traceback


@dataclass(frozen=True)
class Score:
    """What a worker makes of a fit. A higher value is better."""

    status: Status
    value: float | None = None
    detail: Detail = field(default_factory=Detail)
    error: str | None = None
    model: bytes | None = field(default=None, repr=False)  # a packed `KeptFit`, until it is stored


@dataclass(frozen=True)
class FitResult:
    """What a fit returns: its score, and where and when it ran. It is one record of the log."""

    study: str
    key: FitKey
    draws: dict[str, Any]
    score: Score
    started: float = 0
    seconds: float = 0
    threads: int = 1
    node: str = ""
    gpus: float = 0

    @property
    def core_seconds(self) -> float:
        return self.seconds * self.threads

    @property
    def gpu_seconds(self) -> float:
        return self.seconds * self.gpus

    def without_model(self) -> FitResult:
        return replace(self, score=replace(self.score, model=None)) if self.score.model else self

    def to_dict(self) -> dict[str, Any]:
        rest = {k: v for k, v in vars(self).items() if k not in ("key", "score")}
        score = {k: v for k, v in vars(self.score).items() if k != "model"}
        return {**self.key._asdict(), **rest, **score}

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> FitResult:
        key = FitKey(record["stage"], record["trial"], record["fold"])
        score = Score(record["status"], record["value"], record["detail"], record["error"])
        timing = {name: record[name] for name in ("started", "seconds", "threads", "node")}
        return cls(
            record["study"], key, record["draws"], score, **timing, gpus=record.get("gpus", 0)
        )
