"""Writing predictions as they come, to a file that appears only once it is whole."""

import tempfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from ml4ray.errors import InputError
from ml4ray.runs.store import Store

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def write_predictions(batches: Iterable[pd.DataFrame], out: str) -> int:
    """Write CSV, TSV or Parquet, by the name's ending, and return the number of rows."""
    store, suffix = Store(out), PurePosixPath(out).suffix.lower()
    if suffix not in (*_SEPARATORS, ".parquet"):
        raise InputError(f"--out must end in .csv, .tsv or .parquet; got {out!r}.")
    if store.local and store.local.is_dir():
        raise InputError(f"--out must be a file, and {out} is a folder.")
    beside = store.local.parent if store.local else None
    rows, writer, schema = 0, None, None
    try:
        if beside:
            beside.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".ml4ray-", dir=beside)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
    with scratch as folder:
        file = Path(folder, "predictions")
        for batch in batches:
            table = pa.Table.from_pandas(batch.rename(columns=str), preserve_index=False)
            if writer is None:
                schema, writer = table.schema, _writer(file, table.schema, suffix)
            writer.write_table(table.cast(schema))
            rows += len(table)
        if writer:
            writer.close()
        if store.local:
            file.replace(store.local)
        else:
            store.upload(file, "")
    return rows


def _writer(
    file: Path, schema: pa.Schema, suffix: str
) -> pyarrow.parquet.ParquetWriter | pyarrow.csv.CSVWriter:
    if suffix == ".parquet":
        return pyarrow.parquet.ParquetWriter(file, schema)
    return pyarrow.csv.CSVWriter(
        str(file), schema, write_options=pyarrow.csv.WriteOptions(delimiter=_SEPARATORS[suffix])
    )
