"""A run as an MLflow pyfunc model. MLflow saves a copy of this file, and runs it to load one."""

from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext

from ml4ray.errors import InputError
from ml4ray.serving.answers import COVERAGE, answer, warm_up
from ml4ray.serving.run import load

ARTIFACT = "run"
PARAMS = {"output": "predict", "coverage": COVERAGE}


class RunModel(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.run = load(context.artifacts[ARTIFACT])
        warm_up(self.run)

    def predict(
        self,
        context: PythonModelContext,
        model_input: pd.DataFrame,
        params: dict[str, Any] | None = None,
    ) -> pd.DataFrame:
        asked: dict[str, Any] = PARAMS | (params or {})
        try:
            return answer(self.run, model_input, **asked)
        except InputError as error:  # the server shows the message of no other error
            raise MlflowException.invalid_parameter_value(str(error)) from None


set_model(RunModel())
