"""A run's predictions of rows that their models were not trained on, by the input's row."""

import io
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ml4ray.data.dataset import Dataset
from ml4ray.data.target import Target
from ml4ray.errors import InputError
from ml4ray.runs.layout import INPUT_ROWS, UNSEEN
from ml4ray.scoring.unseen import Part, Unseen

Read = Callable[[str], bytes]  # returns one of a run's files
_ROW = "row of the typed table"


def input_rows(dataset: Dataset, unseen: Unseen) -> bytes:
    """Return the file that gives each unseen training row its label in the input's index."""
    numbers = np.unique(unseen.only("tuning", "held out").rows.X.index)
    places = dataset.rows.X.index.get_indexer(numbers)
    if dataset.validation_index is None:
        once = ~np.isin(places, _given_twice(dataset))
        numbers, index = numbers[once], dataset.index[places[once]]
    else:  # then only the validation table's rows are unseen
        index = dataset.validation_index[places - len(dataset.index)]
    return pd.DataFrame({_ROW: numbers}, _storable(index)).to_parquet(index=True)


def out_of_fold(record: Mapping[str, Any], read: Read, target: Target) -> pd.DataFrame:
    """Return the predictions of the folds' validation rows."""
    has_holdout = record["held_out"]["kind"] == "holdout"
    return _predictions(record, read, target, "tuning" if has_holdout else "held out")


def held_out(record: Mapping[str, Any], read: Read, target: Target) -> pd.DataFrame:
    """Return the predictions that the run's score is quoted on."""
    return _predictions(record, read, target, "held out")


def _predictions(record: Mapping[str, Any], read: Read, target: Target, part: Part) -> pd.DataFrame:
    if INPUT_ROWS not in record["files"]:
        raise InputError(
            "This run is from an earlier ml4ray, which did not keep predictions by row. "
            "`ml4ray refit` makes one that does."
        )
    unseen = Unseen.from_parquet(read(UNSEEN)).only(part)
    numbers = pd.read_parquet(io.BytesIO(read(INPUT_ROWS)), use_threads=False)[_ROW]
    places = unseen.rows.X.index.get_indexer(numbers)
    output, index = unseen.output[places[places >= 0]], numbers.index[places >= 0]
    if not target.classes:
        return pd.DataFrame(output, index, pd.Index(target.quantiles or ["prediction"]))
    if output.ndim == 1:
        output = np.column_stack([1 - output, output])
    else:  # stored in single precision
        output = output / output.sum(axis=1, keepdims=True)
    return pd.DataFrame(output, index, list(target.classes)).sort_index(axis=1)


def _given_twice(dataset: Dataset) -> list[int]:
    """Return the places of the copies that `load_dataset` appends, of each class's only row."""
    if not dataset.target.classes:
        return []
    y, copies = dataset.rows.y, []
    for place in range(len(y) - 1, 0, -1):
        same = np.flatnonzero(y == y[place])
        if len(same) != 2 or same[1] != place or dataset.index[same].is_unique:
            break
        copies.append(place)
    return copies


def _storable(index: pd.Index) -> pd.Index:
    """Return the index, as text if its labels have mixed types or one that Parquet lacks."""
    if isinstance(index, pd.MultiIndex):
        levels = [_storable(index.get_level_values(n)) for n in range(index.nlevels)]
        return pd.MultiIndex.from_arrays(levels, names=index.names)
    if isinstance(index, pd.CategoricalIndex):
        index = pd.Index(index.tolist(), name=index.name, tupleize_cols=False)
    try:
        pa.array(index)
    except pa.ArrowException, OverflowError:
        return index.map(str)
    return index.map(str) if index.dropna().inferred_type.startswith("mixed") else index
