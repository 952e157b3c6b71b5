"""The rows of a large table that the head holds: a random sample, with enough of each class."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ml4ray.config import Ml4Config
from ml4ray.config.specs import roster
from ml4ray.data.dataset import Dataset, load_dataset
from ml4ray.data.labels import MAX_CLASSES
from ml4ray.data.pieces import Block, Layout
from ml4ray.data.reading import Table, sample_rows, untyped_of
from ml4ray.errors import InputError
from ml4ray.large.blocks import Blocks
from ml4ray.scoring.metrics import resolve_metric

CLASS_ROWS = 2000  # that the sample has of a rare class, if the table has as many
UNWEIGHTED_ROWS = 10  # where no weights can undo more
RARE_SHARE = 0.25  # the most that rare classes add to the sample


def draw_sample(
    blocks: Blocks, layout: Layout, label: str, config: Ml4Config, validation: Any
) -> tuple[Dataset, Table]:
    """Return the sample typed, and as it was read. The index holds its places in the table.

    Rare classes have more than their share of it. Their weights undo that, so that scores and
    probabilities are those of the whole table.
    """
    size, seed = sample_rows(layout.rows, len(layout.used), config.data), config.execution.seed
    usual = size / layout.rows
    counts = {} if config.task == "regression" else _count_labels(blocks, layout, label)
    rare = _rare(counts, usual, min(CLASS_ROWS, max(2, RARE_SHARE * size / max(1, len(counts)))))
    choose = partial(_chosen, layout, label, seed, usual, rare)
    tables, places = zip(*blocks.map(choose, layout.used.values()), strict=True)
    frame = layout.frame(list(tables), np.concatenate(places))
    table = Table(frame, layout.names, untyped_of(layout.joined.schema, layout.used))
    with naming_rows(frame.index):
        dataset = load_dataset(table, label, config, validation)

    kept = frame.index.isin(dataset.index)
    weighs = bool(rare and dataset.target.classes) and _takes_weights(dataset, config)
    if not weighs:
        few = _rare(counts, usual, UNWEIGHTED_ROWS) if dataset.target.classes else {}
        kept &= lots(frame.index.to_numpy(), seed) < _rates(frame[label], usual, few)
    if not kept.all():  # the rows without a label are reported for the whole table
        table = replace(table, frame=frame[kept])
        settled = config.model_copy(update={"problem_type": dataset.target.problem_type})
        again = load_dataset(table, label, settled, validation)
        dataset = replace(again, notes=[dataset.notes[0], *again.notes[1:]])
    if weighs:
        ratio = np.ones(len(dataset.rows))
        ratio[: len(dataset.index)] = usual / _rates(frame[label][dataset.index], usual, rare)
        rows = replace(dataset.rows, weights=dataset.rows.weights_or_ones * ratio)
        dataset = replace(dataset, rows=rows, stands_for=ratio)
    return dataset, table


def lots(places: np.ndarray, seed: int) -> np.ndarray:
    """Return a random number below 1 for each row, which only its place and the seed decide."""
    return pd.util.hash_array(places.astype(np.uint64) + np.uint64((seed + 1) << 32)) / 2.0**64


@contextmanager
def naming_rows(places: pd.Index) -> Iterator[None]:
    """Make an error about one of some rows give that row's number in the whole table."""
    try:
        yield
    except InputError as error:
        if not (found := re.search(r"\brow (\d+) has\b", str(error))):
            raise
        number = places[min(int(found[1]), len(places)) - 1] + 1
        raise InputError(str(error).replace(found[0], f"row {number} has", 1)) from None


def _rare(counts: Mapping[Any, int], usual: float, least: float) -> dict[Any, float]:
    """Return the chance of being drawn, for each label that needs a higher one."""
    return {value: min(1, least / n) for value, n in counts.items() if n * usual < least}


def _takes_weights(dataset: Dataset, config: Ml4Config) -> bool:
    try:
        resolve_metric(config, dataset.target.task, dataset.rows.y, weighted=True)
    except InputError:
        return False
    return all(spec.weights for spec in roster(config))


def _count_labels(blocks: Blocks, layout: Layout, label: str) -> Mapping[Any, int]:
    """Count the rows of each spelling of the label, unless they are too many to be classes."""
    total: Counter[Any] = Counter()
    many = False
    for counts in blocks.map(partial(_labels_in, layout.only([label]), label), [label]):
        many = many or counts is None or len(total) > 2 * MAX_CLASSES
        total.update({} if many else counts)
    return {} if many else total


def _labels_in(layout: Layout, label: str, block: Block) -> dict[Any, int] | None:
    if any(pa.types.is_nested(kind) for kind in layout.table(block).schema.types):
        return None
    counts = layout.read(block)[label].value_counts()
    counts = counts[counts > 0]
    return counts.to_dict() if len(counts) <= 2 * MAX_CLASSES else None


def _chosen(
    layout: Layout, label: str, seed: int, usual: float, rare: Mapping[Any, float], block: Block
) -> tuple[pa.Table, np.ndarray]:
    places = layout.numbers(block)
    rates = _rates(layout.only([label]).read(block)[label], usual, rare) if rare else usual
    at = np.flatnonzero(lots(places, seed) < rates)
    return layout.table(block).take(at), places[at]


def _rates(labels: pd.Series, usual: float, rare: Mapping[Any, float]) -> np.ndarray:
    """Return the chance that each row had of being drawn."""
    codes, values = pd.factorize(labels)
    return np.array([*(rare.get(value, usual) for value in values.tolist()), usual])[codes]
