"""The columns and the parameters that a run's MLflow model declares."""

import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

from ml4ray.data.amounts import with_amount_columns
from ml4ray.data.columns import Column
from ml4ray.exports.mlflow_model import PARAMS
from ml4ray.serving.answers import answer
from ml4ray.serving.finished import FinishedRun
from ml4ray.serving.run import Run

_OUTPUT_TYPES = {"b": DataType.boolean, "i": DataType.long, "f": DataType.double}


def signature_of(run: FinishedRun) -> ModelSignature:
    schema = with_amount_columns(run.schema, run.amounts if isinstance(run, Run) else [])
    inputs = [
        # Only a rule with costs reads its amounts, and not for every output.
        ColSpec(_input_type(column, schema.decimal), column.name, column.name in run.schema.names)
        for column in schema.columns
    ]
    predicted = answer(run, pd.DataFrame(columns=schema.names), "predict").dtypes.items()
    outputs = [ColSpec(_OUTPUT_TYPES.get(t.kind, DataType.string), name) for name, t in predicted]
    params = [
        ParamSpec(name, DataType.string if isinstance(value, str) else DataType.double, value)
        for name, value in PARAMS.items()
    ]
    return ModelSignature(Schema([*inputs]), Schema([*outputs]), ParamSchema(params))


def _input_type(column: Column, decimal: str | None) -> DataType | AnyType:
    """Declare a type only if MLflow's conversion to it agrees with ours.

    It would read "no" as true and 01/02 as January, and its integers have no gaps. In a CSV body,
    it reads "1.200" as 1.2 in any column but a string's.
    """
    if column.kind in ("category", "text"):
        return DataType.string
    if column.kind != "number":
        return AnyType()
    return DataType.double if (column.decimal or decimal or ".") == "." else DataType.string
