"""A finished run: its records, and predictions from its model. Nothing here starts Ray."""

import io
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from ml4ray.config import Ml4Config
from ml4ray.config.schema import Data
from ml4ray.config.section import parse_yaml
from ml4ray.data.columns import Schema
from ml4ray.data.locations import Location
from ml4ray.data.reading import read_batches
from ml4ray.errors import InputError, unknown
from ml4ray.quiet import quiet
from ml4ray.runs.folder import QUESTION, published, read_marker
from ml4ray.runs.store import Store
from ml4ray.scratch import Scratch

if TYPE_CHECKING:
    from autogluon.tabular import TabularPredictor


def load(path: Location) -> "Run":
    """Open a run folder, local or a URI. It holds pickles, so load only those that you trust."""
    return Run(Store(path))


class Run:
    """A run's results.

    >>> run = load("runs/a")
    >>> run.held_out["value"], run.winners["GBM:gbdt"]
    >>> run.predict_proba("new_rows.csv")
    """

    def __init__(self, store: Store) -> None:
        found = published(store)
        if found is None:
            if read_marker(store, QUESTION):
                raise InputError(
                    f"The run in {store.location} has no model yet. Repeat its command to finish it."
                )
            raise InputError(f"{store.location} is not an ml4ray run: it has no run.json.")
        self._store = store
        self._prefix, self.record = found
        self.path = store.location
        self.label: str = self.record["label"]
        self.problem_type: str = self.record["problem_type"]
        self.classes: list[Any] = self.record["classes"]
        self.positive_class = self.classes[1] if self.problem_type == "binary" else None
        self.winners: dict[str, dict[str, Any]] = self.record["winners"]
        self.held_out: dict[str, Any] = self.record["held_out"]
        self.test: dict[str, Any] | None = self.record["test"]
        self.warnings: list[str] = self.record["warnings"]

    def __repr__(self) -> str:
        return f"Run({self.path!r})"

    @cached_property
    def config(self) -> Ml4Config:
        return Ml4Config.from_dict(parse_yaml(self._read("config.yaml"), "config.yaml"))

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        return pd.read_csv(io.BytesIO(self._read("leaderboard.csv")))

    @cached_property
    def composition(self) -> dict[str, Any]:
        return self._store.read_json(f"{self._prefix}ensemble_composition.json")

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
        with quiet():
            predictor = TabularPredictor.load(
                str(folder),
                verbosity=0,
                require_version_match=False,
                require_py_version_match=False,
            )
            predictor.persist(max_memory=None)
        return predictor

    def predict(self, data: Any, options: Data | None = None) -> pd.Series:
        """Return one prediction per row, in order. `data` is a table or a path."""
        return pd.concat(
            self.stream(data, options=options), ignore_index=not isinstance(data, pd.DataFrame)
        )[self.label]

    def predict_proba(self, data: Any, options: Data | None = None) -> pd.DataFrame:
        """Return one column of probabilities per class."""
        parts = self.stream(data, proba=True, options=options)
        return pd.concat(parts, ignore_index=not isinstance(data, pd.DataFrame))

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
        schema = Schema.from_dict(self.record["schema"])
        options = options or Data(missing_values=list(schema.missing_values))
        for batch in read_batches(data, options, schema.names):
            for name in keep:
                if name not in batch.columns:
                    raise unknown("column to keep", name, batch.columns)
                if name in (map(str, self.classes) if proba else [self.label]):
                    raise InputError(f"The column to keep, {name!r}, has the name of a prediction.")
            predicted = self._predict(schema.apply(batch, options), proba).set_axis(batch.index)
            yield pd.concat([batch[list(keep)], predicted], axis=1) if keep else predicted

    def _predict(self, X: pd.DataFrame, proba: bool) -> pd.DataFrame:
        if not len(X):
            return pd.DataFrame(columns=sorted(self.classes) if proba else [self.label])
        with quiet():
            if proba:
                return self.predictor.predict_proba(X).sort_index(axis=1)
            return self.predictor.predict(X).to_frame(self.label)

    def _read(self, name: str) -> bytes:
        content = self._store.read(self._prefix + name)
        if content is None:
            raise InputError(f"The run in {self.path} has lost its {name}.")
        return content
