"""The columns of amounts that `decision.costs` names."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from ml4ray.data.columns import Column, Reader, Schema, finite
from ml4ray.data.labelled import complete
from ml4ray.errors import InputError


def read_amounts(
    table: pd.DataFrame, names: Iterable[str], reader: Reader
) -> dict[str, np.ndarray]:
    """Return each column as numbers. Raises InputError for a gap, as that row has no cost."""
    numbers = {name: finite(reader.numbers(name, table[name])[1])[0] for name in names}
    return typed_amounts(numbers, numbers)


def typed_amounts(
    X: pd.DataFrame | dict[str, pd.Series], names: Iterable[str]
) -> dict[str, np.ndarray]:
    """As `read_amounts`, for columns that hold numbers already."""
    return {n: complete(X[n], n, "A cost in decision.costs").to_numpy("float64") for n in names}


def check_amount_columns(names: Collection[str], schema: Schema) -> None:
    """Refuse a column of amounts that the model reads as something else."""
    for column in schema.columns:
        if column.name in names and column.kind not in ("number", "boolean"):
            raise InputError(f"decision.costs names {column.name!r}, which is a {column.kind}.")


def with_amount_columns(schema: Schema, names: Iterable[str]) -> Schema:
    """Return the schema with those columns of amounts that the model itself does not use."""
    added = (Column(name, "number") for name in names if name not in schema.names)
    return replace(schema, columns=(*schema.columns, *added))
