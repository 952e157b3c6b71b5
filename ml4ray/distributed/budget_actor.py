"""The actor around the allocator, which all of a search's studies share."""

import asyncio
import math
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import ray

from ml4ray.distributed.growth import GrowthRequest
from ml4ray.distributed.session import cluster_capacity
from ml4ray.scheduling.allocator import CoreAllocator, Demand, Grant
from ml4ray.scheduling.capacity import Capacity

HEARTBEAT_SECONDS = 0.5
# For frequent calls, which would swamp the fits in the dashboard's progress bar.
unlisted: Any = ray.method(enable_task_events=False)


@dataclass(frozen=True)
class SearchLimits:
    """What one search may use."""

    deadline: float = math.inf  # of all fits, by time.time()
    max_cpus: int | None = None
    fit_timeout: float = math.inf
    fit_memory: float = 2**28  # bytes, until a peak has been measured
    worker_wait: float = 900
    trials_end: float = math.inf
    gpu_studies: tuple[str, ...] = ()  # those whose fits need a GPU
    search: str = field(default_factory=lambda: uuid.uuid4().hex)  # tells searches apart


@ray.remote(num_cpus=0)
class BudgetActor:
    """Leases cores and GPUs to the studies, and tells them when time is up."""

    def __init__(self) -> None:
        self._limits: SearchLimits | None = None
        self._allocator = CoreAllocator(time.time)
        self._calls: dict[str, tuple[int, asyncio.Event]] = {}
        self._capacity = Capacity()
        self._growth, self._gpu_growth = GrowthRequest(), GrowthRequest(gpus=1)
        self._looked = 0.0
        self._watched = asyncio.Event()

    def __repr__(self) -> str:
        return "BudgetActor"

    @unlisted
    async def lease(
        self, limits: SearchLimits, study: str, demand: Demand, known: int
    ) -> tuple[Grant, Capacity]:
        """Answer once the study has over `known` cores or calls again, or after a moment."""
        if limits != self._limits:
            self._limits, self._calls, self._looked = limits, {}, 0
            self._allocator = CoreAllocator(time.time, limits.deadline, limits.max_cpus)
        allocator = self._allocator
        if time.monotonic() - self._looked > HEARTBEAT_SECONDS:
            self._capacity, self._looked = cluster_capacity(), time.monotonic()
            self._allocator.resize(self._capacity.cpus, self._capacity.gpus)
            self._growth.ask(self._allocator.missing_cores(), self._capacity)
            self._gpu_growth.ask(self._allocator.missing_gpus(), self._capacity)
        if study in self._calls:
            self._calls[study][1].set()
        answer = asyncio.Event()
        self._calls[study] = known, answer
        self._allocator.declare(study, demand)
        for name, (cores, event) in self._calls.items():
            if self._allocator.grant(name).cores > cores:
                event.set()
        if not answer.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(answer.wait(), HEARTBEAT_SECONDS)
        return allocator.grant(study), self._capacity

    async def watch(self) -> None:
        """Wait until the next call. It fails if the actor dies, which is how the driver knows."""
        self._watched.set()
        watched = self._watched = asyncio.Event()
        await watched.wait()
