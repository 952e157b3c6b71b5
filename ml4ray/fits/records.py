"""What a study asks of a fit, and what the fit returns."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypedDict

from ml4ray.fits.limits import FitLimits, Screen

# stopped: ended as hopeless, with a score that still ranks it.
# pruned: ended by a pruner during the fit, which ends its trial.
# cut: ended by the clock or a cancel, so it says nothing about the parameters.
Status = Literal["ok", "stopped", "pruned", "failed", "cut"]
# trial: drawn by the sampler. recheck: a good screen, repeated on more rows.
# confirm: the finalist, fitted in full. baseline: the library's defaults.
Stage = Literal["trial", "recheck", "confirm", "baseline"]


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

    @property
    def screen(self) -> Screen | None:
        return self.limits if isinstance(self.limits, Screen) else None


class Detail(TypedDict, total=False):
    """What a fit reports beside its score. The log keeps it as JSON."""

    # Of a roster fit:
    rounds: int  # up to the best one
    loss: float  # the stopping loss there
    holdout: list[float | None]  # the score on a sample of the holdout, then on each block of it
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

    @property
    def core_seconds(self) -> float:
        return self.seconds * self.threads

    def to_dict(self) -> dict[str, Any]:
        rest = {k: v for k, v in vars(self).items() if k not in ("key", "score")}
        return {**self.key._asdict(), **rest, **vars(self.score)}

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "FitResult":
        key = FitKey(record["stage"], record["trial"], record["fold"])
        score = Score(record["status"], record["value"], record["detail"], record["error"])
        timing = (record[name] for name in ("started", "seconds", "threads", "node"))
        return cls(record["study"], key, record["draws"], score, *timing)
