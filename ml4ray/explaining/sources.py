"""Handing the parts of generated features back to the input columns that they come from."""

import numpy as np
import pandas as pd
from scipy import sparse

from ml4ray.data.columns import Schema
from ml4ray.explaining.shares import Shares
from ml4ray.features.generator import TableFeatures


class Sources:
    """A feature is called after its column, as `date.month` is, unless it counts words."""

    def __init__(self, generator: TableFeatures, schema: Schema, references: pd.DataFrame) -> None:
        self._generator, self._names = generator, schema.names
        features = pd.Index(generator.features_out)
        special = generator.feature_metadata.type_group_map_special
        self._words = features.get_indexer(special.get("text_ngram", []))
        self._texts = [column.name for column in schema.columns if column.kind == "text"]
        named = np.setdiff1d(np.arange(len(features)), self._words)
        places = {name: at for at, name in enumerate(self._names)}
        ones = np.ones(len(named)), (named, [_place(name, places) for name in features[named]])
        self._weights = sparse.csr_array(ones, shape=(len(features), len(places)))
        self._usual = self._counts(references).mean(axis=1, keepdims=True) + 1e-6

    def __call__(self, shares: Shares, X: pd.DataFrame) -> Shares:
        found = shares.regrouped(self._weights)
        if not len(self._words):
            return found
        # Words are counted over all texts. A word goes to the texts that have it, and an absent
        # one to those that usually do.
        counts = self._counts(X)
        counts = np.where(counts.any(axis=0), counts, self._usual)
        words = shares.parts[:, :, self._words]
        for name, share in zip(self._texts, counts / counts.sum(axis=0), strict=True):
            found.parts[:, :, self._names.index(name)] += (words * share[:, None]).sum(axis=2)
        return found

    def _counts(self, X: pd.DataFrame) -> np.ndarray:
        """Return the words' counts in each text alone. The axes are text, row and word."""
        if len(self._texts) < 2:
            return np.ones((1, len(X), len(self._words)))
        counts = []
        for name in self._texts:
            alone = X.copy()
            alone[[other for other in self._texts if other != name]] = ""
            counts.append(self._generator.transform(alone).iloc[:, self._words].to_numpy(float))
        return np.stack(counts)


def _place(feature: str, places: dict[str, int]) -> int:
    """Return the place of the column whose name is the longest start of a feature's."""
    while feature not in places and "." in feature:
        feature = feature.rpartition(".")[0]
    return places[feature]
