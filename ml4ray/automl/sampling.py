"""Opening a run's table: whole on the head or, if it is large, as a sample and counts."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from ml4ray.automl.problem import Problem, Sources, checked_label
from ml4ray.config import Ml4Config
from ml4ray.data.dataset import named_columns
from ml4ray.data.labelled import check_present, expected_names
from ml4ray.data.locations import is_location, suffix_of
from ml4ray.data.parts import STORED
from ml4ray.data.pieces import Layout, Piece, cut, list_files
from ml4ray.data.reading import LargeTable, check_size, sample_rows
from ml4ray.errors import Cancelled
from ml4ray.events import Event
from ml4ray.large.block_typing import BlockTyping
from ml4ray.large.blocks import Blocks, LocalBlocks, measure
from ml4ray.large.sample import draw_sample
from ml4ray.runs.journal import RunOptions

if TYPE_CHECKING:
    from ml4ray.distributed.ray_blocks import RayBlocks
    from ml4ray.large.census import Census
    from ml4ray.large.sides import Sides

# Text with more bytes than this for each allowed cell is not worth trying on the head.
TEXT_BYTES_PER_CELL = 20
COMPRESSION = 4


@dataclass(frozen=True)
class Spread:
    """A large table that the workers have read, and what they found."""

    blocks: RayBlocks
    typing: BlockTyping
    sides: Sides
    census: Census


@contextmanager
def opened_problem(
    sources: Sources, label: str | None, config: Ml4Config, options: RunOptions
) -> Iterator[tuple[Problem, Spread | None]]:
    """Read and check a request. For a large table, Ray then runs until the block ends."""
    with ExitStack() as session:
        readers: list[RayBlocks] = []

        def on_ray(pieces: Sequence[Piece], expected: Collection[str]) -> Blocks:
            readers.append(session.enter_context(_ray_blocks(pieces, expected, config, options)))
            return readers[0]

        problem, typing = open_table(sources, label, config, on_ray)
        yield counted(problem, typing, readers[0]) if typing else (problem, None)


def local_problem(sources: Sources, label: str | None, config: Ml4Config) -> Problem:
    """Read and check a request without Ray. A large table gives the sample that a run gets."""
    return open_table(sources, label, config, lambda p, names: LocalBlocks(p, config.data, names))[
        0
    ]


def open_table(
    sources: Sources,
    label: str | None,
    config: Ml4Config,
    blocks_of: Callable[[Sequence[Piece], Collection[str]], Blocks],
) -> tuple[Problem, BlockTyping | None]:
    """Return the problem and, if its dataset is a sample, how the other rows are typed."""
    label, data = checked_label(label, config), sources.data
    # AutoGluon's own search runs on the head.
    sampling = is_location(data) and config.hpo.provider != "autogluon"
    files = list_files(data) if sampling else []
    try:
        if not (files and _is_long_text(files, config)):
            return Problem.of(data, label, config, *sources[1:], sampling=sampling), None
    except LargeTable:
        pass
    needed = {"label": [label], **named_columns(label, config)[1]}
    expected, (pieces, shapes) = expected_names(needed), cut(files)
    blocks = cache(partial(blocks_of, pieces, expected))  # Ray starts only when it is needed
    layout = Layout.of(pieces, shapes or measure(blocks()), config.data, expected)
    check_size(0, len(layout.used))
    check_present(needed, layout.names)
    if sample_rows(layout.rows, len(layout.used), config.data) == layout.rows:
        return Problem.of(data, label, config, *sources[1:]), None
    dataset, sample = draw_sample(blocks(), layout, label, config, sources.validation)
    note = (
        f"The table has {layout.rows:,} rows. The head holds a sample of {len(dataset.index):,}, "
        "which the search and the scores use, and which the notes below describe. The winners "
        "train on the workers, on the whole table."
    )
    dataset = replace(dataset, notes=[note, *dataset.notes])
    problem = Problem.on(dataset, config, sources, table_rows=layout.rows)
    return problem, BlockTyping.of(layout, sample, dataset, config)


def _is_long_text(files: Sequence[Piece], config: Ml4Config) -> bool:
    """Guess from their bytes whether text files are a large table. Only time depends on it."""
    path = files[0].path
    packed = PurePosixPath(path).suffix.lower() != suffix_of(path)
    size = sum(file.size for file in files) * (COMPRESSION if packed else 1)
    return files[0].form not in STORED and size > TEXT_BYTES_PER_CELL * config.data.sample_above


@contextmanager
def _ray_blocks(
    pieces: Sequence[Piece], expected: Collection[str], config: Ml4Config, options: RunOptions
) -> Iterator[RayBlocks]:
    from ml4ray.distributed.ray_blocks import RayBlocks
    from ml4ray.distributed.session import ray_session

    def tell(message: str) -> None:
        if options.on_event:
            options.on_event(Event("note", time.time() - options.started, {"message": message}))

    def check() -> None:
        if options.cancel and options.cancel.is_set():
            raise Cancelled

    execution = config.execution
    tell("The table is large, so the workers read it.")
    with ray_session(
        options.address, cpus=execution.max_cpus, dashboard=execution.dashboard
    ) as url:
        if url:
            tell(f"The Ray dashboard is at http://{url} while the run lasts.")
        yield RayBlocks(pieces, config.data, expected, execution, check, tell)


def counted(problem: Problem, typing: BlockTyping, blocks: RayBlocks) -> tuple[Problem, Spread]:
    """Check and count all the rows of a sampled problem."""
    from ml4ray.large.census import take_census
    from ml4ray.large.sides import Sides

    dataset = problem.dataset
    sides = Sides.of(dataset, problem.folds, problem.config.split, typing.layout.rows)
    census = take_census(blocks, typing, sides, problem.metric)
    dataset = replace(dataset, warnings=[*census.warnings, *dataset.warnings])
    problem = replace(problem, dataset=dataset, least_label=census.least_label)
    return problem, Spread(blocks, typing, sides, census)
