"""What every finished run offers: its records, predictions and metrics. Nothing starts Ray."""

import io
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ml4ray.config.schema import Data, Task
from ml4ray.config.section import parse_yaml
from ml4ray.data.columns import Schema
from ml4ray.data.few_rows import FewRows
from ml4ray.data.reading import BATCH_CELLS, read_batches
from ml4ray.data.target import Target
from ml4ray.errors import InputError, unknown
from ml4ray.runs.layout import FINGERPRINT, INTERVALS, PROBE, published, read_marker
from ml4ray.runs.probe import Output
from ml4ray.runs.store import Store
from ml4ray.serving.compatibility import Compatibility
from ml4ray.serving.outputs import normalised
from ml4ray.serving.turns import in_turn, loaded_once

if TYPE_CHECKING:
    from ml4ray.data.dataset import Rows
    from ml4ray.scoring.intervals import Intervals

# Rows times generated features, per call of the model. One text column can generate 10,000.
FEATURE_CELLS = 16_000_000

type Typed = pd.DataFrame | FewRows


class FinishedRun(ABC):
    """A run folder that holds a model. The model is loaded, and checked, on its first use.

    Any number of threads may predict with one run.
    """

    def __init__(self, store: Store) -> None:
        if (found := published(store)) is None:
            problem = "is not an ml4ray run: it has no run.json"
            if read_marker(store, FINGERPRINT):
                problem = "has no model yet. Repeat its command to finish it"
            raise InputError(f"{store.location} {problem}.")
        self.store = store
        self._prefix, self.record = found
        self.schema = Schema.from_dict(self.record["schema"])
        self.path = store.location
        self.label: str = self.record["label"]
        self.problem_type = self.record["problem_type"]
        self.classes: list[Any] = self.record["classes"]
        self.positive_class = self.classes[1] if self.problem_type == "binary" else None
        self.quantiles: list[float] = self.record.get("quantiles", [])
        task: Task = "regression" if self.quantiles else self.problem_type
        self.target = Target(self.label, task, tuple(self.classes), tuple(self.quantiles))
        self._compatibility = Compatibility(self.path, self.record["versions"])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.path!r})"

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The resolved config, as plain values."""
        return parse_yaml(self.read("config.yaml"), "config.yaml")

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """A row per model of a roster run, or per trial of a recipe."""
        return pd.read_csv(io.BytesIO(self.read("leaderboard.csv")))

    def predict(self, data: Any, options: Data | None = None) -> pd.Series | pd.DataFrame:
        """Return one prediction per row, in order. A quantile run gives a column per level.

        `data` is a path, a table, one row as a dict, or a list of such rows. `options` say how
        it is written, where that differs from the training file. Raises InputError if it lacks
        a column or holds a value that cannot be read.

        >>> run.predict({"age": 41, "city": "Ely"})
        """
        if few := self._few(data, options, deciding=True):
            if self.quantiles:
                return pd.DataFrame(self._labels(few), few.index, self.quantiles)
            return pd.Series(self._labels(few), few.index, name=self.label, copy=False)
        predicted = self._whole(data, options=options)
        return predicted if self.quantiles else predicted[self.label]

    def predict_proba(self, data: Any, options: Data | None = None) -> pd.DataFrame:
        """Return a float64 column per class, with rows that sum to one. See `predict`."""
        if self.classes and (few := self._few(data, options, deciding=False)):
            # A copy, as the caller may name the columns' axis.
            names = self._sorted_classes.copy()
            return pd.DataFrame(self._sorted_proba(few), few.index, names, copy=False)
        return self._whole(data, proba=True, options=options)

    def predict_interval(
        self, data: Any, coverage: float = 0.9, options: Data | None = None
    ) -> pd.DataFrame:
        """Return the columns lower, prediction and upper of a regression. See `predict`.

        The share `coverage` of rows like the training rows have their label in the interval.
        """
        return self._whole(data, interval=coverage, options=options)

    def explain(self, data: Any, options: Data | None = None) -> pd.DataFrame:
        """Return each input column's contribution to each row, and `base`. See `predict`.

        A row adds up to its prediction.
        """
        return self._whole(data, explain=True, options=options)

    def stream(
        self,
        data: Any,
        *,
        proba: bool = False,
        interval: float | None = None,
        explain: bool = False,
        keep: Sequence[str] = (),
        options: Data | None = None,
    ) -> Iterator[pd.DataFrame]:
        """Yield predictions batch by batch, after the input's columns named in `keep`.

        Kept columns are exact: those of a file have Arrow's types. See `predict` for the rest.

        >>> for batch in run.stream("new.parquet", proba=True, keep=["id"]): ...
        """
        columns, predict = self._explainer if explain else self._form(proba, interval)
        if explain:
            columns = [f"{name} (contribution)" if name in keep else name for name in columns]
        schema = self.schema if proba or explain else self._deciding_schema
        keep, names = list(dict.fromkeys(keep)), schema.names
        if clash := set(keep) & set(map(str, columns)):
            raise InputError(f"The column to keep, {min(clash)!r}, has the name of a prediction.")
        options = options or Data(missing_values=list(self.schema.missing_values))
        rows = max(1, BATCH_CELLS // len(names))
        month_first = self.settings["data"].get("day_first") is False
        schema = schema.month_first() if month_first else schema
        for batch in read_batches(data, options, names, exact=keep, rows=rows):
            for name in keep:
                if name not in batch.columns:
                    raise unknown("column to keep", name, batch.columns)
            X = schema.apply(batch, options)
            values = (
                self._in_parts(predict, X)
                if len(X)
                else self._nothing(proba or explain, len(columns))
            )
            predicted = pd.DataFrame(values, batch.index, columns)
            yield pd.concat([batch[keep], predicted], axis=1) if keep else predicted

    def evaluate(self, data: Any) -> dict[str, float]:
        """Return the run's own metric and the usual ones, by name and in their usual signs.

        `data` holds labelled rows, written as the training rows were. If it has the run's weight
        column, every metric is weighted. A metric that is undefined on these rows is left out.
        Raises InputError if the label is absent or has a class that the run does not know.

        >>> run.evaluate("next_month.csv")[run.record["eval_metric"]]
        """
        from ml4ray.data.dataset import load_test

        options = Data.from_dict(self.settings["data"])
        weight_column = self.settings.get("engine", {}).get("sample_weight")
        schema = self._deciding_schema
        rows = load_test(data, self.target, schema, options, weight_column)
        with in_turn():
            return self._metrics(rows)

    def check_versions(self) -> None:
        """Load and check the model now, if it was saved with other packages than are installed."""
        if self._compatibility.changed():
            self._load_for_predicting()

    @loaded_once
    def _model(self) -> Any:
        return self._checked(self._load_model, self._output)

    def _load_for_predicting(self) -> object:
        return self._model

    def _checked[M](self, load: Callable[[], M], output: Callable[[M, pd.DataFrame], Any]) -> M:
        if self._compatibility.misreads_xgboost() and self._uses_xgboost():
            raise self._compatibility.refusal("has XGBoost trees that this XGBoost may misread")
        probe = self.read(PROBE) if PROBE in self.record["files"] else None
        return self._compatibility.checked(load, output, probe)

    def _few(self, data: Any, options: Data | None, *, deciding: bool) -> FewRows | None:
        """Type a few rows without pandas, if the model can take them so."""
        return None

    @cached_property
    def _class_order(self) -> np.ndarray:
        return pd.Index(self.classes).argsort()

    @cached_property
    def _sorted_classes(self) -> pd.Index:
        return pd.Index(self.classes)[self._class_order]

    def _sorted_proba(self, X: Typed) -> np.ndarray:
        return normalised(self._proba(X))[:, self._class_order]

    @property
    def _deciding_schema(self) -> Schema:
        """The columns that it takes to choose a class."""
        return self.schema

    @cached_property
    def _intervals(self) -> Intervals:
        from ml4ray.scoring.intervals import Intervals

        if INTERVALS not in self.record["files"]:
            raise InputError(
                f"The run in {self.path} keeps no errors to make intervals from. Fit it again; "
                "a recipe needs validation or test rows."
            )
        return Intervals(**json.loads(self.read(INTERVALS)))

    def _whole(self, data: Any, **form: Any) -> pd.DataFrame:
        return pd.concat(self.stream(data, **form), ignore_index=not isinstance(data, pd.DataFrame))

    def _form(self, proba: bool, interval: float | None) -> tuple[list[Any], Output]:
        """Return the names of a prediction's columns, and what works them out for typed rows."""
        if proba and not self.classes:
            raise InputError("A regression has no class probabilities.")
        if interval is None:
            if proba:
                return list(self._sorted_classes), self._sorted_proba
            return self.quantiles or [self.label], self._labels
        if self.classes:
            raise InputError(f"Intervals are for a regression, and {self.label!r} has classes.")
        intervals = self._intervals
        intervals.range(interval)
        return ["lower", "prediction", "upper"], lambda X: intervals.around(
            X, self._labels(X), interval
        )

    @loaded_once
    def _explainer(self) -> tuple[list[Any], Output]:
        from ml4ray.explaining.contributions import explainer_of

        if PROBE not in self.record["files"]:
            raise InputError(f"The run in {self.path} is too old to explain. Fit it again.")
        names, explain = explainer_of(self._model, self.schema, self.target, self.read(PROBE))
        return names, in_turn()(explain)

    def _nothing(self, proba: bool, width: int) -> np.ndarray:
        """Return the predictions of no rows, in the type that others would have."""
        if self.classes and not proba:
            return self.target.decode(np.empty(0, int))
        return np.empty((0, width))

    def _in_parts(self, predict: Output, X: pd.DataFrame) -> np.ndarray:
        """Call `predict` on as many rows at a time as keep the generated features small."""
        step = max(1, FEATURE_CELLS // (self._feature_count() + len(self.classes)))
        return np.concatenate([predict(X.iloc[at : at + step]) for at in range(0, len(X), step)])

    def read(self, name: str) -> bytes:
        """Return one of the run's files."""
        content = self.store.read(self._prefix + name)
        if content is None:
            raise InputError(f"The run in {self.path} has lost its {name}.")
        return content

    @abstractmethod
    def _load_model(self) -> Any:
        """Unpickle the model, unchecked."""

    @abstractmethod
    def _output(self, model: Any, X: pd.DataFrame) -> np.ndarray:
        """Return what the probe stores for these rows."""

    @abstractmethod
    def _uses_xgboost(self) -> bool:
        """Return whether the shipped model has a part from XGBoost, without loading it."""

    @abstractmethod
    def _feature_count(self) -> int:
        """Return how many features the model generates from a row."""

    @abstractmethod
    def _labels(self, X: Typed) -> np.ndarray:
        """Return a class or a number for each typed row."""

    @abstractmethod
    def _proba(self, X: Typed) -> np.ndarray:
        """Return a column for each class, in the order of `classes`."""

    @abstractmethod
    def _metrics(self, rows: Rows) -> dict[str, float]:
        """Return what `evaluate` does, for typed rows."""
