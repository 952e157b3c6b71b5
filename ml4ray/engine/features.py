"""The feature generator that the trials and the predictor share."""

from typing import Any

import pandas as pd
from autogluon.features import (
    AsTypeFeatureGenerator,
    AutoMLPipelineFeatureGenerator,
    CategoryFeatureGenerator,
    FillNaFeatureGenerator,
)

from ml4ray.data.columns import Schema


class Features(AutoMLPipelineFeatureGenerator):
    """AutoGluon's generator behind the run's typing step, so the bare predictor types rows too."""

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
            verbosity=0,
        )

    def _get_category_feature_generator(self) -> Any:
        return CategoryFeatureGenerator(minimize_memory=not self._readable)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        named = X.set_axis([str(name).strip() for name in X.columns], axis=1, copy=False)
        used = self.schema.only(self.features_in)
        return super().transform(used.apply(named)).set_axis(X.index, copy=False)
