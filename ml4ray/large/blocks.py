"""Running a function on every block of a table."""

import pickle
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ml4ray.config.schema import Data
from ml4ray.data.parts import STORED
from ml4ray.data.pieces import Block, Piece, Shape
from ml4ray.host.scratch import Scratch


class Blocks(Protocol):
    def map[T](
        self, work: Callable[[Block], T], columns: Collection[str] | None = None
    ) -> Iterator[T]:
        """Yield the result for each block, in order. `work` needs only these `columns`."""


@dataclass
class LocalBlocks:
    """Reads the blocks in this process, one at a time. Text is parsed once, and kept on disk."""

    pieces: Sequence[Piece]
    options: Data
    expected: Collection[str]
    _parsed: Scratch = field(default_factory=Scratch)
    _count: int = 0

    def map[T](
        self, work: Callable[[Block], T], columns: Collection[str] | None = None
    ) -> Iterator[T]:
        if self.pieces[0].form in STORED:
            return map(work, self._read(columns))
        if not self._count:
            for block in self._read(None):
                self._count += 1
                (self._parsed.path / str(self._count)).write_bytes(pickle.dumps(block))
        files = (self._parsed.path / str(number + 1) for number in range(self._count))
        return (work(pickle.loads(file.read_bytes())) for file in files)

    def _read(self, columns: Collection[str] | None) -> Iterator[Block]:
        for piece in self.pieces:
            yield from piece.blocks(self.options, self.expected, columns)


def measure(blocks: Blocks) -> list[Shape]:
    """Return the shape of each piece, by reading it."""
    return list(dict(blocks.map(_shape_so_far)).values())


def _shape_so_far(block: Block) -> tuple[int, Shape]:
    return block.piece, Shape(block.table.schema, block.start + len(block.table))
