"""Choosing a blend's weights, and scoring that choice on rows that it was not made on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ml4ray.scoring.metrics import RANKING
from ml4ray.scoring.scored import Scored
from ml4ray.splits.policy import stratified_parts

PARTS = 5
STEPS = 16
MAX_MEMBERS = 8
LEAST_WEIGHT = 0.04  # below it, a member costs more at prediction than it gains
MAX_ROWS = 40_000
MAX_METRIC_ROWS = 4000  # where each step has to call the metric itself
MAX_LOSS_CELLS = 24_000  # rows times levels, where it works out a loss that is slower than these
LEAST_MEMBERS = (1, 2, 3, 5)  # that a budget is tried with room for
_SQUARED = ("root_mean_squared_error", "mean_squared_error", "r2")

# From one mixture per row of an array, the loss of each.
Losses = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Blend:
    """The members' weights, and each row's output under weights that were chosen without it."""

    weights: dict[str, float]
    output: np.ndarray


@dataclass(frozen=True)
class Budget:
    """What each model costs, and the most that a blend's may cost together. One at least fits."""

    costs: np.ndarray
    total: float


def choose_blend(
    outputs: Mapping[str, np.ndarray], scored: Scored, budget: Budget | None = None
) -> Blend:
    """Blend models by their outputs on the rows of `scored`.

    Greedy selection runs five times, each without a fifth of the rows. Their mean overfits less
    than one selection does, and each is judged on the fifth that it left out. If that mean is over
    the budget, a sixth selection on all rows takes its place.
    """
    stacked, rows = np.array(list(outputs.values())), np.arange(len(scored.rows))
    crossed, selections = np.empty(stacked.shape[1:]), []
    select = partial(_select_within, budget=budget) if budget else _select
    for part in stratified_parts(scored.rows.y, PARTS):
        others = np.delete(rows, part) if len(rows) > PARTS else rows
        selections.append(select(*_terms(stacked, scored, others)))
        crossed[part] = np.tensordot(selections[-1], stacked[:, part], 1)
    mean, names = np.mean(selections, axis=0), list(outputs)
    if budget and budget.costs[_members(mean)].sum() > budget.total:
        mean = select(*_terms(stacked, scored, rows))
    members = _members(mean)
    return Blend({names[m]: float(mean[m] / mean[members].sum()) for m in members}, crossed)


def _members(weights: np.ndarray) -> np.ndarray:
    heaviest = np.argsort(-weights, kind="stable")[:MAX_MEMBERS]
    return heaviest[weights[heaviest] >= min(LEAST_WEIGHT, weights.max())]


def _select(terms: np.ndarray, losses: Losses, budget: Budget | None = None) -> np.ndarray:
    """Return each model's share of the picks. A step picks the one that helps the mean most."""
    picks, total = np.zeros(len(terms)), np.zeros_like(terms[0])
    allowed = np.ones(len(terms), bool)
    for step in range(1, STEPS + 1 if len(terms) > 1 else 2):
        if budget:
            allowed = (picks > 0) | (budget.costs + budget.costs[picks > 0].sum() <= budget.total)
        found = np.nan_to_num(losses((total + terms) / step), nan=np.inf)
        best = np.flatnonzero(allowed)[np.argmin(found[allowed])]
        picks[best] += 1
        total += terms[best]
    return picks / picks.sum()


def _select_within(terms: np.ndarray, losses: Losses, budget: Budget) -> np.ndarray:
    """Select also among the cheaper models alone, as the best one may leave room for no other."""
    cheap = {tuple(budget.costs <= budget.total / members) for members in LEAST_MEMBERS}
    selections = []
    for among in map(np.flatnonzero, sorted(filter(any, cheap))):
        selections.append(weights := np.zeros(len(terms)))
        weights[among] = _select(terms[among], losses, replace(budget, costs=budget.costs[among]))
    found = losses(np.tensordot(selections, terms, 1))
    return selections[np.argmin(np.nan_to_num(found, nan=np.inf))]


def _terms(stacked: np.ndarray, scored: Scored, at: np.ndarray) -> tuple[np.ndarray, Losses]:
    """Return what to average of each model's output on some rows, and how to score the means."""
    metric, classes = scored.metric, scored.target.classes
    # Log loss is a steadier guide than ranks or flags, which small changes do not move.
    logarithmic = classes and (metric.scorer.needs_pred or metric.name in ("log_loss", *RANKING))
    squared = not classes and metric.name in _SQUARED
    loss = metric.loss
    most = MAX_ROWS if logarithmic or squared else MAX_METRIC_ROWS
    if loss:
        most = MAX_LOSS_CELLS // max(2, len(loss.levels))
    at = at[stratified_parts(scored.rows.y[at], 1 + len(at) // most)[0]]
    rows, outputs = replace(scored.rows, X=scored.rows.X.iloc[:, :0]).take(at), stacked[:, at]
    y, weights = rows.y, rows.weights_or_ones
    if squared:
        return outputs - y, lambda errors: (errors**2 * weights).sum(axis=1)
    if loss:
        return outputs, lambda means: (loss.of_rows(y, means) * weights).sum(axis=1)
    if logarithmic:
        binary = outputs.ndim == 2
        right = np.where(y, outputs, 1 - outputs) if binary else outputs[:, np.arange(len(y)), y]
        return np.maximum(right, 1e-15), lambda right: -(np.log(right) * weights).sum(axis=1)
    sample = replace(scored, rows=rows, decisions=None)
    return outputs, lambda means: -np.array([replace(sample, output=m).score() for m in means])
