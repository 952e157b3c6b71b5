"""CSV and TSV files as tables of text. DuckDB sniffs the dialect; `columns` assigns the types."""

import io
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs

from ml4ray.config.schema import Data
from ml4ray.data.spellings import folded_name
from ml4ray.errors import InputError
from ml4ray.scratch import Scratch

HEADER_WITHIN_LINES = 50
MAX_LINE_BYTES = 2**23
UNNAMED = "Unnamed: "


@contextmanager
def read_delimited(
    filesystem: fs.FileSystem, path: str, options: Data, expected: Collection[str], cells: int
) -> Iterator[Iterator[pa.Table]]:
    """Yield the rows below the header, in tables of about `cells` cells."""
    import duckdb

    with Scratch() as folder, duckdb.connect() as connection:
        plain = str(folder / "table.csv")
        _copy_from_header(filesystem, path, options.encoding, expected, plain)
        try:
            sniff = "SELECT Delimiter FROM sniff_csv(?, ignore_errors=true, sample_size=200)"
            delimiter = options.delimiter or connection.execute(sniff, [plain]).fetchall()[0][0]
            with open(plain, encoding="utf-8") as file:
                # A name may hold the delimiter, and a row more fields than there are names.
                width = file.readline().count(delimiter) + 2
            rows = connection.sql(
                "FROM read_csv(?, delim=?, columns=?, max_line_size=?, header=false, "
                """auto_detect=false, quote='"', escape='"', null_padding=true, parallel=false)""",
                params=[
                    plain,
                    delimiter,
                    {f"c{i}": "VARCHAR" for i in range(width + 8)},
                    MAX_LINE_BYTES,
                ],
            )
            yield _below_header(rows.to_arrow_reader(max(1, cells // width)), path)
        except duckdb.Error as error:
            cause = " ".join(str(error).replace(plain, path).splitlines()[:3])[:400]
            raise InputError(f"Cannot read {path} as a table: {cause}") from None


def _copy_from_header(
    filesystem: fs.FileSystem, path: str, encoding: str, expected: Collection[str], target: str
) -> None:
    """Copy the file decompressed, as UTF-8, from the line that has the most expected names."""

    def header_likeness(line: str) -> tuple[int, int]:
        cells = {folded_name(cell.strip().strip('"')) for cell in re.split("[,;\t|]", line)}
        names = len(cells.intersection(map(folded_name, expected)))
        # The first of equals wins, as a class may bear the label's name. A lone cell is a title.
        return names, min(len(cells - {""}), 2 if names else 1)

    try:
        with (
            io.TextIOWrapper(filesystem.open_input_stream(path), encoding=encoding) as source,
            open(target, "w", encoding="utf-8", newline="") as copy,
        ):
            top = [line.lstrip("\ufeff") for line in islice(source, HEADER_WITHIN_LINES)]
            if not "".join(top).strip():
                raise InputError(f"{path} is empty.")
            copy.writelines(top[top.index(max(top, key=header_likeness)) :])
            shutil.copyfileobj(source, copy)
    except LookupError:
        raise InputError(f"data.encoding names no known encoding: {encoding!r}.") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text. Name its encoding, as in --set data.encoding=cp1252 "
            "(Excel's CSV on Windows) or utf-16 (its Unicode text)."
        ) from None


def _below_header(batches: pa.RecordBatchReader, path: str) -> Iterator[pa.Table]:
    tables = (pa.Table.from_batches([batch]) for batch in batches)
    first = next(tables)
    header = [(column[0].as_py() or "").strip() for column in first.columns]
    width = max((i + 1 for i, name in enumerate(header) if name), default=0)
    names = [name or f"{UNNAMED}{i}" for i, name in enumerate(header[:width])]
    pending = first.select(range(width)).slice(0, 0)
    for table in chain([first.slice(1)], tables):
        for extra in table.columns[width:]:
            if values := [value for value in pc.unique(extra).to_pylist() if (value or "").strip()]:
                raise InputError(
                    f"{path} has a row with more fields than its header, ending in {values[0]!r}. "
                    "Quote the values that hold the separator, or set data.delimiter."
                )
        rows = pa.concat_tables([pending, table.select(range(width))])
        rows = rows.filter(~_rows_equal_to(rows, header[:width]))
        # A row of empty cells is a row, except at the end, where spreadsheets leave them.
        filled = np.flatnonzero(~_rows_equal_to(rows, [""] * width))
        end = filled[-1] + 1 if len(filled) else 0
        pending = rows.slice(end)
        yield rows.slice(0, end).rename_columns(names)


def _rows_equal_to(table: pa.Table, cells: list[str]) -> np.ndarray:
    equal = np.ones(len(table), dtype=bool)
    for column, cell in zip(table.columns, cells, strict=True):
        if equal.any():  # the first column mostly settles it
            equal &= pc.equal(pc.utf8_trim_whitespace(column.fill_null("")), cell).to_numpy()
    return equal
