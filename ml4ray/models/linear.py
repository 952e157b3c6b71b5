"""AutoGluon's linear model, with its preprocessing shared between trials."""

from typing import Any

from autogluon.tabular.models import LinearModel

from ml4ray.models.family import Family


class Linear(Family, LinearModel):
    linear = True
    shapes_preprocessing = ("proc.", "handle_text", "vectorizer_dict_size")

    def _set_default_params(self) -> None:
        super()._set_default_params()
        if self.problem_type != "regression":
            self._set_default_param_value("n_jobs", None)  # any other value only draws a warning

    def _fit(self, **kwargs: Any) -> None:
        # Under a time limit AutoGluon restarts the solver, which ends at other coefficients.
        super()._fit(**{**kwargs, "time_limit": None})
