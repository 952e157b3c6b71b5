"""A run in a dozen lines: what `fit` ends with and `show` prints."""

from typing import Any

from ml4ray.report.text import duration, number, table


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
        lines.append(f"{kind} {metric}: {number(sum(scores) / len(scores))}")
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
    kind = "Held-out" if held_out["kind"] == "holdout" else "Out-of-fold (optimistic)"
    lines.append(f"{kind} {score_line(held_out)}")
    if backtests := backtest_line(held_out):
        lines.append(backtests)
    if record["test"]:
        lines.append(f"Test {score_line(record['test'])}")
    microseconds = record["inference_seconds_per_row"] * 1e6
    lines.append(f"Model: {record['best_model']}, {microseconds:,.1f} microseconds a row")
    lines += [f"Warning: {warning}" for warning in record["warnings"]]
    return [*lines, f"Run: {path} ({duration(record['seconds'])}). Open its report.html for more."]
