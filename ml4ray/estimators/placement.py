"""Whether a drop-in search's next fit is made in the calling process or on Ray."""

import multiprocessing
import os
import sys
from dataclasses import dataclass
from typing import Literal

import joblib

RAY_START_SECONDS = 5  # about what an embedded Ray needs before its first fit
LEAST_TIMED_SECONDS = 0.5  # the first fits are slow with imports, so they predict little
SMALL_TABLE = 200_000  # values; on a larger one, even a single fit may take longer than Ray's start

Mode = Literal["here", "ray", "ray if it pays"]


@dataclass
class Placement:
    """Where one search runs. It may move to Ray, and never moves back."""

    mode: Mode
    cores: int = 1  # that an embedded Ray would give it
    fits: int = 0
    seconds: float = 0

    @classmethod
    def of(cls, max_cpus: int | None, values: int) -> Placement:
        """Place a search with that `n_jobs`, on a table of so many values."""
        connected, in_worker = _ray_state()
        if max_cpus == 1 or in_worker:
            return cls("here")
        if connected or os.environ.get("RAY_ADDRESS"):
            return cls("ray")
        # The workers of an outer `n_jobs` have taken the cores, and each would start its own Ray.
        if max_cpus is None or multiprocessing.parent_process():
            return cls("here")
        cores = joblib.cpu_count()
        cores = min(cores, max_cpus) if max_cpus > 0 else cores + 1 + max_cpus
        if cores < 2:
            return cls("here")
        return cls("ray if it pays" if values <= SMALL_TABLE else "ray", cores)

    def note(self, seconds: float, fits_left: int) -> None:
        """Count a fit that was made here, and move if Ray would end the rest sooner."""
        self.fits, self.seconds = self.fits + 1, self.seconds + seconds
        if self.mode != "ray if it pays" or self.seconds < LEAST_TIMED_SECONDS:
            return
        # Later rounds are not counted in `fits_left`, so a search that has lasted is taken to last.
        ahead = max(fits_left * self.seconds / self.fits, self.seconds if fits_left > 1 else 0)
        if ahead * (1 - 1 / min(self.cores, max(fits_left, 1))) > RAY_START_SECONDS:
            self.mode = "ray"


def _ray_state() -> tuple[bool, bool]:
    """Return whether this process is connected to Ray, and is one of its workers.

    Ray is not imported to find out: a search that never uses it should not wait for that.
    """
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():
        return False, False
    return True, getattr(ray.get_runtime_context().worker, "mode", None) == ray.WORKER_MODE
