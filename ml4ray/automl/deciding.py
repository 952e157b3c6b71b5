"""Giving a finished run another decision rule, with no fit."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ml4ray.automl.problem import Sources
from ml4ray.automl.sampling import local_problem
from ml4ray.config.schema import Decision
from ml4ray.data.amounts import check_amount_columns
from ml4ray.data.dataset import Rows
from ml4ray.errors import InputError
from ml4ray.host.scratch import Scratch
from ml4ray.report.html import with_decisions
from ml4ray.runs.fingerprint import digest_arrays
from ml4ray.runs.folder import LockedFolder
from ml4ray.runs.layout import UNSEEN
from ml4ray.runs.record import decision_record, write_record, write_settings
from ml4ray.scoring.deciding import decide
from ml4ray.scoring.thresholds import DEFAULT_CUT
from ml4ray.scoring.unseen import Unseen
from ml4ray.serving.run import Run, load_predictor

if TYPE_CHECKING:
    from autogluon.tabular import TabularPredictor


def has_rule(run: Run, decision: Decision, training: Rows, test: Rows | None) -> bool:
    """Return whether a run decides as these settings ask, and was judged on these amounts."""
    asked = run.decision["asked"] if run.decision else {}
    if asked != json.loads(json.dumps(decision.given, default=float)):
        return False
    if not decision.columns:
        return True
    # A column that is no feature may change while the run's fingerprint stays the same.
    stored = Unseen.from_parquet(run.read(UNSEEN))
    old, new = stored.rows.amounts, stored.with_amounts(training, test).rows.amounts
    return all(np.array_equal(old[name], new[name], equal_nan=True) for name in decision.columns)


def replace_rule(
    folder: LockedFolder,
    decision: Decision,
    tables: Callable[[], tuple[Rows, Rows | None]],
    *,
    reread: bool,
) -> None:
    """Publish a run again with another rule.

    `tables` gives its training and test rows, for the amounts that the run has not stored or, with
    `reread`, for all of them.
    """
    run = Run(folder.store)
    if not run.classes or UNSEEN not in run.record["files"]:
        cause = "keeps no predictions to choose a rule on. `ml4ray refit` makes one that does"
        raise InputError(f"The run in {run.path} {cause if run.classes else 'has no classes'}.")
    check_amount_columns(decision.columns, run.schema)
    unseen = Unseen.from_parquet(run.read(UNSEEN))
    if any(reread or name not in unseen.rows.amounts for name in decision.columns):
        unseen = unseen.with_amounts(*tables())
    decided = decide(decision, unseen, run.target)
    own_cut = run.record["metric_threshold"]
    record = run.record | decision_record(decided.record, own_cut)
    with Scratch() as bundle:
        for name in run.record["files"]:
            (bundle / name).parent.mkdir(parents=True, exist_ok=True)
            (bundle / name).write_bytes(run.read(name))
        (bundle / UNSEEN).write_bytes(unseen.to_parquet())
        if run.problem_type == "binary":
            _ = run.predictor  # refuses one that these libraries would misread
            set_cut(load_predictor(bundle / "predictor"), record["decision_threshold"])
        page = run.read("report.html").decode()
        page = with_decisions(page, record, unseen, decided.codes)
        (bundle / "report.html").write_text(page, "utf-8")
        write_settings(bundle, run.settings | {"decision": decision.model_dump()})
        write_record(bundle, record)
        folder.publish(bundle)


def training_rows(run: Run, decision: Decision, data: Any, validation: Any) -> Rows:
    """Read a run's training rows again, with the amounts that `decision` names."""
    data = run.record["source"] if data is None else data
    if data is None:
        raise InputError(
            "The run was fitted on a table in memory. To read new columns of amounts, give that "
            "table as --data."
        )
    config = run.config.model_copy(update={"decision": decision})
    validation = run.record["validation_source"] if validation is None else validation
    rows = local_problem(Sources(data, None, validation), run.label, config).dataset.rows
    if digest_arrays(rows.X, rows.y, rows.weights) != run.record["fingerprints"]["data"]:
        raise InputError(
            "The amounts must come from the table that the run was fitted on, and this one "
            "differs. Give that table as --data."
        )
    return rows


def set_cut(predictor: TabularPredictor, cut: float | None) -> None:
    """Save a binary predictor with a run's cut, so that it decides alike when used on its own."""
    predictor.set_decision_threshold(DEFAULT_CUT if cut is None else cut)
    predictor.save(silent=True)
