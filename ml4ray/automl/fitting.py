"""The stages on the head: build the predictor, score it on unseen rows, then refit."""

import math
import re
import threading
from collections.abc import Iterator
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
from ml4ray.automl.problem import TIMED_ROWS, Problem
from ml4ray.ensemble import evaluation
from ml4ray.ensemble.diagnostics import feature_importance
from ml4ray.ensemble.final_fit import FinalFit, failures
from ml4ray.ensemble.plan import EnsemblePlan, Member
from ml4ray.errors import listed
from ml4ray.host.memory import within_container_memory
from ml4ray.host.scratch import Scratch
from ml4ray.internals.autogluon import PredictorInternals
from ml4ray.models.stopping import HALTED
from ml4ray.review.importance import Importance
from ml4ray.runs.journal import Journal
from ml4ray.scoring.blend import Blend
from ml4ray.scoring.calibration import rescaled
from ml4ray.scoring.scored import Scored
from ml4ray.scoring.unseen import Part, Unseen

MIN_FIT_SECONDS = 3
REFIT_SHARE = 0.2
WRAP_UP_PREDICTIONS = 7  # about the cost of scoring, shuffling, timing and probing the model
SET_UP_PREDICTIONS = 20  # and that of AutoGluon's work on a bag, beside training it
CUT_FOLDS = 4
CUT_ROWS = 100  # of the rarer class, that are enough to place a cut
IMPORTANCE_SHARE = 0.02  # of the run so far
IMPORTANCE_SECONDS = 0.25  # on a short run
IMPORTANCE_SHARE_LEFT = 0.25  # of the time that is left, which the refit needs too


@dataclass(frozen=True)
class Fitted:
    """The predictor that ships, and what was measured of it."""

    predictor: TabularPredictor
    evaluation: evaluation.Evaluation
    unseen: Unseen
    importance: Importance
    seconds_per_row: float
    test: dict[str, Any] | None
    members: dict[str, list[dict[str, Any]]]  # by spec, the parameters that `ml4ray refit` fits


@contextmanager
def steady_fits(journal: Journal) -> Iterator[None]:
    """Make the block's fits the same on any machine, and end them if the run is cancelled."""
    over = threading.Event()
    token = HALTED.set(lambda: over.is_set() or journal.cancelled())
    try:
        # With more BLAS threads, a linear model's coefficients would depend on the machine.
        with threadpool_limits(1, "blas"), within_container_memory():
            yield
    finally:
        over.set()  # ends the folds that an interrupt left running
        HALTED.reset(token)


def fit_members(
    problem: Problem, generated: Generated, plan: EnsemblePlan, journal: Journal, path: Path
) -> Fitted:
    """Build the predictor in the folder `path`, score it on unseen rows, and refit it."""
    config, dataset = problem.config, problem.dataset
    features, choice, cores = generated.features, generated.time_choice, problem.head_cores
    final = FinalFit(dataset, problem.folds, features, problem.objective, config, cores, choice)
    end, seconds, refit = problem.fit_seconds, None, any(map(problem.refits, problem.specs))
    trains = problem.stack_levels or not all(member.kept for member in plan.members)
    if math.isfinite(end) and trains:
        # With thousands of columns, even a prediction of one row takes much of a second.
        begun = journal.seconds
        features.transform(dataset.rows.X.iloc[:1])
        one_row = journal.seconds - begun
        end -= WRAP_UP_PREDICTIONS * one_row
        seconds = max(end - journal.seconds, MIN_FIT_SECONDS) * (1 - refit * REFIT_SHARE)
        seconds = seconds if seconds > SET_UP_PREDICTIONS * one_row else 0

    with journal.stage("ag_fit"):
        predictor, blend = _fit(final, plan, journal, seconds, path)
    with journal.stage("evaluate"):
        fastest = config.deployment.max_inference_seconds_per_row
        if fastest and blend:
            limited = predictor, dataset, problem.objective, fastest
            blend = evaluation.blend_fast_enough(*limited, refit=refit) or blend
        elif fastest:
            evaluation.choose_fast_enough(predictor, dataset.rows.X, fastest, refit=refit)
        if problem.searched and config.engine.weighted_ensemble:
            predictor.delete_models(models_to_keep=predictor.model_best, dry_run=False)
        for_cut = partial(_rows_for_cut, problem, final, plan, predictor, end - journal.seconds)
        evaluated = evaluation.evaluate(
            predictor, dataset, problem.folds, problem.metric, config.engine, for_cut, blend
        )
        if not evaluated.beats_constant:
            journal.warn("On held-out rows, the model does not beat a constant by more than noise.")
        usual = max(IMPORTANCE_SHARE * journal.seconds, IMPORTANCE_SECONDS)
        most = IMPORTANCE_SHARE_LEFT * (end - journal.seconds)
        out_of_fold = problem.folds.bagged and evaluated.tuning is None
        folds = problem.folds.bag if out_of_fold else []
        importance = feature_importance(predictor, evaluated.scored, usual, most, folds)

    members: dict[str, list[dict[str, Any]]] = {spec.name: [] for spec in problem.specs}
    for member in _among(plan, predictor.model_names()):
        members[member.spec.name].append(member.params)
    refit = _refit(problem, final, plan, predictor, journal, end - journal.seconds)
    # The quick model predicts one number, so its pinball loss would not compare with this one.
    backtests = () if dataset.target.quantiles else choice.values
    evaluated = replace(evaluated.ship(predictor, refitted=refit), backtests=backtests)
    if hidden := choice.hidden_in_refit if refit else choice.hidden:
        journal.note(
            f"The model does without {listed(hidden, 50)}, which stand for time "
            f"(split.time_features is {config.split.time_features})."
        )

    batch = evaluation.LATENCY_BATCH if fastest else min(TIMED_ROWS, len(dataset.rows))
    latency = evaluation.seconds_per_row(predictor, dataset.rows.X, predictor.model_best, batch)
    if fastest and latency > fastest:
        journal.warn(
            f"The shipped model took {latency:.2g} s a row, over the limit of {fastest:g}."
        )
    parts: dict[Part, Scored] = {"tuning": evaluated.tuning} if evaluated.tuning else {}
    parts["held out"], test = evaluated.scored, None
    if problem.test:
        parts["test"], test = evaluation.score_test(
            predictor, problem.test, dataset, problem.metric
        )
    unseen = Unseen.of(parts, problem.folds.policy.groups)
    if dataset.target.classes and problem.folds.temporal and evaluated.tuning:
        latest, output = evaluated.scored, unseen.output
        if refit:
            shipped = evaluation.best_output(predictor, latest.rows.X, dataset.target)
            output = rescaled(output, latest.output, shipped)
        unseen = replace(unseen, as_shipped=output)
    return Fitted(predictor, evaluated, unseen, importance, latency, test, members)


def _refit(
    problem: Problem,
    final: FinalFit,
    plan: EnsemblePlan,
    predictor: TabularPredictor,
    journal: Journal,
    seconds: float,
) -> bool:
    """Refit the parts of the best model that time allows, and say whether there were any."""
    if not problem.config.engine.refit_full:
        journal.skip("refit", problem.why_no_refit)
        return False
    bags = [final.model_name(m.name) for m in plan.members if not problem.refits(m.spec)]
    # The head has only a large table's sample, so it takes the workers' refits and makes none.
    seconds = 0 if problem.table_rows else seconds
    affordable, late = final.refit_plan(predictor, plan.members, seconds, bags)
    # Without a holdout, a bag has learnt from every row already.
    if late and (len(problem.folds.holdout) or not problem.folds.bagged):
        which = f" of {' or '.join(late)}" if affordable else ""
        journal.warn(f"The time limit left no room for the refit{which}.")
    if not affordable:
        journal.skip("refit", "time_limit" if late else "bag_is_better")
        return False
    with journal.stage("refit"):
        final.refit(predictor, plan.members, affordable)
    return True


def _rows_for_cut(
    problem: Problem,
    final: FinalFit,
    plan: EnsemblePlan,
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
    enough = np.bincount(scored.rows.y).min() >= CUT_ROWS
    if inside.bag_folds or enough or cost > seconds or problem.table_rows:
        return scored
    members = [Member(m.name, m.spec, m.params) for m in _among(plan, inside.members())]
    folds = problem.folds.policy.folds(problem.folds.tuning, CUT_FOLDS)
    if len(folds) < 2:
        return scored
    bagging = replace(final, folds=replace(problem.folds, bag=folds))
    with Scratch() as folder:
        bag, _ = bagging.fit(EnsemblePlan(members), None, folder / "predictor")
        bagged = evaluation.validated(bag, dataset, problem.metric)[bag.model_best]
    # The bag's models stop at other rounds, so only their ranks carry over to this model's scale.
    ranks = (rankdata(bagged.output) - 0.5) / len(bagged.output)
    return replace(bagged, output=np.quantile(scored.output, ranks, method="inverted_cdf"))


def _among(plan: EnsemblePlan, models: list[str]) -> list[Member]:
    """Return the members that made these models, whose names AutoGluon builds from theirs."""
    names = {re.split(r"_BAG|/", model)[0] for model in models}
    return [member for member in plan.members if member.name in names]


def _fit(
    final: FinalFit, plan: EnsemblePlan, journal: Journal, seconds: float | None, path: Path
) -> tuple[TabularPredictor, Blend | None]:
    """Fit what the time affords, and warn of the rest."""
    predictor, blend = final.fit(plan, seconds, path)
    journal.check()
    failed = failures(predictor)
    for name, reason in failed.items():
        journal.warn(f"{name} is left out: {reason}.")
    tried = [member.spec for member in _among(plan, [*predictor.model_names(), *failed])]
    if skipped := dict.fromkeys(m.spec.title for m in plan.members if m.spec not in tried):
        journal.warn(f"The time limit left no room for {' or '.join(skipped)}.")
    return predictor, blend
