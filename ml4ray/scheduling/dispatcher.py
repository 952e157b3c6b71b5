"""One study's side of scheduling: which of its fits start next, together, and on how many cores."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice

from ml4ray.fits.records import FitKey, FitRequest, FitResult
from ml4ray.scheduling.allocator import Demand, Grant
from ml4ray.scheduling.capacity import Capacity
from ml4ray.search.study import StudyProtocol

Batch = Sequence[FitRequest]  # the fits of one task, which have the same threads

# A task costs some milliseconds, so shorter fits than this share one.
BATCH_SECONDS = 0.25
MAX_BATCH = 32
# A fit is told to stop itself at the deadline. This long after, it is given up.
GRACE_SECONDS = 1


class Dispatcher:
    """Turns the fits that a study wants into batches, as an allocator grants cores.

    Its caller runs the batches: the study's actor as Ray tasks, and a simulation on its own clock.

    >>> dispatcher.accept(allocator.grant(name), capacity)
    >>> batches = dispatcher.dispatch()
    >>> allocator.declare(name, dispatcher.demand())
    >>> dispatcher.finish(batches[0], results)
    """

    def __init__(
        self,
        study: StudyProtocol,
        clock: Callable[[], float],
        deadline: float = math.inf,
        max_cpus: int | None = None,
        history: Sequence[FitResult] = (),
    ) -> None:
        self._study = study
        self._clock = clock
        self._deadline = deadline
        self._max_cpus = max_cpus or math.inf
        self.capacity = Capacity()
        self.grant = Grant(0, "open", math.inf)
        self._taken = self._returned = 0  # cores, in all
        self._used, self._fits = sum(result.core_seconds for result in history), len(history)
        self._waiting: list[list[FitRequest]] = []
        self._running: dict[FitKey, FitRequest] = {}
        self._tasks = 0
        self._suspects: set[FitKey] = set()  # were in a task that died, so must now run alone

    @property
    def seconds_left(self) -> float:
        return self._deadline - self._clock()

    @property
    def overdue(self) -> bool:
        """Whether the study must be closed now, with any fits that still run."""
        return self.seconds_left <= (-GRACE_SECONDS if self._tasks else 0)

    def accept(self, grant: Grant, capacity: Capacity) -> None:
        """Take the allocator's answer. A late one takes no cores back."""
        self.grant = replace(grant, cores=max(grant.cores, self.grant.cores))
        self.capacity = capacity

    def dispatch(self) -> list[Batch]:
        """Return the batches to start now, which then count as running."""
        if self.grant.phase == "closing" and self._study.closing_fits():
            self._study.wind_down()
        waiting = self._waiting = self._next_batches() if self.seconds_left > 0 else []
        started: list[Batch] = []
        while waiting and self.grant.cores - self._taken >= waiting[0][0].threads:
            self._taken += waiting[0][0].threads
            started.append(waiting.pop(0))
        self._running |= {fit.key: fit for fit in chain(*started)}
        self._tasks += len(started)
        # Cores that are too few for the next fit go back, or two studies could wait on each other.
        self._returned += self.grant.cores - self._taken
        self._taken = self.grant.cores
        return started

    def finish(self, batch: Batch, results: Iterable[FitResult], *, died: bool = False) -> None:
        """Record a batch's end. A fit without a result is dispatched again, if it is wanted."""
        self._returned += batch[0].threads
        self._tasks -= 1
        for fit in batch:
            del self._running[fit.key]
        self._suspects.update(fit.key for fit in batch if died)
        for result in results:
            self._used += result.core_seconds
            self._fits += 1
            self._study.record(result)

    def demand(self, holder: str = "", running_core_seconds: float = 0) -> Demand:
        """Return what to tell the allocator after a `dispatch`."""
        return Demand(
            holder,
            self._taken,
            self._returned,
            tuple(batch[0].threads for batch in self._waiting),
            open_fits=len(self._waiting) + self._tasks,
            open_work=self._open_work(chain(*self._waiting)),
            staged=self._study.staged,
            used=self._used + running_core_seconds,
            typical=self._used / max(1, self._fits),
            closing=tuple(self._study.closing_fits()) if math.isfinite(self._deadline) else (),
        )

    def _next_batches(self) -> list[list[FitRequest]]:
        """Return enough batches to fill the cluster, however many trials are open."""
        most = min(self.capacity.most_cpus, self._max_cpus)
        count = 2 * self.capacity.cpus + 2 if self.capacity.cpus else 64
        size = min(MAX_BATCH, int(BATCH_SECONDS * self._fits / self._used)) if self._used else 1
        wanted = (fit for fit in self._study.wanted() if fit.key not in self._running)
        fits = list(islice(wanted, count * max(1, size)))
        idle = self.grant.cpus - self.grant.other_fits - self._tasks
        fits = [fit for place, fit in enumerate(fits) if not fit.speculative or place < idle]
        size = max(1, len(fits) // count)  # only where there is work to spare
        work = self._open_work(fits)
        batches: list[list[FitRequest]] = []
        for fit in fits:
            threads = int(min(most, self.grant.threads(fit, work)))
            if threads != fit.threads:
                fit = replace(fit, threads=threads)
            last = batches[-1][0] if batches and len(batches[-1]) < size else None
            alike = last and (last.threads, last.key.stage) == (fit.threads, fit.key.stage)
            if last and alike and not self._suspects & {last.key, fit.key}:
                batches[-1].append(fit)
            else:
                batches.append([fit])
        return batches

    def _open_work(self, waiting: Iterable[FitRequest]) -> float:
        return sum(fit.work for fit in chain(waiting, self._running.values()))
