"""Writing predictions as they come, to a file that appears only once it is whole."""

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from ml4ray.errors import InputError, RunError
from ml4ray.runs import outages
from ml4ray.runs.store import Store
from ml4ray.runs.tables import inert

TEXT_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def write_predictions(batches: Iterator[pd.DataFrame], out: str) -> int:
    """Write CSV, TSV or Parquet, by the name's ending, and return the number of rows.

    Parquet holds every value exactly. In CSV and TSV, text that a spreadsheet would run starts
    with an apostrophe. If the storage fails, a RunError is raised and `out` stays as it was.
    """
    store, suffix = Store(out), PurePosixPath(out).suffix.lower()
    if suffix not in (*TEXT_SEPARATORS, ".parquet"):
        raise InputError(f"--out must end in .csv, .tsv or .parquet; got {out!r}.")
    if store.local and store.local.is_dir():
        raise InputError(f"--out must be a file, and {out} is a folder.")
    first = next(batches)  # a table that cannot be predicted is refused before anything is made
    with beside(out) as (folder, target):
        file = folder / "predictions"
        with file.open("wb") as sink:
            rows = _write(first, batches, sink, suffix)
            sink.flush()
            os.fsync(sink.fileno())
        if target:
            file.replace(target)
        else:
            store.waiting(outages.Patience(outages.LONG_SECONDS)).upload(file, "")
    return rows


def as_parquet(batches: Iterator[pd.DataFrame]) -> bytes:
    """Return the file that `write_predictions` would write."""
    sink = io.BytesIO()
    _write(next(batches), batches, sink, ".parquet")
    return sink.getvalue()


@contextmanager
def beside(out: str) -> Iterator[tuple[Path, Path | None]]:
    """Yield a temporary folder, and the path of a local `out`, to which its files can be renamed.

    The system's errors in the block become ours.
    """
    local = Store(out).local
    target = Path(os.path.realpath(local)) if local else None
    try:
        if target:
            target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".ml4ray-", dir=target and target.parent) as folder:
            yield Path(folder), target
    except OSError as error:
        place = out if target else f"{out} by way of the temporary folder"
        bad_path = isinstance(error, PermissionError | FileExistsError | NotADirectoryError)
        kind = InputError if bad_path else RunError
        raise kind(f"Cannot write {place}: {error.strerror or error}.") from None


def _write(first: pd.DataFrame, rest: Iterator[pd.DataFrame], sink: BinaryIO, suffix: str) -> int:
    convert = _exact if suffix == ".parquet" else _as_text
    schema, rows = convert(first).schema, 0
    if suffix == ".parquet":
        writer = pyarrow.parquet.ParquetWriter(sink, schema)
    else:
        options = pyarrow.csv.WriteOptions(delimiter=TEXT_SEPARATORS[suffix])
        writer = pyarrow.csv.CSVWriter(sink, schema, write_options=options)
    with closing(writer):
        for batch in chain([first], rest):
            writer.write_table(convert(batch).cast(schema))
            rows += len(batch)
    return rows


def _exact(batch: pd.DataFrame) -> pa.Table:
    """Return a batch in Arrow's types, marked so that pandas reads kept integers as integers."""
    batch = batch.rename(columns=str)
    kept = [n for n, kind in batch.dtypes.items() if isinstance(kind, pd.ArrowDtype)]
    marked = batch[[name for name in kept if batch[name].dtype.kind in "iu"]].head(0)
    nullable = marked.convert_dtypes(dtype_backend="numpy_nullable")
    metadata = pa.Schema.from_pandas(nullable, preserve_index=False).metadata
    return pa.Table.from_pandas(batch, preserve_index=False).replace_schema_metadata(metadata)


def _as_text(batch: pd.DataFrame) -> pa.Table:
    """Return a batch as the CSV writer takes it, with no formula in its text or its header."""
    table = pa.Table.from_pandas(batch.rename(columns=str), preserve_index=False)
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
            columns.append(column.cast(kind))
            continue
        try:
            columns.append(inert(column.cast(pa.large_string())))
        except pa.ArrowInvalid, pa.ArrowNotImplementedError:
            raise InputError(
                f"The kept column {name!r} holds {kind}, which is no text. Write a .parquet file."
            ) from None
    return pa.table(columns, names=inert(pa.array(table.column_names)).to_pylist())
