"""`evaluate`: how a finished run does on new labelled rows."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ml4ray.config.rules import BALANCE_WEIGHT
from ml4ray.config.schema import Data
from ml4ray.data.locations import Location
from ml4ray.errors import InputError, unknown
from ml4ray.host.quiet import quiet
from ml4ray.review.breakdown import breakdown
from ml4ray.review.drift import drifted
from ml4ray.review.measures import LEAST_CLASS_ROWS, LEAST_UNITS, Measure
from ml4ray.review.segments import PERIODS, Segments, segments_of
from ml4ray.review.training_summary import TrainingSummary
from ml4ray.runs.layout import INTERVALS, TRAINING_SUMMARY
from ml4ray.runs.record import location_of
from ml4ray.scoring.best_constant import best_constant, predicting
from ml4ray.scoring.goals import BestMetric, Goal, LowestCost, goal_of
from ml4ray.scoring.intervals import REPORTED
from ml4ray.scoring.scored import Scored
from ml4ray.serving.compatibility import has_lost_its_metric
from ml4ray.serving.finished import FinishedRun
from ml4ray.serving.metrics import standard_metrics
from ml4ray.serving.new_rows import AnyRun, NewRows, Predicted, check_comparable
from ml4ray.serving.run import Run, load


def evaluate(
    run: AnyRun | Location,
    data: Any,
    *,
    by: str | Sequence[str] = (),
    period: str | None = None,
    against: AnyRun | Location | None = None,
    min_gain: float | None = None,
    options: Data | None = None,
) -> dict[str, Any]:
    """Score a run on new labelled rows, and return what `ml4ray evaluate --json` prints.

    Args:
        run: The run or its folder.
        data: Labelled rows that it was not trained on: a path, a URI or a table.
        by: Columns to score the segments of. They need not be features.
        period: What dates among those are divided into, such as "month".
        against: Another run, which is scored on the same rows and by this run's metric.
        min_gain: What the gain over it must surely exceed. By default it must not be surely worse.
        options: How `data` is written. The default is as the training table was.

    Raises:
        InputError: The table cannot be scored, or the runs cannot be compared on it.

    >>> evaluate("runs/june", "july.csv", against="runs/may")["against"]["passed"]
    """
    _check_arguments(period, min_gain, compares=against is not None)
    run, other = _opened(run), None if against is None else _opened(against)
    if other:
        check_comparable(run, other)
    names = list(dict.fromkeys(name.strip() for name in ([by] if isinstance(by, str) else by)))
    options = options or Data.from_dict(run.settings["data"])
    with quiet():
        amounts = other.amounts if isinstance(other, Run) else []
        also = [*other.schema.names, *amounts] if other else []
        new = NewRows.read(run, data, options, names, also)
        segments, unpredicted = _segments(new, names, period), new.unpredicted()
        ours = new.predicted_by(run, unpredicted)
        theirs = _predicted_by_other(new, other, unpredicted) if other else None
        scored, training = ours.scored, _training_summary(run)
        if training and not has_lost_its_metric(run.record):
            constant = np.asarray(training.constant)
        else:
            constant = best_constant(scored.rows, run.target, scored.metric)
        notes = [*_notes(new, training, data, other), *_column_notes(new, scored)]
        goal = _goal(new, notes)
        if other and not goal and scored.decisions is None:
            notes += _rule_notes(run, other)
        measures, comparison = _measures(ours, goal), None
        if other and theirs:
            comparison = {"run": other.path, **_gate(measures, _measures(theirs, goal), min_gain)}
        beside = theirs.scored if theirs else None
        return {
            "run": run.path,
            **measures[0].summary(),
            "higher_is_better": scored.metric.sign > 0,
            "constant": predicting(constant, scored).value(),
            "held_out": _held_out(run, scored),
            "decision": _decision(run, measures),
            "metrics": _usual_metrics(run, ours),
            "coverage": _coverage(new),
            "by": {name: breakdown(each, scored, constant, beside) for name, each in segments},
            "drift": drifted(training.histograms, new.rows, run.target) if training else None,
            "against": comparison,
            "notes": notes,
        }


def _check_arguments(period: str | None, min_gain: float | None, *, compares: bool) -> None:
    if period is not None and period not in PERIODS:
        raise unknown("period", period, PERIODS)
    if min_gain is not None and not compares:
        raise InputError("--min-gain is a gain over another run. Name that with --against.")
    if min_gain is not None and not math.isfinite(min_gain):
        raise InputError(f"--min-gain must be a finite number; got {min_gain}.")


def _opened(run: AnyRun | Location) -> AnyRun:
    return run if isinstance(run, FinishedRun) else load(run, lazy=True)


def _predicted_by_other(new: NewRows, other: AnyRun, unpredicted: Scored) -> Predicted:
    """Predict without the first run's missing-value codes, which the other may have learnt."""
    reader = new.opened.reader
    codes = [x for x in reader.options.missing_values if x not in new.run.schema.missing_values]
    reader = replace(reader, options=reader.options.model_copy(update={"missing_values": codes}))
    with suppress(InputError):  # it may need them to read the table, as for a word among numbers
        as_deployed = replace(new, opened=replace(new.opened, reader=reader))
        return as_deployed.predicted_by(other, unpredicted)
    return new.predicted_by(other, unpredicted)


def _segments(new: NewRows, names: Sequence[str], period: str | None) -> list[tuple[str, Segments]]:
    columns = {name: new.column(name) for name in names}
    if period and not any(column.dtype.kind == "M" for column in columns.values()):
        raise InputError("--period divides dates, and --by names no column of them.")
    return [(name, segments_of(column, period=period)) for name, column in columns.items()]


def _training_summary(run: AnyRun) -> TrainingSummary | None:
    if TRAINING_SUMMARY not in run.record["files"]:
        return None
    return TrainingSummary(**json.loads(run.read(TRAINING_SUMMARY)))


def _goal(new: NewRows, notes: list[str]) -> Goal | None:
    """Return what the run's decision rule aims at, if one number measures that."""
    if not isinstance(new.run, Run):
        return None
    try:
        goal = goal_of(new.run.config.decision, new.run.target, new.rows)
    except InputError as error:  # such as a metric of the user's that is not installed here
        notes.append(f"The decision rule is neither measured nor compared. {error}")
        return None
    # The other goals hold one rate and raise another, so one number does not rank two rules.
    return goal if isinstance(goal, LowestCost | BestMetric) else None


def _measures(predicted: Predicted, goal: Goal | None) -> list[Measure]:
    scored = predicted.scored
    measures = [Measure.of_metric(scored)]
    if goal:
        measures.append(Measure.of_goal(goal, scored.rows, predicted.answers, scored.groups))
    return measures


def _gate(ours: list[Measure], theirs: list[Measure], min_gain: float | None) -> dict[str, Any]:
    """Compare two runs measure by measure, and say whether the first may replace the second."""
    metric, *rules = (own.against(other) for own, other in zip(ours, theirs, strict=True))
    if metric["interval"] is None:
        raise InputError(f"The runs cannot be compared: {_obstacle(ours[0], theirs[0])}.")
    passed = metric["verdict"] != "worse" if min_gain is None else metric["interval"][0] > min_gain
    passed = passed and all(rule["verdict"] != "worse" for rule in rules)
    return metric | {"decision": next(iter(rules), None), "min_gain": min_gain, "passed": passed}


def _obstacle(ours: Measure, theirs: Measure) -> str:
    """Say why the gain of one run over the other has no interval."""
    if ours.rows < LEAST_UNITS:
        return f"it takes {LEAST_UNITS} labelled rows, and the table has {ours.rows}"
    if ours.rare_class:
        return f"under {ours.name}, it takes {LEAST_CLASS_ROWS} rows of each class"
    first, second = (math.isfinite(each.score(np.arange(each.rows))) for each in (ours, theirs))
    if first != second:
        whose = "the other run's" if first else "the first run's"
        return f"{ours.name} cannot score {whose} predictions"
    return f"{ours.name} is undefined on these rows"


def _held_out(run: AnyRun, scored: Scored) -> dict[str, Any] | None:
    """Return the score that the run quotes for itself, if it has one that compares with this."""
    # A metric of classes scores the rule's decisions here, and was quoted without the rule.
    if has_lost_its_metric(run.record) or (
        run.record.get("decision") and scored.decisions is not None
    ):
        return None
    if isinstance(run, Run):
        return {key: run.held_out[key] for key in ("kind", "value", "interval")}
    for side, kind in (("test", "holdout"), ("validation", "validation, optimistic")):
        if side in run.metrics:
            value = run.metrics[side].get(run.record["eval_metric"])
            return {"kind": kind, "value": value, "interval": None}
    return None


def _decision(run: AnyRun, measures: list[Measure]) -> dict[str, Any] | None:
    if len(measures) < 2:
        return None
    return measures[1].summary() | {"held_out": run.record["decision"]["held_out"]["value"]}


def _usual_metrics(run: AnyRun, predicted: Predicted) -> dict[str, float]:
    if run.quantiles:
        return {}
    rows, classes = predicted.scored.rows, len(run.classes)
    found = standard_metrics(rows.y, predicted.answers, predicted.proba, classes, rows.weights)
    if classes == 2:
        found["flagged"] = float(np.average(predicted.answers, weights=rows.weights))
    return found


def _coverage(new: NewRows) -> dict[str, float]:
    """Return the share of the labels that lie in a regression's intervals, by the share asked."""
    reached, y = {}, new.rows.y
    for share in REPORTED if INTERVALS in new.run.record["files"] else ():
        with suppress(InputError):  # the run keeps too few errors for so wide an interval
            ends = new.run.predict_interval(new.opened.table, share, new.opened.reader.options)
            inside = (ends["lower"].to_numpy() <= y) & (y <= ends["upper"].to_numpy())
            reached[f"{share:g}"] = float(np.average(inside, weights=new.rows.weights))
    return reached


def _column_notes(new: NewRows, scored: Scored) -> Iterator[str]:
    """Say where the table does not give what the run's own score was weighted or grouped by."""
    if not isinstance(new.run, Run):
        return
    weights, groups = new.run.config.engine.sample_weight, new.run.config.split.group_column
    if weights not in (None, BALANCE_WEIGHT) and new.rows.weights is None:
        yield f"The table lacks the weights in {weights!r}, so its scores are not weighted."
    if groups and (groups not in new.opened.table or new.column(groups).nunique() < LEAST_UNITS):
        drawn = "single rows" if scored.groups is None else "stretches of time"
        yield (
            f"The table does not have {LEAST_UNITS} groups in {groups!r}, so the intervals are "
            f"drawn from {drawn}. They are too narrow if a group's rows err alike."
        )


def _rule_notes(run: AnyRun, other: AnyRun) -> Iterator[str]:
    """Say if two runs, of which only the probabilities are compared, decide by different rules."""
    ours, theirs = ((each.record.get("decision") or {}).get("asked") for each in (run, other))
    if ours != theirs:
        yield (
            f"The decision rules differ, and are not compared: this run has {ours or 'none'}, and "
            f"the other {theirs or 'none'}."
        )


def _notes(
    new: NewRows, training: TrainingSummary | None, data: Any, other: AnyRun | None
) -> Iterator[str]:
    for run in filter(None, [new.run, other]):
        sources = run.record["source"], run.record.get("validation_source")
        if (location := location_of(data)) and location in sources:
            yield f"{run.path} was fitted on this file. Rows that it has seen flatter its score."
    if new.left_out:
        yield f"Rows left out, having no label or holding totals: {new.left_out:,}."
    if has_lost_its_metric(new.run.record):
        yield (
            f"The run's own metric, {new.run.record['eval_metric']}, runs only on the Python that "
            "saved it, so the default metric stands in. To get it back, name it in "
            "`ml4ray refit --set eval_metric=...`."
        )
    if training is None:
        again = "`ml4ray refit` makes" if isinstance(new.run, Run) else "Fitting it again makes"
        yield (
            "The run is from an earlier ml4ray, and keeps no summary of its training rows. So "
            f"drift is not checked, and the constant is the best on the new rows. {again} a run "
            "that keeps one."
        )
    elif training.left_out:
        yield f"Drift is not checked in the {training.left_out:,} least important columns."
