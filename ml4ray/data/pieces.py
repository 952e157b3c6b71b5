"""A table's files, cut into pieces that any machine can read by itself, a block at a time."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import fs

from ml4ray.config.schema import Data
from ml4ray.data import parts
from ml4ray.data.locations import Location, is_uri, locate
from ml4ray.data.parts import JoinedSchema, Part
from ml4ray.data.reading import BATCH_CELLS, columns_to_read, frame_of, reading, regrouped
from ml4ray.data.spellings import folded_name
from ml4ray.errors import InputError

PIECE_CELLS = 16_000_000


class Unreachable(Exception):
    """This machine does not see the file that the driver saw."""


class Block(NamedTuple):
    """Consecutive rows of a piece, as its file stores them."""

    piece: int
    start: int  # within the piece
    table: pa.Table


@dataclass(frozen=True)
class Piece:
    """A file, or some row groups of a Parquet file."""

    number: int
    source: str  # the whole table's absolute path or URI
    path: str
    form: str
    size: int  # of the file, when the driver saw it
    modified: int | None
    keys: dict[str, str | None]  # from folders called name=value
    groups: range | None = None

    def blocks(
        self, options: Data, expected: Collection[str], columns: Collection[str] | None = None
    ) -> Iterator[Block]:
        """Yield at least one block, with these `columns` or all. See `read_whole` for the rest."""
        with self._opened(options, expected) as part:
            names = list(map(folded_name, part.schema.names))
            wanted = set(names if columns is None else map(folded_name, columns))
            positions = [at for at, name in enumerate(names) if name in wanted] or [0]
            step, start = max(1, BATCH_CELLS // len(names)), 0
            empty = part.schema.empty_table().select(positions)
            for tables in regrouped(part.read(positions, step), step):
                yield Block(self.number, start, pa.concat_tables(tables or [empty]))
                start += sum(map(len, tables))

    @contextmanager
    def _opened(self, options: Data, expected: Collection[str]) -> Iterator[Part]:
        try:
            found = locate(self.source)[0].get_file_info(self.path)
        except InputError, OSError:
            raise Unreachable(self.path) from None
        if (found.size, found.mtime_ns) != (self.size, self.modified):
            raise Unreachable(self.path)
        with reading(self.source) as (filesystem, _):
            if self.form in parts.STORED:
                yield parts.stored_part(filesystem, self.path, self.form, self.groups)
                return
            with parts.open_path(filesystem, self.path, options, expected, BATCH_CELLS) as part:
                yield part


class Shape(NamedTuple):
    """What a piece holds."""

    schema: pa.Schema
    rows: int


def list_files(source: Location) -> list[Piece]:
    """Return a piece for each of a table's files, in order."""
    with reading(source) as (filesystem, path):
        form, files = parts.format_of(path), [path]
        if filesystem.get_file_info(path).type == fs.FileType.Directory:
            form, files = parts.listed_parts(filesystem, path)
        with ThreadPoolExecutor(parts.THREADS) as pool:
            found = list(pool.map(filesystem.get_file_info, files))
    whole = str(source) if is_uri(source) else path
    keys = (parts.partition_keys(file.removeprefix(path)) for file in files)
    return [
        Piece(number, whole, file, form, info.size, info.mtime_ns, own)
        for number, (file, info, own) in enumerate(zip(files, found, keys, strict=True))
    ]


def cut(files: Sequence[Piece]) -> tuple[list[Piece], list[Shape] | None]:
    """Cut Parquet files between row groups. The shapes of text files are not known yet."""
    if files[0].form not in parts.STORED:
        return list(files), None
    with reading(files[0].source) as (filesystem, _), ThreadPoolExecutor(parts.THREADS) as pool:
        opened = list(pool.map(lambda f: parts.stored_part(filesystem, f.path, f.form), files))
    pieces: list[Piece] = []
    shapes = []
    for file, part in zip(files, opened, strict=True):
        for groups, rows in _runs(part):
            pieces.append(replace(file, number=len(pieces), groups=groups))
            shapes.append(Shape(part.schema, rows))
    return pieces, shapes


def _runs(part: Part) -> Iterator[tuple[range | None, int]]:
    """Yield runs of row groups that are each worth a task, with their rows."""
    if not part.group_rows:
        yield None, part.rows or 0
    first = rows = 0
    for end, size in enumerate(part.group_rows, start=1):
        rows += size
        if rows * len(part.schema) >= PIECE_CELLS or end == len(part.group_rows):
            yield range(first, end), rows
            first, rows = end, 0


@dataclass(frozen=True)
class Layout:
    """How the pieces make up one table: its columns, and where each piece's rows start."""

    joined: JoinedSchema
    names: list[str]  # of all columns, tidied
    used: dict[int, str]  # by position, those that are not excluded
    starts: list[int]  # with the table's length last
    keys: list[dict[str, str | None]]

    @classmethod
    def of(
        cls,
        pieces: Sequence[Piece],
        shapes: Sequence[Shape],
        options: Data,
        expected: Collection[str],
    ) -> Layout:
        keys = [piece.keys for piece in pieces]
        empty = (Part.of(shape.schema.empty_table()) for shape in shapes)
        joined = JoinedSchema.of([replace(p, keys=k) for p, k in zip(empty, keys, strict=True)])
        names, used = columns_to_read(joined.schema.names, options, expected)
        return cls(joined, names, used, [0, *accumulate(shape.rows for shape in shapes)], keys)

    @property
    def rows(self) -> int:
        return self.starts[-1]

    def only(self, names: Collection[str]) -> Layout:
        return replace(self, used={at: name for at, name in self.used.items() if name in names})

    def numbers(self, block: Block) -> np.ndarray:
        """Return the places of a block's rows in the whole table."""
        return self.starts[block.piece] + block.start + np.arange(len(block.table))

    def table(self, block: Block) -> pa.Table:
        part = replace(Part.of(block.table), keys=self.keys[block.piece])
        return next(self.joined.conformed(part, self.used, len(block.table)))

    def frame(self, tables: list[pa.Table], numbers: np.ndarray) -> pd.DataFrame:
        """Return rows as `read_whole` gives them, indexed by their places in the whole table."""
        return frame_of(tables, self.joined.schema, self.used).set_axis(numbers, copy=False)

    def read(self, block: Block) -> pd.DataFrame:
        return self.frame([self.table(block)], self.numbers(block))
