"""report.html: one file that opens offline."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from ml4ray.fits.outcomes import StudyOutcome
from ml4ray.fits.records import FitResult
from ml4ray.report import search_charts, summary
from ml4ray.report.decisions import decisions
from ml4ray.report.findings import Reviewed, findings
from ml4ray.report.returns import best_so_far, doublings
from ml4ray.report.text import duration, number
from ml4ray.report.verdict import headline, points_to_check
from ml4ray.scoring.unseen import Unseen
from ml4ray.search.space import Space

_DECISIONS = "<!-- decisions -->"  # before and after that section. Users' text is escaped


def render_report(
    record: dict[str, Any],
    composition: dict[str, Any],
    leaderboard: pd.DataFrame,
    studies: Sequence[tuple[Space, StudyOutcome]],
    results: Sequence[FitResult],
    reviewed: Reviewed,
) -> str:
    """Return the page of a roster run, but for a classification's decisions."""
    sign, metric = reviewed.held_out.metric.sign, reviewed.held_out.metric.name
    found = findings(record, reviewed)
    steps = best_so_far((outcome for _, outcome in studies), results)
    return _render(
        "report",
        **found,
        run=record,
        natural=lambda score: number(None if pd.isna(score) else sign * score),
        kind=summary.kind_of(record),
        beats_constant=reviewed.beats_constant,
        headline=headline(record, beats_constant=reviewed.beats_constant),
        points=points_to_check(record, found),
        returns=steps and search_charts.returns(steps, sign, metric),
        doublings=steps and doublings(steps),
        composition=composition,
        search=composition["search"],
        search_state=summary.search_state(composition["search"]),
        leaderboard=leaderboard.to_dict("records"),
        studies={
            space.spec.name: [
                search_charts.history(outcome, sign, metric),
                search_charts.parameter_importance(space, outcome),
            ]
            for space, outcome in studies
        },
        timeline=search_charts.timeline(results),
        budget=search_charts.budget(composition["search"]["families"]),
        plotly=files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8"),
    )


def with_decisions(
    page: str, record: dict[str, Any], unseen: Unseen, codes: np.ndarray | None
) -> str:
    """Write a page's section on decisions anew. `codes` are the held-out rows', if chosen."""
    section = _render("decisions", **decisions(record, unseen.only("held out"), codes))
    before, _, after = page.split(_DECISIONS)
    return _DECISIONS.join([before, section, after])


def _render(template: str, /, **values: Any) -> str:
    return _environment().get_template(f"{template}.html.jinja").render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("ml4ray.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": number,
        "grouped": "{:,}".format,
        "percent": lambda share: "-" if share is None else f"{share:.1%}",
        "duration": duration,
        "state": summary.family_state,
        "trials": summary.family_trials,
        "verdict": summary.gain_verdict,
    }
    return environment
