"""Candidates: parameters that are fitted on the bag's own folds, so that their models can ship."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median
from typing import Any

from ml4ray.fits.outcomes import Candidate, Progress, StudyOutcome
from ml4ray.fits.records import FitKey, FitRequest, FitResult, Stage
from ml4ray.search.study import Scoreboard, Trial, WrapUp

CELLS_PER_THREAD = 4_000_000
MIN_CELLS_PER_THREAD = 50_000
MAX_THREADS = 8
# A quarter of a 16 GB card holds a booster's fit on a quarter of these, with room to spare.
CELLS_PER_GPU = 200_000_000
LEAST_GPU_SHARE = 0.25
THREADS_PER_GPU = 4  # which only prepare its rows; the smallest cloud nodes with one have no more
SCREENS_PER_FULL_FIT = 4  # on equal rows: a lower rate, and longer patience
REFIT_COST = 1.5  # in fits of one fold: it trains on the validation rows and the holdout too
CHANCES = (0.9, 0.3)  # that a study's best candidates will ship
ADOPTED_BYTES_PER_SECOND = 30e6
ADOPTION_SECONDS = 0.1  # of one bag, whatever its size


@dataclass(frozen=True)
class FitPlan:
    """Where one spec's candidates are fitted, and what a fit takes. Folds go by their numbers."""

    name: str
    rows: int  # that one fit trains on
    columns: int
    bag: Sequence[int] = (0,)  # the folds whose models are kept
    other_folds: Sequence[int] = ()  # which only add to a candidate's score
    threaded: bool = False
    refits: bool = False
    predictions: float = 0  # rows that each core of the head will have to predict with a member
    gpu: bool = False

    @property
    def folds(self) -> list[int]:
        return [*self.other_folds, *self.bag]

    def threads(self, rows: int) -> int:
        """Return the threads of a fit: one for a small table, doubling as it grows fourfold."""
        threads = 1
        while self.threaded and rows * self.columns > CELLS_PER_THREAD * threads**2:
            threads *= 2
        return min(threads, MAX_THREADS)

    def useful_threads(self, rows: int) -> int:
        """Return the most threads that would still shorten a fit."""
        shares = max(1, self.threaded * rows * self.columns // MIN_CELLS_PER_THREAD)
        return min(2 ** (shares.bit_length() - 1), MAX_THREADS)

    def gpus(self, rows: int) -> float:
        """Return the share of a GPU that a fit reserves, which doubles with the table."""
        share = LEAST_GPU_SHARE * self.gpu
        while 0 < share < 1 and rows * self.columns > CELLS_PER_GPU * share:
            share *= 2
        return share

    def sized(self, fit: FitRequest) -> FitRequest:
        """Give a request its threads, its share of a GPU and its work."""
        rows = fit.screen.rows if fit.screen else self.rows
        work = rows * (1 if fit.screen and fit.screen.max_rounds else SCREENS_PER_FULL_FIT)
        threads, useful = self.threads(rows), self.useful_threads(rows)
        if gpus := self.gpus(rows):
            threads = useful = min(threads, int(THREADS_PER_GPU * gpus))
        return replace(fit, threads=threads, useful_threads=useful, work=work, gpus=gpus)


class Candidates:
    """One spec's candidates. On its own, it is the study of a list of given parameters."""

    def __init__(self, plan: FitPlan, history: Iterable[FitResult]) -> None:
        self._plan = plan
        self.board = Scoreboard(plan.name, len(plan.folds), history)
        self.all: list[Trial] = []
        self.told: list[Trial] = []  # no sampler is told of them
        self._closed_early = False

    def add(self, trial: Trial) -> None:
        trial.folds = trial.folds or self._plan.folds
        self.all.append(trial)
        self.board.open(trial)

    @property
    def complete(self) -> list[Trial]:
        return [trial for trial in self.all if trial.state == "complete"]

    @property
    def kept_bytes(self) -> int:
        return sum(_total(trial, "bytes") for trial in self.all)

    @property
    def cut_short(self) -> bool:
        """Whether the clock ended a candidate, or took rounds from one."""
        statuses = {result.score.status for trial in self.all for result in trial.results}
        return self._closed_early or "short" in statuses

    @property
    def finished(self) -> bool:
        return self.board.idle

    def wanted(self) -> Iterator[FitRequest]:
        plan = self._plan
        for fit in self.board.wanted():
            siblings = _siblings(self.board.owner(fit.key), fit.key.fold)
            keep = math.inf if fit.key.fold in plan.bag else 0
            refit = REFIT_COST * plan.refits
            yield replace(plan.sized(fit), keep=keep, siblings=siblings, refit_cost=refit)

    def wants(self, key: FitKey) -> bool:
        return self.board.wants(key)

    def record(self, result: FitResult) -> None:
        self.board.record(result)

    def wrap_up(self) -> WrapUp:
        plan, head, refit, on_gpu = self._plan, 0.0, 0.0, 0.0
        begun = [t for t in self.all if t.values and t.state in ("complete", None)]
        best = sorted(begun, key=lambda trial: (trial.state is None, -trial.value))
        for trial, chance in zip(best, CHANCES, strict=False):
            loading = _total(trial, "bytes") / ADOPTED_BYTES_PER_SECOND
            so_far = loading + _total(trial, "row_seconds") * plan.predictions
            head += chance * (ADOPTION_SECONDS + so_far * len(trial.folds) / len(trial.results))
            fits = chance * REFIT_COST * plan.refits
            refit += fits * median(result.core_seconds for result in trial.results)
            # A refit takes its whole time, however small its share: more GPU does not shorten it.
            on_gpu += fits * plan.gpu * median(result.seconds for result in trial.results)
        return WrapUp(head, refit, refit_gpu_seconds=on_gpu)

    def wind_down(self, *, hurry: bool = False) -> None:
        """Do nothing, as there are no trials to end."""

    def close(self) -> None:
        self._closed_early |= not self.finished
        self.board.drop()

    def progress(self) -> Progress:
        best = max((trial.value for trial in self.complete if trial.values), default=None)
        return Progress(0, 0, best, "done" if self.finished else "confirming")

    def outcome(self) -> StudyOutcome:
        candidates = list(map(self._candidate, self.complete))
        return StudyOutcome([], stopped_by_budget=self.cut_short, candidates=candidates)

    def _candidate(self, trial: Trial) -> Candidate:
        by_fold = {result.key.fold: result.score.detail for result in trial.results}
        details = [by_fold[fold] for fold in self._plan.bag]
        # Rounded means, as in AutoGluon's own refit.
        trained = {n: round(fmean(d["trained"][n] for d in details)) for n in details[0]["trained"]}
        value = trial.value if trial.values else None
        return Candidate(trial.params, value, [detail["kept"] for detail in details], trained)


@dataclass(frozen=True)
class GivenPlan:
    """What an actor builds the study of given parameters from."""

    fits: FitPlan
    stage: Stage
    # By a digest of each, since a later command may give others and must not find these in the log.
    params: dict[int, dict[str, Any]]

    @property
    def name(self) -> str:
        return self.fits.name

    def build(self, history: Iterable[FitResult] = ()) -> Candidates:
        candidates = Candidates(self.fits, history)
        for number, params in self.params.items():
            candidates.add(Trial(number, {}, params, stage=self.stage))
        return candidates


def _siblings(trial: Trial, fold: int) -> int:
    """Return how many fits share a candidate's time with that of this fold, itself included."""
    if trial.stage == "refit":
        return 0  # with fewer rounds than were chosen for it, a refit would be worse than none
    # The defaults mostly lose their first fold, and then have no other.
    alone = trial.stage == "baseline" and trial.prune and fold == trial.folds[0]
    return 1 if alone else len(trial.folds)


def _total(trial: Trial, figure: Any) -> Any:
    return sum(result.score.detail.get(figure, 0) for result in trial.results)
