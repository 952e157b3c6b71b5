"""A study as a pure function of its strategy and its results, in whatever order they arrive."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple, Protocol

from ml4ray.errors import RunError
from ml4ray.fits.limits import FitLimits
from ml4ray.fits.outcomes import Progress, State, StudyOutcome, TrialRecord
from ml4ray.fits.records import FitKey, FitRequest, FitResult, Stage


@dataclass
class Trial:
    """What a strategy proposes, and then what became of it."""

    number: int
    draws: dict[str, Any]
    params: dict[str, Any]
    guided: bool = False
    stage: Stage = "trial"
    limits: Sequence[FitLimits] = ()  # per fold
    folds: Sequence[int] = ()  # the study's, unless given
    shared_folds: Collection[int] = ()  # where the sampler's trial of this number is the same fit
    # Given the first folds' scores, says whether to skip the rest. None waits for other trials.
    prune: Callable[[Sequence[float]], bool | None] | None = None
    sure_folds: int = 1  # the folds that always run before pruning
    results: list[FitResult] = field(default_factory=list)  # in fold order, up to the verdict
    state: State | None = None

    def key(self, fold: int) -> FitKey:
        return FitKey("trial" if fold in self.shared_folds else self.stage, self.number, fold)

    @property
    def values(self) -> list[float]:
        return [r.score.value for r in self.results if r.score.value is not None]

    @property
    def value(self) -> float:
        return fmean(self.values)

    def record(self) -> TrialRecord:
        assert self.state
        return TrialRecord(
            self.number,
            self.draws,
            self.state,
            self.value if self.values and self.state != "failed" else None,
            [result.score.value for result in self.results],
            min(result.started for result in self.results),
            sum(result.seconds for result in self.results),
            self.guided,
            error=self.results[-1].score.error,
        )


class Strategy(Protocol):
    """Proposes trials and learns from them."""

    @property
    def total(self) -> int: ...

    def ask(self, number: int, told: int) -> Trial | None:
        """Return trial `number`, or None if it must wait for more tells or there is no more."""

    def tell(self, trial: Trial) -> None: ...


class WrapUp(NamedTuple):
    """The time that a study's models will take after its last fit, if they ship."""

    head_seconds: float = 0
    refit_core_seconds: float = 0
    empty: bool = False  # whether its trials have ended, and no candidate has given a fit
    refit_gpu_seconds: float = 0


class StudyProtocol(Protocol):
    """What scheduling needs of a study."""

    told: list[Trial]

    @property
    def finished(self) -> bool: ...
    def wanted(self) -> Iterator[FitRequest]: ...
    def wants(self, key: FitKey) -> bool: ...
    def record(self, result: FitResult) -> None: ...
    def wrap_up(self) -> WrapUp: ...
    # No more trials. In a `hurry`, no more fits than it takes to name a winner either.
    def wind_down(self, *, hurry: bool = False) -> None: ...
    def close(self) -> None: ...  # no more fits
    def progress(self) -> Progress: ...
    def outcome(self) -> StudyOutcome: ...


class StudyFactory(Protocol):
    """Builds a study inside its actor, from the results of any earlier attempt. It is pickled."""

    @property
    def name(self) -> str: ...
    def build(self, history: Iterable[FitResult]) -> StudyProtocol: ...


class Scoreboard:
    """Open trials and their results. Folds count in order; those past a verdict are discarded."""

    def __init__(self, study: str, folds: int, history: Iterable[FitResult] = ()) -> None:
        self._study = study
        self._folds = folds
        self._open: dict[tuple[str, int], Trial] = {}
        self._waiting: dict[tuple[str, int], Trial] = {}  # the open ones that wait for rivals
        self._owners: dict[FitKey, Trial] = {}  # of the open trials' fits
        self._results: dict[FitKey, FitResult] = {}
        self.cut: dict[FitKey, FitResult] = {}
        for result in history:
            self.record(result)

    def open(self, trial: Trial) -> None:
        trial.folds = trial.folds or range(self._folds)
        self._open[trial.stage, trial.number] = trial
        self._owners |= dict.fromkeys(map(trial.key, trial.folds), trial)
        self._review(trial)

    def drop(self, stage: Stage | None = None) -> None:
        """Give up on the open trials of one stage, or of all."""
        self._open = {key: t for key, t in self._open.items() if stage not in (None, t.stage)}
        self._owners = {key: t for key, t in self._owners.items() if stage not in (None, t.stage)}
        self._waiting = {key: t for key, t in self._waiting.items() if key in self._open}

    @property
    def idle(self) -> bool:
        return not self._open

    def record(self, result: FitResult) -> None:
        if result.score.status == "cut":
            self.cut[result.key] = result
            return
        self._results.setdefault(result.key, result)
        if trial := self._owners.get(result.key):
            self._review(trial)

    def reconsider(self) -> None:
        """Ask the waiting trials' pruners again."""
        for trial in list(self._waiting.values()):
            self._judge(trial)

    def stop_waiting(self) -> None:
        """Count the folds that are in, although rivals that could have pruned them are not."""
        for trial in list(self._waiting.values()):
            trial.prune = None
            self._judge(trial)

    def wants(self, key: FitKey) -> bool:
        return key in self._owners and key not in self._results

    def owner(self, key: FitKey) -> Trial:
        return self._owners[key]

    def wanted(self) -> Iterator[FitRequest]:
        """Yield the missing fits, oldest trial first, and last those that pruning may discard."""
        for sure in (True, False):
            for name, trial in self._open.items():
                places = range(len(trial.folds))
                due = len(trial.results) + (name not in self._waiting)
                edge = max(trial.sure_folds, due) if trial.prune else len(places)
                for place in places[:edge] if sure else places[edge:]:
                    key = trial.key(trial.folds[place])
                    if key not in self._results:
                        limits = trial.limits[place] if trial.limits else None
                        fit = self._study, key, trial.draws, trial.params, limits
                        yield FitRequest(*fit, speculative=not sure)

    def _review(self, trial: Trial) -> None:
        for each in (trial, *self._waiting.values()):
            if each.state is None:
                self._judge(each)

    def _judge(self, trial: Trial) -> None:
        name = trial.stage, trial.number
        self._waiting.pop(name, None)
        while trial.state is None:
            due = len(trial.results) >= trial.sure_folds
            hopeless = trial.prune(trial.values) if trial.prune and due else False
            if hopeless is None:
                self._waiting[name] = trial
                return
            if hopeless:
                trial.state = "pruned"
            elif not self._take_next_fold(trial):
                return
        del self._open[name]
        for fold in trial.folds:
            del self._owners[trial.key(fold)]

    def _take_next_fold(self, trial: Trial) -> bool:
        fold = trial.folds[len(trial.results)]
        result = self._results.get(trial.key(fold))
        if result is None:
            return False
        if result.draws != trial.draws:
            raise RunError(
                f"Trial {trial.number} of {self._study} now draws other values than the log "
                "holds, so the search cannot be continued. Choose another folder."
            )
        trial.results.append(result)
        if result.score.status in ("failed", "pruned"):
            trial.state = "failed" if result.score.status == "failed" else "pruned"
        elif len(trial.results) == len(trial.folds):
            trial.state = "complete"
        return True


class Study:
    """Asks a strategy for trials, and tells it their results strictly in trial order.

    >>> while not study.finished:
    ...     study.record(run(next(study.wanted())))

    Building it with the results of an earlier attempt, in `board`, replays that attempt.
    """

    def __init__(
        self,
        strategy: Strategy,
        board: Scoreboard,
        *,
        patience: int | None = None,
        optimum: float | None = None,
    ) -> None:
        self._strategy = strategy
        self._board = board
        self._patience = patience
        self._optimum = optimum
        self._asked: list[Trial] = []
        self._since_best = 0
        self.told: list[Trial] = []
        self.best: Trial | None = None
        self.stopped_early: str | None = None
        self.stopped_by_budget = False
        self.finished = False
        self._advance()

    def wanted(self) -> Iterator[FitRequest]:
        return self._board.wanted()

    def wants(self, key: FitKey) -> bool:
        return self._board.wants(key)

    def record(self, result: FitResult) -> None:
        self._board.record(result)
        self._advance()

    def wrap_up(self) -> WrapUp:
        return WrapUp()

    def wind_down(self, *, hurry: bool = False) -> None:
        """End on the clock. Trials that finished behind an open one count too."""
        if not self.finished:
            self._board.stop_waiting()
            self.told += [trial for trial in self._asked[len(self.told) :] if trial.state]
            self.stopped_by_budget = True
            self._finish()

    close = wind_down

    def progress(self) -> Progress:
        done, best = len(self.told), self.best.value if self.best else None
        return Progress(done, self._strategy.total, best, "done" if self.finished else "searching")

    def outcome(self) -> StudyOutcome:
        trials = [trial.record() for trial in self.told]
        return StudyOutcome(trials, self.stopped_early, self.stopped_by_budget)

    def _advance(self) -> None:
        # One tell at a time, with every ask that it allows in between: what a trial knows when
        # it is asked then depends on its number alone.
        while not self.finished:
            while trial := self._strategy.ask(len(self._asked), len(self.told)):
                self._asked.append(trial)
                self._board.open(trial)
            if len(self.told) == len(self._asked):
                self._finish()
            elif (due := self._asked[len(self.told)]).state:
                self._tell(due)
            else:
                return

    def _tell(self, trial: Trial) -> None:
        self.told.append(trial)
        self._strategy.tell(trial)
        if trial.state != "complete":
            return
        self._since_best += 1
        if self.best is None or trial.value > self.best.value:
            self.best, self._since_best = trial, 0
        if self._optimum is not None and trial.value >= self._optimum * (1 - 1e-12):
            self.stopped_early = "optimum"
        elif self._since_best == self._patience and len(self.told) < self._strategy.total:
            self.stopped_early = "patience"
        if self.stopped_early:
            self._finish()

    def _finish(self) -> None:
        self.finished = True
        self._board.drop("trial")
