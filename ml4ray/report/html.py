"""report.html: one file that opens offline."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, StrictUndefined, Template

from ml4ray.fits.outcomes import StudyOutcome
from ml4ray.fits.records import FitResult
from ml4ray.report import charts, summary
from ml4ray.report.text import duration, number
from ml4ray.scoring.rule import Rule
from ml4ray.scoring.scored import Scored
from ml4ray.scoring.thresholds import DEFAULT_CUT
from ml4ray.scoring.unseen import Unseen
from ml4ray.search.space import Space

_DECISIONS = "<!-- decisions -->"  # before and after that section. Users' text is escaped


def render_report(
    record: dict[str, Any],
    composition: dict[str, Any],
    leaderboard: pd.DataFrame,
    studies: Sequence[tuple[Space, StudyOutcome]],
    results: Sequence[FitResult],
    scored: Scored,
) -> str:
    """Return the page of a roster run. `scored` is its best model's output on unseen rows."""
    sign, metric = scored.metric.sign, scored.metric.name
    if scored.target.classes:
        errors = [charts.calibration(scored)]
    else:
        errors = (
            [charts.quantile_shares(scored)] if record["quantiles"] else charts.residuals(scored)
        )
    lost = f"{metric} lost when the column is shuffled"
    return _template("report").render(
        run=record,
        natural=lambda score: number(None if pd.isna(score) else sign * score),
        kind=summary.kind_of(record),
        backtests=summary.backtest_line(record["held_out"]),
        intervals=summary.interval_line(record),
        composition=composition,
        search=composition["search"],
        search_state=summary.search_state(composition["search"]),
        leaderboard=leaderboard.to_dict("records"),
        studies={
            space.spec.name: [
                charts.history(outcome, sign, metric),
                charts.parameter_importance(space, outcome),
            ]
            for space, outcome in studies
        },
        timeline=charts.timeline(results),
        budget=charts.budget(composition["search"]["families"]),
        errors=errors,
        importance=charts.bars(record["feature_importance"], lost),
        plotly=_text("plotly", "package_data/plotly.min.js"),
    )


def with_decisions(
    page: str, record: dict[str, Any], unseen: Unseen, codes: np.ndarray | None
) -> str:
    """Write a page's section on decisions anew. `codes` are the held-out rows', if chosen."""
    held_out, cut = unseen.only("held out"), record["decision_threshold"]
    if codes is None:
        rule = Rule(None if held_out.output.ndim > 1 else DEFAULT_CUT if cut is None else cut)
        codes = rule.decide(held_out.output, {})
    section = _template("decisions").render(
        lines=summary.decision_lines(record) or [summary.plain_decision_line(record)],
        warning=record["decision"] and record["decision"]["warning"],
        confusion=charts.confusion(held_out.rows.y, codes.astype(int), record["classes"]),
    )
    before, _, after = page.split(_DECISIONS)
    return _DECISIONS.join([before, section, after])


def _template(name: str) -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "number": number,
        "duration": duration,
        "state": summary.family_state,
        "trials": summary.family_trials,
        "verdict": summary.gain_verdict,
    }
    return environment.from_string(_text("ml4ray.report", f"{name}.html.jinja"))


def _text(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text("utf-8")
