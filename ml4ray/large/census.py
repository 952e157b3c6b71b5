"""What only all of a large table's rows can tell: its levels, its counts, and any bad value."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ml4ray.data.dataset import describe_unlabelled
from ml4ray.data.pieces import Block
from ml4ray.errors import InputError
from ml4ray.large.block_typing import BlockTyping
from ml4ray.large.blocks import Blocks
from ml4ray.large.sides import Sides
from ml4ray.scoring.metrics import Metric, check_labels

MAX_LEVELS = 250_000  # of one category, beyond those in the sample
HELD_COUNTS = 8 * MAX_LEVELS
EXAMPLES = 20  # of the cells that hold no label


@dataclass(frozen=True)
class Census:
    """A large table in a few numbers. A regression counts as one class."""

    labelled: np.ndarray  # rows by class
    training: np.ndarray  # those that may train while others judge
    levels: dict[str, pd.Index]  # of each category, those in two rows or more
    digest: str  # of every value that a model can learn from
    warnings: list[str]
    least_label: float


@dataclass(frozen=True)
class _BlockCensus:
    labelled: np.ndarray
    training: np.ndarray
    levels: dict[str, pa.Table]
    digest: int
    unlabelled: int
    examples: list[object]
    label_sum: float
    last_labels: np.ndarray
    least_label: float


def take_census(blocks: Blocks, typing: BlockTyping, sides: Sides, metric: Metric) -> Census:
    """Type and count every row. Raises InputError for one that cannot be used."""
    labelled, training = np.zeros((2, len(typing.target.classes) or 1), dtype=np.int64)
    counts = {
        column.name: _Levels() for column in typing.schema.columns if column.kind == "category"
    }
    digest, unlabelled, examples, total, last = 0, 0, list[object](), 0.0, 0.0
    least = np.inf
    for block in blocks.map(partial(_count, typing, sides, metric), typing.columns):
        labelled += block.labelled
        training += block.training
        for name, table in block.levels.items():
            counts[name].add(table)
        digest, unlabelled = (digest + block.digest) % 2**64, unlabelled + block.unlabelled
        examples = list(dict.fromkeys(examples + block.examples))[:EXAMPLES]
        total, last = total + block.label_sum, np.append(last, block.last_labels)[-1]
        least = min(least, block.least_label)
    name, warnings = typing.target.name, []
    if not typing.target.classes:
        _refuse_totals(name, last, total - last, int(labelled.sum()))
    if unlabelled:
        cells = pd.Series(examples, name=name)
        warnings.append(describe_unlabelled(unlabelled, cells, typing.reader))
    levels = {name: each.repeated() for name, each in counts.items()}
    warnings.extend(
        f"Of the levels of {name!r}, the model knows the {MAX_LEVELS:,} commonest."
        for name, own in levels.items()
        if len(own) == MAX_LEVELS
    )
    return Census(labelled, training, levels, f"{digest:016x}", warnings, least)


def _count(typing: BlockTyping, sides: Sides, metric: Metric, block: Block) -> _BlockCensus:
    rows, keys, unlabelled = typing(block)
    classes = len(typing.target.classes)
    if not classes and len(rows):
        check_labels(metric, rows.y, "labels")
    codes = rows.y if classes else np.zeros(len(rows), dtype=int)
    levels = {}
    for name, column in rows.X.select_dtypes("category").items():
        counts = np.bincount(column.array.codes + 1, minlength=len(column.cat.categories) + 1)[1:]
        levels[name] = pa.table(
            {"level": pa.array(column.cat.categories, pa.large_string()), "rows": counts}
        )
    columns = [*keys, rows.y, rows.weights, *(column for _, column in rows.X.items())]
    return _BlockCensus(
        np.bincount(codes, minlength=classes or 1),
        np.bincount(codes[sides.may_train(keys, rows.X)], minlength=classes or 1),
        levels,
        _digest(column for column in columns if column is not None),
        len(unlabelled),
        unlabelled.dropna().drop_duplicates().tolist()[:EXAMPLES],
        float(rows.y.sum()),
        rows.y[-1:].copy(),
        float(rows.y.min()) if len(rows) else np.inf,
    )


def _digest(columns: Iterable[np.ndarray | pd.Series]) -> int:
    """Add up a hash of each row, so that the total does not depend on where blocks end."""
    rows: np.ndarray | int = 0
    for column in columns:
        rows = rows * np.uint64(1_000_003) ^ pd.util.hash_array(pd.Series(column).values)
    return int(pd.util.hash_array(rows).sum())


def _refuse_totals(name: str, last: float, above: float, rows: int) -> None:
    # A label around zero may equal its sum by chance, but hardly to six digits.
    if rows > 2 and above and np.isclose(last, above, rtol=1e-6, atol=0):
        raise InputError(
            f"The last row's {name!r} is the total of the rows above it. Remove that row."
        )


class _Levels:
    """Adds up a category's counts. Past a bound on their memory, it forgets the rarest levels."""

    def __init__(self) -> None:
        self._tables: list[pa.Table] = []

    def add(self, counts: pa.Table) -> None:
        self._tables.append(counts)
        if sum(map(len, self._tables)) > HELD_COUNTS:
            self._tables = [self._commonest(HELD_COUNTS // 2)]

    def repeated(self) -> pd.Index:
        counts = self._commonest(MAX_LEVELS).filter(pc.field("rows") > 1)
        return pd.Index(sorted(counts["level"].to_pylist()), dtype=object)

    def _commonest(self, most: int) -> pa.Table:
        sums = pa.concat_tables(self._tables).group_by("level").aggregate([("rows", "sum")])
        counts = pa.table({"level": sums["level"], "rows": sums["rows_sum"]})
        ranked = pc.sort_indices(counts, [("rows", "descending"), ("level", "ascending")])
        return counts.take(ranked[:most])
