"""The actor around one study."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import ray
from ray import ObjectRef
from ray.actor import ActorHandle

from ml4ray.distributed.budget_actor import SearchLimits, unlisted
from ml4ray.distributed.fit_task import Workload
from ml4ray.distributed.task_pool import RunningTask, TaskPool
from ml4ray.fits.outcomes import Progress, StudyOutcome, TrialRecord
from ml4ray.fits.records import FitKey, FitResult
from ml4ray.host.imports import preload
from ml4ray.scheduling.allocator import Demand, Grant
from ml4ray.scheduling.capacity import Capacity
from ml4ray.scheduling.dispatcher import Dispatcher
from ml4ray.search.study import StudyFactory

POLL_SECONDS = 0.3


@dataclass(frozen=True)
class StudyUpdate:
    """What happened in a study since the driver last asked."""

    results: list[FitResult]
    trials: list[TrialRecord]
    progress: Progress
    busy_cores: int
    outcome: StudyOutcome | None
    busy_gpus: float = 0


class StudyRunner:
    """Connects a study's dispatcher to Ray: to the budget actor, the tasks and the driver."""

    def __init__(
        self,
        factory: StudyFactory,
        workload: Workload,
        limits: SearchLimits,
        history: Sequence[FitResult],
        actor: str,
        rank: int,
    ) -> None:
        self._title, self._actor, self._limits = factory.name, actor, limits
        self._study = study = factory.build(history)
        shared = study, time.time, limits.deadline, limits.max_cpus, history
        self._dispatcher = Dispatcher(*shared, trials_end=limits.trials_end, rank=rank)
        self._pool = TaskPool(workload, actor, limits.fit_memory, limits.fit_timeout, self._on_done)
        self._wake = asyncio.Event()
        self._done = asyncio.Event()
        self._urgent = self._abandoned = False
        self._budget: ActorHandle | None = None
        self._call: ObjectRef | None = None  # the latest to the budget
        self._declared: Demand | None = None
        self._reported = 0  # trials
        self._outbox: list[FitResult] = []

    async def run(self) -> None:
        # This goes on after the study has finished, as unwanted fits may outlast it.
        while not self._abandoned:
            self._step()
            if self._study.finished:
                self._done.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._wake.wait()
            self._wake.clear()

    def started(self, key: FitKey, node: str) -> float:
        self._pool.started(key, node)
        if not self._study.wants(key):
            self._wake.set()
        return self._dispatcher.seconds_left

    def withdraw(self, key: FitKey) -> None:
        self._pool.withdraw(key)

    async def poll(self, budget: ActorHandle, wind_down: bool) -> StudyUpdate:
        if self._budget is None or budget != self._budget:
            self._budget, self._declared = budget, None
            self._wake.set()
        if wind_down:
            self._study.wind_down(hurry=True)
            self._wake.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._done.wait(), POLL_SECONDS)
        results, self._outbox = self._outbox, []
        trials = [trial.record() for trial in self._study.told[self._reported :]]
        self._reported += len(trials)
        busy = [task for task in self._pool.tasks if task.started]
        cores, gpus = sum(task.threads for task in busy), sum(task.gpus for task in busy)
        outcome = self._study.outcome() if self._done.is_set() else None
        return StudyUpdate(results, trials, self._study.progress(), cores, outcome, gpus)

    async def abandon(self) -> None:
        self._study.close()
        # A moment's wait, or else an interrupt, is often enough, and leaves the workers warm.
        for urgent in (False, True):
            self._urgent = urgent
            self._wake.set()
            if self._pool.tasks:
                await asyncio.wait(self._pool.tasks.values(), timeout=POLL_SECONDS)
        self._abandoned = True
        stubborn = list(self._pool.tasks.values())
        self._pool.abandon()
        await asyncio.gather(*stubborn)

    def _step(self) -> None:
        dispatcher, pool = self._dispatcher, self._pool
        if pool.error:
            raise pool.error
        if dispatcher.overdue:
            self._study.close()
            self._urgent = True  # its fits are interrupted first: the refits need warm workers
        for batch in dispatcher.dispatch():
            pool.launch(batch, dispatcher.seconds_left)
        pool.enforce_limits(self._study.wants, urgent=self._urgent)
        core_seconds = sum(task.seconds * task.threads for task in pool.tasks)
        gpu_seconds = sum(task.seconds * task.gpus for task in pool.tasks)
        demand = dispatcher.demand(self._actor, core_seconds, gpu_seconds)
        demand = replace(demand, clearing=True) if pool.clearing else demand
        if self._budget is not None and demand != self._declared:
            self._declared, known = demand, dispatcher.grant.cores
            call: ObjectRef = self._budget.lease.remote(self._limits, self._title, demand, known)
            self._call = call
            asyncio.wrap_future(call.future()).add_done_callback(partial(self._answered, call))

    def _on_done(self, task: RunningTask, results: list[FitResult]) -> None:
        self._wake.set()
        self._outbox += results
        self._dispatcher.finish(task.fits, map(FitResult.without_model, results), died=task.died)

    def _answered(self, call: ObjectRef, done: asyncio.Future[tuple[Grant, Capacity]]) -> None:
        if done.exception():
            return  # the driver starts a new budget, and names it in its next poll
        grant, self._pool.capacity = done.result()
        if grant.cores > self._dispatcher.grant.cores or call is self._call:
            self._dispatcher.accept(grant, self._pool.capacity)
            if call is self._call:
                self._declared = None  # always keep a call open, for the budget to answer
            self._wake.set()


@ray.remote(num_cpus=0)
class StudyActor:
    """Owns one study at a time."""

    def __init__(self, title: str, name: str, imports: Sequence[str]) -> None:
        self._title = title
        self._name = name
        self._ready = asyncio.Event()
        preload(imports)  # now, while the driver is still preparing the data

    def __repr__(self) -> str:
        return f"StudyActor({self._title})"

    async def run(
        self,
        factory: StudyFactory,
        workload: Workload,
        limits: SearchLimits,
        history: Sequence[FitResult],
        rank: int,
    ) -> None:
        """Replay `history`, then search. The call ends with an error, or once abandoned."""
        self._runner = StudyRunner(factory, workload, limits, history, self._name, rank)
        self._ready.set()
        await self._runner.run()

    @unlisted
    async def started(self, key: FitKey, node: str) -> float:
        """Note that a task has begun, and return the seconds until all fits must have ended."""
        return self._runner.started(key, node)

    @unlisted
    async def withdraw(self, key: FitKey) -> None:
        """Note that a task's worker cannot run it, and is about to end."""
        self._runner.withdraw(key)

    @unlisted
    async def poll(self, budget: ActorHandle, wind_down: bool) -> StudyUpdate:
        """Return the news, after a moment. The driver names the budget anew, as it may change."""
        await self._ready.wait()
        return await self._runner.poll(budget, wind_down)

    async def abandon(self) -> None:
        """Kill the running fits. One stuck in native code would outlive this actor."""
        await self._ready.wait()
        self._ready.clear()
        await self._runner.abandon()

    @unlisted
    async def leave(self) -> None:
        """End this actor, which first reports the states of its tasks to Ray."""
        ray.actor.exit_actor()
