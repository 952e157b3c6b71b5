"""What each further core-minute of the search bought."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from ml4ray.fits.outcomes import StudyOutcome
from ml4ray.fits.records import FitResult

SHARES = (1 / 8, 1 / 4, 1 / 2, 1)  # of the search's core-minutes
APART = 1.4  # a share this close to the first candidate's would repeat it


@dataclass(frozen=True)
class Step:
    """The best candidate's validation score, once so much had been spent. Higher is better."""

    core_minutes: float
    score: float


def best_so_far(outcomes: Iterable[StudyOutcome], results: Iterable[FitResult]) -> list[Step]:
    """Return a step for each candidate that beat those before it, and one for the search's end."""
    fits = [result for result in results if result.key.stage != "refit"]
    fits.sort(key=lambda result: result.started + result.seconds)
    totals = list(accumulate(result.core_seconds / 60 for result in fits))
    spent = {fit.score.detail.get("kept"): total for fit, total in zip(fits, totals, strict=True)}
    candidates = sorted(
        (max(spent[name] for name in candidate.kept), candidate.value)
        for outcome in outcomes
        for candidate in outcome.candidates
        if candidate.value is not None and spent.keys() >= set(candidate.kept)
    )
    steps: list[Step] = []
    for core_minutes, score in candidates:
        if not steps or score > steps[-1].score:
            steps.append(Step(core_minutes, score))
    return steps and [*steps, Step(totals[-1], steps[-1].score)]


def doublings(steps: Sequence[Step]) -> list[tuple[Step, float | None]]:
    """Return the first candidate and each later doubling, with its gain for each core-minute."""
    marks = [steps[0]]
    for spent in (share * steps[-1].core_minutes for share in SHARES):
        if spent > steps[0].core_minutes * (1 if spent == steps[-1].core_minutes else APART):
            marks.append(Step(spent, max(s.score for s in steps if s.core_minutes <= spent)))
    rates = [(b.score - a.score) / (b.core_minutes - a.core_minutes) for a, b in pairwise(marks)]
    return list(zip(marks, [None, *rates], strict=True))
