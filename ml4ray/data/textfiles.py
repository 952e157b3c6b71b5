"""CSV, TSV, ARFF and JSON files as Arrow tables, parsed by DuckDB. `columns` assigns the types."""

import io
import mmap
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs

from ml4ray.config.schema import Data
from ml4ray.data.headers import Header, arff_header, find_header
from ml4ray.data.locations import suffix_of
from ml4ray.data.quotes import Rewriter
from ml4ray.errors import InputError, listed
from ml4ray.host.scratch import Scratch

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
# Metadata of a field whose text may stand for a number or a missing value.
UNTYPED = {b"ml4ray": b"untyped"}
# How a file that quotes its text writes a missing value.
_BARE_NULLS = ["", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null", "\\N", "?"]


@contextmanager
def read_text(
    filesystem: fs.FileSystem, path: str, options: Data, expected: Collection[str], cells: int
) -> Iterator[pa.RecordBatchReader]:
    """Yield a file's rows, in batches of about `cells` cells."""
    import duckdb

    with Scratch() as folder, duckdb.connect() as connection:
        copy = folder / "table"
        _decode(filesystem, path, options.encoding, copy)
        try:
            if suffix_of(path) in JSON_SUFFIXES:
                yield _json_rows(connection, copy, path, cells)
            else:
                header, longest = _standardise(copy, path, options, expected)
                yield _delimited_rows(connection, copy, path, header, longest, cells)
        except duckdb.Error as error:
            if "expected records" in str(error):
                raise InputError(f"{path} holds no rows, each an object with keys.") from None
            cause = " ".join(str(error).replace(str(copy), path).splitlines()[:3])[:400]
            raise InputError(f"Cannot read {path} as a table: {cause}") from None


def _decode(filesystem: fs.FileSystem, path: str, encoding: str, target: Path) -> None:
    """Copy the file decompressed, as UTF-8 that ends in a line break."""
    try:
        with (
            io.TextIOWrapper(filesystem.open_input_stream(path), encoding=encoding) as source,
            open(target, "w", encoding="utf-8", newline="") as copy,
        ):
            copy.write(source.read(1).lstrip("\ufeff"))
            shutil.copyfileobj(source, copy)
    except LookupError:
        raise InputError(f"data.encoding names no known encoding: {encoding!r}.") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text. Name its encoding, as in --set data.encoding=cp1252 "
            "(Excel's CSV on Windows) or utf-16 (its Unicode text)."
        ) from None
    with open(target, "r+b") as file:
        file.seek(max(0, target.stat().st_size - 1))
        if file.read() != b"\n":
            file.write(b"\n")
        if file.tell() == 1:
            raise InputError(f"{path} is empty.")


def _json_rows(
    connection: DuckDBPyConnection, file: Path, path: str, cells: int
) -> pa.RecordBatchReader:
    found = connection.sql(
        "FROM read_json(?, records=true, sample_size=-1, map_inference_threshold=-1, "
        "field_appearance_threshold=0)",
        params=[str(file)],
    )
    # DuckDB calls the later of two keys that differ only in case "key_1", and reads it as empty.
    if any(re.search(r"_\d+$", name) for name in found.columns):
        query = "SELECT DISTINCT unnest(json_keys(json)) FROM read_json_objects(?)"
        keys = {key for (key,) in connection.execute(query, [str(file)]).fetchall()}
        if twins := sorted(keys.difference(found.columns, [""])):
            raise InputError(
                f"{path} has keys that differ from another only in case: {listed(twins)}. "
                "Spell them alike, or give them other names."
            )
    # DuckDB would turn some strings into dates or UUIDs, and they must stay as they are written.
    kept = ("bigint", "ubigint", "double", "boolean", "list", "struct")
    columns = {
        name: str(kind) if kind.id in kept else "VARCHAR"
        for name, kind in zip(found.columns, found.types, strict=True)
    }
    rows = connection.sql("FROM read_json(?, records=true, columns=?)", params=[str(file), columns])
    return rows.to_arrow_reader(max(1, cells // len(columns)))


def _standardise(
    file: Path, path: str, options: Data, expected: Collection[str]
) -> tuple[Header, int]:
    """Leave only the rows in `file`. Return its header, and a bound on a row's bytes."""
    suffix = suffix_of(path)
    with open(file, "rb") as source, mmap.mmap(source.fileno(), 0, prot=mmap.PROT_READ) as text:
        if suffix == ".arff":
            header = arff_header(text, path)
        else:
            header = find_header(text, path, options, expected, tabs=suffix in (".tsv", ".tab"))
        file.unlink()  # the open file stays readable
        with open(file, "wb") as target:
            rewriter = Rewriter(path, text, header.syntax, len(header.cells))
            return header, rewriter.write(header.end, target)


def _delimited_rows(
    connection: DuckDBPyConnection,
    file: Path,
    path: str,
    header: Header,
    longest: int,
    cells: int,
) -> pa.RecordBatchReader:
    width, quote = len(header.cells), header.syntax.quote.decode()
    rows = connection.sql(
        "FROM read_csv(?, delim=?, quote=?, escape=?, columns=?, max_line_size=?, nullstr=?, "
        "allow_quoted_nulls=?, header=false, auto_detect=false, null_padding=true, parallel=false)",
        params=[
            str(file),
            header.syntax.delimiter.decode(),
            quote,
            quote,
            # Spare columns catch the rows that have more fields than there are names.
            {f"c{i}": "VARCHAR" for i in range(width + 9)},
            max(2 * longest, 2**21),
            _BARE_NULLS if header.text else [""],
            not header.text,
        ],
    )
    schema = pa.schema(
        pa.field(
            name,
            pa.dictionary(pa.int32(), pa.string()) if i in header.nominal else pa.string(),
            metadata=None if i in header.text else UNTYPED,
        )
        for i, name in enumerate(header.names)
    )
    batches = rows.to_arrow_reader(max(1, cells // width))
    checked = (_checked(batch, schema, header, path) for batch in batches)
    return pa.RecordBatchReader.from_batches(schema, checked)


def _checked(batch: pa.RecordBatch, schema: pa.Schema, header: Header, path: str) -> pa.RecordBatch:
    """Return the named columns, without the rows that repeat the header."""
    columns, extras = batch.columns[: len(schema)], batch.columns[len(schema) :]
    for extra in extras:
        if values := [value for value in pc.unique(extra).to_pylist() if (value or "").strip()]:
            raise InputError(
                f"{path} has a row with more fields than its header, ending in {values[0]!r}. "
                "Quote the values that hold the separator, or set data.delimiter."
            )
    # A single value that equals its column's name is a value.
    repeats = np.full(len(batch), len(columns) > 1)
    for column, cell in zip(columns, header.cells, strict=False):
        if not repeats.any():
            break
        trimmed = pc.utf8_trim(column.fill_null(""), " \t\ufeff")
        repeats &= pc.equal(trimmed, cell).to_numpy(zero_copy_only=False)
    for position in header.nominal:
        columns[position] = columns[position].dictionary_encode()
    batch = pa.RecordBatch.from_arrays(columns, schema=schema)
    return batch.filter(~repeats) if repeats.any() else batch
