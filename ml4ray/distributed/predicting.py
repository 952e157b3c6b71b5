"""Scoring a table on the cluster: workers read and predict its blocks, and the head writes them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pandas as pd
import ray

from ml4ray.config.schema import Data, Execution
from ml4ray.data.pieces import Block, Layout, cut, list_files
from ml4ray.distributed.ray_blocks import RayBlocks
from ml4ray.distributed.session import ray_session
from ml4ray.errors import InputError
from ml4ray.large.blocks import measure
from ml4ray.serving.finished import FinishedRun
from ml4ray.serving.folders import check_folder, write_folder
from ml4ray.serving.portable import model_files, open_files
from ml4ray.serving.predictions import as_parquet

ROW = "row"


@dataclass(frozen=True)
class Scoring:
    """What to write for each row of a table."""

    form: Mapping[str, Any]  # the `proba`, `interval` and `explain` of `FinishedRun.stream`
    keep: Sequence[str]
    options: Data


def predict_on_cluster(
    run: FinishedRun,
    data: str,
    out: str,
    scoring: Scoring,
    address: str,
    *,
    check: Callable[[], None],
    tell: Callable[[str], None],
) -> int:
    """Write a folder of Parquet files, in the input's order, and return the number of rows.

    Workers need to see neither the run's folder nor `out`. `check` raises if the work is to end,
    and `tell` takes a note for the user.
    """
    check_folder(out)
    next(run.stream([], **scoring.form))  # refuses what the run cannot give
    pieces, shapes = cut(list_files(data))
    options, names = scoring.options, run.schema.names

    def layout_of(found: Sequence[Any]) -> Layout:
        layout = Layout.of(pieces, found, options, [*names, *scoring.keep])
        _score(run, scoring, layout, None)  # refuses a table that lacks a column
        return layout

    layout = layout_of(shapes) if shapes else None
    with ray_session(address):
        blocks = RayBlocks(pieces, options, names, Execution(), check, tell)
        layout = layout or layout_of(measure(blocks))
        work = _Scorer(ray.put(model_files(run)), scoring, layout, [p.path for p in pieces])
        files = (
            filter(None, blocks.map(work)) if layout.rows else [_score(run, scoring, layout, None)]
        )
        write_folder(files, out)
    return layout.rows


@dataclass(frozen=True)
class _Scorer:
    files: ray.ObjectRef
    scoring: Scoring
    layout: Layout
    paths: Sequence[str]  # of each piece

    def __call__(self, block: Block) -> bytes | None:
        if not len(block.table):
            return None
        run = _opened(self.files)
        try:
            return _score(run, self.scoring, self.layout, block)
        except InputError as error:
            earlier = self.layout.starts[self.paths.index(self.paths[block.piece])]
            skipped = self.layout.numbers(block)[0] - earlier
            after = f", counting after its row {skipped:,}" if skipped else ""
            raise InputError(f"In {self.paths[block.piece]}{after}: {error}") from None


@lru_cache(maxsize=1)
def _opened(files: ray.ObjectRef) -> FinishedRun:
    """Load the model once in each worker process."""
    return open_files(ray.get(files))


def _score(run: FinishedRun, scoring: Scoring, layout: Layout, block: Block | None) -> bytes:
    """Return the Parquet file of a block, or of no rows."""
    schema = layout.joined.schema
    table = layout.table(block) if block else schema.empty_table()
    table = table.replace_schema_metadata(schema.metadata)
    batches = run.stream(table, keep=scoring.keep, options=scoring.options, **scoring.form)
    return as_parquet(_numbered(batches, int(layout.numbers(block)[0]) if block else 0))


def _numbered(batches: Iterator[pd.DataFrame], first: int) -> Iterator[pd.DataFrame]:
    """Put each row's place in the input first, as some readers of a folder lose its order."""
    for batch in batches:
        name = ROW
        while name in batch.columns:
            name += "_"
        batch.insert(0, name, pd.RangeIndex(first, first + len(batch)))
        first += len(batch)
        yield batch
