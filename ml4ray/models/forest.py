"""Random forests and extra trees, on exactly the threads that they were given."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from autogluon.tabular.models import RFModel, XTModel

from ml4ray.models.family import Family

STEPS = 8  # how often a fit looks at the clock


class _Forest(Family):
    stops_on_time = True
    threaded = True

    def _fit(
        self,
        X: pd.DataFrame,
        y: pd.Series,
        time_limit: float | None = None,
        num_cpus: int = -1,
        sample_weight: np.ndarray | None = None,
        **kwargs: Any,
    ) -> None:
        stopper = self.start_stopper(len(X), time_limit)
        params = {**self._get_model_params(), "n_jobs": num_cpus, "warm_start": True}
        trees = params["n_estimators"]
        step = max(num_cpus, -(-trees // STEPS))
        matrix = self.preprocess(X, y=y)
        self.model = self._get_model_type()(**params)
        with warnings.catch_warnings():
            # The warning is about a warm start on other rows; these stay the same.
            warnings.filterwarnings("ignore", "class_weight presets")
            for grown in range(step, trees + step, step):
                self.model.set_params(n_estimators=min(grown, trees)).fit(matrix, y, sample_weight)
                if grown < trees and stopper.stop_after(None):
                    break
        self.params_trained["n_estimators"] = self.model.n_estimators

    @classmethod
    def _get_default_ag_args_ensemble(cls, **kwargs: Any) -> dict[str, Any]:
        # Out-of-bag scores need bootstrap=True, and know nothing of groups or time.
        return {"use_child_oof": False}


class RandomForest(_Forest, RFModel):
    pass


class ExtraTrees(_Forest, XTModel):
    pass
