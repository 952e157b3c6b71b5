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
_OUTPUT, _AMOUNT = "output ", "amount "


@dataclass(frozen=True)
class Unseen:
    """Rows with no features. Their index is their position in the table that they came from."""

    rows: Rows
    output: np.ndarray
    parts: np.ndarray
    groups: np.ndarray | None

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
        output = np.column_stack(list(named(_OUTPUT).values()))
        output = output[:, 0] if output.shape[1] == 1 else output
        return cls(rows, output, frame["part"].to_numpy(), groups)

    def to_parquet(self) -> bytes:
        frame = _columns(self.rows, self.output).assign(part=pd.Categorical(self.parts))
        return (frame if self.groups is None else frame.assign(group=self.groups)).to_parquet()

    def only(self, *parts: Part) -> Self:
        return self.take(np.flatnonzero(pd.Series(self.parts).isin(parts)))

    def take(self, at: np.ndarray) -> Self:
        groups = None if self.groups is None else self.groups[at]
        return type(self)(self.rows.take(at), self.output[at], self.parts[at], groups)

    def with_amounts(self, amounts: Mapping[str, np.ndarray]) -> Self:
        """Take the amounts of the whole training table. Test rows have none, and are dropped."""
        own = self.only("tuning", "held out")
        taken = {name: values[own.rows.X.index] for name, values in amounts.items()}
        return replace(own, rows=replace(own.rows, amounts=taken))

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


def _columns(rows: Rows, output: np.ndarray) -> pd.DataFrame:
    # Probabilities have a model's own precision. A numeric label may need more.
    precise = output.astype(np.float32) if rows.y.dtype.kind != "f" else output
    outputs = precise.reshape(len(rows), -1).T
    columns = {"label": rows.y} | {f"{_OUTPUT}{n}": values for n, values in enumerate(outputs)}
    columns |= {_AMOUNT + name: values for name, values in rows.amounts.items()}
    if rows.weights is not None:
        columns["weight"] = rows.weights
    return pd.DataFrame(columns, index=rows.X.index.rename("row"))
