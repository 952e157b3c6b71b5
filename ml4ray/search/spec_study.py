"""What both kinds of a roster spec's study share: the sampler's trials, and the candidates."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ml4ray.fits.outcomes import Progress, StudyOutcome, TrialRecord, Winner
from ml4ray.fits.records import FitKey, FitRequest, FitResult
from ml4ray.search.candidates import Candidates
from ml4ray.search.study import Scoreboard, Study, Trial, WrapUp

if TYPE_CHECKING:
    from ml4ray.search.roster_plan import RosterPlan

# Of a study's trials, and again of its candidates. Past it, no more are kept.
MAX_KEPT_BYTES = 2**29
MAX_TRIAL_BYTES = 2**24  # a larger model is not sent on the mere chance that its trial wins
REPORT_SECONDS = 0.015  # that the head takes to export and plot one trial
_ORDER = {"portfolio": 0, "confirm": 0, "trial": 1, "baseline": 2}


class SpecStudy(ABC):
    """A spec's trials and candidates. A subclass says which candidates follow from the trials."""

    def __init__(self, plan: RosterPlan, history: Sequence[FitResult]) -> None:
        self._plan = plan
        self._board = Scoreboard(plan.name, plan.folds, history)
        self._candidates = Candidates(plan.fits, history)
        patience, optimum = plan.hpo.patience_trials, plan.optimum
        self._trials = Study(plan.strategy(), self._board, patience=patience, optimum=optimum)
        self.told = self._trials.told
        self._trial_bytes = sum(result.score.detail.get("bytes", 0) for result in history)
        self._hurry = self._closed = self._cut_short = False

    @abstractmethod
    def _advance(self) -> None:
        """Add the candidates that the results so far call for."""

    @abstractmethod
    def _winners(self) -> tuple[Winner, Winner | None]:
        """Return the winner, and the defaults if they were scored."""

    def _records(self) -> list[TrialRecord]:
        return [trial.record() for trial in self.told]

    @property
    def finished(self) -> bool:
        return self._trials.finished and self._board.idle and self._candidates.finished

    def wanted(self) -> Iterator[FitRequest]:
        """Yield the candidates' fits before the trials', so that there is a good model early."""
        fits = {fit.key: fit for fit in self._candidates.wanted()}
        order = {key: _ORDER[self._candidates.board.owner(key).stage] for key in fits}
        for fit in self._board.wanted():
            if fit.key not in fits:
                fits[fit.key] = replace(self._plan.fits.sized(fit), keep=self._keep(fit))
        return iter(sorted(fits.values(), key=lambda f: (f.speculative, order.get(f.key, 1))))

    def wants(self, key: FitKey) -> bool:
        return self._board.wants(key) or self._candidates.wants(key)

    def record(self, result: FitResult) -> None:
        self._trial_bytes += result.score.detail.get("bytes", 0)
        self._trials.record(result)
        self._candidates.record(result)
        if not self._closed:
            self._advance()

    def wrap_up(self) -> WrapUp:
        models = self._candidates.wrap_up()
        reporting = REPORT_SECONDS * len(self.told)
        empty = self._trials.finished and not models.head_seconds
        return models._replace(head_seconds=models.head_seconds + reporting, empty=empty)

    def wind_down(self, *, hurry: bool = False) -> None:
        self._hurry |= hurry
        self._trials.wind_down()
        if not self._closed:
            self._advance()

    def close(self) -> None:
        self._cut_short |= not self.finished
        self.wind_down()
        self._closed = True
        self._board.drop()
        self._candidates.close()

    def progress(self) -> Progress:
        trials = self._trials.progress()
        if self.finished:
            return replace(trials, best=self._winners()[0].value)
        best = self._candidates.progress().best
        phase = "confirming" if self._trials.finished else trials.phase
        return replace(trials, best=trials.best if best is None else best, phase=phase)

    def outcome(self) -> StudyOutcome:
        kept = self._candidates.outcome()
        cut = self._cut_short or self._trials.stopped_by_budget or kept.stopped_by_budget
        winner, baseline = self._winners()
        early = self._trials.stopped_early
        return StudyOutcome(self._records(), early, cut, winner, baseline, kept.candidates)

    def _keep(self, fit: FitRequest) -> float:
        """Return how large a model a trial's fit may send back. A full fit may yet ship."""
        ships = fit.screen is None and fit.key.fold in self._plan.fits.bag
        if ships and fit.key.stage == "baseline":
            return math.inf  # if the defaults win, their candidate takes this very fit
        return MAX_TRIAL_BYTES if ships and self._trial_bytes < MAX_KEPT_BYTES else 0

    def _reusable(self, trial: Trial) -> list[int]:
        """Return the folds on which a trial's own fits can stand for those of its candidate."""
        if self._plan.screens:
            return []
        bag, results = self._plan.fits.bag, trial.results
        return [r.key.fold for r in results if "kept" in r.score.detail or r.key.fold not in bag]

    def _ranked(self) -> list[Trial]:
        complete = [trial for trial in self.told if trial.state == "complete"]
        return sorted(complete, key=lambda trial: -trial.value)

    @property
    def _all_failed(self) -> bool:
        return bool(self.told) and all(trial.state == "failed" for trial in self.told)


def as_winner(trial: Trial, value: float = math.nan) -> Winner:
    """Describe a trial or the defaults, with their own value unless given another."""
    details = (result.score.detail for result in trial.results)
    holdout = next((detail["holdout"] for detail in details if "holdout" in detail), None)
    number = None if trial.stage == "baseline" else trial.number
    return Winner(trial.params, number, trial.value if math.isnan(value) else value, holdout)
