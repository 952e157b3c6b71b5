"""`decision.costs` as a matrix: a row per true class, and a column per decision."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ml4ray.data.target import Target, find_class
from ml4ray.errors import InputError, listed, unknown

Costs = list[list[float | str]]  # text names a column of amounts
Amounts = Mapping[str, np.ndarray]
_OUTCOMES = {
    "true_negative": (0, 0),
    "false_positive": (0, 1),
    "false_negative": (1, 0),
    "true_positive": (1, 1),
}


def cost_matrix(given: Mapping[Any, Any] | Sequence[Sequence[Any]], target: Target) -> Costs:
    """Read the user's costs. A right decision is free unless they say otherwise."""
    classes = target.classes
    cells = _cells(given, target) if isinstance(given, Mapping) else _listed_cells(given, target)
    codes = range(len(classes))
    for true, decided in ((t, d) for t in codes for d in codes if t != d and (t, d) not in cells):
        kind = next((f" ({k})" for k, cell in _OUTCOMES.items() if cell == (true, decided)), "")
        raise InputError(
            f"decision.costs lacks the cost of taking {classes[true]!r} for "
            f"{classes[decided]!r}{kind * (len(classes) == 2)}."
        )
    costs = [[_cost(cells.get((true, decided), 0)) for decided in codes] for true in codes]
    if not names_columns(costs):
        numbers = np.array(costs)
        if len(safe := np.flatnonzero((numbers == numbers.min(axis=1, keepdims=True)).all(axis=0))):
            raise InputError(
                f"With these decision.costs, {classes[safe[0]]!r} is the cheapest answer whatever "
                "the truth, so no model can help. Errors must cost more than right answers."
            )
    return costs


def names_columns(costs: Costs) -> bool:
    """Return whether any cost is a column of amounts, and so differs from row to row."""
    return any(isinstance(cost, str) for row in costs for cost in row)


def expected_costs(costs: Costs, proba: np.ndarray, amounts: Amounts) -> np.ndarray:
    """Return each row's expected cost of each decision, from its probability of each class."""
    expected = proba @ np.array([[0 if isinstance(c, str) else c for c in row] for row in costs])
    for true, row in enumerate(costs):
        for decided, cost in enumerate(row):
            if isinstance(cost, str):
                expected[:, decided] += proba[:, true] * amounts[cost]
    return expected


def paid_costs(costs: Costs, y: np.ndarray, amounts: Amounts) -> np.ndarray:
    """Return what each decision would cost on each row, given its true class."""
    return expected_costs(costs, (y[:, None] == np.arange(len(costs))).astype(float), amounts)


def mean_cost(
    costs: Costs, y: np.ndarray, codes: np.ndarray, amounts: Amounts, weights: np.ndarray | None
) -> float:
    """Return what these decisions cost per row."""
    paid = paid_costs(costs, y, amounts)[np.arange(len(y)), codes]
    return float(np.average(paid, weights=weights))


def check_amounts(amounts: Amounts, y: np.ndarray, target: Target) -> None:
    """Refuse a column that is filled in only once the outcome is known."""
    counts = np.bincount(y, minlength=len(target.classes))
    for name, values in amounts.items():
        filled = np.bincount(y, values != 0, len(counts))
        # By chance, a class would have this many rows that are not 0.
        for code in np.flatnonzero((filled == 0) & (counts * filled.sum() / len(y) > 5)):
            raise InputError(
                f"decision.costs names {name!r}, which is 0 wherever the label is "
                f"{target.classes[code]!r}, so it gives the label away. Name the amount that is at "
                "stake before the outcome is known."
            )


def _cells(given: Mapping[Any, Any], target: Target) -> dict[tuple[int, int], Any]:
    if given and all(isinstance(row, Mapping) for row in given.values()):
        return {
            (_code(true, target), _code(decided, target)): cost
            for true, row in given.items()
            for decided, cost in row.items()
        }
    if len(target.classes) > 2:
        raise InputError(
            "With several classes, decision.costs is {true class: {decided class: cost}}, over "
            f"{listed(target.classes)}."
        )
    for name in given.keys() - _OUTCOMES.keys():
        raise unknown("key of decision.costs", name, _OUTCOMES)
    return {_OUTCOMES[name]: cost for name, cost in given.items()}


def _listed_cells(given: Sequence[Sequence[Any]], target: Target) -> dict[tuple[int, int], Any]:
    order = sorted(target.classes)
    if {len(given), *map(len, given)} != {len(order)}:
        raise InputError(
            f"As a list, decision.costs needs a row and a column for each of {listed(order)}."
        )
    codes = [target.classes.index(label) for label in order]
    return {(codes[t], codes[d]): cost for t, row in enumerate(given) for d, cost in enumerate(row)}


def _code(label: Any, target: Target) -> int:
    if (code := find_class(label, target.classes)) < 0:
        raise unknown("class in decision.costs", label, target.classes)
    return code


def _cost(value: Any) -> float | str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, int | float | np.number):
        raise InputError(f"A cost in decision.costs is a number or a column; got {value!r}.")
    if not math.isfinite(value):
        raise InputError(f"A cost in decision.costs must be finite; got {value!r}.")
    return float(value)
