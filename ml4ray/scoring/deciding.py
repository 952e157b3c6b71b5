"""Choosing a run's decision rule, and judging that choice on rows that it was not made on."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ml4ray.config.schema import Decision
from ml4ray.data.target import Target
from ml4ray.scoring import calibration
from ml4ray.scoring.goals import Goal, flag_rates, goal_of
from ml4ray.scoring.rule import Rule
from ml4ray.scoring.unseen import Unseen

PARTS = 5


@dataclass(frozen=True)
class Decided:
    """The held-out rows' decisions, and the `decision` of run.json. With no rule, neither."""

    codes: np.ndarray | None = None
    record: dict[str, Any] | None = None


def decide(decision: Decision, unseen: Unseen, target: Target) -> Decided:
    """Choose the rule on all unseen training rows.

    Like the model before its refit, the rule that is judged has seen none of the judged rows: it
    is chosen on the tuning rows or, without a holdout, on the other four fifths.
    """
    known = unseen.only("tuning", "held out")
    if (goal := goal_of(decision, target, known.rows)) is None:
        return Decided()
    tuning, held_out = unseen.only("tuning"), unseen.only("held out")
    if known.as_shipped is not None:
        # The latest period knows the next one best, and the refit has learnt its class shares.
        known = replace(known, output=known.as_shipped)
        known = known.only("held out") if calibration.enough(held_out.rows) else known
    rule = goal.choose(known.rows, known.output)
    if len(tuning.rows):
        codes = _decisions(goal.choose(tuning.rows, tuning.output), held_out)
    else:
        codes = np.empty(len(held_out.rows), dtype=int)
        for part in held_out.dealt(PARTS):
            others = held_out.take(np.delete(np.arange(len(codes)), part))
            codes[part] = _decisions(goal.choose(others.rows, others.output), held_out.take(part))
    constant = _best_constant(goal, tuning if len(tuning.rows) else known)
    test = unseen.only("test")
    testable = len(test.rows) and not any(
        np.isnan(test.rows.amounts[n]).any() for n in decision.columns
    )
    record = {
        "asked": decision.given,
        "rule": asdict(rule),
        "measure": goal.measure_name,
        "constant_class": target.classes[constant],
        "held_out": _result(goal, held_out, codes, constant),
        "test": _result(goal, test, _decisions(rule, test), constant) if testable else None,
        "warning": goal.shortfall(known.rows, _decisions(rule, known)),
    }
    return Decided(codes, record)


def _decisions(rule: Rule, unseen: Unseen) -> np.ndarray:
    return rule.decide(unseen.output, unseen.rows.amounts)


def _best_constant(goal: Goal, unseen: Unseen) -> int:
    def merit(code: int) -> float:
        return goal.sign * goal.measure(unseen.rows, np.full(len(unseen.rows), code))

    return int(max(goal.constants(unseen.rows), key=merit))


def _result(goal: Goal, unseen: Unseen, codes: np.ndarray, constant: int) -> dict[str, Any]:
    rows = unseen.rows
    return {
        "rows": len(rows),
        "value": goal.measure(rows, codes),
        "constant": goal.measure(rows, np.full(len(rows), constant)),
        **(flag_rates(rows, codes) if unseen.output.ndim == 1 else {}),
    }
