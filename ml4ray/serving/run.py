"""The two kinds of finished run, and opening a folder as either. Nothing here starts Ray."""

import atexit
import json
import pickle
import warnings
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ml4ray.config import Ml4Config
from ml4ray.config.schema import Data, Decision
from ml4ray.data.amounts import typed_amounts, with_amount_columns
from ml4ray.data.columns import Schema
from ml4ray.data.few_rows import FewRows, FewRowsReader
from ml4ray.data.locations import Location
from ml4ray.errors import InputError
from ml4ray.host.jobs import use_all_cores
from ml4ray.host.quiet import quiet
from ml4ray.host.scratch import Scratch
from ml4ray.inference.model import Model
from ml4ray.inference.saving import LIGHT_MODEL
from ml4ray.runs.layout import all_warnings, published
from ml4ray.runs.store import Store
from ml4ray.scoring.costs import mean_cost
from ml4ray.scoring.rule import Rule
from ml4ray.scoring.thresholds import DEFAULT_CUT
from ml4ray.serving.compatibility import has_lost_its_metric
from ml4ray.serving.finished import FinishedRun, Typed
from ml4ray.serving.outputs import estimator_output, predictor_output
from ml4ray.serving.turns import in_turn, loaded_once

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
    use_all_cores()
    store = Store(path)
    found = published(store)
    run = RecipeRun(store) if found and found[1]["kind"] == "recipe" else Run(store)
    if not lazy:
        run.check_versions()
    return run


def load_predictor(folder: Path) -> TabularPredictor:
    """Open AutoGluon's folder, whichever versions saved it. `Compatibility` judges those."""
    from autogluon.tabular import TabularPredictor

    any_version = {"require_version_match": False, "require_py_version_match": False}
    with quiet():  # again, as importing AutoGluon gives its logger a handler
        return TabularPredictor.load(str(folder), verbosity=0, **any_version)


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
        self.decision: dict[str, Any] | None = self.record.get("decision")
        self.warnings = all_warnings(self.record)
        self._rule = self.decision and Rule(**self.decision["rule"])
        self.amounts = Decision(**self.decision["asked"]).columns if self.decision else []
        self._labels_by_code = self.target.decode(np.arange(len(self.classes)))

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what holds the libraries' handles, for the copy to load again."""
        return {k: v for k, v in vars(self).items() if k not in ("light", "_readers")}

    @cached_property
    def config(self) -> Ml4Config:
        return Ml4Config.from_dict(self.settings)

    @cached_property
    def composition(self) -> dict[str, Any]:
        """The shipped model's members and weights, and the search report."""
        return json.loads(self.read("ensemble_composition.json"))

    @property
    def search(self) -> dict[str, Any]:
        return self.composition["search"]

    @cached_property
    def out_of_fold(self) -> pd.DataFrame:
        """The predictions of rows by models that were not trained on them, by the input's row."""
        from ml4ray.review.kept_predictions import out_of_fold

        return out_of_fold(self.record, self.read, self.target)

    @cached_property
    def held_out_predictions(self) -> pd.DataFrame:
        """The predictions that the held-out score comes from, by the input's row."""
        from ml4ray.review.kept_predictions import held_out

        return held_out(self.record, self.read, self.target)

    @cached_property
    def rule(self) -> Rule:
        """How probabilities become classes: by `decision`, or else at the metric's own cut."""
        cut = self.record["decision_threshold"]
        default = DEFAULT_CUT if self.problem_type == "binary" else None
        return self._rule or Rule(default if cut is None else cut)

    @property
    def predictor(self) -> TabularPredictor:
        """AutoGluon's own predictor, with the shipped model held in memory."""
        return self._model

    @loaded_once
    def light(self) -> Model | None:
        """The form of the model that predicts without AutoGluon, if the run has one."""
        if LIGHT_MODEL not in self.record["files"]:
            return None
        try:
            return self._checked(lambda: pickle.loads(self.read(LIGHT_MODEL)), self._light_output)
        except InputError as error:
            _ = self._model  # which is refused too, if the cause is a library's version
            warnings.warn(f"Predicting through AutoGluon, which is slower. {error}", stacklevel=2)
            return None

    def _load_for_predicting(self) -> object:
        return self.light or self._model

    @cached_property
    def _deciding_schema(self) -> Schema:
        return with_amount_columns(self.schema, self.amounts)

    @cached_property
    def _readers(self) -> tuple[FewRowsReader, FewRowsReader]:
        return FewRowsReader(self.schema), FewRowsReader(self._deciding_schema)

    def _few(self, data: Any, options: Data | None, *, deciding: bool) -> FewRows | None:
        few = None if options else self._readers[deciding].read(data)
        return few if few and self.light and not self.light.heavy else None

    def _load_model(self) -> TabularPredictor:
        name = f"{self._prefix}predictor"
        if self.store.local:
            folder = self.store.local / name
        else:
            self._download = Scratch()
            folder = self._download.path
            self.store.download(name, folder)
        if not (folder / "predictor.pkl").exists():
            raise InputError(f"The run in {self.path} has lost its predictor.")
        predictor = load_predictor(folder)
        with quiet():
            predictor.persist(max_memory=None)
        # A booster that is still alive when Python unloads XGBoost prints an error.
        held = weakref.ref(predictor)
        atexit.register(lambda: (alive := held()) and alive.unpersist())
        return predictor

    def _output(self, model: TabularPredictor, X: pd.DataFrame) -> np.ndarray:
        return predictor_output(model, X, self.classes)

    def _uses_xgboost(self) -> bool:
        return any(member["name"].startswith("XGB") for member in self.composition["models"])

    def _feature_count(self) -> int:
        if self.light:
            return self.light.encoder.width
        return len(self.predictor.feature_metadata.type_map_raw)

    def _light_output(self, model: Model, X: Typed) -> np.ndarray:
        heavy = {}
        if model.heavy:
            from ml4ray.internals.autogluon import PredictorInternals

            with in_turn():
                heavy = PredictorInternals(self.predictor).outputs(X, model.heavy)
        return model.output(X, len(X.index), heavy)

    def _labels(self, X: Typed) -> np.ndarray:
        output = self._proba(X)
        return self._labels_by_code[self._codes(output, X)] if self.classes else output

    def _codes(self, proba: np.ndarray, X: Typed) -> np.ndarray:
        """Decide between the classes by the run's rule, or else as its predictor does."""
        binary = self.problem_type == "binary"
        if not (self._rule or binary):
            return proba.argmax(axis=1)
        output = (proba[:, 1] if binary else proba).astype("float64")
        amounts = {name: pd.Series(X[name]) for name in self.amounts}
        return self.rule.decide(output, typed_amounts(amounts, self.amounts))

    def _proba(self, X: Typed) -> np.ndarray:
        """Return the model's output, which for a regression is its prediction."""
        if self.light:
            return self._light_output(self.light, X)
        with in_turn():
            return self._output(self.predictor, X)

    def _metrics(self, rows: Rows) -> dict[str, float]:
        from ml4ray.scoring.losses import Loss
        from ml4ray.scoring.metrics import Metric
        from ml4ray.serving.metrics import defined, standard_metrics

        predictor, task, weights = self.predictor, self.target.task, rows.weights
        output = self._in_parts(self._proba, rows.X).astype("float64")
        if self.quantiles:
            return {
                "pinball_loss": Loss("pinball", levels=self.target.quantiles)(
                    rows.y, output, weights
                )
            }
        proba = output if self.classes else None
        predicted = self._codes(output, rows.X) if self.classes else output
        found = standard_metrics(rows.y, predicted, proba, len(self.classes), weights)
        if self._rule and self._rule.costs:
            amounts = typed_amounts(rows.X, self.amounts)
            found["cost"] = mean_cost(self._rule.costs, rows.y, predicted, amounts, weights)
        if has_lost_its_metric(self.record):
            return found
        metric = Metric(predictor.eval_metric, None)
        if weights is None and predictor.weight_evaluation:
            weights = np.ones(len(rows))  # a weighted run's metric may require the argument
        output = output[:, 1] if task == "binary" else output
        with quiet(), suppress(ValueError, ZeroDivisionError):
            if metric.scorer.needs_pred:
                score = metric.scorer(rows.y, predicted, sample_weight=weights)
            else:
                score = metric.score(rows.y, output, weights, task=task)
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
        return pickle.loads(self.read("model.pkl"))

    def _output(self, model: Any, X: pd.DataFrame) -> np.ndarray:
        return estimator_output(model, X)

    def _uses_xgboost(self) -> bool:
        return b"xgboost.core" in self.read("model.pkl")

    def _feature_count(self) -> int:
        return self.search.best_estimator_[-1].n_features_in_

    @in_turn()
    def _labels(self, X: Typed) -> np.ndarray:
        return self.target.decode(np.ravel(self.search.predict(X)))

    @in_turn()
    def _proba(self, X: Typed) -> np.ndarray:
        if not hasattr(self.search, "predict_proba"):
            raise InputError("This run's model gives no probabilities.")
        return self.search.predict_proba(X)

    def _metrics(self, rows: Rows) -> dict[str, float]:
        from ml4ray.serving.metrics import recipe_metrics

        return recipe_metrics(self.search, rows.X, rows.y, len(self.classes))
