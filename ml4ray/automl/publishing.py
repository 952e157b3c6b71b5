"""The last stage: assemble the run's files locally, then put them in the run folder."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from ml4ray.automl.deciding import set_cut
from ml4ray.automl.fitting import Fitted
from ml4ray.automl.problem import Problem
from ml4ray.automl.reviewing import reviewed_rows, training_summary
from ml4ray.automl.searching import Searched
from ml4ray.config.specs import own_libraries
from ml4ray.ensemble import diagnostics
from ml4ray.host.versions import versions_of
from ml4ray.inference.saving import save_model
from ml4ray.internals.autogluon import PredictorInternals
from ml4ray.report.html import render_report, with_decisions
from ml4ray.report.search_report import search_report
from ml4ray.report.studies import export_studies
from ml4ray.review.kept_predictions import input_rows
from ml4ray.runs.journal import Journal
from ml4ray.runs.layout import INPUT_ROWS, INTERVALS, TRAINING_SUMMARY, UNSEEN
from ml4ray.runs.probe import write_probe
from ml4ray.runs.record import RunRecord, decision_record, location_of
from ml4ray.runs.store import Store
from ml4ray.runs.tables import write_report_csv
from ml4ray.scoring.deciding import decide
from ml4ray.scoring.intervals import Intervals, fit_intervals
from ml4ray.serving.outputs import predictor_output


def publish(
    problem: Problem,
    searched: Searched,
    winners: Mapping[str, dict[str, Any]],
    fitted: Fitted,
    digests: Mapping[str, str],
    journal: Journal,
    bundle: Path,
) -> None:
    """Write the predictor's companions and the report into `bundle`, and publish it."""
    predictor, target, rows = fitted.predictor, problem.dataset.target, problem.dataset.rows
    with journal.stage("publish"):
        decided = decide(problem.config.decision, fitted.unseen, target)
        details = decision_record(decided.record, fitted.evaluation.threshold)
        (bundle / UNSEEN).write_bytes(fitted.unseen.to_parquet())
        (bundle / INPUT_ROWS).write_bytes(input_rows(problem.dataset, fitted.unseen))
        Store(bundle).write_json(TRAINING_SUMMARY, asdict(training_summary(problem, fitted)))
        if intervals := None if target.classes else _write_intervals(problem, fitted, bundle):
            details["interval_backtests"] = intervals.backtests
        if decided.record and target.task == "binary":
            set_cut(predictor, details["decision_threshold"])
        record = _record(problem, winners, fitted, digests, details)
        for name, table in diagnostics.explanation_tables(predictor, target).items():
            write_report_csv(table, bundle / name)
        hpo, results = problem.config.hpo, journal.results
        search = search_report(problem.specs, hpo, searched.outcomes, results)
        search |= {"refusal": problem.skip_reason, "elapsed_seconds": searched.seconds}
        composition = diagnostics.composition(predictor) | {"search": search}
        Store(bundle).write_json("ensemble_composition.json", composition)
        PredictorInternals(predictor).drop_training_rows()
        save_model(predictor, record.schema, target, bundle)
        output = partial(predictor_output, predictor, classes=target.classes)
        write_probe(bundle, rows.X, target.name, output)
        studies = [(problem.spaces[name], outcome) for name, outcome in searched.outcomes.items()]
        export_studies(bundle / "predictor" / "optuna", studies)
        run, reviewed = record.to_json(journal), reviewed_rows(problem, fitted, intervals)
        page = render_report(run, composition, record.leaderboard, studies, results, reviewed)
        if target.classes:
            codes = decided.codes if decided.record else reviewed.held_out.decisions
            page = with_decisions(page, run, fitted.unseen, codes)
        (bundle / "report.html").write_text(page, "utf-8")
        record.publish(bundle, journal)


def _write_intervals(problem: Problem, fitted: Fitted, bundle: Path) -> Intervals:
    """Calibrate a regression's intervals."""
    dataset, unseen = problem.dataset, fitted.unseen.only("tuning", "held out")
    rows, times = dataset.rows, problem.folds.policy.times
    used = PredictorInternals(fitted.predictor).features.features_in
    intervals = fit_intervals(unseen, rows.X, used, rows.y, dataset.target.quantiles, times)
    Store(bundle).write_json(INTERVALS, asdict(intervals))
    return intervals


def _record(
    problem: Problem,
    winners: Mapping[str, dict[str, Any]],
    fitted: Fitted,
    digests: Mapping[str, str],
    outcomes: Mapping[str, Any],
) -> RunRecord:
    dataset, folds, metric = problem.dataset, problem.folds, problem.metric
    predictor, evaluation = fitted.predictor, fitted.evaluation
    details = {
        "test_source": location_of(problem.sources.test),
        "validation_source": location_of(problem.sources.validation),
        "higher_is_better": metric.sign > 0,
        "custom_metric": metric.optimum is None,
        "held_out": evaluation.summary(),
        "test": fitted.test,
        **outcomes,
        "best_model": predictor.model_best,
        "temperature": evaluation.temperature,
        "inference_seconds_per_row": fitted.seconds_per_row,
        "winners": dict(winners),
        "members": fitted.members,
        "split": {
            "policy": folds.policy.name,
            "tuning_rows": len(folds.tuning),
            "holdout_rows": len(folds.holdout),
            "sampled_from": problem.table_rows,
        },
        "feature_importance": fitted.importance.losses,
        "feature_importance_margins": fitted.importance.margins,
        "feature_importance_rows": fitted.importance.rows,
        "versions": versions_of(own_libraries(problem.specs)),
        "fingerprints": dict(digests),
    }
    schema = dataset.schema.only(PredictorInternals(predictor).features.features_in)
    board = diagnostics.leaderboard(predictor, evaluation)
    common = (
        problem.sources.data,
        dataset.target,
        schema,
        metric.name,
        outcomes["decision_threshold"],
    )
    return RunRecord("roster", *common, details, problem.config.to_dict(), board)
