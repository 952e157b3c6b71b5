"""The stages on the head: fit the winners, score them on the holdout, then refit."""

import math
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from autogluon.tabular import TabularPredictor
from scipy.stats import rankdata
from threadpoolctl import threadpool_limits

from ml4ray.automl.preparing import Generated
from ml4ray.automl.problem import Problem
from ml4ray.config.specs import Spec
from ml4ray.ensemble import evaluation
from ml4ray.ensemble.diagnostics import feature_importance
from ml4ray.ensemble.final_fit import FinalFit, failures
from ml4ray.ensemble.plan import EnsemblePlan
from ml4ray.errors import listed
from ml4ray.fits.outcomes import Winner
from ml4ray.host.scratch import Scratch
from ml4ray.internals.autogluon import PredictorInternals
from ml4ray.models.stopping import HALTED
from ml4ray.runs.journal import Journal
from ml4ray.scheduling.deadlines import wrap_up_reserve
from ml4ray.scoring.scored import Scored

MIN_FIT_SECONDS = 3
UNTIMED_REFIT_SHARE = 0.2
WRAP_UP_PREDICTIONS = 6  # about the cost of scoring, timing and probing the model
SET_UP_PREDICTIONS = 20  # and that of AutoGluon's work on a bag, beside training it
CUT_FOLDS = 4
CUT_ROWS = 100  # of the rarer class, that are enough to place a cut
IMPORTANCE_SHARE = 0.02  # of the run so far


@dataclass(frozen=True)
class Fitted:
    """The predictor that ships, and what was measured of it."""

    predictor: TabularPredictor
    evaluation: evaluation.Evaluation
    importance: dict[str, float]
    seconds_per_row: float
    test: dict[str, Any] | None


@contextmanager
def steady_fits(journal: Journal) -> Iterator[None]:
    """Make the block's fits the same on any machine, and end them if the run is cancelled."""
    over = threading.Event()
    token = HALTED.set(lambda: over.is_set() or journal.cancelled())
    try:
        # With more BLAS threads, a linear model's coefficients would depend on the machine.
        with threadpool_limits(1, "blas"):
            yield
    finally:
        over.set()  # ends the folds that an interrupt left running
        HALTED.reset(token)


def fit_winners(
    problem: Problem,
    generated: Generated,
    winners: Mapping[str, Winner],
    journal: Journal,
    path: Path,
) -> Fitted:
    """Fit the winners into the folder `path`, score them on the holdout, and refit on all rows."""
    config, dataset = problem.config, problem.dataset
    features, choice, cores = generated.features, generated.time_choice, problem.head_cores
    final = FinalFit(dataset, problem.folds, features, problem.objective, config, cores, choice)
    limit = config.engine.time_limit
    end, seconds = math.inf, None
    if limit:
        # With thousands of columns, even a prediction of one row takes much of a second.
        begun = journal.seconds
        features.transform(dataset.rows.X.iloc[:1])
        one_row = journal.seconds - begun
        end = limit - wrap_up_reserve(limit) - WRAP_UP_PREDICTIONS * one_row
        seconds = max(end - journal.seconds, MIN_FIT_SECONDS)
        seconds = seconds if seconds > SET_UP_PREDICTIONS * one_row else 0
    refit = config.engine.refit_full

    with journal.stage("ag_fit"):
        predictor = _fit(problem, final, winners, journal, seconds, path)
    with journal.stage("evaluate"):
        fastest = config.deployment.max_inference_seconds_per_row
        if fastest:
            evaluation.choose_fast_enough(predictor, dataset.rows.X, fastest, refit=refit)
        for_cut = partial(_rows_for_cut, problem, final, winners, predictor, end - journal.seconds)
        evaluated = evaluation.evaluate(
            predictor, dataset, problem.folds, problem.metric, config.engine, for_cut
        )
        if not evaluated.beats_constant:
            journal.warn("On held-out rows, the model does not beat a constant by more than noise.")
        allowed = min(IMPORTANCE_SHARE * journal.seconds, end - journal.seconds)
        allowed = 0 if evaluated.out_of_fold else allowed
        importance = feature_importance(predictor, evaluated.scored, allowed)

    affordable, kept = final.refit_plan(predictor, end - journal.seconds) if refit else ([], [])
    refit = bool(affordable)
    if kept:
        which = f" of {' or '.join(kept)}" if refit else ""
        journal.warn(f"The time limit left no room for the refit{which}.")
    if refit:
        with journal.stage("refit"):
            final.refit(predictor, kept)
    else:
        journal.skip("refit", "time_limit" if config.engine.refit_full else "disabled_by_config")
    evaluated = replace(evaluated.ship(predictor, refitted=refit), backtests=choice.values)
    if hidden := choice.hidden_in_refit if refit else choice.hidden:
        journal.note(
            f"The model does without {listed(hidden, 50)}, which stand for time "
            f"(split.time_features is {config.split.time_features})."
        )

    batch = evaluation.LATENCY_BATCH if fastest else min(1000, len(dataset.rows))
    latency = evaluation.seconds_per_row(predictor, dataset.rows.X, predictor.model_best, batch)
    if fastest and latency > fastest:
        journal.warn(
            f"The shipped model took {latency:.2g} s a row, over the limit of {fastest:g}."
        )
    test = None
    if problem.test:
        test = evaluation.score_test(predictor, problem.test, dataset, problem.metric)
    return Fitted(predictor, evaluated, importance, latency, test)


def _rows_for_cut(
    problem: Problem,
    final: FinalFit,
    winners: Mapping[str, Winner],
    predictor: TabularPredictor,
    seconds: float,
) -> Scored:
    """Return the best model's output on tuning rows that it was not trained on.

    A single validation slice may hold too few of the rarer class to place a cut. The model is then
    bagged once, for this alone, if the time that is left affords it.
    """
    dataset, best = problem.dataset, predictor.model_best
    scored = evaluation.validated(predictor, dataset, problem.metric)[best]
    inside = PredictorInternals(predictor)
    cost = (CUT_FOLDS + 2) * sum(map(inside.fit_seconds, inside.members()))
    if inside.bag_folds or np.bincount(scored.rows.y).min() >= CUT_ROWS or cost > seconds:
        return scored
    used = (spec for spec in problem.specs if _is_among(spec, inside.members()))
    members = [(spec, winners[spec.name].params) for spec in used]
    with Scratch() as folder:
        bag = final.fit(members, EnsemblePlan(CUT_FOLDS, 0, False), None, folder / "predictor")
        bagged = evaluation.validated(bag, dataset, problem.metric)[bag.model_best]
    # The bag's models stop at other rounds, so only their ranks carry over to this model's scale.
    ranks = (rankdata(bagged.output) - 0.5) / len(bagged.output)
    return replace(bagged, output=np.quantile(scored.output, ranks, method="inverted_cdf"))


def _is_among(spec: Spec, models: list[str]) -> bool:
    """Whether a spec made one of these models, whose names AutoGluon builds from its title."""
    return any(re.match(f"{re.escape(spec.title)}($|[_/])", model) for model in models)


def _fit(
    problem: Problem,
    final: FinalFit,
    winners: Mapping[str, Winner],
    journal: Journal,
    seconds: float | None,
    path: Path,
) -> TabularPredictor:
    """Fit what the time affords."""
    plan = wanted = problem.ensemble_plan
    if seconds is not None:
        costs = [winner.core_seconds for winner in winners.values()]
        one_of_each, must_bag = sum(cost or 0 for cost in costs), not len(problem.folds.holdout)
        plan = wanted.within(seconds, one_of_each, final.cores, must_bag=must_bag)
        reserve = plan.refit_seconds(one_of_each, final.cores)
        seconds -= max(reserve, 0 if all(costs) else plan.refit * UNTIMED_REFIT_SHARE * seconds)
        if cuts := plan.given_up(wanted):
            journal.warn(f"The time limit left no room for {' or '.join(cuts)}.")
    # The best come first, as AutoGluon skips the last when time runs out.
    scores = {name: -math.inf if w.value is None else w.value for name, w in winners.items()}
    ranked = sorted(problem.specs, key=lambda spec: -scores[spec.name])
    members = [(spec, winners[spec.name].params) for spec in ranked]
    predictor = final.fit(members, plan, seconds, path)
    journal.check()
    failed, names = failures(predictor), predictor.model_names()
    for name, reason in failed.items():
        journal.warn(f"{name} is left out: {reason}.")
    if skipped := [spec.title for spec in ranked if not _is_among(spec, [*names, *failed])]:
        journal.warn(f"The time limit left no room for {' or '.join(skipped)}.")
    return predictor
