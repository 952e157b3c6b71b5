"""Small files that count as large, and their shards without Ray."""

from functools import cached_property

import numpy as np
import pandas as pd
import toys

from ml4ray.automl.preparing import generate_features
from ml4ray.automl.problem import Sources
from ml4ray.automl.sampling import counted, open_table
from ml4ray.large.blocks import LocalBlocks
from ml4ray.large.shards import Encoder
from ml4ray.large.sides import Parts

SMALL_HEAD = "data.sample_above=40000"


def shops(rows, task="binary", seed=0):
    """The toy table with a day, and 1,000 shops that each shift the label."""
    rng = np.random.default_rng([1, seed])
    table, shop = toys.table("regression", rows, seed), rng.integers(0, 1000, rows)
    signal = (table.pop("y") + 2 * np.random.default_rng(2).normal(size=1000)[shop]).round(3)
    labels = {
        "binary": np.where(signal > 1.2, "fraud", "legit"),
        "multiclass": np.array(["low", "mid", "top"])[np.digitize(signal, [-1, 1.5])],
        "regression": signal,
    }
    days = pd.to_datetime(rng.integers(19_000, 19_700, rows), unit="D")
    return table.assign(shop=[f"shop {n}" for n in shop], day=days, y=labels[task])


def agreement(y, predicted):
    return np.mean(y == predicted)


def saved(table, folder, suffix=".parquet", **options):
    file = folder / f"table{suffix}"
    (table.to_csv if suffix == ".csv" else table.to_parquet)(file, index=False, **options)
    return file


class survey:
    """What a run learns of a file before its search."""

    def __init__(self, file, *settings):
        config = toys.config("large_dataset", SMALL_HEAD, *settings)

        def blocks(pieces, expected):
            self.blocks = LocalBlocks(pieces, config.data, expected)
            return self.blocks

        problem, typing = open_table(Sources(file), "y", config, blocks)
        self.problem, self.spread = counted(problem, typing, self.blocks)
        self.parts = Parts.of(problem.dataset, problem.folds)

    @cached_property
    def generated(self):
        return generate_features(self.problem, self.spread.census.levels)

    @cached_property
    def stored(self):
        parts = self.generated.features, self.spread.sides, self.parts
        return list(self.blocks.map(Encoder(self.spread.typing, *parts)))
