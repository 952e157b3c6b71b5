"""One study's Ray tasks: launching them, killing them, and what to make of a lost one."""

import asyncio
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import ray
from ray import exceptions

from ml4ray.distributed.fit_task import Workload, run_fits
from ml4ray.distributed.session import cluster_capacity
from ml4ray.errors import RunError
from ml4ray.fits.records import FitKey, FitRequest, FitResult, Score
from ml4ray.scheduling.capacity import Capacity
from ml4ray.scheduling.reservations import MAX_ATTEMPTS, MemoryKill, Reservations

# An interrupt that lands as a task ends can cost the worker, which takes seconds to replace.
LEAST_INTERRUPTED_SECONDS = 1
INTERRUPT_SECONDS = 2  # from asking a fit to stop until its process is killed
CLEARING_SECONDS = 300  # the longest that other fits are held back for one that must run alone


@dataclass(eq=False)
class RunningTask:
    """One task: a fit, or several that are each too short to be worth a task."""

    fits: Sequence[FitRequest]
    ref: ray.ObjectRef
    memory: float
    alone: bool = False  # it reserves a whole node
    launched: float = field(default_factory=time.monotonic)
    node: str | None = None
    started: float | None = None
    interrupted: float | None = None
    killed: bool = False
    hung: bool = False
    died: bool = False  # ended without returning
    pause: float = 0  # seconds from its death until its fits may be tried again

    @property
    def threads(self) -> int:
        return self.fits[0].threads

    @property
    def gpus(self) -> float:
        return self.fits[0].gpus

    @property
    def seconds(self) -> float:
        return time.time() - self.started if self.started else 0

    def ended(self, score: Score) -> list[FitResult]:
        """Return what to log of a task that gave no results. Of several fits, none is to blame."""
        if len(self.fits) > 1 or (self.started is None and score.status == "cut"):
            return []
        (fit,), timing = self.fits, (self.started or time.time(), self.seconds, self.threads)
        node = (self.node or "")[:8]
        return [FitResult(fit.study, fit.key, fit.draws, score, *timing, node, self.gpus)]


def memory_kill(error: Exception) -> MemoryKill | None:
    """Read the figures in Ray's report of a kill, which has them only as text.

    If it killed several workers at once, the largest is taken for this one.
    """
    if not isinstance(error, exceptions.OutOfMemoryError):
        return None
    workers = re.findall(r"Selected to kill: .*actual memory used=([\d.]+)GB", str(error))
    node = re.search(r"Memory on the node .* was ([\d.]+)GB", str(error))
    if not (workers and node):
        return None
    return MemoryKill(max(map(float, workers)) * 2**30, float(node[1]) * 2**30)


@cache
def _remote_function(name: str, threads: int, gpus: float, memory: int) -> Any:
    return run_fits.options(name=name, num_cpus=threads, num_gpus=gpus, memory=memory)


class TaskPool:
    """Tracks a study's tasks, and calls `on_done` once for each with the results that it has."""

    def __init__(
        self,
        workload: Workload,
        actor: str,
        memory: float,
        timeout: float,
        on_done: Callable[[RunningTask, list[FitResult]], None],
    ) -> None:
        self._workload = workload
        self._actor = actor
        self._reservations = Reservations(memory)
        self._timeout = timeout
        self._on_done = on_done
        self.tasks: dict[RunningTask, asyncio.Task[None]] = {}
        self._by_key: dict[FitKey, RunningTask] = {}
        self.capacity = Capacity()
        self.error: Exception | None = None

    @property
    def clearing(self) -> bool:
        """Whether a fit waits for the others to leave it a node."""
        since = time.monotonic() - CLEARING_SECONDS
        return any(t.alone and not (t.started or t.died) and t.launched > since for t in self.tasks)

    def launch(self, fits: Sequence[FitRequest], seconds: float) -> None:
        first, memory = fits[0], self._reservations.memory(fits[0], self.capacity)
        name = f"{first.study} {first.key.stage}"
        remote = _remote_function(name, first.threads, first.gpus, int(memory))
        task = RunningTask(fits, remote.remote(self._workload, fits, seconds, self._actor), memory)
        task.alone = self._reservations.runs_alone(first.key)
        self._by_key |= {fit.key: task for fit in fits}
        self.tasks[task] = asyncio.create_task(self._watch(task))

    def started(self, key: FitKey, node: str) -> None:
        if task := self._by_key.get(key):
            task.started, task.node = time.time(), node

    def withdraw(self, key: FitKey) -> None:
        """Take back a task that has not begun. Its fits are dispatched again, with no blame."""
        if task := self._by_key.get(key):
            self._kill(task)

    def enforce_limits(self, wants: Callable[[FitKey], bool], *, urgent: bool) -> None:
        """Kill hung fits, stop unwanted ones, and take back those that no node can now hold."""
        least = 0 if urgent else LEAST_INTERRUPTED_SECONDS
        for task in self.tasks:
            if task.started is None:
                if self._stranded(task):
                    self._kill(task)
            elif task.seconds > self._timeout:
                task.hung = True
                self._kill(task)
            elif task.interrupted is not None:
                if time.time() - task.interrupted > INTERRUPT_SECONDS:
                    self._kill(task)
            elif task.seconds > least and not any(wants(fit.key) for fit in task.fits):
                # An interrupt spares the worker, with its imports and its caches.
                task.interrupted = time.time()
                ray.cancel(task.ref)

    def abandon(self) -> None:
        """Kill every task, without waiting to hear of it."""
        for task in list(self.tasks):
            self._kill(task)
            self._finish(task, task.ended(Score("cut")))

    def _stranded(self, task: RunningTask) -> bool:
        able = self.capacity.serving(task.gpus)
        cpus, memory = able.most_cpus, able.most_memory(task.threads)
        return task.threads > cpus or task.memory > memory

    def _kill(self, task: RunningTask) -> None:
        if not task.killed:
            task.killed = True
            ray.cancel(task.ref, force=True)

    async def _watch(self, task: RunningTask) -> None:
        try:
            results, peak = await task.ref
        except exceptions.RayError as error:
            task.died = True
            results = task.ended(self._verdict(task, error))
            await self._pause(task)
        else:
            self._reservations.measured(task.fits[0].key.stage, peak)
            if task.interrupted:  # whatever the library made of the interrupt is no result
                results = task.ended(Score("cut"))
        self._finish(task, results)

    async def _pause(self, task: RunningTask) -> None:
        """Keep a dead task's cores for a while, or its fits would be the next to be killed too."""
        task.started, end = None, time.monotonic() + task.pause
        while time.monotonic() < end and not task.killed:
            await asyncio.sleep(0.1)

    def _finish(self, task: RunningTask, results: list[FitResult]) -> None:
        if self.tasks.pop(task, None):
            for fit in task.fits:
                del self._by_key[fit.key]
            try:
                self._on_done(task, results)
            except Exception as error:
                self.error = error

    def _verdict(self, task: RunningTask, error: exceptions.RayError) -> Score:
        if task.hung:
            return Score("failed", error=f"It hung for {self._timeout:g} s.")
        if task.killed or task.interrupted:
            return Score("cut")
        cause = getattr(error, "cause", None)
        starved = isinstance(error, exceptions.OutOfMemoryError) or isinstance(cause, MemoryError)
        broken = isinstance(error, exceptions.RayTaskError | exceptions.RuntimeEnvSetupError)
        if broken and not starved:
            reason = (str(cause or error).strip() or repr(cause)).splitlines()[-1]
            prefix = "" if isinstance(cause, RunError) else "A worker cannot run fits: "
            self.error = RunError(prefix + reason)
            return Score("cut")
        key = task.fits[0].key
        if (kill := memory_kill(error)) and kill.by_neighbours:
            try:
                task.pause = self._reservations.evicted(key, kill)
            except RunError as full:
                self.error = full
            return Score("cut")
        node_lost = task.node is not None and task.node not in cluster_capacity().nodes
        blameless = node_lost or isinstance(error, exceptions.NodeDiedError) or len(task.fits) > 1
        if blameless or not self._reservations.crashed(key):
            return Score("cut")
        what = "ran out of memory" if starved else "crashed its process"
        return Score("failed", error=f"It {what} {MAX_ATTEMPTS} times.")
