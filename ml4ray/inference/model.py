"""The shipped model: its fits, averaged in bags, blended and calibrated.

Each step rounds to 32 bits where AutoGluon's does, so that a row falls on the same side of a cut.
"""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from ml4ray.features.units import Unit
from ml4ray.inference.encoder import Columns, Encoder, Prepared
from ml4ray.inference.inputs import Made
from ml4ray.inference.links import linked

if TYPE_CHECKING:
    from ml4ray.scoring.losses import Loss

LEAST_PROBABILITY = 1e-7  # where the metric is log loss
# A chunk is large enough that Python's share of its time is small, and still fits in the cache.
CHUNK_CELLS = 400_000
CHUNK_ROWS = (200, 20_000)
SHARED_ROWS = 500  # the fewest that are worth another thread


class Learner(Protocol):
    def output(self, features: np.ndarray, made: Made) -> np.ndarray:
        """Return a row per table row: of one number, of quantiles, or of over two classes."""


@dataclass(frozen=True)
class Member:
    """A model of the blend. One with no `fits` has no light form, and the predictor calls it."""

    name: str  # AutoGluon's
    weight: float
    fits: tuple[Learner, ...] = ()  # one for each fold of a bag
    loss: Loss | None = None  # that it was trained on

    def output(self, features: np.ndarray, made: Made, floor: float) -> np.ndarray:
        total = None
        for fit in self.fits:
            output = _floored(fit.output(features, made), floor).astype(np.float32)
            if self.loss:
                output = self.loss.decode(output).astype(np.float32)
            total = output if total is None else total + output
        assert total is not None
        return total / len(self.fits)


@dataclass(frozen=True)
class Model:
    """A predictor's best model, in the form that needs no AutoGluon. Threads may share it."""

    encoder: Encoder
    members: tuple[Member, ...]
    floor: float  # of a probability
    temperature: float | None
    classes: np.ndarray | None  # for each of the run's classes, its column in the fits' outputs
    quantiles: bool
    unit: Unit | None  # of a numeric label

    @property
    def heavy(self) -> list[str]:
        """The names of the members that have no light form."""
        return [member.name for member in self.members if not member.fits]

    def output(
        self, X: Columns, rows: int, heavy: Mapping[str, np.ndarray] | None = None
    ) -> np.ndarray:
        """Return what `predictor_output` does, given the outputs of the `heavy` members."""
        columns, others = self.encoder.prepare(X), heavy or {}
        if rows <= CHUNK_ROWS[0]:
            return self._chunk(columns, rows, others)

        def chunk(start: int) -> np.ndarray:
            at = slice(start, min(start + step, rows))
            own = {name: output[at] for name, output in others.items()}
            return self._chunk(columns.cut(at), at.stop - start, own)

        # The libraries' own threads would leave the encoding, and all between calls, to one core.
        threads = max(1, min(thread_count(), rows // SHARED_ROWS))
        most = int(np.clip(CHUNK_CELLS // self.encoder.width, *CHUNK_ROWS))
        step = -(-rows // (threads * -(-rows // (threads * most))))
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(chunk, range(0, rows, step))))

    def _chunk(self, columns: Prepared, rows: int, others: Mapping[str, np.ndarray]) -> np.ndarray:
        features, total = self.encoder.features(columns, rows), None
        made: Made = {}
        for member in self.members:
            own = member.output(features, made, self.floor) if member.fits else others[member.name]
            weighted = own.reshape(rows, -1) * member.weight
            total = weighted if total is None else total + weighted
        assert total is not None
        output = _floored(total, self.floor).astype(np.float32)
        if self.classes is not None:
            return self._probabilities(output)[:, self.classes]
        output = output if self.quantiles else output[:, 0]
        return self.unit.restore(output) if self.unit else output

    def _probabilities(self, output: np.ndarray) -> np.ndarray:
        binary = output.shape[1] == 1
        proba = np.concatenate([1 - output, output], axis=1, dtype=float) if binary else output
        if self.temperature is None:
            return proba
        with np.errstate(divide="ignore"):
            return linked(np.log(proba) / self.temperature, "softmax")


def thread_count() -> int:
    """Return the cores to predict on. Ray tells a task its own by OpenMP's variable."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdigit() and int(asked) else os.process_cpu_count() or 1


def _floored(output: np.ndarray, floor: float) -> np.ndarray:
    if not floor:
        return output
    output = np.maximum(output, floor)
    return np.minimum(output, 1 - floor) if output.shape[1] == 1 else output
