"""The feature generator that the trials and the predictor share."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from autogluon.features import (
    AbstractFeatureGenerator,
    AsTypeFeatureGenerator,
    AutoMLPipelineFeatureGenerator,
    CategoryFeatureGenerator,
    FillNaFeatureGenerator,
)

from ml4ray.data.columns import Schema, as_frame
from ml4ray.models.units import FeatureUnit

CALENDAR_PARTS = ("year", "month", "day", "dayofweek")


class Features(AutoMLPipelineFeatureGenerator):
    """AutoGluon's generator behind the run's typing step, so the bare predictor types rows too.

    Numbers and dates reach it in standard units.
    """

    units: Mapping[str, FeatureUnit] = {}
    _hidden: Collection[str] = ()

    def __init__(self, schema: Schema, *, readable: bool) -> None:
        self.schema = schema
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
            enable_datetime_features=False,
            custom_feature_generators=[DateParts()],
            verbosity=0,
        )

    def _get_category_feature_generator(self) -> Any:
        return CategoryFeatureGenerator(minimize_memory=not self._readable)

    def fit_transform(self, X: pd.DataFrame, *args: Any, **kwargs: Any) -> pd.DataFrame:
        """Learn the units and the features from typed rows."""
        numbers = (name for name, dtype in X.dtypes.items() if dtype.kind == "f")
        self.units = {name: FeatureUnit.of(X[name].to_numpy()) for name in numbers}
        generated = super().fit_transform(self._standardised(X), *args, **kwargs)
        return generated.set_axis(X.index, copy=False)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        named = X.set_axis([str(name).strip() for name in X.columns], axis=1, copy=False)
        typed = self.schema.only(self.features_in).apply(named)
        generated = super().transform(self._standardised(typed)).set_axis(X.index, copy=False)
        return blanked(generated, self._hidden)

    @contextmanager
    def hiding(self, names: Collection[str]) -> Iterator[None]:
        """Blank some features inside this block. A model fitted there never reads them."""
        self._hidden = names
        try:
            yield
        finally:
            self._hidden = ()

    def all_units(self) -> dict[str, FeatureUnit]:
        """Return the unit of each generated feature that has one."""
        stages = (generator for stage in self.generators for generator in stage)
        dates = next((stage.units for stage in stages if isinstance(stage, DateParts)), {})
        return {**self.units, **dates}

    def _standardised(self, X: pd.DataFrame) -> pd.DataFrame:
        columns = {
            name: pd.Series(self.units[name].standardise(values.to_numpy()), copy=False)
            if name in self.units
            else values
            for name, values in X.items()
        }
        return as_frame(columns, len(X))


class DateParts(AbstractFeatureGenerator):
    """Turns a date into seconds since 1970, its calendar parts, and the hour if that varies."""

    units: dict[str, FeatureUnit]

    def _fit_transform(self, X: pd.DataFrame, **kwargs: Any) -> tuple[pd.DataFrame, dict]:
        self.units = {
            name: FeatureUnit.of(values)
            for name, values in _date_parts(X)
            if name in X or pd.Series(values).nunique() > 1
        }
        return self._transform(X), {}

    def _transform(self, X: pd.DataFrame) -> pd.DataFrame:
        parts = ((name, values) for name, values in _date_parts(X) if name in self.units)
        return pd.DataFrame({n: self.units[n].standardise(v) for n, v in parts}, X.index)

    @staticmethod
    def get_default_infer_features_in_args() -> dict[str, Any]:
        return {"valid_raw_types": ["datetime"]}


def _date_parts(dates: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    for name, column in dates.items():
        yield name, (column - pd.Timestamp(0)).dt.total_seconds().to_numpy(float)
        for part in CALENDAR_PARTS:
            yield f"{name}.{part}", getattr(column.dt, part).to_numpy(float)
        yield f"{name}.hour", ((column - column.dt.normalize()) / pd.Timedelta(hours=1)).to_numpy()


def blanked(generated: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """Give these features one value throughout. Models drop such features when they are fitted."""
    if not names:
        return generated
    result = generated.copy(deep=False)
    for name in names:
        result[name] = generated[name].array.take(np.zeros(len(generated), dtype=int))
    return result
