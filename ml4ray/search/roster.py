"""One roster spec's study: its trials, the defaults that they must beat, and its finalists."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from statistics import fmean

from ml4ray.config.schema import Hpo
from ml4ray.search.pruning import make_pruner
from ml4ray.search.records import Fit, FitKey, Outcome, Progress, Result, TrialRecord, Winner
from ml4ray.search.sampling import OptunaStrategy
from ml4ray.search.screening import FINALISTS, ScreeningStrategy, Screens
from ml4ray.search.space import Space
from ml4ray.search.study import Scoreboard, Strategy, Study, Trial

CELLS_PER_THREAD = 4_000_000
MAX_THREADS = 8


@dataclass(frozen=True)
class RosterPlan:
    """All that decides a study's trials. Nothing here depends on the cluster."""

    space: Space
    hpo: Hpo
    folds: int = 1
    temporal: bool = False
    optimum: float | None = None
    threaded: bool = False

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

    def threads(self, rows: int) -> int:
        """Return the threads of a fit: one for a small table, doubling as it grows fourfold."""
        threads = 1
        while self.threaded and rows * self.space.facts.columns > CELLS_PER_THREAD * threads**2:
            threads *= 2
        return min(threads, MAX_THREADS)

    def build(self, history: Iterable[Result] = ()) -> "RosterStudy":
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
    """Only a full fit on every fold can win, and only by beating the defaults."""

    def __init__(self, plan: RosterPlan, history: Iterable[Result]) -> None:
        self._plan = plan
        self._screens = plan.screens
        self._board = Scoreboard(plan.name, plan.folds, history)
        self._baseline = Trial(0, {}, plan.space.defaults(), stage="baseline")
        # On a large table, one full fit could take all the time that the screens were to have.
        self._baseline_waits = bool(self._screens and self._screens.rows < plan.space.facts.rows)
        if not self._baseline_waits:
            self._board.open(self._baseline)
        self._trials = Study(
            plan.strategy(), self._board, patience=plan.hpo.patience_trials, optimum=plan.optimum
        )
        self.told = self._trials.told
        self._finalists: list[Trial] | None = None
        self._cut_short = False
        self._promote()

    @property
    def finished(self) -> bool:
        return self._trials.finished and self._board.idle

    def wanted(self) -> Iterator[Fit]:
        for fit in self._board.wanted():
            rows = fit.terms.rows if fit.terms else self._plan.space.facts.rows
            yield replace(fit, threads=self._plan.threads(rows))

    def wants(self, key: FitKey) -> bool:
        return self._board.wants(key)

    def record(self, result: Result) -> None:
        self._trials.record(result)
        self._promote()

    def closing_fits(self) -> list[float]:
        if self._screens is None or self._trials.finished or self._trials.best is None:
            return []
        fits = (FINALISTS + self._baseline_waits) * self._plan.folds
        return [self._screens.full_cost(self._trials.best)] * fits

    def wind_down(self) -> None:
        """Stop screening, so that the finalists can still be fitted in time."""
        self._trials.wind_down()
        self._promote()

    def close(self) -> None:
        self._cut_short |= not self.finished
        self.wind_down()
        self._board.drop()

    def progress(self) -> Progress:
        trials = self._trials.progress()
        if self.finished:
            return replace(trials, best=self._winner().value)
        return replace(trials, phase="confirming") if self._trials.finished else trials

    def outcome(self) -> Outcome:
        return Outcome(
            [self._record(trial) for trial in self.told],
            self._trials.stopped_early,
            self._trials.stopped_by_budget or self._cut_short,
            self._winner(),
            self._as_winner(self._baseline) if self._baseline.state == "complete" else None,
        )

    def _ranked(self) -> list[Trial]:
        complete = [trial for trial in self.told if trial.state == "complete"]
        return sorted(complete, key=lambda trial: -trial.value)

    def _promote(self) -> None:
        if self._finalists is not None or not self._trials.finished:
            return
        if self._screens is None:
            self._finalists = self._ranked()[:1]
            return
        self._finalists = []
        for screened in self._screens.finalists(self._ranked()):
            draws = self._screens.full_draws(screened)
            finalist = Trial(
                screened.number, draws, self._plan.space.replay(draws), stage="confirm"
            )
            self._finalists.append(finalist)
        late = [self._baseline] * self._baseline_waits
        for trial in (*self._finalists[:1], *late, *self._finalists[1:]):
            self._board.open(trial)

    def _winner(self) -> Winner:
        if self.told and all(trial.state == "failed" for trial in self.told):
            return Winner(self._baseline.params)
        contenders = [self._baseline, *(self._finalists or ())]
        if finished := [trial for trial in contenders if trial.state == "complete"]:
            return self._as_winner(max(finished, key=lambda trial: trial.value))
        return self._best_unfinished()

    def _best_unfinished(self) -> Winner:
        """With no full fit finished, the best that the clock cut short is all there is."""
        cut = [
            (result.score.value, result)
            for result in self._board.cut.values()
            if result.score.value is not None
            and not (self._screens and result.key.stage == "trial")
        ]
        if (
            not cut and self._cut_short and self._screens and self._finalists
        ):  # no full fit even began
            screened = next(t for t in self.told if t.number == self._finalists[0].number)
            cost = self._screens.full_cost(screened)
            return Winner(self._finalists[0].params, screened.number, screened.value, cost)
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
        """A screen is not a finished trial: unless its full fit ended, it counts as pruned."""
        record = trial.record()
        if self._screens is None:
            return record
        for finalist in self._finalists or ():
            if finalist.number == trial.number and finalist.state:
                return replace(finalist.record(), guided=trial.guided, screen_value=record.value)
        return replace(
            record,
            draws=self._screens.screen_draws(trial),
            state="failed" if record.state == "failed" else "pruned",
            screen_value=record.value,
        )
