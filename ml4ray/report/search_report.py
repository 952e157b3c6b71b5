"""What was searched, and what was not: the `search` block of ensemble_composition.json."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from statistics import stdev
from typing import Any

from ml4ray.config.schema import Hpo
from ml4ray.config.specs import Spec
from ml4ray.errors import listed
from ml4ray.fits.outcomes import StudyOutcome, Winner
from ml4ray.fits.records import FitResult
from ml4ray.runs.fingerprint import digest
from ml4ray.scheduling.allocator import donations

T_95 = 2.26  # Student's t for the holdout's ten blocks


def search_report(
    specs: Iterable[Spec],
    hpo: Hpo,
    outcomes: Mapping[str, StudyOutcome],
    results: Iterable[FitResult],
) -> dict[str, Any]:
    """Describe each spec's study, and the core-seconds that it used, donated and received."""
    used = dict.fromkeys(outcomes, 0.0)
    for result in results:
        if result.study in used and result.key.stage != "refit":
            used[result.study] += result.core_seconds
    shares, families = donations(used), []
    for spec in specs if hpo.provider == "ml4_optuna" else ():
        donated, received = shares.get(spec.name, (0, 0))
        family = _family(spec, hpo.num_trials, outcomes.get(spec.name))
        family |= {"seconds_donated": donated, "seconds_received": received}
        families.append(family | {"core_seconds": used.get(spec.name, 0)})
    return {"provider": hpo.provider, "families": families}


def _family(spec: Spec, trials: int, searched: StudyOutcome | None) -> dict[str, Any]:
    outcome = searched or StudyOutcome([])
    states = Counter(trial.state for trial in outcome.trials)
    winner = outcome.winner or Winner({})
    return {
        "spec": spec.name,
        "has_space": spec.has_space,
        "trials_requested": spec.trials(trials) if spec.has_space else 0,
        "trials_completed": states["complete"],
        "trials_pruned": states["pruned"],
        "trials_failed": states["failed"],
        "trials_screened": sum(trial.screen_value is not None for trial in outcome.trials),
        "trials_guided": sum(trial.guided for trial in outcome.trials),
        "candidates": len(outcome.candidates),
        "best_value": winner.value,
        "best_trial": winner.trial,
        "best_params_digest": None if winner.value is None else digest(winner.params),
        "default_value": outcome.baseline and outcome.baseline.value,
        "holdout_gain": _gain(winner, outcome.baseline),
        "stopped_early": outcome.stopped_early is not None,
        "stop_reason": outcome.stopped_early,
        "stopped_by_budget": outcome.stopped_by_budget,
    }


def _gain(winner: Winner, baseline: Winner | None) -> dict[str, Any] | None:
    """Compare single fits of the winner and the defaults on unseen rows, block by block."""
    if not (baseline and baseline.holdout and winner.holdout):
        return None
    (tuned, *ours), (default, *theirs) = winner.holdout, baseline.holdout
    if tuned is None or default is None:
        return None
    gains = [a - b for a, b in zip(ours, theirs, strict=True) if a is not None and b is not None]
    margin = T_95 * stdev(gains) / math.sqrt(len(gains)) if len(gains) == len(ours) else None
    return {"tuned": tuned, "default": default, "margin": margin}


def search_warnings(outcomes: Mapping[str, StudyOutcome], trials: Mapping[str, int]) -> list[str]:
    """Warn of failed trials, of studies that ran out of time, and of perfect scores."""
    warnings, cut, perfect = [], [], []
    for name, outcome in outcomes.items():
        errors = Counter(trial.error for trial in outcome.trials if trial.state == "failed")
        if errors:
            error, count = errors.most_common(1)[0]
            result = "It falls back to its defaults"
            if outcome.winner and outcome.winner.value is not None:
                result = "Its winner is the best of the rest"
            warnings.append(
                f"{name}: {errors.total()} of {len(outcome.trials)} search trials failed. "
                f"{result}. {count} said: {error}"
            )
        if outcome.stopped_by_budget:
            cut.append(f"{name} ({len(outcome.trials)} of {trials[name]} trials)")
        if outcome.stopped_early == "optimum":
            perfect.append(name)
    if cut:
        warnings.append(f"The search was ended before it finished: {', '.join(cut)}.")
    if perfect:
        warnings.append(
            f"{listed(perfect)} scored perfectly on validation rows. Either the label is a fixed "
            "rule of the features, or a feature leaks it. Check both before trusting the score."
        )
    return warnings
