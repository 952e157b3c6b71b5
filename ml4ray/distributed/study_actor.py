"""The actor around one study."""

import asyncio
import math
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, Protocol

import ray

from ml4ray.distributed.budget_actor import SearchLimits, unlisted
from ml4ray.distributed.fit_task import Workload
from ml4ray.distributed.task_pool import RunningTask, TaskPool
from ml4ray.fits.records import FitKey, FitRequest, FitResult, Progress, StudyOutcome, TrialRecord
from ml4ray.host.imports import preload
from ml4ray.scheduling.allocator import Demand, Grant
from ml4ray.search.study import StudyProtocol

POLL_SECONDS = 0.3
# A fit is told to stop itself at the deadline. This long after, it is killed.
GRACE_SECONDS = 1
# A task costs some milliseconds, so shorter fits than this share one.
BATCH_SECONDS = 0.25
MAX_BATCH = 32


class StudyFactory(Protocol):
    """A picklable recipe for a study."""

    @property
    def name(self) -> str: ...
    def build(self, history: Iterable[FitResult]) -> StudyProtocol: ...


@dataclass(frozen=True)
class StudyUpdate:
    """What happened in a study since the driver last asked."""

    results: list[FitResult]
    trials: list[TrialRecord]
    progress: Progress
    busy_cores: int
    outcome: StudyOutcome | None


class StudyRunner:
    """Turns the fits that a study wants into tasks, as the budget grants cores."""

    def __init__(
        self,
        plan: StudyFactory,
        workload: Workload,
        limits: SearchLimits,
        history: Sequence[FitResult],
        actor: str,
    ) -> None:
        self._title = plan.name
        self._actor = actor
        self._study = plan.build(history)
        self._limits = limits
        self._pool = TaskPool(workload, actor, limits.fit_memory, limits.fit_timeout, self._on_done)
        self._wake = asyncio.Event()
        self._done = asyncio.Event()
        self._urgent = self._abandoned = False
        self._budget: Any = None
        self._call: Any = None
        self._declared: Demand | None = None
        self._grant = Grant(0, "open", math.inf)
        self._taken = self._returned = self._reported = 0
        self._used, self._fits = sum(result.core_seconds for result in history), len(history)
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

    def started(self, key: FitKey, node: str) -> None:
        self._pool.started(key, node)
        if not self._study.wants(key):
            self._wake.set()

    async def poll(self, budget: Any, wind_down: bool) -> StudyUpdate:
        if self._budget is None or budget != self._budget:
            self._budget, self._declared = budget, None
            self._wake.set()
        if wind_down:
            self._study.wind_down()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._done.wait(), POLL_SECONDS)
        results, self._outbox = self._outbox, []
        trials = [trial.record() for trial in self._study.told[self._reported :]]
        self._reported += len(trials)
        busy = sum(task.threads for task in self._pool.tasks if task.started)
        outcome = self._study.outcome() if self._done.is_set() else None
        return StudyUpdate(results, trials, self._study.progress(), busy, outcome)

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
        study, pool = self._study, self._pool
        if pool.error:
            raise pool.error
        left = self._limits.deadline - time.time()
        if self._grant.phase == "closing" and study.closing_fits():
            study.wind_down()
        if left <= 0 and (not pool.running or left < -GRACE_SECONDS):
            pool.abandon()
            study.close()
        pool.enforce_limits(study.wants, urgent=self._urgent)
        waiting = self._waiting() if left > 0 else []
        while waiting and self._grant.cores - self._taken >= waiting[0][0].threads:
            self._taken += waiting[0][0].threads
            pool.launch(waiting.pop(0), left)
        # Cores that are too few for the next fit go back, or two studies could wait on each other.
        self._returned += self._grant.cores - self._taken
        self._taken = self._grant.cores
        self._declare(waiting)

    def _waiting(self) -> list[list[FitRequest]]:
        """Return the next tasks: enough to fill the cluster, however many trials are open."""
        pool = self._pool
        most = min(pool.capacity.most_cpus, self._limits.max_cpus or math.inf)
        count = 2 * pool.capacity.cpus + 2 if pool.capacity.cpus else 64
        size = min(MAX_BATCH, int(BATCH_SECONDS * self._fits / self._used)) if self._used else 1
        wanted = (fit for fit in self._study.wanted() if fit.key not in pool.running)
        fits = list(islice(wanted, count * max(1, size)))
        idle = self._grant.cpus - self._grant.other_fits - len(pool.tasks)
        fits = [fit for place, fit in enumerate(fits) if not fit.speculative or place < idle]
        size = max(1, len(fits) // count)  # only where there is work to spare
        work = self._open_work(fits)
        tasks: list[list[FitRequest]] = []
        for fit in fits:
            threads = int(min(most, self._grant.threads(fit, work)))
            if threads != fit.threads:
                fit = replace(fit, threads=threads)
            last = tasks[-1][0] if tasks and len(tasks[-1]) < size else None
            alike = last and (last.threads, last.key.stage) == (fit.threads, fit.key.stage)
            if last and alike and not pool.suspects & {last.key, fit.key}:
                tasks[-1].append(fit)
            else:
                tasks.append([fit])
        return tasks

    def _open_work(self, waiting: Iterable[FitRequest]) -> float:
        running = (task.fits for task in self._pool.tasks)
        return sum(fit.work for fit in chain(waiting, *running))

    def _on_done(self, task: RunningTask, results: list[FitResult]) -> None:
        self._returned += task.threads
        self._wake.set()
        self._outbox += results
        for result in results:
            self._used += result.core_seconds
            self._fits += 1
            self._study.record(result)

    def _declare(self, waiting: list[list[FitRequest]]) -> None:
        demand = Demand(
            self._actor,
            self._taken,
            self._returned,
            tuple(fits[0].threads for fits in waiting),
            open_fits=len(waiting) + len(self._pool.tasks),
            open_work=self._open_work(chain(*waiting)),
            staged=self._study.staged,
        )
        if self._budget is None or demand == self._declared:
            return
        self._declared = demand
        running = sum(task.seconds * task.threads for task in self._pool.tasks)
        timed = math.isfinite(self._limits.deadline)
        demand = replace(
            demand,
            used=self._used + running,
            typical=self._used / max(1, self._fits),
            closing=tuple(self._study.closing_fits()) if timed else (),
        )
        call = self._call = self._budget.lease.remote(
            self._limits, self._title, demand, self._grant.cores
        )
        asyncio.wrap_future(call.future()).add_done_callback(
            lambda done: self._answered(call, done)
        )

    def _answered(self, call: Any, done: "asyncio.Future[Any]") -> None:
        if done.exception():
            return  # the driver starts a new budget, and names it in its next poll
        grant, self._pool.capacity = done.result()
        if grant.cores > self._grant.cores or call is self._call:
            self._grant = replace(grant, cores=max(grant.cores, self._grant.cores))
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
        plan: StudyFactory,
        workload: Workload,
        limits: SearchLimits,
        history: Sequence[FitResult],
    ) -> None:
        """Replay `history`, then search. The call ends with an error, or once abandoned."""
        self._runner = StudyRunner(plan, workload, limits, history, self._name)
        self._ready.set()
        await self._runner.run()

    @unlisted
    async def started(self, key: FitKey, node: str) -> None:
        self._runner.started(key, node)

    @unlisted
    async def poll(self, budget: Any, wind_down: bool) -> StudyUpdate:
        """Return the news, after a moment. The driver names the budget anew, as it may change."""
        await self._ready.wait()
        return await self._runner.poll(budget, wind_down)

    async def abandon(self) -> None:
        """Kill the fits in flight. One stuck in native code would outlive this actor."""
        await self._ready.wait()
        self._ready.clear()
        await self._runner.abandon()
