"""What every finished run offers: its records, predictions and metrics. Nothing starts Ray."""

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ml4ray.config.schema import Data
from ml4ray.config.section import parse_yaml
from ml4ray.data.columns import Schema
from ml4ray.data.reading import BATCH_CELLS, read_batches
from ml4ray.data.target import Target
from ml4ray.errors import InputError, unknown
from ml4ray.host.quiet import quiet
from ml4ray.runs.layout import FINGERPRINT, PROBE, published, read_marker
from ml4ray.runs.store import Store
from ml4ray.serving.compatibility import Compatibility
from ml4ray.serving.outputs import normalised

if TYPE_CHECKING:
    from ml4ray.data.dataset import Rows

# Rows times generated features, per call of the model. One text column can generate 10,000.
FEATURE_CELLS = 16_000_000


class FinishedRun(ABC):
    """A run folder that holds a model. The model is loaded, and checked, on its first use."""

    def __init__(self, store: Store) -> None:
        if (found := published(store)) is None:
            problem = "is not an ml4ray run: it has no run.json"
            if read_marker(store, FINGERPRINT):
                problem = "has no model yet. Repeat its command to finish it"
            raise InputError(f"{store.location} {problem}.")
        self._store = store
        self._prefix, self.record = found
        self._schema = Schema.from_dict(self.record["schema"])
        self.path = store.location
        self.label: str = self.record["label"]
        self.problem_type = self.record["problem_type"]
        self.classes: list[Any] = self.record["classes"]
        self.positive_class = self.classes[1] if self.problem_type == "binary" else None
        self._target = Target(self.label, self.problem_type, tuple(self.classes))
        self._compatibility = Compatibility(self.path, self.record["versions"])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.path!r})"

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The resolved config, as plain values."""
        return parse_yaml(self._read("config.yaml"), "config.yaml")

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """A row per model of a roster run, or per trial of a recipe."""
        return pd.read_csv(io.BytesIO(self._read("leaderboard.csv")))

    def predict(self, data: Any, options: Data | None = None) -> pd.Series:
        """Return one prediction per row, in order.

        `data` is a path, a table, one row as a dict, or a list of such rows. `options` say how
        it is written, where that differs from the training file. Raises InputError if it lacks
        a column or holds a value that cannot be read.

        >>> run.predict({"age": 41, "city": "Ely"})
        """
        return self._whole(data, False, options)[self.label]

    def predict_proba(self, data: Any, options: Data | None = None) -> pd.DataFrame:
        """Return a float64 column per class, with rows that sum to one. See `predict`."""
        return self._whole(data, True, options)

    def stream(
        self,
        data: Any,
        *,
        proba: bool = False,
        keep: Sequence[str] = (),
        options: Data | None = None,
    ) -> Iterator[pd.DataFrame]:
        """Yield predictions batch by batch, after the input's columns named in `keep`.

        Kept columns are exact: those of a file have Arrow's types. See `predict` for the rest.

        >>> for batch in run.stream("new.parquet", proba=True, keep=["id"]): ...
        """
        if proba and not self.classes:
            raise InputError("A regression has no class probabilities.")
        keep, names = list(dict.fromkeys(keep)), self._schema.names
        if clash := set(keep) & set(map(str, self.classes if proba else [self.label])):
            raise InputError(f"The column to keep, {min(clash)!r}, has the name of a prediction.")
        options = options or Data(missing_values=list(self._schema.missing_values))
        rows = max(1, BATCH_CELLS // len(names))
        month_first = self.settings["data"].get("day_first") is False
        schema = self._schema.month_first() if month_first else self._schema
        for batch in read_batches(data, options, names, exact=keep, rows=rows):
            for name in keep:
                if name not in batch.columns:
                    raise unknown("column to keep", name, batch.columns)
            predicted = self._predicted(schema.apply(batch, options), proba)
            predicted = predicted.set_axis(batch.index)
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
        return self._metrics(load_test(data, self._target, self._schema, options, weight_column))

    def check_versions(self) -> None:
        """Load and check the model now, if it was saved with other packages than are installed."""
        if self._compatibility.changed():
            _ = self._model

    @cached_property
    def _model(self) -> Any:
        if self._compatibility.misreads_xgboost() and self._uses_xgboost():
            raise self._compatibility.refusal("has XGBoost trees that this XGBoost may misread")
        probe = self._read(PROBE) if PROBE in self.record["files"] else None
        return self._compatibility.checked(self._load_model, self._output, probe)

    def _whole(self, data: Any, proba: bool, options: Data | None) -> pd.DataFrame:
        parts = self.stream(data, proba=proba, options=options)
        return pd.concat(parts, ignore_index=not isinstance(data, pd.DataFrame))

    def _predicted(self, X: pd.DataFrame, proba: bool) -> pd.DataFrame:
        if not proba:
            none = self._target.decode(np.empty(0, int if self.classes else float))
            return pd.DataFrame({self.label: self._in_parts(self._labels, X) if len(X) else none})
        values = self._in_parts(self._proba, X) if len(X) else np.empty((0, len(self.classes)))
        return pd.DataFrame(normalised(values), columns=self.classes).sort_index(axis=1)

    def _in_parts(
        self, predict: Callable[[pd.DataFrame], np.ndarray], X: pd.DataFrame
    ) -> np.ndarray:
        """Call `predict` on as many rows at a time as keep the generated features small."""
        step = max(1, FEATURE_CELLS // (self._feature_count() + len(self.classes)))
        with quiet():
            parts = [predict(X.iloc[at : at + step]) for at in range(0, len(X), step)]
        return np.concatenate(parts)

    def _read(self, name: str) -> bytes:
        content = self._store.read(self._prefix + name)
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
    def _labels(self, X: pd.DataFrame) -> np.ndarray:
        """Return a class or a number for each typed row."""

    @abstractmethod
    def _proba(self, X: pd.DataFrame) -> np.ndarray:
        """Return a column for each class, in the order of `classes`."""

    @abstractmethod
    def _metrics(self, rows: Rows) -> dict[str, float]:
        """Return what `evaluate` does, for typed rows."""
