"""One study's fits in flight: launching them, killing them, and what to make of a lost one."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import ray
from ray import exceptions

from ml4ray.errors import RunError
from ml4ray.runtime.fit_task import Workload, run_fit
from ml4ray.runtime.nodes import Capacity
from ml4ray.search.records import Fit, FitKey, Result, Score

MAX_ATTEMPTS = 3
INTERRUPT_SECONDS = 2  # from asking a fit to stop until its process is killed
MEMORY_MARGIN = 1.2


@dataclass
class Flight:
    fit: Fit
    ref: Any
    memory: float
    node: str | None = None
    started: float | None = None
    interrupted: float | None = None
    killed: bool = False
    hung: bool = False

    @property
    def seconds(self) -> float:
        return time.time() - self.started if self.started else 0


@cache
def _task(name: str, threads: int, memory: int) -> Any:
    return run_fit.options(name=name, num_cpus=threads, memory=memory)


class Flights:
    """`landed` is called once per launch, with the result, or None if the fit should be rerun."""

    def __init__(
        self,
        workload: Workload,
        actor: str,
        memory: float,
        timeout: float,
        landed: Callable[[Flight, Result | None], None],
    ) -> None:
        self._workload = workload
        self._actor = actor
        self._estimate = memory
        self._peaks: dict[bool, float] = {}  # by whether the fit was a screen
        self._timeout = timeout
        self._landed = landed
        self._crashes: Counter[FitKey] = Counter()
        self._watchers: set[asyncio.Task[None]] = set()
        self.capacity = Capacity()
        self.flying: dict[FitKey, Flight] = {}
        self.error: Exception | None = None

    def launch(self, fit: Fit, seconds: float) -> None:
        memory = self._memory(fit)
        task = _task(f"{fit.study} {fit.key.stage}", fit.threads, int(memory))
        flight = Flight(fit, task.remote(self._workload, fit, seconds, self._actor), memory)
        self.flying[fit.key] = flight
        watcher = asyncio.create_task(self._watch(flight))
        self._watchers.add(watcher)
        watcher.add_done_callback(self._watchers.discard)

    def started(self, key: FitKey, node: str) -> None:
        if flight := self.flying.get(key):
            flight.started, flight.node = time.time(), node

    def police(self, wants: Callable[[FitKey], bool]) -> None:
        """Kill hung fits, stop unwanted ones, and take back those that no node can now hold."""
        for flight in self.flying.values():
            if flight.started is None:
                if self._stranded(flight):
                    self._kill(flight)
            elif flight.seconds > self._timeout:
                flight.hung = True
                self._kill(flight)
            elif flight.interrupted is not None:
                if time.time() - flight.interrupted > INTERRUPT_SECONDS:
                    self._kill(flight)
            elif not wants(flight.fit.key):
                # An interrupt spares the worker, with its imports and its caches.
                flight.interrupted = time.time()
                ray.cancel(flight.ref)

    def abandon(self) -> None:
        """Kill every fit, without waiting to hear of it."""
        for flight in list(self.flying.values()):
            self._kill(flight)
            self._land(flight, self._ended(flight, Score("cut")) if flight.started else None)

    def _stranded(self, flight: Flight) -> bool:
        cpus, memory = self.capacity.most_cpus, self.capacity.most_memory
        return cpus > 0 and (flight.fit.threads > cpus or flight.memory > memory)

    def _memory(self, fit: Fit) -> float:
        peak = self._peaks.get(fit.terms is not None)
        wanted = (peak * MEMORY_MARGIN if peak else self._estimate) * 2 ** self._crashes[fit.key]
        # Ray keeps a queue for each distinct request, so requests come in coarse steps.
        stepped = 2 ** (math.ceil(2 * math.log2(wanted)) / 2)
        return min(stepped, self.capacity.most_memory or math.inf)

    def _kill(self, flight: Flight) -> None:
        if not flight.killed:
            flight.killed = True
            ray.cancel(flight.ref, force=True)

    async def _watch(self, flight: Flight) -> None:
        result = None
        try:
            result, peak = await flight.ref
            kind = flight.fit.terms is not None
            self._peaks[kind] = max(peak, self._peaks.get(kind, 0))
            if flight.interrupted and result.score.status == "failed":
                result = self._ended(
                    flight, Score("cut")
                )  # the library took offence at the interrupt
        except exceptions.RayError as error:
            result = self._lost(flight, error)
        self._land(flight, result)

    def _land(self, flight: Flight, result: Result | None) -> None:
        if self.flying.get(flight.fit.key) is flight:
            del self.flying[flight.fit.key]
            try:
                self._landed(flight, result)
            except Exception as error:
                self.error = error

    def _lost(self, flight: Flight, error: exceptions.RayError) -> Result | None:
        if flight.hung:
            return self._ended(flight, Score("failed", error=f"It hung for {self._timeout:g} s."))
        if flight.killed or flight.interrupted:
            return self._ended(flight, Score("cut")) if flight.started else None
        cause = getattr(error, "cause", None)
        out_of_memory = isinstance(error, exceptions.OutOfMemoryError) or isinstance(
            cause, MemoryError
        )
        if (
            isinstance(error, exceptions.RayTaskError | exceptions.RuntimeEnvSetupError)
            and not out_of_memory
        ):
            reason = str(cause or error).strip().splitlines()[-1]
            plain = isinstance(cause, RunError)
            self.error = RunError(reason if plain else f"A worker cannot run fits: {reason}")
            return None
        node_lost = flight.node is not None and flight.node not in Capacity.now().nodes
        if not node_lost and not isinstance(error, exceptions.NodeDiedError):
            self._crashes[flight.fit.key] += 1
        if self._crashes[flight.fit.key] < MAX_ATTEMPTS:
            return self._ended(flight, Score("cut")) if flight.started else None
        what = "ran out of memory" if out_of_memory else "crashed its process"
        return self._ended(flight, Score("failed", error=f"It {what} {MAX_ATTEMPTS} times."))

    @staticmethod
    def _ended(flight: Flight, score: Score) -> Result:
        fit, node = flight.fit, (flight.node or "")[:8]
        started = flight.started or time.time()
        return Result(
            fit.study, fit.key, fit.draws, score, started, flight.seconds, fit.threads, node
        )
