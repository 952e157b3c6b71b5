"""A study's trials in the shape of scikit-learn's `cv_results_`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from ml4ray.errors import InputError
from ml4ray.estimators.failures import commonest
from ml4ray.estimators.plans import EstimatorPlan
from ml4ray.fits.outcomes import StudyOutcome, TrialRecord
from ml4ray.fits.records import Detail, FitResult


def cv_results(
    plan: EstimatorPlan,
    outcome: StudyOutcome,
    results: Iterable[FitResult],
    scorers: Sequence[str],
    train: bool,
    error_score: float,
) -> dict[str, Any]:
    """Return `cv_results_`. Only a trial that finished every fold has a mean, or ranks first."""
    trials, scored = outcome.trials, (r for r in results if r.score.status == "ok")
    details = {r.key[1:]: r.score.detail for r in scored if r.study == plan.name}

    def detail(trial: TrialRecord, fold: int) -> Detail:
        return details.get((trial.number, fold), {}) if fold < len(trial.fold_values) else {}

    def score(fit: Detail, side: str, scorer: str) -> float:
        scores = fit.get("test", {}) if side == "test" else fit.get("train", {})
        return scores.get(scorer, error_score) if fit else np.nan

    grid = [[detail(trial, fold) for fold in range(plan.folds)] for trial in trials]
    params = [plan.params(trial.draws) for trial in trials]
    rounds = ("iter", "n_resources") if plan.resources else ()
    table: dict[str, Any] = {name: np.array([t.draws[name] for t in trials]) for name in rounds}
    for name in ("fit_time", "score_time"):
        times = np.ma.masked_invalid([[fit.get(name, np.nan) for fit in row] for row in grid])
        table[f"mean_{name}"] = times.mean(axis=1).filled(np.nan)
        table[f"std_{name}"] = times.std(axis=1).filled(np.nan)
    for name in sorted({name for candidate in params for name in candidate}):
        column = table[f"param_{name}"] = np.ma.masked_all(len(params), dtype=object)
        for row, candidate in enumerate(params):
            if name in candidate:
                column.data[row], np.ma.getmaskarray(column)[row] = candidate[name], False
    table |= {"params": params, "state": [trial.state for trial in trials]}
    for scorer in scorers:
        for side in ("test", "train")[: 1 + train]:
            scores = np.array([[score(fit, side, scorer) for fit in row] for row in grid])
            table |= {f"split{fold}_{side}_{scorer}": scores[:, fold] for fold in range(plan.folds)}
            table[f"mean_{side}_{scorer}"] = scores.mean(axis=1)
            table[f"std_{side}_{scorer}"] = scores.std(axis=1)
        means = np.nan_to_num(table[f"mean_test_{scorer}"], nan=-np.inf)
        table[f"rank_test_{scorer}"] = rankdata(-means, method="min").astype(np.int32)
    return table


def score_names(results: Iterable[FitResult], scorers: Sequence[str]) -> list[str]:
    """Return the scorers' names, or the keys of the dict that a single scorer returned."""
    returned = {name: None for result in results for name in result.score.detail.get("test", ())}
    return list(returned if len(scorers) == 1 and returned else scorers)


def best_index(outcome: StudyOutcome) -> int:
    """Return the best finished trial; of a halving search, in the last round that has any."""
    finished = {
        i: (t.draws["iter"] if "n_resources" in t.draws else 0, np.mean(np.array(t.fold_values)))
        for i, t in enumerate(outcome.trials)
        if t.state == "complete"
    }
    if finished:
        return max(finished, key=finished.__getitem__)
    states = Counter(trial.state for trial in outcome.trials)
    late = ", and then time ran out" if outcome.stopped_by_budget else ""
    raise InputError(
        f"No trial finished: {states['failed']} failed and {states['pruned']} were pruned{late}. "
        f"{failure_summary(outcome)}".strip()
    )


def failure_summary(outcome: StudyOutcome) -> str:
    return commonest(trial.error for trial in outcome.trials if trial.state == "failed")
