"""A finished run: its records, and predictions from its model. Nothing here starts Ray."""

import io
import json
import os
import pickle
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ml4ray.config import Ml4Config
from ml4ray.config.schema import Data
from ml4ray.config.section import parse_yaml
from ml4ray.data.columns import Reader, Schema
from ml4ray.data.locations import Location
from ml4ray.data.reading import read_batches, read_table
from ml4ray.data.target import Target, read_labels
from ml4ray.errors import InputError, unknown
from ml4ray.quiet import quiet
from ml4ray.runs.folder import QUESTION, published, read_marker
from ml4ray.runs.store import Store
from ml4ray.scratch import Scratch

if TYPE_CHECKING:
    from autogluon.tabular import TabularPredictor


def load(path: Location) -> "Run | RecipeRun":
    """Open a run folder, local or a URI. It holds pickles, so load only those that you trust."""
    store = Store(path)
    found = published(store)
    return RecipeRun(store) if found and found[1]["kind"] == "recipe" else Run(store)


def source_of(data: Any) -> str | None:
    """Return where a table came from, if it has a place."""
    return Store(data).location if isinstance(data, str | os.PathLike) else None


class _Finished:
    """What both kinds of run offer."""

    def __init__(self, store: Store) -> None:
        found = published(store)
        if found is None:
            if read_marker(store, QUESTION):
                raise InputError(
                    f"{store.location} has no model yet. Repeat its command to finish it."
                )
            raise InputError(f"{store.location} is not an ml4ray run: it has no run.json.")
        self._store = store
        self._prefix, self.record = found
        self._schema = Schema.from_dict(self.record["schema"])
        self.path = store.location
        self.label: str = self.record["label"]
        self.problem_type = self.record["problem_type"]
        self.classes: list[Any] = self.record["classes"]
        self.positive_class = self.classes[1] if self.problem_type == "binary" else None
        self._target = Target(self.label, self.problem_type, tuple(self.classes))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.path!r})"

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The resolved config, as plain values."""
        return parse_yaml(self._read("config.yaml"), "config.yaml")

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        return pd.read_csv(io.BytesIO(self._read("leaderboard.csv")))

    def predict(self, data: Any, options: Data | None = None) -> pd.Series:
        """Return one prediction per row, in order. `data` is a table or a path."""
        return self._whole(data, False, options)[self.label]

    def predict_proba(self, data: Any, options: Data | None = None) -> pd.DataFrame:
        """Return one column of probabilities per class."""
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

        `options` say how a file is written, where that differs from the training file.
        """
        if proba and not self.classes:
            raise InputError("A regression has no class probabilities.")
        names = sorted(self.classes) if proba else [self.label]
        options = options or Data(missing_values=list(self._schema.missing_values))
        for batch in read_batches(data, options, self._schema.names):
            for name in keep:
                if name not in batch.columns:
                    raise unknown("column to keep", name, batch.columns)
                if name in map(str, names):
                    raise InputError(f"The column to keep, {name!r}, has the name of a prediction.")
            X = self._schema.apply(batch, options)
            with quiet():
                predicted = self._predict(X, proba) if len(X) else pd.DataFrame(columns=names)
            predicted = predicted.set_axis(batch.index)
            yield pd.concat([batch[list(keep)], predicted], axis=1) if keep else predicted

    def evaluate(self, data: Any) -> dict[str, float]:
        """Return the usual metrics on labelled rows that are written as the training rows were."""
        from ml4ray.runs.metrics import standard_metrics

        options = Data.from_dict(self.settings["data"])
        table = read_table(data, options, [self.label])
        if self.label not in table.columns:
            raise unknown("label column", self.label, table.columns)
        reader = Reader.of(options, (column for _, column in table.items()))
        labels = read_labels(table[self.label], self.label, reader, self.problem_type)
        table, y = table[labels.notna().to_numpy()], self._target.encode(labels.dropna())
        proba = self.predict_proba(table, options)[[*self.classes]] if self._has_proba else None
        predicted = self._target.encode(self.predict(table, options))
        return standard_metrics(
            y, predicted, None if proba is None else proba.to_numpy(), len(self.classes)
        )

    @property
    def _has_proba(self) -> bool:
        return bool(self.classes)

    def _whole(self, data: Any, proba: bool, options: Data | None) -> pd.DataFrame:
        parts = self.stream(data, proba=proba, options=options)
        return pd.concat(parts, ignore_index=not isinstance(data, pd.DataFrame))

    def _predict(self, X: pd.DataFrame, proba: bool) -> pd.DataFrame:
        raise NotImplementedError

    def _read(self, name: str) -> bytes:
        content = self._store.read(self._prefix + name)
        if content is None:
            raise InputError(f"The run in {self.path} has lost its {name}.")
        return content


class Run(_Finished):
    """A run of the roster.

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
        return json.loads(self._read("ensemble_composition.json"))

    @property
    def search(self) -> dict[str, Any]:
        return self.composition["search"]

    @cached_property
    def predictor(self) -> "TabularPredictor":
        """AutoGluon's own predictor, with the shipped model held in memory."""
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
        with quiet():
            predictor = TabularPredictor.load(
                str(folder),
                verbosity=0,
                require_version_match=False,
                require_py_version_match=False,
            )
            predictor.persist(max_memory=None)
        return predictor

    def _predict(self, X: pd.DataFrame, proba: bool) -> pd.DataFrame:
        if proba:
            return self.predictor.predict_proba(X).sort_index(axis=1)
        return self.predictor.predict(X).to_frame(self.label)


class RecipeRun(_Finished):
    """A run of `preprocessing` and `modeling` blocks."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.best_params: dict[str, Any] = self.record["best_params"]
        self.best_score: float = self.record["best_score"]
        self.metrics: dict[str, dict[str, float]] = self.record["metrics"]

    @cached_property
    def search(self) -> Any:
        """The fitted `SearchCV`. It takes typed columns, and knows classes by position."""
        return pickle.loads(self._read("model.pkl"))

    @property
    def _has_proba(self) -> bool:
        return hasattr(self.search, "predict_proba")

    def _predict(self, X: pd.DataFrame, proba: bool) -> pd.DataFrame:
        if not proba:
            return pd.DataFrame({self.label: self._target.decode(np.ravel(self.search.predict(X)))})
        if not self._has_proba:
            raise InputError("This run's model gives no probabilities.")
        return pd.DataFrame(self.search.predict_proba(X), columns=self.classes)
