"""Exporting a run as one ONNX file, which is written only if it predicts as the run does."""

import io
from typing import Any

import numpy as np
import pandas as pd

from ml4ray.data.amounts import typed_amounts, with_amount_columns
from ml4ray.data.columns import Schema
from ml4ray.errors import InputError, RunError, listed
from ml4ray.host.extras import require_extra
from ml4ray.inference.model import Model
from ml4ray.runs.layout import PROBE
from ml4ray.runs.store import Store
from ml4ray.serving.finished import FinishedRun
from ml4ray.serving.run import Run

CHECKED_ROWS = 2000
TOLERANCE = 1e-4  # of a probability, or of the range of a regression's predictions
GAPS = 0.05  # the share of the checked cells that are emptied
_WHAT_EXPORTS = (
    "LightGBM, XGBoost, linear and GLM models convert, unstacked. Fit with "
    "--set 'roster.models=[GBM, XGB]', or with the real_time preset."
)


def export_onnx(run: FinishedRun, out: str) -> list[str]:
    """Write the run's model to the file or URI `out`, and return lines that describe it.

    Raises InputError, with the name of each member that has no ONNX form.
    """
    for module in ("onnx", "onnxruntime"):
        require_extra("onnx", module, "An ONNX export")
    import onnxruntime

    from ml4ray.exports.onnx_graph import Unconvertible
    from ml4ray.exports.onnx_model import onnx_model

    if not isinstance(run, Run):
        raise InputError(f"A recipe's model has no ONNX form. {_WHAT_EXPORTS}")
    model, schema = _convertible(run), with_amount_columns(run.schema, run.amounts)
    try:
        content = onnx_model(model, schema, run.target, run.rule).SerializeToString()
    except Unconvertible as part:
        raise InputError(f"There is no ONNX form of {part}. Fit without that setting.") from None
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    error = _checked(run, session, schema, _made_up_rows(run, model, schema))
    Store(out).write("", content)
    outputs = " and ".join(output.name for output in session.get_outputs())
    return [
        f"Wrote {out}, {len(content) / 1e6:,.2f} MB: {len(schema.names):,} inputs, one for each "
        f"column, and {outputs}.",
        f"On {CHECKED_ROWS:,} made-up rows it differs from the run by at most {error:.1g}.",
    ]


def _convertible(run: Run) -> Model:
    from ml4ray.exports.onnx_model import unconvertible

    if PROBE not in run.record["files"] or run.record["format_version"] < 2:
        raise InputError(f"The run in {run.path} is too old to export. `ml4ray refit` renews it.")
    if (model := run.light) is None:
        from ml4ray.inference.converting import light_model
        from ml4ray.internals.autogluon import PredictorInternals

        # An earlier release stored no light form.
        if (model := light_model(run.predictor, run.classes)) is None:
            refused = list(PredictorInternals(run.predictor).shares(run.predictor.model_best))
    if model is None or (refused := unconvertible(model)):
        raise InputError(f"There is no ONNX form of {listed(refused)}. {_WHAT_EXPORTS}")
    return model


def _made_up_rows(run: Run, model: Model, schema: Schema) -> pd.DataFrame:
    """Mix the probe's values anew, with gaps, and with the levels that it lacks."""
    rng, probe = np.random.default_rng(0), pd.read_parquet(io.BytesIO(run.read(PROBE)))
    columns = {}
    for column in schema.columns:
        name = column.name
        if column.kind == "category":
            values = pd.Series([*model.encoder.levels.get(name, ()), "an unseen level"])
        else:  # a column of amounts may be no feature
            values = probe[name] if name in run.schema.names else pd.Series(rng.lognormal(size=64))
        if name in run.amounts:
            values = values.fillna(1)
        drawn = values.iloc[rng.integers(len(values), size=CHECKED_ROWS)].reset_index(drop=True)
        columns[name] = drawn.mask(rng.random(CHECKED_ROWS) < GAPS * (name not in run.amounts))
    return schema.apply(pd.DataFrame(columns))


def _checked(run: Run, session: Any, schema: Schema, X: pd.DataFrame) -> float:
    """Return the largest difference from the run's predictions, or raise if it is too large."""
    from ml4ray.exports.onnx_features import feed

    predicted, *proba = session.run(None, feed(X, schema))
    expected = (run.predict_proba(X) if proba else run.predict(X)).to_numpy(float)
    errors = np.abs((proba[0] if proba else predicted) - expected)
    allowed = TOLERANCE * (1 if proba else np.ptp(expected)) + 1e-6 * np.abs(expected)
    same = (errors <= allowed).all()
    if proba:
        # From the file's own probabilities, as rounding may carry a row across a cut.
        own = proba[0][:, pd.Index(run.classes).argsort().argsort()]
        own = own[:, 1] if run.problem_type == "binary" else own
        codes = run.rule.decide(own, typed_amounts(X, run.amounts))
        same &= np.array_equal(run.target.decode(codes), predicted)
    if not same:
        raise RunError(
            "The ONNX model does not predict as the run does (the largest difference is "
            f"{errors.max():.2g}), so it was not written. Use `ml4ray predict` for this run."
        )
    return float(errors.max())
