"""The actor around the ledger."""

import asyncio
import time
from contextlib import suppress

import ray

from ml4ray.runtime.nodes import Capacity
from ml4ray.search.ledger import Demand, Grant, Ledger

HEARTBEAT_SECONDS = 0.5


@ray.remote(num_cpus=0)
class BudgetActor:
    """Leases cores to the studies, and tells them when time is up."""

    def __init__(self, deadline: float, max_cpus: int | None) -> None:
        self._ledger = Ledger(time.time, deadline, max_cpus)
        self._calls: dict[str, tuple[int, asyncio.Event]] = {}
        self._capacity = Capacity()
        self._looked = 0.0

    def __repr__(self) -> str:
        return "BudgetActor"

    async def lease(self, study: str, demand: Demand, known: int) -> tuple[Grant, Capacity]:
        """Answer when the study has more than `known` cores, calls again, or a moment has passed."""
        if time.monotonic() - self._looked > HEARTBEAT_SECONDS:
            self._capacity, self._looked = Capacity.now(), time.monotonic()
            self._ledger.resize(self._capacity.cpus)
        if study in self._calls:
            self._calls[study][1].set()
        answer = asyncio.Event()
        self._calls[study] = known, answer
        self._ledger.declare(study, demand)
        for name, (cores, event) in self._calls.items():
            if self._ledger.grant(name).cores > cores:
                event.set()
        if not answer.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(answer.wait(), HEARTBEAT_SECONDS)
        return self._ledger.grant(study), self._capacity

    async def watch(self) -> None:
        """Never return. The call fails when the actor dies, which is how the driver knows."""
        await asyncio.Event().wait()
