"""How much memory each fit reserves, and whether a fit that died is to blame for it."""

import math
from collections import Counter
from dataclasses import dataclass

from ml4ray.errors import RunError
from ml4ray.fits.records import FitKey, FitRequest
from ml4ray.scheduling.capacity import Capacity

MAX_ATTEMPTS = 3
MEMORY_MARGIN = 1.2
# A fit that is killed for others' memory pauses twice as long each time: 15 minutes in all.
MAX_EVICTIONS, LONGEST_PAUSE_SECONDS = 20, 60


@dataclass(frozen=True)
class MemoryKill:
    """The bytes in use when Ray killed a worker because its node was full."""

    worker: float
    node: float

    @property
    def by_neighbours(self) -> bool:
        """Whether other processes held most of them. Ray kills the newest task, however small."""
        return self.worker < self.node / 2


class Reservations:
    """One study's memory requests: an estimate at first, then what its fits were seen to use."""

    def __init__(self, estimate: float) -> None:
        self._estimate = estimate
        self._peaks: dict[str, float] = {}  # by stage
        self._crashes: Counter[FitKey] = Counter()
        self._evictions: Counter[FitKey] = Counter()
        self._evicted_at: dict[FitKey, float] = {}  # bytes

    def memory(self, fit: FitRequest, capacity: Capacity) -> float:
        """Return the bytes to reserve for a fit. Some node of `capacity` has that many."""
        most = capacity.serving(fit.gpus).most_memory(fit.threads)
        if self.runs_alone(fit.key):
            return most
        peak = self._peaks.get(fit.key.stage)
        usual = peak * MEMORY_MARGIN if peak else self._estimate
        wanted = max(usual * 2 ** self._crashes[fit.key], 2 * self._evicted_at.get(fit.key, 0))
        # Ray keeps a queue for each distinct request, so requests come in coarse steps.
        return min(2 ** (math.ceil(2 * math.log2(wanted)) / 2), most)

    def runs_alone(self, key: FitKey) -> bool:
        """Whether this is a fit's last attempt, for which it gets the largest node to itself."""
        return self._crashes[key] >= MAX_ATTEMPTS - 1

    def measured(self, stage: str, peak: float) -> None:
        self._peaks[stage] = max(peak, self._peaks.get(stage, 0))

    def crashed(self, key: FitKey) -> bool:
        """Count a death against a fit, and return whether that was its last attempt."""
        self._crashes[key] += 1
        return self._crashes[key] >= MAX_ATTEMPTS

    def evicted(self, key: FitKey, kill: MemoryKill) -> float:
        """Note a kill that is not the fit's fault, and return the seconds until its next try.

        Raises RunError if the node stays full. Unlike a failed trial, that changes no result.
        """
        self._evictions[key] += 1
        self._evicted_at[key] = max(kill.worker, self._evicted_at.get(key, 0))
        if self._evictions[key] > MAX_EVICTIONS:
            raise RunError(
                f"Ray killed one fit {self._evictions[key]} times on nodes that were out of "
                f"memory. It held only {kill.worker / 2**30:.1f} of the {kill.node / 2**30:.1f} "
                "GiB in use. Free some memory or use larger nodes, then repeat the command to "
                "continue."
            )
        return min(2 ** (self._evictions[key] - 1), LONGEST_PAUSE_SECONDS)
