"""The two kinds of finished run, and opening a folder as either. Nothing here starts Ray."""

import json
import pickle
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ml4ray.config import Ml4Config
from ml4ray.data.locations import Location
from ml4ray.errors import InputError
from ml4ray.host.quiet import quiet
from ml4ray.host.scratch import Scratch
from ml4ray.runs.layout import published
from ml4ray.runs.store import Store
from ml4ray.serving.finished import FinishedRun
from ml4ray.serving.outputs import estimator_output, predictor_output

if TYPE_CHECKING:
    from autogluon.tabular import TabularPredictor

    from ml4ray.data.dataset import Rows


def load(path: Location, *, lazy: bool = False) -> Run | RecipeRun:
    """Open a run folder, local or a URI. It holds pickles, so load only those that you trust.

    Args:
        path: The folder.
        lazy: Whether the check of the model waits for its first use, so that a run of other
            package versions can still be read and refitted.

    Returns:
        A `Run`, or a `RecipeRun` if a recipe wrote the folder.

    Raises:
        InputError: There is no finished run, or the installed packages change its predictions.

    >>> load("runs/a").predict("new_rows.csv")
    """
    store = Store(path)
    found = published(store)
    run = RecipeRun(store) if found and found[1]["kind"] == "recipe" else Run(store)
    if not lazy:
        run.check_versions()
    return run


class Run(FinishedRun):
    """A finished run of the roster, as `load` and `fit_pipeline` return it.

    >>> run = load("runs/a")
    >>> run.held_out["value"], run.winners["GBM:gbdt"]
    >>> run.predict_proba("new_rows.csv")
    """

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.winners: dict[str, dict[str, Any]] = self.record["winners"]
        self.held_out: dict[str, Any] = self.record["held_out"]
        self.test: dict[str, Any] | None = self.record["test"]
        self.warnings: list[str] = self.record["warnings"]

    @cached_property
    def config(self) -> Ml4Config:
        return Ml4Config.from_dict(self.settings)

    @cached_property
    def composition(self) -> dict[str, Any]:
        """The shipped model's members and weights, and the search report."""
        return json.loads(self._read("ensemble_composition.json"))

    @property
    def search(self) -> dict[str, Any]:
        return self.composition["search"]

    @property
    def predictor(self) -> TabularPredictor:
        """AutoGluon's own predictor, with the shipped model held in memory."""
        return self._model

    def _load_model(self) -> TabularPredictor:
        from autogluon.tabular import TabularPredictor

        name = f"{self._prefix}predictor"
        if self._store.local:
            folder = self._store.local / name
        else:
            self._download = Scratch()
            folder = self._download.path
            self._store.download(name, folder)
        if not (folder / "predictor.pkl").exists():
            raise InputError(f"The run in {self.path} has lost its predictor.")
        any_version = {"require_version_match": False, "require_py_version_match": False}
        with quiet():  # again, as importing AutoGluon gives its logger a handler
            predictor = TabularPredictor.load(str(folder), verbosity=0, **any_version)
            predictor.persist(max_memory=None)
        return predictor

    def _output(self, model: TabularPredictor, X: pd.DataFrame) -> np.ndarray:
        return predictor_output(model, X, self.classes)

    def _uses_xgboost(self) -> bool:
        return any(member["name"].startswith("XGB") for member in self.composition["models"])

    def _feature_count(self) -> int:
        return len(self.predictor.feature_metadata.type_map_raw)

    def _labels(self, X: pd.DataFrame) -> np.ndarray:
        return self.predictor.predict(X).to_numpy()

    def _proba(self, X: pd.DataFrame) -> np.ndarray:
        return self._output(self.predictor, X)

    def _metrics(self, rows: Rows) -> dict[str, float]:
        from ml4ray.scoring.metrics import Metric
        from ml4ray.serving.metrics import defined, standard_metrics

        predictor, task = self.predictor, self.problem_type
        output = self._in_parts(lambda X: self._output(predictor, X), rows.X).astype("float64")
        proba, predicted, cut = output if self.classes else None, output, 0.5
        if task == "binary":
            output, cut = output[:, 1], predictor.decision_threshold
            predicted = (output > cut).astype(int)
        elif task == "multiclass":
            predicted = output.argmax(axis=1)
        found = standard_metrics(rows.y, predicted, proba, len(self.classes), rows.weights)
        metric, weights = Metric(predictor.eval_metric, None), rows.weights
        if weights is None and predictor.weight_evaluation:
            weights = np.ones(len(rows))  # a weighted run's metric may require the argument
        with quiet(), suppress(ValueError, ZeroDivisionError):
            score = metric.score(rows.y, output, weights, task=task, threshold=cut)
            found |= defined({metric.name: metric.sign * score})
        return found


class RecipeRun(FinishedRun):
    """A run of `preprocessing` and `modeling` blocks."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.best_params: dict[str, Any] = self.record["best_params"]
        self.best_score: float = self.record["best_score"]
        self.metrics: dict[str, dict[str, float]] = self.record["metrics"]

    @property
    def search(self) -> Any:
        """The fitted `SearchCV`. It takes typed columns, and knows classes by position."""
        return self._model

    def _load_model(self) -> Any:
        return pickle.loads(self._read("model.pkl"))

    def _output(self, model: Any, X: pd.DataFrame) -> np.ndarray:
        return estimator_output(model, X)

    def _uses_xgboost(self) -> bool:
        return b"xgboost.core" in self._read("model.pkl")

    def _feature_count(self) -> int:
        return self.search.best_estimator_[-1].n_features_in_

    def _labels(self, X: pd.DataFrame) -> np.ndarray:
        return self._target.decode(np.ravel(self.search.predict(X)))

    def _proba(self, X: pd.DataFrame) -> np.ndarray:
        if not hasattr(self.search, "predict_proba"):
            raise InputError("This run's model gives no probabilities.")
        return self.search.predict_proba(X)

    def _metrics(self, rows: Rows) -> dict[str, float]:
        from ml4ray.serving.metrics import recipe_metrics

        return recipe_metrics(self.search, rows.X, rows.y, len(self.classes))
