"""Permutation importance: the score that a model loses when one column is shuffled."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ml4ray.scoring.scored import Scored
from ml4ray.splits.policy import stratified_parts

LEAST_ROWS, MOST_ROWS = 100, 2000
LEAST_COLUMNS = 10
HURRIED_COLUMNS = 2  # of a slow model, once the time is up
GRACE_SECONDS = 0.3  # that the end of a run has to spare
BATCH_CELLS = 5_000_000
MOST_CELLS = 20_000_000
BLOCKS = 8  # of the rows. The spread between their losses gives the margin
RARE_SHARE = 0.25  # of the sample, that a rare class gets if it has the rows
OVERRUN = 4  # times the usual seconds, rather than leave columns out
SCREEN_ROWS = 500


@dataclass(frozen=True)
class Importance:
    """By column, the largest first: the score lost, and half the width of its 95% interval."""

    losses: dict[str, float] = field(default_factory=dict)
    margins: dict[str, float | None] = field(default_factory=dict)
    rows: int = 0


@dataclass(frozen=True)
class Allowance:
    """The seconds that importance should take, those that it may take, and those of one row."""

    usual: float
    most: float
    per_row: float


def permutation_importance(
    predict: Callable[[pd.DataFrame], np.ndarray],
    scored: Scored,
    names: Sequence[str],
    allowance: Allowance,
) -> Importance:
    """Shuffle columns of rows that the model has not seen.

    `predict` gets several copies of each row, under its own index. Less time means fewer rows,
    then fewer columns, but always some of each.
    """
    begun, rng, X = time.perf_counter(), np.random.default_rng(0), scored.rows.X
    count, columns = _size(len(X), len(names), X.shape[1], allowance)
    chosen = names if columns >= len(names) else _likeliest(scored, names)[:columns]
    sample = _sample(scored, count, rng)
    donors = X.iloc[rng.choice(len(X), len(sample.rows), replace=False)]
    # Every block needs each class. Blocks with like numbers, though, would hide part of the noise.
    strata = sample.rows.y if scored.target.classes else rng.permutation(len(sample.rows))
    blocks = stratified_parts(strata, min(BLOCKS, len(strata) // 2) or 1)
    scores: list[list[float]] = []
    for batch in _batches(sample.rows.X, donors, [None, *chosen]):
        started = time.perf_counter()
        for output in np.split(predict(batch), len(batch) // len(sample.rows)):
            shuffled = replace(sample, output=output, decisions=None).at_own_cut()
            scores.append([shuffled.score(), *map(shuffled.score, blocks)])
        now = time.perf_counter()
        if (now - begun) + (now - started) > allowance.most:
            break
    lost = dict(zip(chosen, scores[0] - np.array(scores)[1:], strict=False))
    ranked = sorted((n for n in lost if math.isfinite(lost[n][0])), key=lambda n: -lost[n][0])
    losses = {name: float(lost[name][0]) for name in ranked}
    return Importance(losses, {name: _margin(lost[name][1:]) for name in ranked}, len(sample.rows))


def _size(rows: int, columns: int, width: int, allowance: Allowance) -> tuple[int, int]:
    """Return how many rows to predict for each column, and how many columns to shuffle."""

    def affordable(seconds: float) -> float:
        return min(min(seconds, allowance.most) / allowance.per_row, MOST_CELLS / width)

    count = min(rows, MOST_ROWS, max(LEAST_ROWS, int(affordable(allowance.usual) / columns)))
    hurried = LEAST_COLUMNS * count * allowance.per_row > max(allowance.most, GRACE_SECONDS)
    least = HURRIED_COLUMNS if hurried else LEAST_COLUMNS
    return count, max(least, round(affordable(OVERRUN * allowance.usual) / count))


def _likeliest(scored: Scored, names: Sequence[str]) -> list[str]:
    """Order the columns by how much of the output's variance a few ranges of each explain."""
    few = scored.sample(SCREEN_ROWS)
    output = few.output.reshape(len(few.rows), -1)
    output = output - output.mean(axis=0)
    output = output[:, np.argsort(-output.var(axis=0))[:3]].T

    def explained(name: str) -> float:
        column = few.rows.X[name]
        if column.dtype == object:  # nothing this quick sees into free text
            return math.inf
        if column.dtype == "category":
            codes = pd.factorize(column.array.codes)[0]
        else:
            values = column.to_numpy()
            codes = np.searchsorted(np.sort(values), values) * 5 // len(values)
        counts = np.bincount(codes)
        between = sum(np.bincount(codes, each) ** 2 / np.maximum(counts, 1) for each in output)
        return float(np.sum(between) - np.count_nonzero(counts) * output.var(axis=1).sum())

    return sorted(names, key=explained, reverse=True)


def _sample(scored: Scored, count: int, rng: np.random.Generator) -> Scored:
    """Draw rows. A rare class gets more than its share of them, and weights make up for that."""
    y = scored.rows.y
    if not scored.target.classes or count >= len(y):
        return scored.sample(count)
    sizes = np.bincount(y)
    least = min(RARE_SHARE, 0.5 / len(sizes)) * count
    quotas = np.minimum(sizes, np.ceil(np.maximum(sizes * count / len(y), least))).astype(int)
    drawn = [rng.choice(np.flatnonzero(y == c), quota, False) for c, quota in enumerate(quotas)]
    sample = scored.take(np.sort(np.concatenate(drawn)))
    if (sizes * count / len(y) >= least).all():
        return sample
    weights = sample.rows.weights_or_ones * (sizes / np.maximum(quotas, 1))[sample.rows.y]
    weighted = replace(sample, rows=replace(sample.rows, weights=weights * count / len(y)))
    try:
        weighted.score()
    except TypeError:  # the metric takes no weights
        return scored.sample(count)
    return weighted


def _batches(
    X: pd.DataFrame, donors: pd.DataFrame, names: Sequence[str | None]
) -> Iterator[pd.DataFrame]:
    """Yield stacked copies of X, each with one column from the donors. None changes none."""
    count, step = len(X), max(2, BATCH_CELLS // X.size)
    for start in range(0, len(names), step):
        batch = names[start : start + step]
        stacked = X.take(np.tile(np.arange(count), len(batch)))
        for number, name in enumerate(batch):
            if name is not None:
                values = stacked[name].array.copy()
                values[number * count : (number + 1) * count] = donors[name].array
                stacked[name] = values  # `assign` fails for a column called self
        yield stacked


def _margin(losses: np.ndarray) -> float | None:
    if (count := len(losses := losses[np.isfinite(losses)])) < 2:
        return None
    return float(stdtrit(count - 1, 0.975) * losses.std(ddof=1) / math.sqrt(count))
