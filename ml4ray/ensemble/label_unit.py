"""The step of a predictor that gives its predictions in the user's units."""

from typing import Any

import numpy as np
import pandas as pd
from autogluon.core.data.label_cleaner import LabelCleanerDummy
from autogluon.tabular.learner import DefaultLearner

from ml4ray.features.units import Unit


class LabelUnit(LabelCleanerDummy):
    """Converts a numeric label between the user's units and those that the models know."""

    def __init__(self, unit: Unit) -> None:
        super().__init__()
        self.unit = unit

    def _transform(self, y: pd.Series) -> pd.Series:
        return pd.Series(self.unit.standardise(y), y.index, name=y.name)

    def _inverse_transform(self, y: pd.Series) -> pd.Series:
        return pd.Series(self.unit.restore(y), y.index, name=y.name)

    def transform_proba(self, y: Any, as_pandas: bool = False) -> Any:
        return self._transform(y) if isinstance(y, pd.Series) else self.unit.standardise(y)

    def inverse_transform_proba(
        self, y: Any, as_pandas: bool = False, as_pred: bool = False
    ) -> Any:
        return self._inverse_transform(y) if isinstance(y, pd.Series) else self.unit.restore(y)


class QuantileLearner(DefaultLearner):
    """AutoGluon's learner, whose `predict` would pass quantiles by the label's conversion."""

    def _post_process_predict(
        self,
        y_pred: np.ndarray,
        as_pandas: bool = True,
        index: Any = None,
        inverse_transform: bool = True,
    ) -> Any:
        if inverse_transform:
            y_pred = self.label_cleaner.inverse_transform_proba(y_pred)
        return super()._post_process_predict(y_pred, as_pandas, index, inverse_transform)
