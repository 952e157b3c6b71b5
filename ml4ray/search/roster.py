"""The accelerated study of a roster spec: a portfolio, then trials, then the best of those."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING

from ml4ray.fits.outcomes import TrialRecord, Winner
from ml4ray.fits.records import FitRequest, FitResult
from ml4ray.search.pruning import Wilcoxon
from ml4ray.search.screening import Screens
from ml4ray.search.spec_study import MAX_KEPT_BYTES, SpecStudy, as_winner
from ml4ray.search.study import Trial

if TYPE_CHECKING:
    from ml4ray.search.roster_plan import RosterPlan

WAVE = 4  # finalists that are fitted side by side, each against the best of the waves before
LEAST_GAIN = 2e-4  # of the best score, that a wave must bring for another to follow
LEAST_SLOWER = 0.7  # a finalist's rate over its portfolio fit's, above which it would add nothing


class RosterStudy(SpecStudy):
    """Only a candidate that was fitted on every fold can win, and only by beating the defaults.

    If the clock ends the trials, candidates go on being added for as long as there is time.
    """

    def __init__(self, plan: RosterPlan, history: Sequence[FitResult]) -> None:
        super().__init__(plan, history)
        self._screens, self._points = Screens(plan.space), plan.points
        self._queue: deque[Trial] | None = None  # the candidates to come, once the trials end
        self._to_beat: float | None = None  # the best score before the latest wave
        self._settled = False  # whether all that the defaults must beat has ended
        for number, draws in enumerate(self._points[: plan.portfolio]):
            candidate = self._screens.quick_candidate(number, draws)
            candidate.shared_folds = () if plan.screens else range(plan.folds)
            self._candidates.add(candidate)
        # The last fold comes first, as the report compares the defaults with the winner there.
        self._baseline = Trial(0, {}, plan.space.defaults(), stage="baseline")
        self._baseline.folds = plan.fits.folds[::-1]
        self._baseline.prune = self._defaults_lose if plan.portfolio else None
        self._candidates.add(self._baseline)
        self._advance()

    def wanted(self) -> Iterator[FitRequest]:
        # On a sample the defaults go last, as they cost as much as all of the trials.
        wait = self._plan.space.facts.sampled and not self._settled
        return (fit for fit in super().wanted() if not (wait and fit.key.stage == "baseline"))

    def _advance(self) -> None:
        rivals = self._rivals
        if not self._trials.finished:
            return
        if self._trials.stopped_by_budget and self._best(rivals) and not self._baseline.results:
            self._candidates.board.drop("baseline")  # the defaults are often the slowest fit
        if self._queue is None:
            self._queue = deque(self._finalists())
        while not self._settled and all(trial.state for trial in self._rivals):
            wave = self._next_wave(self._queue)
            self._settled = not wave
            for trial in wave:
                self._candidates.add(trial)
        if self._settled:
            self._candidates.board.reconsider()

    def _finalists(self) -> Iterator[Trial]:
        plan, ranked = self._plan, self._screens.affordable(self._ranked())
        cut = self._trials.stopped_by_budget
        # Where the first half of the time held so few trials, the second holds no slow candidate.
        slow = not cut or len(self.told) >= plan.hpo.startup_trials
        chosen = list(filter(None, map(self._slow, ranked)))[: plan.hpo.finalists] if slow else []
        yield from chosen
        if cut:
            warm = len(plan.space.spec.warm_starts)
            points = list(enumerate(self._points))
            taken = {*range(plan.portfolio), *(trial.number for trial in chosen)}
            others = dict([*points[:warm], *((t.number, t.draws) for t in ranked), *points[warm:]])
            quick = self._screens.quick_candidate
            yield from (quick(n, draws) for n, draws in others.items() if n not in taken)

    def _next_wave(self, queue: deque[Trial]) -> list[Trial]:
        best, before = self._best(self._rivals), self._to_beat
        if best and before is not None:
            stalled = best.value <= before + LEAST_GAIN * abs(before)
            full = self._candidates.kept_bytes > MAX_KEPT_BYTES
            if self._hurry or full or (stalled and not self._trials.stopped_by_budget):
                return []
        self._to_beat = best.value if best else None
        wave = [queue.popleft() for _ in range(min(len(queue), 1 if self._hurry else WAVE))]
        folds = len(self._plan.fits.folds)
        if best and folds > 1 and self._plan.pruner != "none":
            pruner = Wilcoxon(folds, self._plan.hpo.prune_threshold)
            pruner.observe(best)
            for trial in wave:
                pruner.arm(trial, 0)
        return wave

    def _slow(self, trial: Trial) -> Trial | None:
        """Return a trial's candidate at a low rate, unless the portfolio has all but the same."""
        draws = self._screens.full_draws(trial)
        if trial.number < self._plan.portfolio:
            quick = self._candidates.all[trial.number].draws.get("learning_rate", 1)
            if draws.get("learning_rate", 1) > LEAST_SLOWER * quick:
                return None
        candidate = self._screens.candidate("confirm", trial.number, draws)
        candidate.shared_folds = self._reusable(trial)
        return candidate

    @property
    def _rivals(self) -> list[Trial]:
        return [trial for trial in self._candidates.all if trial is not self._baseline]

    @staticmethod
    def _best(trials: Sequence[Trial]) -> Trial | None:
        complete = (trial for trial in trials if trial.state == "complete")
        return max(complete, key=lambda trial: trial.value, default=None)

    def _defaults_lose(self, values: Sequence[float]) -> bool | None:
        """The defaults get a further fold only while they are not behind the best candidate."""
        best = self._best(self._rivals)
        return bool(best and self._lead(values, best) < 0) if self._settled else None

    @staticmethod
    def _lead(values: Sequence[float], rival: Trial) -> float:
        """Return the defaults' mean lead over a candidate, on the folds that both have run."""
        return fmean(own - other for own, other in zip(values, rival.values[::-1], strict=False))

    def _winners(self) -> tuple[Winner, Winner | None]:
        defaults, rival = self._baseline, self._best(self._rivals)
        baseline = as_winner(defaults) if defaults.state == "complete" else None
        if rival and defaults.values and not baseline:
            baseline = as_winner(defaults, rival.value + self._lead(defaults.values, rival))
        if self._all_failed and not rival:
            return Winner(defaults.params), baseline
        if best := self._best([defaults, *self._rivals]):
            return as_winner(best), baseline
        first = self._candidates.all[0]
        return Winner(first.params if first.state is None else defaults.params), baseline

    def _records(self) -> list[TrialRecord]:
        """Return a record per trial. It is complete if one of its candidates is."""
        records = {trial.number: self._screen_record(trial) for trial in self.told}
        ended = [trial for trial in self._rivals if trial.state]
        for trial in sorted(ended, key=lambda t: (t.state == "complete", fmean(t.values or [0]))):
            own, screen = trial.record(), records.get(trial.number)
            if screen and trial.state == "pruned":
                continue
            if screen:
                own = replace(own, guided=screen.guided, screen_value=screen.screen_value)
            records[trial.number] = own
        return [records[number] for number in sorted(records)]

    def _screen_record(self, trial: Trial) -> TrialRecord:
        record = trial.record()
        state = record.state if record.state == "failed" else "pruned"
        draws = self._screens.screen_draws(trial)
        return replace(record, draws=draws, state=state, screen_value=record.value)
