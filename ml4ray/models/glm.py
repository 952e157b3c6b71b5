"""A generalised linear model whose coefficients are the deliverable."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, TweedieRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ml4ray.features.units import Units
from ml4ray.models.encoding import NumericFamily

_POWERS = {"gaussian": 0, "poisson": 1, "tweedie": 1.5, "gamma": 2}


class Glm(NumericFamily):
    ag_key = "ML4RAY_GLM"
    ag_name = "GLM"
    seed_name = "random_state"
    linear = True

    def _fit(
        self, X: pd.DataFrame, y: pd.Series, sample_weight: np.ndarray | None = None, **kwargs: Any
    ) -> None:
        params = {"max_iter": 1000, **self._get_model_params()}
        if self.problem_type == "regression":
            del params["random_state"]
            power = _POWERS[params.pop("family", "gaussian")]
            estimator = TweedieRegressor(**{"power": power, "alpha": 1e-3, **params})
        else:
            estimator = LogisticRegression(**params)
        self.model = make_pipeline(StandardScaler(), estimator)
        weights = {f"{self.model.steps[1][0]}__sample_weight": sample_weight}
        self.model.fit(self.preprocess(X, is_train=True), y, **weights)

    def explanation_tables(self, units: Units) -> dict[str, pd.DataFrame]:
        """The coefficients, per unit of the raw feature, on the scale of the link function."""
        scaler, estimator = self.model
        slopes = np.atleast_2d(estimator.coef_) / scaler.scale_
        intercepts = np.atleast_1d(estimator.intercept_) - slopes @ scaler.mean_
        columns = self.matrix_columns(units)
        of_column = map(units.of, columns["feature"])
        origins, scales = np.array([(unit.origin, unit.scale) for unit in of_column]).T
        slopes = slopes / scales
        intercepts = intercepts - slopes @ origins
        if getattr(estimator, "power", 0):
            intercepts = intercepts + np.log(units.label.scale)
        else:
            slopes = slopes * units.label.scale
            intercepts = intercepts * units.label.scale + units.label.origin
        columns = pd.concat([pd.DataFrame({"feature": ["(intercept)"]}), columns])
        tables = [
            columns.assign(coefficient=np.append(intercept, row))
            for intercept, row in zip(intercepts, slopes, strict=True)
        ]
        if self.problem_type == "multiclass":
            tables = [table.assign(class_code=code) for code, table in enumerate(tables)]
        if self.problem_type == "regression":
            tables = [tables[0].assign(link="log" if estimator.power else "identity")]
        return {"coefficients.csv": pd.concat(tables, ignore_index=True)}
