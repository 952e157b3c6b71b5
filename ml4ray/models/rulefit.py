"""RuleFit from imodels, with probabilities that match its log-odds."""

import re
from typing import Any

import numpy as np
import pandas as pd
from imodels import RuleFitClassifier, RuleFitRegressor
from scipy.special import expit

from ml4ray.features.units import Units
from ml4ray.models.encoding import NumericFamily

_CONDITION = re.compile(r"X_?(\d+)(?:( [<>=]+ )(\S+))?")


class RuleFit(NumericFamily):
    ag_key = "ML4RAY_RULEFIT"
    ag_name = "RuleFit"
    seed_name = "random_state"
    _supported_problem_types = ["binary", "regression"]

    def _fit(self, X: pd.DataFrame, y: pd.Series, **kwargs: Any) -> None:
        estimator = RuleFitRegressor if self.problem_type == "regression" else RuleFitClassifier
        # With cv, imodels picks the penalty by accuracy, so a rare class gets an empty model.
        self.model = estimator(**{"cv": False, **self._get_model_params()})
        self.model.fit(self.preprocess(X, is_train=True), y.to_numpy())

    def _predict_proba(self, X: pd.DataFrame, **kwargs: Any) -> np.ndarray:
        # imodels' predict_proba gives sigmoid(2s - 1) for the log-odds s.
        score = self.model._predict_continuous_output(self.preprocess(X, **kwargs))
        return score if self.problem_type == "regression" else expit(score)

    def explanation_tables(self, units: Units) -> dict[str, pd.DataFrame]:
        """The rules and linear terms that were kept, with what each adds to the score."""
        columns, label = self.matrix_columns(units), units.label
        names = [
            feature if pd.isna(level) else f"[{feature} = {level}]"
            for feature, level in zip(columns["feature"], columns["level"], strict=True)
        ]
        of_column = [units.of(feature) for feature in columns["feature"]]

        def spelt(condition: re.Match[str]) -> str:
            column, comparison, value = int(condition[1]), condition[2], condition[3]
            limit = f"{comparison}{of_column[column].spelt(float(value))}" if value else ""
            return names[column] + limit

        rules = self.model._get_rules(exclude_zero_coef=True)
        rules = rules.rename(columns={"coef": "coefficient"})
        linear = rules.index[rules["type"] == "linear"]  # these are numbered as their columns are
        rules.loc[linear, "coefficient"] /= [of_column[column].scale for column in linear]
        offset = sum(rules["coefficient"][column] * of_column[column].origin for column in linear)
        rules[["coefficient", "importance"]] *= label.scale
        rules["rule"] = [_CONDITION.sub(spelt, rule) for rule in rules["rule"]]
        intercept = (np.atleast_1d(self.model.intercept) - offset) * label.scale + label.origin
        first = pd.DataFrame({"rule": ["(intercept)"], "coefficient": intercept})
        ranked = rules.sort_values("importance", ascending=False)
        return {"rules.csv": pd.concat([first, ranked], ignore_index=True)}
