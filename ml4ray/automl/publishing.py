"""The last stage: assemble the run's files locally, then put them in the run folder."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from autogluon.tabular import TabularPredictor

from ml4ray.automl.fitting import Fitted
from ml4ray.automl.problem import Problem
from ml4ray.automl.search_report import search_report
from ml4ray.automl.searching import Searched
from ml4ray.ensemble import diagnostics
from ml4ray.fits.records import Winner
from ml4ray.host.versions import recorded_versions
from ml4ray.report.html import render_report
from ml4ray.report.studies import export_studies
from ml4ray.runs.folder import write_record
from ml4ray.runs.journal import Journal
from ml4ray.runs.layout import FORMAT
from ml4ray.runs.probe import write_probe
from ml4ray.runs.tables import write_report_csv
from ml4ray.serving.outputs import predictor_output
from ml4ray.serving.run import source_of


def publish(
    problem: Problem,
    searched: Searched,
    winners: Mapping[str, Winner],
    fitted: Fitted,
    fingerprints: Mapping[str, str],
    journal: Journal,
    bundle: Path,
) -> None:
    predictor, evaluation = fitted.predictor, fitted.evaluation
    with journal.stage("publish"):
        board = diagnostics.leaderboard(
            predictor, {} if evaluation.out_of_fold else evaluation.by_model
        )
        tables = diagnostics.explanation_tables(predictor, problem.dataset.target)
        for name, table in {"leaderboard.csv": board, **tables}.items():
            write_report_csv(table, bundle / name)
        search = search_report(problem, searched.outcomes, journal.results, searched.seconds)
        composition = diagnostics.ensemble(predictor) | {"search": search}
        (bundle / "ensemble_composition.json").write_text(
            json.dumps(composition, indent=2) + "\n", "utf-8"
        )
        (bundle / "config.yaml").write_text(
            yaml.safe_dump(problem.config.to_dict(), sort_keys=False), "utf-8"
        )
        _drop_training_rows(predictor)
        target = problem.dataset.target
        write_probe(
            bundle,
            problem.dataset.rows.X,
            target.name,
            lambda X: predictor_output(predictor, X, target.classes),
        )
        studies = [(problem.spaces[name], outcome) for name, outcome in searched.outcomes.items()]
        export_studies(bundle / "predictor" / "optuna", studies)

        record = _record(problem, winners, fitted, journal) | {"fingerprints": dict(fingerprints)}
        page = render_report(
            record, composition, board, studies, journal.results, evaluation.scored
        )
        (bundle / "report.html").write_text(page, "utf-8")
        write_record(bundle, record | {"seconds": journal.seconds})
        journal.folder.publish(bundle)


def _drop_training_rows(predictor: TabularPredictor) -> None:
    """Remove AutoGluon's copy of the training rows, which a shipped model must not carry.

    A bag keeps the rows' positions, with no column: `predict_proba_oof` takes its index from them.
    """
    trainer = predictor._trainer
    positions = trainer.load_y().index
    predictor.save_space(remove_data=True, remove_fit_stack=False)
    if trainer.bagged_mode:
        trainer.save_X(pd.DataFrame(index=positions))


def _record(
    problem: Problem, winners: Mapping[str, Winner], fitted: Fitted, journal: Journal
) -> dict[str, Any]:
    dataset, predictor = problem.dataset, fitted.predictor
    used = dataset.schema.only(predictor._learner.feature_generator.features_in)
    return {
        "format_version": FORMAT,
        "id": journal.folder.id,
        "kind": "roster",
        "source": source_of(problem.sources[0]),
        "test_source": source_of(problem.sources[1]),
        "label": dataset.target.name,
        "problem_type": dataset.target.task,
        "classes": list(dataset.target.classes),
        "eval_metric": problem.metric.name,
        "higher_is_better": problem.metric.sign > 0,
        "custom_metric": problem.metric.optimum is None,
        "held_out": fitted.evaluation.summary(),
        "test": fitted.test,
        "best_model": predictor.model_best,
        "temperature": fitted.evaluation.temperature,
        "decision_threshold": fitted.evaluation.threshold,
        "inference_seconds_per_row": fitted.seconds_per_row,
        "winners": {name: winner.params for name, winner in winners.items()},
        "split": {
            "policy": dataset.policy.name,
            "tuning_rows": len(dataset.tuning),
            "holdout_rows": len(dataset.holdout),
        },
        "schema": asdict(used),
        "feature_importance": fitted.importance,
        "warnings": journal.warnings,
        "notes": journal.notes,
        "stages": journal.stages,
        "seconds": journal.seconds,
        "versions": recorded_versions(),
    }
