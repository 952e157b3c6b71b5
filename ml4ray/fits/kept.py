"""A fitted model on its way from a worker to the predictor."""

import hashlib
import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class KeptFit:
    """A model as AutoGluon saves it, so that the head can adopt it without loading it."""

    files: dict[str, bytes]
    rows: str  # the `rows_digest` of what it was trained on
    output: np.ndarray  # on its validation rows, in the models' own units
    fit_seconds: float
    predict_seconds: float
    threads: int

    def packed(self) -> bytes:
        return pickle.dumps(vars(self))

    @classmethod
    def unpack(cls, packed: bytes) -> KeptFit:
        return cls(**pickle.loads(packed))

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self.files.items():
            (folder / name).write_bytes(content)


def rows_digest(positions: ArrayLike, labels: ArrayLike) -> str:
    """Fingerprint rows of the table, in their order and with their labels as a model gets them."""
    return content_digest(np.array([positions, labels], dtype=float).tobytes())


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
