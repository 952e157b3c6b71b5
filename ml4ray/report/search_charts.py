"""The report's figures of the search: trials, parameters, fits and cores."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, cycle
from typing import Any

import numpy as np
import optuna

from ml4ray.fits.outcomes import StudyOutcome, TrialRecord
from ml4ray.fits.records import FitResult
from ml4ray.report.figures import (
    COLOURS,
    GREY,
    MAX_POINTS,
    Figure,
    bar_trace,
    bars,
    figure,
    line,
    points,
    reference,
)
from ml4ray.report.returns import Step
from ml4ray.search.space import Space


def returns(steps: Sequence[Step], sign: int, metric: str) -> Figure:
    """Draw the best single model's score against the core-minutes spent until then."""
    x, y = [step.core_minutes for step in steps], [sign * step.score for step in steps]
    best = line(x, y, "best single model", COLOURS[0], markers=True, shape="hv")
    return figure([best], "Core-minutes", f"Validation {metric}", xaxis={"rangemode": "tozero"})


def _compared(outcome: StudyOutcome) -> list[tuple[TrialRecord, float]]:
    """Pair each trial with the score that the sampler saw."""
    seen = ((t, t.value if t.screen_value is None else t.screen_value) for t in outcome.trials)
    return [(trial, value) for trial, value in seen if value is not None]


def history(outcome: StudyOutcome, sign: int, metric: str) -> Figure | None:
    """Draw a study's scores trial by trial, with the best so far and the defaults'."""
    if not (trials := _compared(outcome)):
        return None
    numbers, values = [t.number for t, _ in trials], [value for _, value in trials]
    screened = any(t.screen_value is not None for t, _ in trials)
    best = [sign * value for value in accumulate(values, max)]
    shown = [sign * value for value in values]
    data = [
        points(numbers, shown, "screens" if screened else "trials", marker={"color": GREY}),
        points(numbers, best, "best so far", "lines", line={"color": COLOURS[0], "shape": "hv"}),
    ]
    finished = (t for t, _ in trials if screened and t.state == "complete")
    if full := {t.number: sign * t.value for t in finished if t.value is not None}:
        marker = {"color": COLOURS[1], "size": 10, "symbol": "diamond"}
        data.append(points(full, full.values(), "full fits", marker=marker))
    if outcome.baseline and outcome.baseline.value is not None:
        data.append(reference([0, numbers[-1]], [sign * outcome.baseline.value] * 2, "defaults"))
    # The worst few trials would flatten everything else.
    ends = [sign * np.quantile(values, 0.15), *(y for trace in data[1:] for y in trace["y"][-2:])]
    pad = 0.1 * (max(ends) - min(ends)) or 0.01
    axis = {"range": [min(ends) - pad, max(ends) + pad]}
    return figure(data, "Trial", f"Validation {metric}", yaxis=axis)


def parameter_importance(space: Space, outcome: StudyOutcome) -> Figure | None:
    """Draw PED-ANOVA: how far the best trials' values of a parameter differ from the others'."""
    study = optuna.create_study(direction="maximize")
    for trial, value in _compared(outcome):
        found = space.distributions(trial.draws)
        if trial.screen_value is not None and space.spec.screening:
            found = {k: v for k, v in found.items() if k not in space.spec.screening.cheap}
        params = {name: trial.draws[name] for name in found}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=found, value=value))
    if len(study.trials) >= 10:
        with suppress(ValueError, RuntimeError):
            importances = optuna.importance.get_param_importances(study)
            return bars(importances, "Importance to the search", 8)
    return None


def timeline(results: Sequence[FitResult]) -> Figure | None:
    """Draw each fit as a bar, in a lane per core that was in use at once, grouped by node."""
    if not results:
        return None
    shown = sorted(sorted(results, key=lambda r: -r.seconds)[:MAX_POINTS], key=lambda r: r.started)
    origin = shown[0].started
    lanes: dict[str, list[float]] = defaultdict(list)
    traces = {}
    for study, colour in zip(sorted({result.study for result in shown}), cycle(COLOURS)):
        traces[study] = bar_trace(colour, name=study, base=[], x=[], y=[], hovertext=[])
        traces[study]["marker"]["line"] = {"color": "white", "width": 0.5}
    for result in shown:
        ends, trace = lanes[result.node], traces[result.study]
        lane = next((i for i, end in enumerate(ends) if end <= result.started + 0.01), len(ends))
        ends[lane : lane + 1] = [result.started + result.seconds]
        trace["base"].append(round(result.started - origin, 3))
        trace["x"].append(round(result.seconds, 3))
        trace["y"].append(f"{result.node} #{lane + 1}")
        trace["hovertext"].append(f"{result.key.stage} {result.key.trial}, {result.score.status}")
    height = min(900, 110 + 26 * sum(map(len, lanes.values())))
    axis = {"type": "category", "categoryorder": "category descending"}
    data, title = list(traces.values()), "Seconds since the first fit"
    return figure(data, title, "Node", height, barmode="overlay", yaxis=axis)


def budget(families: Sequence[Mapping[str, Any]]) -> Figure | None:
    """Draw the core-seconds that each study used, received and donated."""
    if not (used := [family for family in families if family["core_seconds"]]):
        return None
    parts = {
        "own slice": ([f["core_seconds"] - f["seconds_received"] for f in used], COLOURS[0]),
        "received": ([f["seconds_received"] for f in used], COLOURS[1]),
        "donated": ([f["seconds_donated"] for f in used], "#e2e8f0"),
    }
    specs = [family["spec"] for family in used]
    data = [bar_trace(colour, name=name, x=x, y=specs) for name, (x, colour) in parts.items()]
    return figure(data, "Core-seconds", height=110 + 30 * len(used), barmode="stack")
