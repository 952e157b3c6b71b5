"""Which models the predictor gets: the candidates that the blend uses, and any still to fit."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from ml4ray.automl.cluster import Cluster
from ml4ray.automl.preparing import Generated, refitter
from ml4ray.automl.problem import Problem
from ml4ray.automl.searching import Given, numbered
from ml4ray.config.specs import Spec
from ml4ray.ensemble.plan import EnsemblePlan, Member
from ml4ray.errors import NoWorkers
from ml4ray.fits.outcomes import Candidate, StudyOutcome
from ml4ray.runs.journal import Journal
from ml4ray.scoring.blend import Blend, choose_blend
from ml4ray.scoring.scored import Scored
from ml4ray.search.candidates import GivenPlan
from ml4ray.search.screening import Screens

# The best few of each spec, as more would only give the blend more noise to choose from.
MAX_CANDIDATES = 12
_Named = dict[str, tuple[Spec, Candidate]]


def plan_ensemble(
    problem: Problem,
    outcomes: Mapping[str, StudyOutcome],
    given: Given,
    generated: Generated,
    journal: Journal,
    cluster: Cluster,
) -> EnsemblePlan:
    """Choose among the candidates, and have the cluster refit those that will ship."""
    config, candidates = problem.config, _named(problem, outcomes)
    missing = _unfitted(problem, outcomes, given)
    winners = [name for name, (spec, _) in candidates.items() if name == spec.title]
    shipped, blend = winners, None
    if candidates and config.engine.weighted_ensemble:
        blend = _blend(problem, candidates, journal)
        shipped = list(blend.weights)
    # Specs that nobody searched are all on the leaderboard, and a latency limit needs a choice.
    limited = config.deployment.max_inference_seconds_per_row
    offered = list(candidates) if limited else [] if problem.searched else winners
    adopted = [name for name in candidates if name in shipped or name in offered]
    refits: Mapping[str, str] = {}
    if config.engine.refit_full and not (missing or problem.stack_levels):
        best = sorted(shipped, key=lambda name: -(candidates[name][1].value or 0))
        needed = {name: candidates[name] for name in (shipped if blend else best[:1])}
        refits = _refit(problem, needed, generated, journal, cluster)
    members = []
    for name in adopted:
        spec, candidate = candidates[name]
        refit = journal.kept.load([refits[name]])[0] if name in refits else None
        members.append(
            Member(name, spec, candidate.params, journal.kept.load(candidate.kept), refit)
        )
    settled = not (missing or problem.stack_levels)
    return EnsemblePlan([*members, *missing], problem.stack_levels, blend if settled else None)


def _name(spec: Spec, rank: int) -> str:
    return f"{spec.title}_{rank + 1}" if rank else spec.title


def _named(problem: Problem, outcomes: Mapping[str, StudyOutcome]) -> _Named:
    """Name each spec's candidates by their rank. The best has the spec's own title."""
    named: _Named = {}
    for spec in problem.specs:
        candidates = outcomes[spec.name].candidates if spec.name in outcomes else []
        ranked = sorted(candidates, key=lambda candidate: -(candidate.value or 0))
        named |= {_name(spec, rank): (spec, c) for rank, c in enumerate(ranked[:MAX_CANDIDATES])}
    return named


def _unfitted(problem: Problem, outcomes: Mapping[str, StudyOutcome], given: Given) -> list[Member]:
    """Return what the head must fit, with each spec's first before any spec's second.

    A spec that the clock left without a candidate is dropped, unless no spec has one.
    """
    fitted, by_spec = any(outcome.candidates for outcome in outcomes.values()), []
    for spec in problem.specs:
        outcome = outcomes.get(spec.name, StudyOutcome([]))
        if not outcome.candidates and not (fitted and outcome.stopped_by_budget):
            every = (
                given.get(spec.name, ())
                if outcome.winner is None
                else _best(problem, spec, outcome)
            )
            by_spec.append([Member(_name(spec, n), spec, each) for n, each in enumerate(every)])
    return [member for member in chain(*zip_longest(*by_spec)) if member]


def _best(problem: Problem, spec: Spec, outcome: StudyOutcome) -> Iterator[dict[str, Any]]:
    """Yield the winner of a study with no candidate and, if time was why, its warm starts."""
    assert outcome.winner
    yield outcome.winner.params
    if outcome.stopped_by_budget and problem.config.engine.weighted_ensemble:
        plan = next(plan for plan in problem.plans() if plan.name == spec.name)
        for number, draws in enumerate(plan.points[1 : len(spec.warm_starts)], start=1):
            yield Screens(plan.space).quick_candidate(number, draws).params


def _blend(problem: Problem, candidates: _Named, journal: Journal) -> Blend:
    validated = np.concatenate([fold.val for fold in problem.folds.bag])
    order, outputs = np.argsort(validated) if problem.folds.bagged else slice(None), {}
    for name, (_, candidate) in candidates.items():
        output = np.concatenate([fit.output for fit in journal.kept.load(candidate.kept)])
        outputs[name] = problem.objective.unit.restore(output[order])
    dataset = problem.dataset
    labels = replace(dataset.rows, X=dataset.rows.X.iloc[:, :0]).take(validated[order])
    return choose_blend(outputs, Scored(labels, np.empty(0), dataset.target, problem.metric))


def _refit(
    problem: Problem, members: _Named, generated: Generated, journal: Journal, cluster: Cluster
) -> dict[str, str]:
    """Return the stored names of the members' refits. The head makes any that are not there."""
    wanted = {
        name: (spec, candidate.params | candidate.trained)
        for name, (spec, candidate) in members.items()
        if problem.refits(spec) and cluster.takes(spec)
    }
    plans = []
    for spec in {spec.name: spec for spec, _ in wanted.values()}.values():
        fits = replace(problem.fit_plan(spec), rows=len(problem.dataset.rows), refits=False)
        params = numbered([each for own, each in wanted.values() if own is spec])
        plans.append(GivenPlan(replace(fits, bag=[0], other_folds=[]), "refit", params))
    try:
        outcomes = cluster.fit(plans, lambda: refitter(problem, generated))
    except NoWorkers:
        outcomes = cluster.logged(plans)
    return {
        name: refit.kept[0]
        for name, (spec, params) in wanted.items()
        for refit in outcomes.get(spec.name, StudyOutcome([])).candidates
        if refit.params == params
    }
