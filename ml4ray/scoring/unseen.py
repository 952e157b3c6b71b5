"""A model's output on all the labelled rows that it was not trained on, and the file of them."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from ml4ray.data.dataset import Rows
from ml4ray.scoring.scored import Scored
from ml4ray.splits.policy import stratified_parts

# The run's score is quoted on the "held out" rows. With a holdout, the folds' rows are "tuning".
Part = Literal["tuning", "held out", "test"]
_OUTPUT, _SHIPPED, _AMOUNT = "output ", "as shipped ", "amount "


@dataclass(frozen=True)
class Unseen:
    """Rows with no features. Their index is their position in the table that they came from."""

    rows: Rows
    output: np.ndarray
    parts: np.ndarray
    groups: np.ndarray | None
    # Where the holdout is the latest period: the output on the scale that the shipped model has.
    as_shipped: np.ndarray | None = None

    @classmethod
    def of(cls, parts: Mapping[Part, Scored], groups: np.ndarray | None = None) -> Self:
        """Join the parts. `groups` are those of the whole training table."""
        return cls._of_frame(pd.concat([_frame(part, s, groups) for part, s in parts.items()]))

    @classmethod
    def from_parquet(cls, content: bytes) -> Self:
        return cls._of_frame(pd.read_parquet(io.BytesIO(content), use_threads=False))

    @classmethod
    def _of_frame(cls, frame: pd.DataFrame) -> Self:
        def named(prefix: str) -> dict[str, np.ndarray]:
            names = (name for name in frame if name.startswith(prefix))
            return {name.removeprefix(prefix): frame[name].to_numpy(float) for name in names}

        weights, groups = (frame[n].to_numpy() if n in frame else None for n in ("weight", "group"))
        weights = None if weights is None else np.nan_to_num(weights, nan=1)
        rows = Rows(frame[[]], frame["label"].to_numpy(), weights, named(_AMOUNT))
        output, as_shipped = (np.transpose(list(named(n).values())) for n in (_OUTPUT, _SHIPPED))
        if output.shape[1] == 1:
            output, as_shipped = output.ravel(), as_shipped.ravel()
        parts = frame["part"].to_numpy()
        return cls(rows, output, parts, groups, as_shipped if as_shipped.size else None)

    def to_parquet(self) -> bytes:
        frame = _columns(self.rows, self.output).assign(part=pd.Categorical(self.parts))
        if self.as_shipped is not None:
            frame = frame.assign(**_numbered(_SHIPPED, self.as_shipped))
        return (frame if self.groups is None else frame.assign(group=self.groups)).to_parquet()

    def only(self, *parts: Part) -> Self:
        return self.take(np.flatnonzero(pd.Series(self.parts).isin(parts)))

    def take(self, at: np.ndarray) -> Self:
        optional = (None if each is None else each[at] for each in (self.groups, self.as_shipped))
        return type(self)(self.rows.take(at), self.output[at], self.parts[at], *optional)

    def with_amounts(self, training: Rows, test: Rows | None) -> Self:
        """Add the amounts of the whole tables. Without the test table, its rows have gaps."""
        amounts, index, tested = dict(self.rows.amounts), self.rows.X.index, self.parts == "test"
        for name, values in training.amounts.items():
            amounts[name] = amounts.get(name, np.full(len(index), np.nan)).copy()
            amounts[name][~tested] = values[index[~tested]]
            if test:
                amounts[name][tested] = test.amounts[name]
        return replace(self, rows=replace(self.rows, amounts=amounts))

    def dealt(self, count: int) -> list[np.ndarray]:
        """Deal the rows' places into parts: by whole groups, or else evenly over the labels."""
        if self.groups is None or len(np.unique(self.groups)) < count:
            return stratified_parts(self.rows.y, min(count, len(self.rows)))
        part = pd.factorize(self.groups)[0] % count
        return [np.flatnonzero(part == number) for number in range(count)]


def _frame(part: Part, scored: Scored, groups: np.ndarray | None) -> pd.DataFrame:
    frame = _columns(scored.rows, scored.output).assign(part=part)
    if groups is None:
        return frame
    return frame.assign(group=-1 if part == "test" else groups[frame.index])


def _numbered(prefix: str, output: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{prefix}{n}": values for n, values in enumerate(output.reshape(len(output), -1).T)}


def _columns(rows: Rows, output: np.ndarray) -> pd.DataFrame:
    # Probabilities have a model's own precision. A numeric label may need more.
    precise = output.astype(np.float32) if rows.y.dtype.kind != "f" else output
    columns = {"label": rows.y} | _numbered(_OUTPUT, precise)
    columns |= {_AMOUNT + name: values for name, values in rows.amounts.items()}
    if rows.weights is not None:
        columns["weight"] = rows.weights
    return pd.DataFrame(columns, index=rows.X.index.rename("row"))
