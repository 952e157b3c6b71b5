"""The feature generator that the trials and the predictor share."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from autogluon.common import FeatureMetadata
from autogluon.common.features.infer_types import get_type_map_raw
from autogluon.features import (
    AbstractFeatureGenerator,
    AsTypeFeatureGenerator,
    AutoMLPipelineFeatureGenerator,
    CategoryFeatureGenerator,
    FillNaFeatureGenerator,
)

from ml4ray.data.columns import Schema
from ml4ray.data.labelled import stacked
from ml4ray.features.units import FeatureUnit, rounded

CALENDAR_PARTS = ("year", "month", "day", "dayofweek")


class TableFeatures(AbstractFeatureGenerator):
    """Turns a table into features, behind the run's typing step, so the bare predictor types rows.

    Numbers and the parts of dates are put in standard units. AutoGluon's generators, whose cost
    grows with the square of the number of columns, get only the categories and the text.
    """

    def __init__(
        self, schema: Schema, *, readable: bool, linear: bool = False, raw: bool = False
    ) -> None:
        super().__init__(verbosity=0)
        self._linear = linear  # whether only linear models get the features
        self._raw = raw  # whether a user's model needs the numbers in their own units
        self.schema = schema
        self.units: dict[str, FeatureUnit] = {}  # of each numeric feature
        self._words: WordFeatures | None = WordFeatures(readable=readable)
        self._hidden: Collection[str] = ()

    def fit_transform(
        self, X: pd.DataFrame, *args: Any, levels: Mapping[str, pd.Index] | None = None, **_: Any
    ) -> pd.DataFrame:
        """Learn the features from typed rows. Those that repeat another are left out.

        `levels` are those of each category in a larger table, of which `X` is a sample.
        """
        used, seen, numbers = set(), set(), []
        for source, name, values in _numbers(X):
            unit = replace(FeatureUnit.of(values), single_precision=not self._linear)
            if self._raw:
                filler = unit.origin + unit.scale * unit.filler
                unit = FeatureUnit(filler=filler, single_precision=False)
            numbers.append(standard := unit.standardise(values))
            digest = hashlib.sha1(rounded(standard).data, usedforsecurity=False).digest()
            if digest in seen or (name != source and _is_constant(standard)):
                numbers.pop()
                continue
            self.units[name] = unit
            used.add(source)
            seen.add(digest)

        words, special = X.select_dtypes(["category", "object"]), {}
        if self._words and words.shape[1]:
            words = self._words.fit_transform(_with_levels(words, levels or {})).iloc[: len(X)]
            used.update(self._words.features_in)
            special = self._words.feature_metadata.type_group_map_special
        if not (self._words and self._words.features_in):
            self._words = None
        generated = self._joined(iter(numbers), words, X.index)

        self.features_in = [name for name in X.columns if name in used]
        self.features_out = list(generated.columns)
        self.schema = self.schema.only(used)
        self.feature_metadata_in = FeatureMetadata(get_type_map_raw(X.iloc[:0][self.features_in]))
        self.feature_metadata = FeatureMetadata(get_type_map_raw(generated), special)
        self._is_fit = True
        return generated

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        typed = _typed(X, self.schema)
        numbers = (
            self.units[name].standardise(values)
            for _, name, values in _numbers(typed)
            if name in self.units
        )
        words = self._words.transform(typed[self._words.features_in]) if self._words else typed
        return blanked(self._joined(numbers, words, X.index), self._hidden)

    @property
    def words(self) -> WordFeatures | None:
        """The generator of the categories and the text, if there are any."""
        return self._words

    @staticmethod
    def get_default_infer_features_in_args() -> dict[str, Any]:
        return {}

    @contextmanager
    def hiding(self, names: Collection[str]) -> Iterator[None]:
        """Blank some features inside this block. A model fitted there never reads them."""
        self._hidden = names
        try:
            yield
        finally:
            self._hidden = ()

    def _joined(
        self, numbers: Iterator[np.ndarray], words: pd.DataFrame, index: pd.Index
    ) -> pd.DataFrame:
        matrix = np.empty((len(self.units), len(index)))
        for row, values in zip(matrix, numbers, strict=True):
            row[:] = values
        frame = pd.DataFrame(matrix.T, columns=list(self.units), copy=False)
        if self._words:
            frame = pd.concat([frame, words.set_axis(frame.index, copy=False)], axis=1, copy=False)
        return frame.set_axis(index, copy=False)


class WordFeatures(AutoMLPipelineFeatureGenerator):
    """AutoGluon's features of categories and text. `readable` keeps the levels' own names."""

    def __init__(self, *, readable: bool) -> None:
        self._readable = readable
        # As a boolean, a column of two values would lose any third one at prediction.
        steps = [AsTypeFeatureGenerator(convert_bool=False), FillNaFeatureGenerator(inplace=True)]
        super().__init__(
            pre_generators=steps,
            pre_enforce_types=False,
            # Both count every column's values to find constants, which the typing step has dropped.
            pre_drop_useless=False,
            post_generators=[],
            enable_vision_features=False,
            verbosity=0,
        )

    def _get_category_feature_generator(self) -> CategoryFeatureGenerator:
        return CategoryFeatureGenerator(minimize_memory=not self._readable)


class Format1Features(AutoMLPipelineFeatureGenerator):
    """The generator that run folders of format 1 hold. It gives AutoGluon every typed column."""

    schema: Schema

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        typed = _typed(X, self.schema.only(self.features_in))
        return super().transform(typed).set_axis(X.index, copy=False)


def blanked(generated: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """Set these features to one value, the same in any table. Models drop them when fitted."""
    if not names:
        return generated
    result = generated.copy(deep=False)
    for name in names:
        dtype, zeros = generated[name].dtype, np.zeros(len(generated), dtype=int)
        if isinstance(dtype, pd.CategoricalDtype):
            result[name] = pd.Categorical.from_codes(zeros, dtype=dtype)
        else:
            result[name] = zeros.astype(dtype)
    return result


def _with_levels(words: pd.DataFrame, levels: Mapping[str, pd.Index]) -> pd.DataFrame:
    """Append rows that hold each level twice, as AutoGluon forgets one that it sees once."""
    if not (count := 2 * max(map(len, levels.values()), default=0)):
        return words
    columns = {}
    for name, column in words.items():
        added = pd.Series([None] * count, dtype=column.dtype)
        if len(own := levels.get(name, ())):
            added = pd.Series(pd.Categorical.from_codes(np.arange(count) % len(own), own))
        columns[name] = stacked(column, added)
    return pd.DataFrame(columns)


def _typed(X: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    return schema.apply(X.set_axis([str(name).strip() for name in X.columns], axis=1, copy=False))


def _numbers(typed: pd.DataFrame) -> Iterator[tuple[str, str, np.ndarray]]:
    """Yield each numeric feature's column, name and values.

    Dates come first, so that a column that repeats a date's part is left out, and not the date.
    """
    kinds = {name: dtype.kind for name, dtype in typed.dtypes.items()}
    for name in (name for name in kinds if kinds[name] == "M"):
        dates = typed[name]
        parts = {part: getattr(dates.dt, part) for part in CALENDAR_PARTS}
        parts["hour"] = (dates - dates.dt.normalize()) / np.timedelta64(1, "h")
        yield name, name, (dates - pd.Timestamp(0)).dt.total_seconds().to_numpy(float)
        for part, values in parts.items():
            if f"{name}.{part}" not in kinds:
                yield name, f"{name}.{part}", values.to_numpy(float)
    yield from ((name, name, typed[name].to_numpy()) for name in kinds if kinds[name] == "f")


def _is_constant(values: np.ndarray) -> bool:
    return not np.nanmax(values, initial=-np.inf) > np.nanmin(values, initial=np.inf)
