"""A large table's blocks on Ray Data, which reads them on the workers and spills what it keeps."""

import logging
import pickle
import time
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice, pairwise, starmap
from typing import Any

import pyarrow as pa
import ray
import ray.data

from ml4ray.config.schema import Data, Execution
from ml4ray.data.parts import STORED
from ml4ray.data.pieces import Block, Piece, Unreachable
from ml4ray.distributed.session import ON_HEAD, cluster_capacity
from ml4ray.errors import InputError, NoWorkers, RunError

BLOCK_BYTES = 2**23  # so that a stored block is seldom more than one of ours
TASK_BYTES = 2**25  # of small files, that one task reads
LEAST_TASKS = 16
HEAD_READERS = 2
RETRIES = 20  # Ray Data would repeat for ever a task that runs out of memory


class RayBlocks:
    """Implements `Blocks`. Ray repeats a lost task, and remakes a lost block from its source.

    Parquet and Feather are read anew for each pass, in just the columns that it needs. Text is
    parsed once and kept, and so are files that only the head can read.
    """

    def __init__(
        self,
        pieces: Sequence[Piece],
        options: Data,
        expected: Collection[str],
        execution: Execution,
        check: Callable[[], None],
        tell: Callable[[str], None],
    ) -> None:
        """`check` raises if the run is to end, and `tell` takes a note for the user."""
        self.pieces, self._options, self._expected = pieces, options, expected
        self._worker_wait, self._check, self._tell = execution.worker_wait, check, tell
        self._max_cpus = execution.max_cpus
        self._parsed: ray.data.Dataset | None = None
        self.from_head = False

    def map[T](
        self, work: Callable[[Block], T], columns: Collection[str] | None = None
    ) -> Iterator[T]:
        done = 0
        try:
            for result in self._results(work, columns):
                done += 1
                yield result
        except Unreachable as error:
            self._turn_to_head(error)
            yield from islice(self._results(work, columns), done, None)

    def keep[T](self, work: Callable[[Block], T], columns: Collection[str]) -> Kept[T]:
        """Like `map`, but leave the results in the cluster's object store."""
        try:
            return Kept(list(self._refs(self._mapped(work, columns))))
        except Unreachable as error:
            self._turn_to_head(error)
            return self.keep(work, columns)

    def _turn_to_head(self, error: Unreachable) -> None:
        if self.from_head:
            raise InputError(f"{error} changed while it was being read.") from None
        self._tell(f"A worker cannot read {error}, so the head reads the table and sends it on.")
        self.from_head, self._parsed = True, None

    def _results(self, work: Callable[[Block], Any], columns: Collection[str] | None) -> Iterator:
        for ref in self._refs(self._mapped(work, columns)):
            yield from _unpacked(ray.get(ref))

    def _refs(self, dataset: ray.data.Dataset) -> Iterator[ray.ObjectRef]:
        with self._running():
            for bundle in dataset.iter_internal_ref_bundles():
                self._check()
                yield from bundle.block_refs

    def _materialized(self, dataset: ray.data.Dataset) -> ray.data.Dataset:
        with self._running():
            return dataset.materialize()

    def _mapped(
        self, work: Callable[[Block], Any], columns: Collection[str] | None
    ) -> ray.data.Dataset:
        def read(piece: Piece, names: Collection[str] | None) -> Iterator[Block]:
            return piece.blocks(options, expected, names)

        options, expected = self._options, self._expected
        most = {"compute": ray.data.TaskPoolStrategy(size=self._max_cpus)}
        if self.pieces[0].form in STORED and not self.from_head:
            return _flat_map(self._listed(), lambda piece: map(work, read(piece, columns)), **most)
        if self._parsed is None:
            place: dict[str, Any] = most
            if self.from_head:
                readers = ray.data.TaskPoolStrategy(size=HEAD_READERS)
                place = {"num_cpus": 0, "resources": ON_HEAD, "compute": readers}
            parsing = _flat_map(self._listed(), partial(read, names=None), **place)
            self._parsed = _configured(self._materialized(parsing))
        return _flat_map(self._parsed, lambda block: [work(block)], **most)

    def _listed(self) -> ray.data.Dataset:
        pieces = self.pieces
        tasks = min(len(pieces), max(LEAST_TASKS, sum(p.size for p in pieces) // TASK_BYTES))
        bounds = [len(pieces) * number // tasks for number in range(tasks + 1)]
        shares = starmap(slice, pairwise(bounds))
        return _configured(ray.data.from_arrow([_packed(pieces[share]) for share in shares]))

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Wait for a worker, and keep Ray Data's own log and errors from the user."""
        self._await_workers()
        muted = logging.root.manager.disable
        logging.disable(logging.ERROR)
        try:
            yield
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            if isinstance(cause, InputError | Unreachable):
                raise cause from None
            reason = str(cause or error).strip().splitlines()[-1]
            raise RunError(f"The workers could not read the table: {reason}") from None
        finally:
            logging.disable(muted)

    def _await_workers(self) -> None:
        end, request = time.monotonic() + self._worker_wait, None
        try:
            while not cluster_capacity().cpus:
                request = request or ray.remote(num_cpus=1)(lambda: None).remote()  # wakes a node
                self._check()
                if time.monotonic() > end:
                    raise NoWorkers(
                        f"No node has offered Ray a CPU for {self._worker_wait:.0f} s, so the "
                        "table cannot be read. Add workers, or raise execution.worker_wait."
                    )
                time.sleep(0.2)
        finally:
            if request:
                ray.cancel(request)


class Kept[T](Iterable[T]):
    """Results in the object store. Any process of the cluster can go through them, in order."""

    def __init__(self, refs: Sequence[ray.ObjectRef]) -> None:
        self._refs = refs

    def __iter__(self) -> Iterator[T]:
        for ref in self._refs:
            yield from _unpacked(ray.get(ref))


def _configured(dataset: ray.data.Dataset) -> ray.data.Dataset:
    """Set one dataset's options. Those of the user's own datasets stay as they are."""
    context = dataset.context
    context.execution_options.preserve_order = True
    context.target_max_block_size = BLOCK_BYTES
    context.raise_original_map_exception = True
    context.enable_progress_bars = context.print_on_execution_start = False
    return dataset


def _flat_map(
    dataset: ray.data.Dataset, function: Callable[[Any], Iterable[Any]], **options: Any
) -> ray.data.Dataset:
    def blocks(table: pa.Table) -> Iterator[pa.Table]:
        for value in _unpacked(table):
            yield from (_packed([result]) for result in function(value))

    options |= {"batch_size": None, "batch_format": "pyarrow", "max_retries": RETRIES}
    # Ray Data 2.61 deprecates its only way to set max_retries.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return dataset.map_batches(blocks, **options)


def _packed(values: Iterable[Any]) -> pa.Table:
    """Hold a value in each row, so that Ray Data neither cuts it nor converts its types."""
    pickles = [pickle.dumps(value, pickle.HIGHEST_PROTOCOL) for value in values]
    return pa.table({"value": pa.array(pickles, pa.large_binary())})


def _unpacked(table: pa.Table) -> Iterator[Any]:
    return (pickle.loads(value.as_buffer()) for value in (table["value"] if len(table) else ()))
