"""CSV and TSV files as tables of text. DuckDB sniffs the dialect; `columns` assigns the types."""

import io
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs

from ml4ray.config.schema import Data
from ml4ray.errors import InputError

HEADER_WITHIN_ROWS = 50
UNNAMED = "Unnamed: "


@contextmanager
def read_delimited(
    filesystem: fs.FileSystem, path: str, options: Data, expected: Collection[str], cells: int
) -> Iterator[Iterator[pa.Table]]:
    """Yield the rows below the header, in tables of about `cells` cells."""
    import duckdb

    with tempfile.TemporaryDirectory(prefix="ml4ray-") as folder, duckdb.connect() as connection:
        plain = Path(folder, "table.csv")
        _decode(filesystem, path, options.encoding, plain)
        try:
            rows = connection.read_csv(
                str(plain),
                header=False,
                skiprows=0,
                all_varchar=True,
                null_padding=True,
                parallel=False,
                quotechar='"',
                comment="",
                sep=options.delimiter,
            )
            size = max(HEADER_WITHIN_ROWS, cells // len(rows.columns))
            yield _below_header(rows.to_arrow_reader(size), expected, path)
        except duckdb.Error as error:
            cause = " ".join(str(error).replace(str(plain), path).splitlines()[:3])
            raise InputError(f"Cannot read {path} as a table: {cause}") from None


def _decode(filesystem: fs.FileSystem, path: str, encoding: str, target: Path) -> None:
    """Copy the file, decompressed, as UTF-8 with plain line ends."""
    try:
        with (
            io.TextIOWrapper(filesystem.open_input_stream(path), encoding=encoding) as source,
            target.open("w", encoding="utf-8", newline="") as copy,
        ):
            shutil.copyfileobj(source, copy)
    except LookupError:
        raise InputError(f"data.encoding names no known encoding: {encoding!r}.") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text. Name its encoding, as in --set data.encoding=cp1252 "
            "(Excel's CSV on Windows) or utf-16 (its Unicode text)."
        ) from None


def _below_header(
    batches: pa.RecordBatchReader, expected: Collection[str], path: str
) -> Iterator[pa.Table]:
    tables = (pa.Table.from_batches([batch]) for batch in batches)
    first = next(tables, None)
    if first is None:
        raise InputError(f"{path} is empty.")
    top = [
        [(cell or "").strip() for cell in row.values()]
        for row in first.slice(0, HEADER_WITHIN_ROWS).to_pylist()
    ]
    wanted = set(expected)
    at = max(range(len(top)), key=lambda i: (len(wanted & set(top[i])), sum(map(bool, top[i]))))
    header = top[at]
    width = max((i + 1 for i, name in enumerate(header) if name), default=0)
    names = [name or f"{UNNAMED}{i}" for i, name in enumerate(header[:width])]
    for table in chain([first.slice(at + 1)], tables):
        for extra in table.columns[width:]:
            if values := [value for value in pc.unique(extra).to_pylist() if (value or "").strip()]:
                raise InputError(
                    f"{path} has a row with more fields than its header, ending in {values[0]!r}. "
                    "Quote the values that hold the separator, or set data.delimiter."
                )
        yield _without_filler(table.select(range(width)), header).rename_columns(names)


def _without_filler(table: pa.Table, header: list[str]) -> pa.Table:
    """Drop the rows that are blank, or that repeat the header."""

    def filler(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
        cells = [pc.utf8_trim_whitespace(column.fill_null("")) for column in columns]
        blank = reduce(pc.and_, (pc.equal(cell, "") for cell in cells))
        return pc.or_(blank, reduce(pc.and_, map(pc.equal, cells, header)))

    # One column rules out most tables, at a fraction of the cost.
    if not table.num_columns or not pc.any(filler(table.columns[:1])).as_py():
        return table
    return table.filter(pc.invert(filler(table.columns)))
