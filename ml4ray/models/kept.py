"""Handing a fitted model from a worker to the head, where AutoGluon takes it for its own fit."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from autogluon.core.models import AbstractModel

from ml4ray.errors import RunError
from ml4ray.fits.kept import KeptFit, rows_digest

_KEPT: ContextVar[Mapping[Path, KeptFit] | None] = ContextVar("kept", default=None)


def keep(model: AbstractModel, rows: str, output: np.ndarray, threads: int) -> KeptFit:
    """Return a model's files. `rows` is the digest of its training rows."""
    with TemporaryDirectory() as folder:
        model.reduce_memory_size(remove_fit=True, remove_info=False, requires_save=True)
        model.save(folder, verbose=False)
        files = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
    return KeptFit(files, rows, output, model.fit_time, model.predict_time or 0, threads)


@contextmanager
def adopting(kept: Mapping[Path, KeptFit]) -> Iterator[None]:
    """In this block, a model that is to be fitted into one of these folders is the kept one."""
    token = _KEPT.set(kept)
    try:
        yield
    finally:
        _KEPT.reset(token)


def is_kept(folder: Path) -> bool:
    return folder in (_KEPT.get() or {})


def adopt(folder: Path, y: pd.Series) -> KeptFit:
    """Put a kept model in its folder, if it was trained on just these rows and labels."""
    kept = (_KEPT.get() or {})[folder]
    if kept.rows != rows_digest(y.index, y):
        raise RunError("it was trained on other rows or labels than AutoGluon gives it")
    kept.write(folder)
    return kept
