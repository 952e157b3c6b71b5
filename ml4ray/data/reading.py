"""The one reader: a file, a folder or a table in memory becomes DataFrames with tidy names."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import fs

from ml4ray.config.schema import Data
from ml4ray.data.cells import from_arrow
from ml4ray.data.locations import Location, is_location, locate, suffix_of
from ml4ray.data.parts import Part, check_names, open_path
from ml4ray.data.spellings import folded_name
from ml4ray.data.textfiles import UNTYPED
from ml4ray.errors import FULL_DISK, InputError
from ml4ray.host.memory import total_memory

MAX_COLUMNS = 20_000
BATCH_CELLS = 4_000_000
# The typed table, the generated features, the object store's copy and a bag's folds.
BYTES_PER_CELL = 32
SAMPLE_RATIO = 4  # a table is sampled only if it has this many times the sample's rows
WIDE_CELLS = 600  # of data.sample_above for each row of the sample, however wide a table is
MOST_SAMPLE_ROWS = 500_000
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


@dataclass(frozen=True)
class Table:
    """A whole table, less its excluded columns."""

    frame: pd.DataFrame
    names: list[str]  # of all columns, also the excluded ones
    untyped: frozenset[str] = frozenset()  # columns whose text a text file left unquoted


class LargeTable(Exception):
    """A file has more rows than the head is to hold."""


def read_whole(
    source: Any, options: Data, expected: Collection[str], *, sampling: bool = False
) -> Table:
    """Read a whole table. `expected` names match in any case, and locate a text file's header.

    The columns in `options.exclude` are left out, unless they are expected. A caller that is
    `sampling` large files gets LargeTable for one.
    """
    if isinstance(source, Table):
        return source

    def check(rows: int, columns: int) -> None:
        if sampling and is_location(source) and sample_rows(rows, columns, options) < rows:
            check_size(0, columns)
            raise LargeTable
        check_size(rows, columns)

    with _opened(source, options, expected) as opened:
        if isinstance(opened, pd.DataFrame):
            names, used = columns_to_read(opened.columns, options, expected)
            check(len(opened), len(used))
            return Table(_selected(opened, used), names)
        names, used = columns_to_read(opened.schema.names, options, expected)
        check(opened.rows or 0, len(used))
        tables, rows = [], 0
        for table in opened.read(list(used), max(1, opened.rows or 0)):
            tables.append(table)
            rows += len(table)
            check(rows, len(used))
        return Table(frame_of(tables, opened.schema, used), names, untyped_of(opened.schema, used))


def sample_rows(rows: int, columns: int, options: Data) -> int:
    """Return how many of a file's rows the head holds: all of them, or a sample."""
    cells = options.sample_above
    sample = min(max(cells // (SAMPLE_RATIO * columns), cells // WIDE_CELLS), MOST_SAMPLE_ROWS)
    return sample if rows * columns > cells and rows > SAMPLE_RATIO * sample else rows


def untyped_of(schema: pa.Schema, used: Mapping[int, str]) -> frozenset[str]:
    return frozenset(name for i, name in used.items() if schema.field(i).metadata == UNTYPED)


def read_batches(
    source: Any,
    options: Data,
    expected: Collection[str],
    *,
    exact: Collection[str] = (),
    rows: int | None = None,
) -> Iterator[pd.DataFrame]:
    """Read a table of any length in at least one piece, each of bounded size and at most `rows`.

    The `exact` columns keep their Arrow types, so that integers with gaps do not become floats.
    A DataFrame's columns and index stay as they are.
    """
    with _opened(source, options, expected) as opened:
        if isinstance(opened, pd.DataFrame):
            frame = _selected(opened, columns_to_read(opened.columns, options, expected, exact)[1])
            step = rows or len(frame) or 1
            yield from (frame.iloc[at : at + step] for at in range(0, len(frame) or 1, step))
            return
        used = columns_to_read(opened.schema.names, options, expected, exact)[1]
        step = max(1, min(rows or BATCH_CELLS, BATCH_CELLS // max(1, len(used))))
        for tables in regrouped(opened.read(list(used), step), step):
            yield frame_of(tables, opened.schema, used, exact)


def check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"The table has {columns:,} columns; the limit is {MAX_COLUMNS:,}. "
            "Those in data.exclude do not count."
        )
    needed, memory = rows * columns * BYTES_PER_CELL, total_memory()
    if needed > memory:
        raise InputError(
            f"{rows:,} rows by {columns:,} columns need about {needed / 1e9:.0f} GB for the final "
            f"fit, and this machine has {memory / 1e9:.0f} GB. Use a larger head, or fewer rows."
        )


@contextmanager
def _opened(source: Any, options: Data, expected: Collection[str]) -> Iterator[pd.DataFrame | Part]:
    if isinstance(source, pd.DataFrame):
        yield source
    elif hasattr(source, "__arrow_c_stream__"):
        yield Part.of(pa.table(source))
    elif is_location(source):
        with reading(source) as at, open_path(*at, options, expected, BATCH_CELLS) as part:
            yield part
    else:
        yield _from_dicts(source, expected)


@contextmanager
def reading(source: Location) -> Iterator[tuple[fs.FileSystem, str]]:
    """Find a table's file or folder. A failure to read it in the block is an InputError."""
    filesystem, path = locate(source)
    try:
        if filesystem.get_file_info(path).type == fs.FileType.NotFound:
            raise InputError(f"{source} does not exist.")
        if (suffix := suffix_of(path)) in (".xlsx", ".xls", ".zip"):
            raise InputError(f"{source} is a {suffix} file. Save its table as CSV or Parquet.")
        yield filesystem, path
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.errno in FULL_DISK:
            raise  # of the temporary folder, where text is decoded
        raise InputError(f"Cannot read {source}: {str(error).splitlines()[0]}") from None


def _from_dicts(source: Any, expected: Collection[str]) -> pd.DataFrame:
    """Read a list of rows, one row, or a dict of columns. Each value keeps its own type."""
    if isinstance(source, Mapping):
        if not source or not all(map(pd.api.types.is_list_like, source.values())):
            source = [source]
        elif len({len(column) for column in source.values()}) == 1:
            return pd.DataFrame({k: list(column) for k, column in source.items()}, dtype=object)
        else:
            raise InputError("The lists in a dict of columns must be of one length.")
    if not isinstance(source, list | tuple) or not all(isinstance(x, Mapping) for x in source):
        raise InputError(
            "Data must be a path, a pandas, Arrow or Polars table, a dict or a list of dicts; "
            f"got {type(source).__name__}."
        )
    names = {keys: _tidy(keys, expected) for keys in set(map(tuple, source))}
    for own in names.values():
        check_names(own)
    rows = [dict(zip(names[tuple(row)], row.values(), strict=True)) for row in source]
    return pd.DataFrame(rows, columns=None if rows else list(expected), dtype=object)


def _tidy(given: Iterable[object], expected: Collection[str]) -> list[str]:
    """Return the names trimmed, and spelt as expected where they differ only in case."""
    names, wanted = [str(name).strip() for name in given], set(expected)
    respelt = {folded_name(name): name for name in wanted.difference(names)}
    return [name if name in wanted else respelt.get(folded_name(name), name) for name in names]


def columns_to_read(
    given: Iterable[object], options: Data, expected: Collection[str], exact: Collection[str] = ()
) -> tuple[list[str], dict[int, str]]:
    """Return all columns' tidy names, and by position those of the columns to read."""
    names, unused = _tidy(given, expected), set(options.exclude).difference(expected, exact)
    used = {
        position: name
        for position, name in enumerate(names)
        if name not in unused and not _PANDAS_INDEX.fullmatch(name)
    }
    check_names(used.values())
    return names, used


def _selected(frame: pd.DataFrame, used: Mapping[int, str]) -> pd.DataFrame:
    if len(used) < frame.shape[1]:
        frame = frame.iloc[:, list(used)]
    return frame.set_axis(list(used.values()), axis=1, copy=False)


def regrouped(tables: Iterable[pa.Table], rows: int) -> Iterator[list[pa.Table]]:
    """Cut and gather tables into groups of at most `rows` rows. The last may be empty."""
    held: list[pa.Table] = []
    count = 0
    for table in tables:
        for at in range(0, len(table), rows):
            piece = table.slice(at, rows)
            if count + len(piece) > rows:
                yield held
                held, count = [], 0
            held.append(piece)
            count += len(piece)
    yield held


def frame_of(
    tables: list[pa.Table], schema: pa.Schema, used: Mapping[int, str], exact: Collection[str] = ()
) -> pd.DataFrame:
    table = pa.concat_tables(tables) if tables else schema.empty_table().select(list(used))
    # pandas notes its own types beside the data. Its index is a column like any other.
    noted = {c["field_name"]: c for c in (schema.pandas_metadata or {}).get("columns", ())}
    columns = {}
    for name, stored, column in zip(used.values(), table.column_names, table.columns, strict=True):
        if name in exact:
            columns[name] = pd.arrays.ArrowExtensionArray(column)
        else:
            columns[name] = _as_noted(column, noted.get(stored, {}))
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)


def _as_noted(column: pa.ChunkedArray, noted: Mapping[str, Any]) -> Any:
    if noted.get("numpy_type", "").startswith(("period", "interval")):
        return pd.api.types.pandas_dtype(noted["numpy_type"]).__from_arrow__(column)
    values = from_arrow(column)
    return pd.Categorical(values) if noted.get("pandas_type") == "categorical" else values
