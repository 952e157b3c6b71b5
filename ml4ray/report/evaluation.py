"""What `ml4ray evaluate` prints."""

from collections.abc import Iterator
from typing import Any

from ml4ray.errors import listed
from ml4ray.report.summary import kind_of, score_line
from ml4ray.report.text import number, table
from ml4ray.report.verdict import clear_change

MOST_DRIFTED = 20


def evaluation_lines(result: dict[str, Any]) -> list[str]:
    """Return the lines for what `evaluate` gives. A comparison's outcome is the last."""
    lines = [f"New rows: {score_line(result)}", *_held_out(result)]
    if rule := result["decision"]:
        lines.append(f"Rule: {_measured(rule)}; the run expected {number(rule['held_out'])}")
    others = {n: value for n, value in result["metrics"].items() if n != result["metric"]}
    if others:
        lines.append("Also: " + ", ".join(f"{n} {number(value)}" for n, value in others.items()))
    if coverage := result["coverage"].items():
        reached = (f"{float(asked):.0%} intervals covered {share:.1%}" for asked, share in coverage)
        lines.append(" and ".join(reached))
    for column, segments in result["by"].items():
        lines += ["", f"By {column}:", *table(_segment_rows(segments, result["metric"]))]
    lines += ["", *_drift(result["drift"]), *(f"Note: {note}" for note in result["notes"])]
    return [*lines, "", *_comparison(result["against"])] if result["against"] else lines


def _measured(summary: dict[str, Any]) -> str:
    return f"{summary['metric']} {_with_interval(summary['value'], summary['interval'])}"


def _span(interval: list[float] | None) -> str:
    return " to ".join(map(number, interval)) if interval else "-"


def _with_interval(value: float | None, interval: list[float] | None) -> str:
    return number(value) + (f" (95% interval {_span(interval)})" if interval else "")


def _held_out(result: dict[str, Any]) -> Iterator[str]:
    if not (then := result["held_out"]):
        return
    line = f"{kind_of(result)}: {_measured(then | {'metric': result['metric']})}"
    if all(intervals := (result["interval"], then["interval"])):
        change = clear_change(*intervals, higher_is_better=result["higher_is_better"])
        line += f"; the new rows score {change}" if change else "; the intervals overlap"
    yield line


def _segment_rows(segments: list[dict[str, Any]], metric: str) -> Iterator[list[str]]:
    optional = {"against": "Other run", "constant": "Constant"}
    optional |= {"actual": "Mean label", "predicted": "Mean prediction"}
    shown = [key for key in optional if any(each.get(key) is not None for each in segments)]
    yield ["Segment", "Rows", metric, "95% interval", *(optional[key] for key in shown)]
    for each in segments:
        cells = [each["segment"][:60], f"{each['rows']:,}", number(each["value"])]
        yield [*cells, _span(each["interval"]), *(number(each[key]) for key in shown)]


def _drift(columns: list[dict[str, Any]] | None) -> Iterator[str]:
    if not columns:
        yield "Drift: not checked" if columns is None else "No column has drifted since training."
        return
    rows = [("Column", "PSI", "Rows that are", "In training", "Now")]
    for each in columns[:MOST_DRIFTED]:
        shares = f"{each['training_share']:.1%}", f"{each['share']:.1%}"
        rows.append((each["column"], f"{each['psi']:.2f}", each["rows"], *shares))
    yield from ["Drifted since training:", *table(rows)]
    if rest := columns[MOST_DRIFTED:]:
        yield f"  Less so: {listed(each['column'] for each in rest)}"


def _comparison(against: dict[str, Any]) -> Iterator[str]:
    rows = [("Measure", "Other run", "This run's gain", "95% interval", "Verdict")]
    for each in filter(None, [against, against["decision"]]):
        values = number(each["value"]), number(each["gain"]), _span(each["interval"])
        rows.append((each["metric"], *values, each["verdict"] or "-"))
    yield from [f"Against {against['run']}, on the same rows:", *table(rows)]
    bar, passed = against["min_gain"], against["passed"]
    if bar is not None and (passed or against["interval"][0] <= bar):
        reason = f"the gain's interval {'lies' if passed else 'does not lie'} above {bar:g}"
    elif (against["decision"] or {}).get("verdict") == "worse":
        reason = "this run's decisions are worse by more than noise"
    else:
        reason = f"this run is {'not ' * passed}worse by more than noise"
    yield f"{'Passed' if passed else 'Failed'}: {reason}."
