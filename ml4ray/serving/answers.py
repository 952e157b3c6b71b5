"""What a server can be asked of a run, by name."""

import io
from typing import Any

import pandas as pd

from ml4ray.errors import unknown
from ml4ray.runs.layout import PROBE
from ml4ray.serving.finished import FinishedRun

OUTPUTS = ("predict", "proba", "interval", "explain")
COVERAGE = 0.9


def answer(run: FinishedRun, rows: Any, output: str, coverage: float = COVERAGE) -> pd.DataFrame:
    """Return the table that `ml4ray predict` writes, with no option or with that of this name."""
    match output:
        case "predict":
            found = pd.DataFrame(run.predict(rows))
        case "proba":
            found = run.predict_proba(rows)
        case "interval":
            found = run.predict_interval(rows, coverage)
        case "explain":
            found = run.explain(rows)
        case _:
            raise unknown("output", output, OUTPUTS)
    return found.set_axis(list(map(str, found.columns)), axis=1, copy=False)


def warm_up(run: FinishedRun) -> None:
    """Load and check the model by predicting the probe's rows, so that no request has to."""
    if PROBE in run.record["files"]:
        rows = pd.read_parquet(io.BytesIO(run.read(PROBE)), columns=run.schema.names)
        # A rule may need amounts, which the probe lacks.
        answer(run, rows, "proba" if run.record.get("decision") else "predict")
