"""Whether a drop-in search's next fit is made in the calling process or on Ray."""

import math
import multiprocessing
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import joblib

RAY_START_SECONDS = 5  # about what an embedded Ray needs before its first fit
BATCH_SECONDS = 0.1  # about what it takes to hand a batch to a running Ray, and to hear back
LEAST_TIMED_SECONDS = 0.5  # the first fits are slow with imports, so they predict little
SMALL_TABLE = 200_000  # values; on a larger one, even a single fit may take longer than Ray's start

Mode = Literal["here", "ray", "ray if it pays"]
# embedded: an earlier search started it. cluster: the user connected or named it.
# worker: this process is one of its workers.
RayState = Literal["none", "embedded", "cluster", "worker"]
_embedded_nodes: set[str] = set()


class Later(NamedTuple):
    """The batches that are expected after the present one."""

    batches: int = 0
    fits: int = 0  # in each, counted in fits as long as the present ones


@dataclass
class Placement:
    """Where one search runs. It may move to Ray, and never moves back."""

    mode: Mode
    cores: int = 1  # that an embedded Ray would give it
    start_seconds: float = RAY_START_SECONDS
    fits: int = 0
    seconds: float = 0

    @classmethod
    def of(cls, max_cpus: int | None, values: int) -> Placement:
        """Place a search with that `n_jobs`, on a table of so many values."""
        ray = _ray_state()
        if max_cpus == 1 or ray == "worker":
            return cls("here")
        if ray == "cluster":
            return cls("ray")
        # The workers of an outer `n_jobs` have taken the cores, and each would start its own Ray.
        if max_cpus is None or multiprocessing.parent_process():
            return cls("here")
        cores = joblib.cpu_count()
        cores = min(cores, max_cpus) if max_cpus > 0 else cores + 1 + max_cpus
        if cores < 2:
            return cls("here")
        mode: Mode = "ray if it pays" if values <= SMALL_TABLE else "ray"
        return cls(mode, cores, 0 if ray == "embedded" else RAY_START_SECONDS)

    def note(self, seconds: float, left: int, later: Later) -> None:
        """Count a fit that was made here, and move if Ray would end the search sooner.

        `left` counts the fits that remain of the present batch.
        """
        self.fits, self.seconds = self.fits + 1, self.seconds + seconds
        if self.mode == "ray if it pays" and self.seconds >= LEAST_TIMED_SECONDS:
            saved = self._saved(left) + later.batches * self._saved(later.fits)
            self.mode = "ray" if saved > self.start_seconds else self.mode

    def _saved(self, fits: int) -> float:
        """Return the seconds that a running Ray would save on one batch, or lose."""
        spared = fits - math.ceil(fits / self.cores)
        return spared * self.seconds / self.fits - BATCH_SECONDS if fits else 0


@contextmanager
def noting_embedded_ray() -> Iterator[None]:
    """Note a Ray that this block starts, so that it is never taken for one the user asked for."""
    before = _ray_state()
    yield
    if before == "none" and (context := _ray_context()):
        _embedded_nodes.add(context.get_node_id())


def _ray_state() -> RayState:
    context = _ray_context()
    if context is None:
        return "cluster" if os.environ.get("RAY_ADDRESS") else "none"
    if getattr(context.worker, "mode", None) == sys.modules["ray"].WORKER_MODE:
        return "worker"
    return "embedded" if _embedded_nodes and context.get_node_id() in _embedded_nodes else "cluster"


def _ray_context() -> Any:
    """Return this process's connection, or None. Importing Ray to ask would delay a tiny search."""
    ray = sys.modules.get("ray")
    return ray.get_runtime_context() if ray and ray.is_initialized() else None
