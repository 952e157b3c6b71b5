"""What `decision` asks for. Each goal chooses a rule on some rows, and measures decisions."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

from ml4ray.config.schema import Decision, Ml4Config
from ml4ray.data.dataset import Rows
from ml4ray.data.target import Target
from ml4ray.errors import InputError
from ml4ray.internals.autogluon import function_of
from ml4ray.scoring.calibration import recalibration
from ml4ray.scoring.costs import (
    Costs,
    check_amounts,
    cost_matrix,
    mean_cost,
    names_columns,
    paid_costs,
)
from ml4ray.scoring.metrics import ONE_SIDED, Metric, resolve_metric
from ml4ray.scoring.rule import Rule
from ml4ray.scoring.thresholds import best_cut

METRIC_TRIES = 60
BALANCES = np.linspace(0, 1.25, 11)  # 0 keeps the classes' shares, and 1 evens them out


class Goal(ABC):
    """One of the keys under `decision`."""

    sign: ClassVar[int] = 1  # whether a higher measure is better

    @property
    @abstractmethod
    def measure_name(self) -> str: ...

    @abstractmethod
    def choose(self, rows: Rows, output: np.ndarray) -> Rule:
        """Return the best rule for a model that has this output on rows that it has not seen."""

    @abstractmethod
    def measure(self, rows: Rows, codes: np.ndarray) -> float:
        """Return the measure of these decisions."""

    def constants(self, rows: Rows) -> np.ndarray:
        """Return the classes that are worth trying as the answer for every row."""
        return np.argsort(-np.bincount(rows.y), kind="stable")[:20]

    def shortfall(self, rows: Rows, codes: np.ndarray) -> str | None:
        """Say if the goal is out of reach, given the decisions of the rule chosen on these rows."""
        return None


def goal_of(decision: Decision, target: Target, rows: Rows) -> Goal | None:
    """Return what the settings ask for. Raises InputError unless it suits the label."""
    if not decision.given:
        return None
    ((key, value),) = decision.given.items()
    if not target.classes:
        raise InputError(f"decision.{key} chooses between classes, and {target.name!r} has none.")
    if key == "costs":
        costs = cost_matrix(value, target)
        check_amounts(rows.amounts, rows.y, target)
        return LowestCost(costs)
    if key == "metric":
        return BestMetric.of(value, target, rows)
    if target.task != "binary":
        raise InputError(
            f"decision.{key} needs a binary label, and {target.name!r} has "
            f"{len(target.classes)} classes. Use decision.costs or decision.metric."
        )
    return _FLAGGING[key](value)


@dataclass(frozen=True)
class LowestCost(Goal):
    costs: Costs
    sign = -1
    measure_name = "cost per row"

    def choose(self, rows: Rows, output: np.ndarray) -> Rule:
        slope, offsets = recalibration(rows, output)
        if output.ndim > 1 or names_columns(self.costs):
            return Rule(None, slope, offsets, self.costs)
        (right, false_alarm), (miss, hit) = np.array(self.costs)
        if false_alarm < right:  # the costs favour the wrong answers, which no cut can give
            return Rule(None, slope, offsets, self.costs)
        even = logit((false_alarm - right) / (false_alarm - right + miss - hit))
        return Rule(float(expit((even - offsets[1] + offsets[0]) / slope)), costs=self.costs)

    def measure(self, rows: Rows, codes: np.ndarray) -> float:
        return mean_cost(self.costs, rows.y, codes, rows.amounts, rows.weights)

    def constants(self, rows: Rows) -> np.ndarray:
        paid = paid_costs(self.costs, rows.y, rows.amounts)
        return np.average(paid, axis=0, weights=rows.weights).argmin(keepdims=True)


@dataclass(frozen=True)
class BestMetric(Goal):
    metric: Metric

    @classmethod
    def of(cls, name: str, target: Target, rows: Rows) -> BestMetric:
        config = Ml4Config(eval_metric=name)
        metric = resolve_metric(config, target.task, rows.y, weighted=rows.weights is not None)
        if not metric.scorer.needs_pred:
            raise InputError(
                f"decision.metric is {name!r}, which scores probabilities, so no decision changes "
                "it. Give one that scores classes, such as f1 or balanced_accuracy."
            )
        if target.task == "binary" and metric.name.removesuffix("_score") in ONE_SIDED:
            raise InputError(
                f"decision.metric is {name!r}, which is best if everything, or almost nothing, is "
                "flagged. Use decision.min_precision or decision.min_recall."
            )
        return cls(metric)

    @property
    def sign(self) -> int:  # type: ignore[override]
        return self.metric.sign

    @property
    def measure_name(self) -> str:
        return self.metric.name

    def choose(self, rows: Rows, output: np.ndarray) -> Rule:
        if output.ndim == 1:
            cut = best_cut(rows.y == 1, output, lambda f: self._score(rows, f), METRIC_TRIES)
            return Rule(cut)
        shares = np.maximum(np.bincount(rows.y, rows.weights_or_ones, output.shape[1]), 1e-12)
        rarity = -np.log(shares.clip(shares[shares > 1e-12].min()) / shares.sum())
        rules = [Rule(offsets=(balance * rarity).tolist()) for balance in BALANCES]
        return max(rules, key=lambda rule: self._score(rows, rule.decide(output, {})))

    def measure(self, rows: Rows, codes: np.ndarray) -> float:
        return self.sign * self._score(rows, codes)

    @cached_property
    def _counts_cells(self) -> bool:
        scorer, named = self.metric.scorer, self.metric.optimum is not None
        return named and "sample_weight" in inspect.signature(function_of(scorer)).parameters

    def _score(self, rows: Rows, codes: np.ndarray) -> float:
        y, weights, codes = rows.y, rows.weights, codes.astype(int)
        # A named metric depends on the confusion matrix alone, which is far shorter than the rows.
        if self._counts_cells:
            size = max(y.max(), codes.max()) + 1
            cells = np.bincount(y * size + codes, rows.weights_or_ones)
            (y, codes), weights = np.divmod(np.flatnonzero(cells), size), cells[cells > 0]
        return float(self.metric.scorer(y, codes, sample_weight=weights))


@dataclass(frozen=True)
class _Cuts:
    """What is flagged at each possible cut, from the highest down."""

    cuts: np.ndarray
    flagged: np.ndarray  # by weight, as are the hits
    hits: np.ndarray
    flagged_rows: np.ndarray  # as many rows of equal weight would give the same noise
    positive_rows: float

    @classmethod
    def of(cls, rows: Rows, output: np.ndarray) -> _Cuts:
        weights = rows.weights_or_ones
        levels, level = np.unique(-output, return_inverse=True)
        flagged, hits, squares, hit_squares = (
            np.bincount(level, each).cumsum().clip(1e-100)
            for each in (weights, weights * rows.y, weights**2, weights**2 * rows.y)
        )
        cuts = -(levels + np.append(levels[1:], 0)) / 2
        return cls(cuts, flagged, hits, flagged**2 / squares, hits[-1] ** 2 / hit_squares[-1])


@dataclass(frozen=True)
class _Flagging(Goal):
    wanted: float
    measure_name = "precision"

    def measure(self, rows: Rows, codes: np.ndarray) -> float:
        return flag_rates(rows, codes)["precision"]

    def constants(self, rows: Rows) -> np.ndarray:
        return np.array([1])


class MinPrecision(_Flagging):
    def choose(self, rows: Rows, output: np.ndarray) -> Rule:
        at = _Cuts.of(rows, output)
        precision = at.hits / at.flagged
        cautious = _less_noise(precision, at.flagged_rows)
        if (reached := cautious >= self.wanted).any():
            return Rule(float(at.cuts[np.argmax(at.hits * reached)]))
        # No cut is safely above it, so take the safest of those that reach it, or of all.
        return Rule(float(at.cuts[np.argmax(cautious + (precision >= self.wanted))]))

    def shortfall(self, rows: Rows, codes: np.ndarray) -> str | None:
        if (precision := self.measure(rows, codes)) >= self.wanted - 1e-9:
            return None
        return (
            f"No cut reaches decision.min_precision={self.wanted:g}. The run flags at the most "
            f"precise one, with a precision of {precision:.3g}."
        )


class MinRecall(_Flagging):
    def choose(self, rows: Rows, output: np.ndarray) -> Rule:
        at = _Cuts.of(rows, output)
        recall = at.hits / at.hits[-1]
        reached = (_less_noise(recall, at.positive_rows) >= self.wanted) | (recall == 1)
        return Rule(float(at.cuts[np.argmax(reached)]))


class FlagShare(_Flagging):
    def choose(self, rows: Rows, output: np.ndarray) -> Rule:
        at = _Cuts.of(rows, output)
        return Rule(float(at.cuts[np.abs(at.flagged / at.flagged[-1] - self.wanted).argmin()]))


_FLAGGING: dict[str, Callable[[float], Goal]] = {
    "min_precision": MinPrecision,
    "min_recall": MinRecall,
    "flag_share": FlagShare,
}


def flag_rates(rows: Rows, codes: np.ndarray) -> dict[str, float]:
    """Return the precision, the recall and the flagged share of binary decisions."""
    weights = rows.weights_or_ones
    hits, flagged, positives = (weights @ each for each in (codes * rows.y, codes, rows.y))
    return {
        "precision": float(hits and hits / flagged),
        "recall": float(hits and hits / positives),
        "flagged": float(flagged / weights.sum()),
    }


def _less_noise(share: np.ndarray, rows: np.ndarray | float) -> np.ndarray:
    """Return Wilson's lower bound of a share, at one standard error."""
    share = share.clip(0, 1)
    return (rows * share + 0.5 - np.sqrt(rows * share * (1 - share) + 0.25)) / (rows + 1)
