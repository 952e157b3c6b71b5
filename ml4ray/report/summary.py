"""A run in a dozen lines: what `fit` ends with and `show` prints."""

from typing import Any

from ml4ray.report.text import duration, number, table
from ml4ray.runs.layout import all_warnings

# A recipe's names for losses, which its search scores as negative numbers.
_NEGATED = ("mse", "rmse", "mae", "log_loss")


def score_line(summary: dict[str, Any]) -> str:
    interval = summary["interval"]
    around = f" (95% interval {number(interval[0])} to {number(interval[1])})" if interval else ""
    line = f"{summary['metric']} {number(summary['value'])}{around} on {summary['rows']:,} rows"
    constant = summary.get("constant")
    return line if constant is None else f"{line}; a constant scores {number(constant)}"


def backtest_line(held_out: dict[str, Any]) -> str | None:
    """Say how much the score moves from one period to another."""
    if len(values := held_out.get("backtests", ())) < 2:
        return None
    return (
        f"Periods differ: in backtests from {len(values)} earlier origins, a quick model scored "
        f"{number(min(values))} to {number(max(values))}"
    )


def kind_of(record: dict[str, Any]) -> str:
    """Name the rows that a run's score is quoted on."""
    kind = record["held_out"]["kind"]
    return (
        "Held-out" if kind == "holdout" else f"{kind.partition(',')[0].capitalize()} (optimistic)"
    )


def interval_line(record: dict[str, Any]) -> str | None:
    """Say what intervals covered in later periods, where the future need not be like the past."""
    reached = [
        f"{float(asked):.0%} intervals covered {sum(shares) / len(shares):.0%} "
        f"({min(shares):.0%} to {max(shares):.0%} by period)"
        for asked, shares in record.get("interval_backtests", {}).items()
        if shares
    ]
    return f"In backtests, {' and '.join(reached)}" if reached else None


def plain_decision_line(record: dict[str, Any]) -> str:
    """Say how a run with no rule chooses a class."""
    if (cut := record["decision_threshold"]) is None:
        return "The likeliest class is predicted"
    return f"{record['classes'][1]!r} is predicted above a probability of {number(cut)}"


def decision_lines(record: dict[str, Any]) -> list[str]:
    """Say what a run's decision rule is, and how it did beside the best constant."""
    if not (decision := record.get("decision")):
        return []
    ((key, value),) = decision["asked"].items()
    how = "each row gets the class with the lowest expected cost"
    if record["decision_threshold"] is not None:
        how = plain_decision_line(record)
    elif key == "metric":
        how = "the likeliest class is predicted, after rare classes are weighted up"
    lines = [f"Rule for decision.{key}{f'={value}' * (key != 'costs')}: {how}"]
    for rows, result in ((kind_of(record), decision["held_out"]), ("Test", decision["test"])):
        if result:
            rates = [n for n in ("precision", "recall") if n in result and n != decision["measure"]]
            others = [f"{name} {number(result[name])}" for name in rates]
            others += [f"{result['flagged']:.1%} flagged"] if rates else []
            lines.append(
                f"{rows} {decision['measure']} {number(result['value'])}"
                + (f" ({', '.join(others)})" if others else "")
                + f"; always {decision['constant_class']!r} gives {number(result['constant'])}"
            )
    return lines


def search_state(search: dict[str, Any]) -> str | None:
    """Say why there are no studies to show, if there are none."""
    if search["refusal"]:
        return f"The search could not run: {search['refusal']}. Every model has its defaults."
    return {
        "none": "No search ran: every model has its default or given parameters.",
        "autogluon": "AutoGluon searched inside its own fit; its trials are on the leaderboard.",
    }.get(search["provider"])


def family_state(family: dict[str, Any]) -> str:
    if not family["has_space"]:
        return "no search space: defaults"
    if family["best_value"] is None:
        return "no time for trials" if family["stopped_by_budget"] else "no usable trial: defaults"
    trial = family["best_trial"]
    return "defaults, not beaten" if trial is None else f"trial {trial}"


def family_trials(family: dict[str, Any]) -> str:
    ran = sum(family[f"trials_{state}"] for state in ("completed", "pruned", "failed"))
    reason = "time" if family["stopped_by_budget"] else family["stop_reason"]
    return f"{ran}/{family['trials_requested']}" + (f" ({reason})" if reason else "")


def gain_verdict(family: dict[str, Any]) -> str:
    """Say whether tuning beat the defaults on rows that scored no trial."""
    gain = family["holdout_gain"]
    if family["best_trial"] is None and not family["stopped_by_budget"]:
        return "no gain: the defaults ship"
    if gain is None:
        return "not measured"
    change = gain["tuned"] - gain["default"]
    size = f"{abs(change) / abs(gain['default']):.1%}" if gain["default"] else number(abs(change))
    clear = gain["margin"] is not None and abs(change) > gain["margin"]
    return f"{size} {'better' if change > 0 else 'worse'}{'' if clear else ', within noise'}"


def _recipe_lines(record: dict[str, Any], path: str) -> list[str]:
    metric, metrics = record["eval_metric"], record["metrics"]
    lines = [f"Best of {record['trials']} trials: {record['best_params']}"]
    if scores := [score for score in record["evaluation_scores"] if score is not None]:
        kind = "Nested cross-validated" if record["nested"] else "Cross-validated (optimistic)"
        sign = -1 if metric in _NEGATED else 1
        lines.append(f"{kind} {metric}: {number(sign * sum(scores) / len(scores))}")
    rows = [(n, *(number(side.get(n)) for side in metrics.values())) for n in metrics["train"]]
    return [*lines, *table([("", *metrics), *rows]), f"Run: {path} ({duration(record['seconds'])})"]


def summary_lines(record: dict[str, Any], path: str) -> list[str]:
    """Return the summary of a finished run, from what `run_status` gives for it."""
    if record["kind"] == "recipe":
        return _recipe_lines(record, path)
    search, held_out = record["search"], record["held_out"]
    if state := search_state(search):
        lines = [state]
    else:
        families = search["families"]
        rows = [(f["spec"], family_trials(f), family_state(f), gain_verdict(f)) for f in families]
        lines = [f"Search, {duration(search['elapsed_seconds'])}:"]
        where = "held out" if held_out["kind"] == "holdout" else "on one fold"
        lines += table([("Spec", "Trials", "Winner", f"Against the defaults, {where}"), *rows])
    lines.append(f"{kind_of(record)} {score_line(held_out)}")
    lines += filter(None, [backtest_line(held_out), interval_line(record)])
    if record["test"]:
        lines.append(f"Test {score_line(record['test'])}")
    lines += decision_lines(record)
    microseconds = record["inference_seconds_per_row"] * 1e6
    lines.append(f"Model: {record['best_model']}, {microseconds:,.1f} microseconds a row")
    lines += [f"Warning: {warning}" for warning in all_warnings(record)]
    return [*lines, f"Run: {path} ({duration(record['seconds'])}). Open its report.html for more."]
