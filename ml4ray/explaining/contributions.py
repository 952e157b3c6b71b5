"""What `explain` calls: the columns of an explanation, and the function that fills them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ml4ray.data.columns import Schema
from ml4ray.data.target import Target
from ml4ray.errors import InputError
from ml4ray.explaining.sampling import Sampler, reference_rows
from ml4ray.explaining.shares import Shares
from ml4ray.host.quiet import quiet

BASE = "base"


def explainer_of(
    model: Any, schema: Schema, target: Target, probe: bytes
) -> tuple[list[str], Callable[[pd.DataFrame], np.ndarray]]:
    """Return the names of an explanation's columns, and what works them out for typed rows.

    Each output has a column per input column, then `base`, and these add up to it. The outputs are
    a regression's prediction, the positive class's probability, or else each class's probability
    or each quantile, whose names then come first, as in "0.9: age".

    Args:
        model: AutoGluon's predictor, or a recipe's SearchCV.
        schema: The columns that the model uses.
        target: The label.
        probe: The run's made-up rows, which stand for the training rows that it does not keep.
    """
    rows = pq.ParquetFile(pa.BufferReader(probe)).read(use_threads=False).select(schema.names)
    with quiet():
        explain = _explainer(model, schema, target, reference_rows(rows.to_pandas()))
    outputs = target.classes if target.task == "multiclass" else target.quantiles
    # The predictor has its own order of classes.
    own = getattr(model, "class_labels", None) if target.task == "multiclass" else None
    order = [own.index(label) for label in outputs] if own else slice(None)

    def values(X: pd.DataFrame) -> np.ndarray:
        shares = explain(X[schema.names])
        base = np.broadcast_to(shares.base[:, None], (len(X), len(shares.base), 1))
        return np.concatenate([shares.parts, base], axis=2)[:, order].reshape(len(X), -1)

    base = BASE
    while base in schema.names:
        base += "_"
    names = [*schema.names, base]
    return [f"{output}: {name}" for output in outputs for name in names] or names, values


def _explainer(
    model: Any, schema: Schema, target: Target, references: pd.DataFrame
) -> Callable[[pd.DataFrame], Shares]:
    if not hasattr(model, "best_estimator_"):
        from ml4ray.explaining.members import PredictorExplainer

        return PredictorExplainer(model, schema, target, references)
    if target.classes and not hasattr(model, "predict_proba"):
        raise InputError("This run's model gives no probabilities, so there are none to explain.")
    width = model.best_estimator_[-1].n_features_in_
    return Sampler(partial(_recipe_output, model, target), references, width)


def _recipe_output(search: Any, target: Target, X: pd.DataFrame) -> np.ndarray:
    if not target.classes:
        return np.reshape(search.predict(X), (len(X), 1)).astype(float)
    proba = search.predict_proba(X).astype(float)
    return proba[:, 1:] if target.task == "binary" else proba
