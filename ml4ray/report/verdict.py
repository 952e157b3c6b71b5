"""The report's first sentences: whether the model beats a constant, and what to check first."""

from collections.abc import Iterator
from typing import Any

from ml4ray.report.summary import backtest_line, interval_line
from ml4ray.report.text import number


def headline(record: dict[str, Any], *, beats_constant: bool) -> str:
    value, constant = record["held_out"]["value"], record["held_out"]["constant"]
    metric = record["eval_metric"]
    if value is None or constant is None:
        whose = "The model's" if value is None else "A constant's"
        return f"{whose} {metric} is undefined on the held-out rows, so the two are not compared."
    if not beats_constant:
        return "The model does not beat the best constant by more than noise."
    if record["higher_is_better"] or min(value, constant) <= 0:
        gain = f"{number(value)}, against {number(constant)}"
    else:
        gain = f"{1 - value / constant:.1%} lower"
    return f"The model beats the best constant: its {metric} is {gain}."


def points_to_check(record: dict[str, Any], found: dict[str, Any]) -> list[str]:
    """Return the main finding of each later section. `found` is what `findings` gives."""
    lines = [*_test(record), backtest_line(record["held_out"]), interval_line(record)]
    if found["segments"]:
        worst = found["segments"][0]
        lines.append(
            f"It errs most where {worst['column']} is {worst['segment']}: "
            f"{worst['ratio']:.1f} times the mean {found['loss']}, on {worst['rows']:,} rows"
        )
    if found["periods"]:
        worst, *_, best = found["ranked_periods"]
        lines.append(
            f"Its worst period is {worst['segment']}, with {number(worst['value'])}, and its best "
            f"is {best['segment']}, with {number(best['value'])}"
        )
    margins = record["feature_importance_margins"]
    lost = list(record["feature_importance"].items())[:3]
    if clear := [name for name, value in lost if value > (margins[name] or 0)]:
        lines.append(f"It relies most on {', '.join(clear)}")
    return [line for line in lines if line]


def _test(record: dict[str, Any]) -> Iterator[str]:
    if record["test"]:
        intervals = record["test"]["interval"], record["held_out"]["interval"]
        if change := clear_change(*intervals, higher_is_better=record["higher_is_better"]):
            yield f"The test rows score {change} than the held-out rows, by more than noise"


def clear_change(
    now: list[float] | None, before: list[float] | None, *, higher_is_better: bool
) -> str | None:
    """Return "better" or "worse" if two scores' intervals do not overlap."""
    if not (now and before) or (now[0] <= before[1] and before[0] <= now[1]):
        return None
    return "better" if (now[0] > before[1]) == higher_is_better else "worse"
