"""The one reader: a file, a folder or a table in memory becomes DataFrames with tidy names."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow import fs

from ml4ray.config.schema import Data
from ml4ray.data.delimited import read_delimited
from ml4ray.data.locations import locate
from ml4ray.data.spellings import folded_name
from ml4ray.errors import InputError, listed
from ml4ray.memory import total_memory

MAX_COLUMNS = 20_000
BATCH_CELLS = 4_000_000
# The typed table, the generated features, the object store's copy and a bag's folds.
BYTES_PER_CELL = 32
_FORMATS = {".parquet": "parquet", ".pq": "parquet", ".feather": "ipc", ".arrow": "ipc"}
_ARROW_TEXT = dict.fromkeys((pa.string(), pa.large_string()), pd.StringDtype("pyarrow"))


def read_table(source: Any, options: Data, expected: Collection[str]) -> pd.DataFrame:
    """Read a whole table. `expected` names match in any case, and locate a text file's header."""
    if isinstance(source, pd.DataFrame):
        check_size(*source.shape)
        return _tidy(source, expected)
    with _opened(source, options, expected) as table:
        if isinstance(table, ds.Dataset):
            check_size(table.count_rows(), len(table.schema))
            return _frame(table.to_table(), expected)
        parts, rows = [], 0
        for part in table:
            parts.append(part)
            rows += len(part)
            check_size(rows, part.num_columns)
        return _frame(pa.concat_tables(parts), expected)


def read_batches(
    source: Any,
    options: Data,
    expected: Collection[str],
    *,
    exact: Collection[str] = (),
    rows: int | None = None,
) -> Iterator[pd.DataFrame]:
    """Read a table of any length in pieces of bounded size, and of at most `rows` rows.

    The `exact` columns keep their Arrow types, so that integers with gaps do not become floats.
    A DataFrame's columns and index stay as they are.
    """
    if isinstance(source, pd.DataFrame):
        frame, step = _tidy(source, expected), rows or len(source) or 1
        yield from (frame.iloc[at : at + step] for at in range(0, len(frame) or 1, step))
        return
    with _opened(source, options, expected) as table:
        for part in _pieces(table) if isinstance(table, ds.Dataset) else table:
            step = rows or len(part) or 1
            for at in range(0, len(part) or 1, step):
                yield _frame(part.slice(at, step), expected, exact)


def check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"The table has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    needed, memory = rows * columns * BYTES_PER_CELL, total_memory()
    if needed > memory:
        raise InputError(
            f"{rows:,} rows by {columns:,} columns need about {needed / 1e9:.0f} GB for the final "
            f"fit, and this machine has {memory / 1e9:.0f} GB. Use a larger head, or fewer rows."
        )


@contextmanager
def _opened(
    source: Any, options: Data, expected: Collection[str]
) -> Iterator[ds.Dataset | Iterator[pa.Table]]:
    if hasattr(source, "__arrow_c_stream__"):
        yield ds.dataset(pa.table(source))
        return
    if not isinstance(source, str) and not hasattr(source, "__fspath__"):
        raise InputError(
            f"Data must be a path or a pandas, Arrow or Polars table; got {type(source).__name__}."
        )
    filesystem, path = locate(source)
    suffix = PurePosixPath(path).suffix.lower()
    try:
        kind = filesystem.get_file_info(path).type
        if kind == fs.FileType.NotFound:
            raise InputError(f"{source} does not exist.")
        if suffix in (".xlsx", ".xls", ".zip"):
            raise InputError(f"{source} is a {suffix} file. Save its table as CSV or Parquet.")
        if kind == fs.FileType.Directory or suffix in _FORMATS:
            form = _FORMATS.get(suffix, "parquet")
            yield ds.dataset(path, filesystem=filesystem, format=form, partitioning="hive")
        else:
            with read_delimited(filesystem, path, options, expected, BATCH_CELLS) as parts:
                yield parts
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {source}: {str(error).splitlines()[0]}") from None


def _pieces(dataset: ds.Dataset) -> Iterator[pa.Table]:
    """Yield tables of about BATCH_CELLS, and at least one, with no reading ahead."""
    rows = max(1, BATCH_CELLS // max(1, len(dataset.schema)))
    held: list[pa.RecordBatch] = []
    whole = isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat)
    parts = (
        group
        for file in dataset.get_fragments()
        for group in (file.split_by_row_group() if whole else [file])
    )
    # Scanning the dataset itself would read far ahead of a slow consumer.
    for batch in (b for part in parts for b in part.to_batches(dataset.schema, batch_size=rows)):
        if sum(map(len, held)) + len(batch) > rows:
            yield pa.Table.from_batches(held)
            held = []
        held.append(batch)
    yield pa.Table.from_batches(held, dataset.schema)


def _frame(table: pa.Table, expected: Collection[str], exact: Collection[str] = ()) -> pd.DataFrame:
    frame = table.to_pandas(types_mapper=_ARROW_TEXT.get, split_blocks=True)
    # In a file, a named index is a column like any other.
    if named := [name for name in frame.index.names if name and name in table.column_names]:
        frame = frame.reset_index(named)
    for name in table.column_names:
        if name.strip() in exact:
            frame[name] = pd.arrays.ArrowExtensionArray(table[name])
    return _tidy(frame, expected)


def _tidy(frame: pd.DataFrame, expected: Collection[str]) -> pd.DataFrame:
    names = [str(name).strip() for name in frame.columns]
    respelt = {folded_name(name): name for name in set(expected).difference(names)}
    names = [name if name in expected else respelt.get(folded_name(name), name) for name in names]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column is called {listed(repeated)}. Rename them.")
    return frame.set_axis(names, axis=1, copy=False)
