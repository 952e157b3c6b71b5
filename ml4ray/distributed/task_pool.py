"""One study's tasks in flight: launching them, killing them, and what to make of a lost one."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import ray
from ray import exceptions

from ml4ray.distributed.fit_task import Workload, run_fits
from ml4ray.distributed.nodes import Capacity
from ml4ray.errors import RunError
from ml4ray.fits.records import Fit, FitKey, Result, Score

MAX_ATTEMPTS = 3
# An interrupt that lands as a task ends can cost the worker, which takes seconds to replace.
LEAST_INTERRUPTED_SECONDS = 1
INTERRUPT_SECONDS = 2  # from asking a fit to stop until its process is killed
MEMORY_MARGIN = 1.2


@dataclass(eq=False)
class Flight:
    """One task: a fit, or several that are each too short to be worth a task."""

    fits: Sequence[Fit]
    ref: Any
    memory: float
    node: str | None = None
    started: float | None = None
    interrupted: float | None = None
    killed: bool = False
    hung: bool = False

    @property
    def threads(self) -> int:
        return self.fits[0].threads

    @property
    def seconds(self) -> float:
        return time.time() - self.started if self.started else 0

    def ended(self, score: Score) -> list[Result]:
        """Return what to log of a task that gave no results. Of several fits, none is to blame."""
        if len(self.fits) > 1 or (self.started is None and score.status == "cut"):
            return []
        (fit,), timing = self.fits, (self.started or time.time(), self.seconds, self.threads)
        return [Result(fit.study, fit.key, fit.draws, score, *timing, (self.node or "")[:8])]


@cache
def _task(name: str, threads: int, memory: int) -> Any:
    return run_fits.options(name=name, num_cpus=threads, memory=memory)


class Flights:
    """`landed` is called once per launch. A fit that it brings no verdict on is to be rerun."""

    def __init__(
        self,
        workload: Workload,
        actor: str,
        memory: float,
        timeout: float,
        landed: Callable[[Flight, list[Result]], None],
    ) -> None:
        self._workload = workload
        self._actor = actor
        self._estimate = memory
        self._peaks: dict[str, float] = {}  # by stage
        self._timeout = timeout
        self._landed = landed
        self._crashes: Counter[FitKey] = Counter()
        self.tasks: dict[Flight, asyncio.Task[None]] = {}
        self.flying: dict[FitKey, Flight] = {}
        self.suspects: set[FitKey] = set()  # were in a task that died, so must now fly alone
        self.capacity = Capacity()
        self.error: Exception | None = None

    def launch(self, fits: Sequence[Fit], seconds: float) -> None:
        first, memory = fits[0], self._memory(fits[0])
        task = _task(f"{first.study} {first.key.stage}", first.threads, int(memory))
        flight = Flight(fits, task.remote(self._workload, fits, seconds, self._actor), memory)
        self.flying |= {fit.key: flight for fit in fits}
        self.tasks[flight] = asyncio.create_task(self._watch(flight))

    def started(self, key: FitKey, node: str) -> None:
        if flight := self.flying.get(key):
            flight.started, flight.node = time.time(), node

    def police(self, wants: Callable[[FitKey], bool], *, urgent: bool) -> None:
        """Kill hung fits, stop unwanted ones, and take back those that no node can now hold."""
        least = 0 if urgent else LEAST_INTERRUPTED_SECONDS
        for flight in self.tasks:
            if flight.started is None:
                if self._stranded(flight):
                    self._kill(flight)
            elif flight.seconds > self._timeout:
                flight.hung = True
                self._kill(flight)
            elif flight.interrupted is not None:
                if time.time() - flight.interrupted > INTERRUPT_SECONDS:
                    self._kill(flight)
            elif flight.seconds > least and not any(wants(fit.key) for fit in flight.fits):
                # An interrupt spares the worker, with its imports and its caches.
                flight.interrupted = time.time()
                ray.cancel(flight.ref)

    def abandon(self) -> None:
        """Kill every task, without waiting to hear of it."""
        for flight in list(self.tasks):
            self._kill(flight)
            self._land(flight, flight.ended(Score("cut")))

    def _stranded(self, flight: Flight) -> bool:
        cpus, memory = self.capacity.most_cpus, self.capacity.most_memory(flight.threads)
        return flight.threads > cpus or flight.memory > memory

    def _memory(self, fit: Fit) -> float:
        peak = self._peaks.get(fit.key.stage)
        wanted = (peak * MEMORY_MARGIN if peak else self._estimate) * 2 ** self._crashes[fit.key]
        # Ray keeps a queue for each distinct request, so requests come in coarse steps.
        stepped = 2 ** (math.ceil(2 * math.log2(wanted)) / 2)
        return min(stepped, self.capacity.most_memory(fit.threads))

    def _kill(self, flight: Flight) -> None:
        if not flight.killed:
            flight.killed = True
            ray.cancel(flight.ref, force=True)

    async def _watch(self, flight: Flight) -> None:
        try:
            results, peak = await flight.ref
        except exceptions.RayError as error:
            self.suspects.update(fit.key for fit in flight.fits)
            results = flight.ended(self._verdict(flight, error))
        else:
            stage = flight.fits[0].key.stage
            self._peaks[stage] = max(peak, self._peaks.get(stage, 0))
            if flight.interrupted:  # whatever the library made of the interrupt is no result
                results = flight.ended(Score("cut"))
        self._land(flight, results)

    def _land(self, flight: Flight, results: list[Result]) -> None:
        if self.tasks.pop(flight, None):
            for fit in flight.fits:
                del self.flying[fit.key]
            try:
                self._landed(flight, results)
            except Exception as error:
                self.error = error

    def _verdict(self, flight: Flight, error: exceptions.RayError) -> Score:
        if flight.hung:
            return Score("failed", error=f"It hung for {self._timeout:g} s.")
        if flight.killed or flight.interrupted:
            return Score("cut")
        cause = getattr(error, "cause", None)
        starved = isinstance(error, exceptions.OutOfMemoryError) or isinstance(cause, MemoryError)
        if (
            isinstance(error, exceptions.RayTaskError | exceptions.RuntimeEnvSetupError)
            and not starved
        ):
            reason = (str(cause or error).strip() or repr(cause)).splitlines()[-1]
            prefix = "" if isinstance(cause, RunError) else "A worker cannot run fits: "
            self.error = RunError(prefix + reason)
            return Score("cut")
        key = flight.fits[0].key
        node_lost = flight.node is not None and flight.node not in Capacity.now().nodes
        if not node_lost and not isinstance(error, exceptions.NodeDiedError):
            self._crashes[key] += len(flight.fits) == 1
        if self._crashes[key] < MAX_ATTEMPTS:
            return Score("cut")
        what = "ran out of memory" if starved else "crashed its process"
        return Score("failed", error=f"It {what} {MAX_ATTEMPTS} times.")
