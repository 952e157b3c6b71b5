"""One roster spec's study: its trials, the defaults that they must beat, and its finalist."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from statistics import fmean

from ml4ray.config.schema import Hpo
from ml4ray.fits.outcomes import Progress, State, StudyOutcome, TrialRecord, Winner
from ml4ray.fits.records import FitKey, FitRequest, FitResult
from ml4ray.search.pruning import make_pruner
from ml4ray.search.sampling import OptunaStrategy
from ml4ray.search.screening import SCREENS_PER_FULL_FIT, ScreeningStrategy, Screens
from ml4ray.search.space import Space
from ml4ray.search.study import Scoreboard, Strategy, Study, Trial

CELLS_PER_THREAD = 4_000_000
MIN_CELLS_PER_THREAD = 50_000
MAX_THREADS = 8
AMPLE_SECONDS_PER_CELL = 4e-4  # a few times what CatBoost's defaults, the slowest, may take


@dataclass(frozen=True)
class RosterPlan:
    """What an actor builds a spec's study from. Nothing in it depends on the cluster."""

    space: Space
    hpo: Hpo
    folds: int = 1
    temporal: bool = False
    optimum: float | None = None
    threaded: bool = False
    recheck_count: int = 0  # numbered after the study's own
    seconds: float = math.inf  # that the search has; it only orders the fits

    @property
    def name(self) -> str:
        return self.space.spec.name

    @property
    def trials(self) -> int:
        return self.space.spec.trials(self.hpo.num_trials)

    @property
    def screens(self) -> Screens | None:
        screens = Screens(self.space)
        return screens if self.hpo.accelerate and screens.worthwhile else None

    @property
    def recheck_folds(self) -> range:
        """The folds on which the best screens are compared again, before one is fitted in full."""
        if self.screens is None or self.space.spec.screening is None:
            return range(0)
        if self.screens.sampled:
            return range(self.folds)
        return range(self.folds, self.folds + self.recheck_count)

    def threads(self, rows: int) -> int:
        """Return the threads of a fit: one for a small table, doubling as it grows fourfold."""
        threads = 1
        while self.threaded and rows * self.space.facts.columns > CELLS_PER_THREAD * threads**2:
            threads *= 2
        return min(threads, MAX_THREADS)

    def useful_threads(self, rows: int) -> int:
        """Return the most threads that would still shorten a fit."""
        shares = max(1, self.threaded * rows * self.space.facts.columns // MIN_CELLS_PER_THREAD)
        return min(2 ** (shares.bit_length() - 1), MAX_THREADS)

    def build(self, history: Iterable[FitResult] = ()) -> "RosterStudy":
        return RosterStudy(self, history)

    def strategy(self) -> Strategy:
        hpo, screens = self.hpo, self.screens
        space = screens.cheap_space if screens else self.space
        pruner = "none" if self.temporal else hpo.pruner
        strategy = OptunaStrategy(
            space.suggest,
            total=self.trials,
            seed=space.facts.seed,
            width=hpo.parallel_trials,
            sampler=hpo.sampler,
            startup=hpo.startup_trials,
            points=space.starting_points(hpo.startup_trials) if hpo.accelerate else (),
            pruner=make_pruner(pruner, self.folds, hpo.prune_threshold),
        )
        return ScreeningStrategy(strategy, screens, self.folds) if screens else strategy


class RosterStudy:
    """One spec's study. Only a full fit on every fold can win, by beating the defaults."""

    def __init__(self, plan: RosterPlan, history: Iterable[FitResult]) -> None:
        self._plan = plan
        self._screens = plan.screens
        self._board = Scoreboard(plan.name, plan.folds, history)
        self._baseline = Trial(0, {}, plan.space.defaults(), stage="baseline")
        # The defaults are often the longest fit, so they go first, unless they could take all the
        # time that the screens were to have.
        self._baseline_waits = True
        cells = plan.space.facts.rows * plan.space.facts.columns
        ample = plan.seconds > AMPLE_SECONDS_PER_CELL * cells
        if ample or not (self._screens and self._screens.sampled):
            self._open_baseline()
        patience, optimum = plan.hpo.patience_trials, plan.optimum
        self._trials = Study(plan.strategy(), self._board, patience=patience, optimum=optimum)
        self.told = self._trials.told
        self.staged = self._screens is not None
        self._rechecks: list[tuple[Trial, Trial]] | None = None  # each after its screen
        self._promoted = False
        self._screened: Trial | None = None  # the trial that became the finalist
        self._finalist: Trial | None = None
        self._cut_short = False
        self._promote()

    @property
    def finished(self) -> bool:
        return self._trials.finished and self._board.idle

    def wanted(self) -> Iterator[FitRequest]:
        for fit in self._board.wanted():
            plan = self._plan
            rows = fit.screen.rows if fit.screen else plan.space.facts.rows
            cheap = fit.screen and plan.space.spec.screening
            threads, useful = plan.threads(rows), plan.useful_threads(rows)
            work = rows * (1 if cheap else SCREENS_PER_FULL_FIT)
            yield replace(fit, threads=threads, useful_threads=useful, work=work)

    def wants(self, key: FitKey) -> bool:
        return self._board.wants(key)

    def record(self, result: FitResult) -> None:
        self._trials.record(result)
        self._promote()

    def closing_fits(self) -> list[float]:
        if self._screens is None or self._promoted or self._trials.best is None:
            return []
        fits = (1 + self._baseline_waits) * self._plan.folds
        return [self._screens.full_cost(self._trials.best)] * fits

    def wind_down(self) -> None:
        """Stop screening, so that the finalist can still be fitted in time."""
        self._cut_short |= not self._promoted
        self._trials.wind_down()
        self._promote(hurry=True)

    def close(self) -> None:
        self._cut_short |= not self.finished
        self.wind_down()
        self._board.drop()

    def progress(self) -> Progress:
        trials = self._trials.progress()
        if self.finished:
            return replace(trials, best=self._winner().value)
        return replace(trials, phase="confirming") if self._trials.finished else trials

    def outcome(self) -> StudyOutcome:
        trials, defaults = list(map(self._record, self.told)), self._baseline
        baseline = self._as_winner(defaults) if defaults.state == "complete" else None
        ending = self._trials.stopped_early, self._cut_short
        return StudyOutcome(trials, *ending, self._winner(), baseline)

    def _ranked(self) -> list[Trial]:
        complete = [trial for trial in self.told if trial.state == "complete"]
        return sorted(complete, key=lambda trial: -trial.value)

    def _promote(self, *, hurry: bool = False) -> None:
        if self._promoted or not self._trials.finished:
            return
        if self._screens is None:
            self._finalist, self._promoted = next(iter(self._ranked()), None), True
            return
        if not hurry:
            self._open_baseline()
        ranked = self._rechecked(self._screens, hurry)
        if ranked is None:
            return
        self._promoted = True
        if ranked:
            self._screened = best = ranked[0]
            draws = self._screens.full_draws(best)
            params = self._plan.space.replay(draws)
            self._finalist = Trial(best.number, draws, params, stage="confirm")
            self._board.open(self._finalist)
        self._open_baseline()

    def _open_baseline(self) -> None:
        if self._baseline_waits:
            self._baseline_waits = False
            self._board.open(self._baseline)

    def _rechecked(self, screens: Screens, hurry: bool) -> list[Trial] | None:
        """Return the best screens in their final order, or None while they are being rechecked."""
        if self._rechecks is None:
            shortlist, folds = screens.shortlist(self._ranked()), self._plan.recheck_folds
            if len(shortlist) < 2 or not folds:
                return shortlist
            self._rechecks = [(screen, screens.recheck(screen, folds)) for screen in shortlist]
            for _, recheck in self._rechecks:
                self._board.open(recheck)
        pairs = self._rechecks
        if all(recheck.state for _, recheck in pairs):
            pairs = sorted(pairs, key=lambda pair: -screens.rechecked_value(*pair))
        elif hurry:
            self._board.drop("recheck")
        else:
            return None
        return [screen for screen, _ in pairs]

    def _winner(self) -> Winner:
        if self.told and all(trial.state == "failed" for trial in self.told):
            return Winner(self._baseline.params)
        contenders = [self._baseline, self._finalist or self._baseline]
        if finished := [trial for trial in contenders if trial.state == "complete"]:
            return self._as_winner(max(finished, key=lambda trial: trial.value))
        return self._best_unfinished()

    def _best_unfinished(self) -> Winner:
        """Return the best fit that the clock cut short, for a study with no finished full fit."""
        cut = [
            (result.score.value, result)
            for result in self._board.cut.values()
            if result.score.value is not None
            and not (self._screens and result.key.stage in ("trial", "recheck"))
        ]
        screened, finalist = self._screened, self._finalist
        if not cut and self._cut_short and self._screens and screened and finalist:
            # No full fit even began.
            cost = self._screens.full_cost(screened)
            return Winner(finalist.params, screened.number, screened.value, cost)
        if not cut:
            return Winner(self._baseline.params)
        value, best = max(cut, key=lambda pair: pair[0])
        if best.key.stage == "baseline":
            return Winner(self._baseline.params, None, value, best.core_seconds)
        return Winner(self._plan.space.replay(best.draws), best.key.trial, value, best.core_seconds)

    def _as_winner(self, trial: Trial) -> Winner:
        default = trial is self._baseline
        return Winner(
            trial.params if default else self._plan.space.replay(trial.draws),
            None if default else trial.number,
            trial.value,
            fmean(result.core_seconds for result in trial.results),
            trial.results[-1].score.detail.get("holdout"),
        )

    def _record(self, trial: Trial) -> TrialRecord:
        """Return a trial's record. A screen counts as pruned, unless its full fit ended."""
        record = trial.record()
        if self._screens is None:
            return record
        if trial is self._screened and self._finalist and self._finalist.state:
            return replace(self._finalist.record(), guided=trial.guided, screen_value=record.value)
        state: State = "failed" if record.state == "failed" else "pruned"
        draws = self._screens.screen_draws(trial)
        return replace(record, draws=draws, state=state, screen_value=record.value)
