"""report.html: one file that opens offline."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import pandas as pd
from jinja2 import Environment, StrictUndefined

from ml4ray.fits.outcomes import StudyOutcome
from ml4ray.fits.records import FitResult
from ml4ray.report import charts, summary
from ml4ray.report.text import duration, number
from ml4ray.scoring.scored import Scored
from ml4ray.search.space import Space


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
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "number": number,
        "duration": duration,
        "natural": lambda score: number(None if pd.isna(score) else sign * score),
        "state": summary.family_state,
        "trials": summary.family_trials,
        "verdict": summary.gain_verdict,
    }
    page = environment.from_string(_text("ml4ray.report", "report.html.jinja"))
    if scored.target.classes:
        errors = [charts.calibration(scored), charts.confusion(scored)]
    else:
        errors = charts.residuals(scored)
    lost = f"{metric} lost when the column is shuffled"
    return page.render(
        run=record,
        backtests=summary.backtest_line(record["held_out"]),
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


def _text(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text("utf-8")
