"""One study's side of scheduling: which of its fits start next, together, and on how many cores."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, takewhile

from ml4ray.fits.records import FitKey, FitRequest, FitResult
from ml4ray.scheduling.allocator import Demand, Grant
from ml4ray.scheduling.capacity import Capacity
from ml4ray.search.study import StudyProtocol, WrapUp

Batch = Sequence[FitRequest]  # the fits of one task, which have the same threads and share of a GPU

# A task costs some milliseconds, so shorter fits than this share one.
BATCH_SECONDS = 0.25
MAX_BATCH = 32
MAX_BACKLOG = 256  # of a study's fits that the autoscaler is told of
# A fit is told to stop itself at the deadline. This long after, it is given up.
GRACE_SECONDS = 0.5
TRAINING_SHARE = 0.9  # of a fit's time; the rest goes on its predictions and its way back
# While other fits wait, a candidate may take half the time that is left, or these shares of all of
# it. The roster's first gets the most, as one whole model is worth more than three stunted ones.
FIRST_ALLOWANCE, LEAST_ALLOWANCE = 0.75, 0.25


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
        *,
        trials_end: float = math.inf,
        rank: int = 0,
    ) -> None:
        self._study = study
        self._clock = clock
        self._opened, self._trials_end, self._deadline = clock(), trials_end, deadline
        self._rank = rank
        self._max_cpus = max_cpus or math.inf
        self.capacity = Capacity()
        self.grant = Grant(0)
        self._taken = self._returned = 0  # cores, in all
        self._gpus_taken = self._gpus_returned = 0.0
        self._gpu_seconds = sum(result.gpu_seconds for result in history)
        self._used, self._fits = sum(result.core_seconds for result in history), len(history)
        self._waiting: list[list[FitRequest]] = []
        self._running: dict[FitKey, FitRequest] = {}
        self._tasks = 0
        self._suspects: set[FitKey] = set()  # were in a task that died, so must now run alone
        # By candidate: its fits that were started, and the seconds that all of them may take.
        self._begun = Counter(result.key[:2] for result in history)
        self._allowances: dict[tuple[str, int], float] = {}

    @property
    def seconds_left(self) -> float:
        return self._deadline - self.grant.reserve - self._clock()

    @property
    def overdue(self) -> bool:
        """Whether the study must be closed now, with any fits that still run."""
        return self.seconds_left <= (-GRACE_SECONDS if self._tasks else 0)

    def accept(self, grant: Grant, capacity: Capacity) -> None:
        """Take the allocator's answer. A late one takes no cores back."""
        cores, gpus = max(grant.cores, self.grant.cores), max(grant.gpus, self.grant.gpus)
        self.grant = replace(grant, cores=cores, gpus=gpus)
        self.capacity = capacity

    def dispatch(self) -> list[Batch]:
        """Return the batches to start now, which then count as running."""
        if self._clock() >= self._trials_end:
            self._study.wind_down()
        waiting = self._waiting = self._next_batches() if self.seconds_left > 0 else []
        started: list[Batch] = []
        while waiting and self._may_start(waiting[0][0]):
            self._taken += waiting[0][0].threads
            self._gpus_taken += waiting[0][0].gpus
            started.append(list(map(self._paced, waiting.pop(0))))
        self._running |= {fit.key: fit for fit in chain(*started)}
        self._tasks += len(started)
        # Cores that are too few for the next fit go back, or two studies could wait on each other.
        self._returned += self.grant.cores - self._taken
        self._gpus_returned += self.grant.gpus - self._gpus_taken
        self._taken, self._gpus_taken = self.grant.cores, self.grant.gpus
        return started

    def finish(self, batch: Batch, results: Iterable[FitResult], *, died: bool = False) -> None:
        """Record a batch's end. A fit without a result is dispatched again, if it is wanted."""
        self._returned += batch[0].threads
        self._gpus_returned += batch[0].gpus
        self._tasks -= 1
        for fit in batch:
            del self._running[fit.key]
        self._suspects.update(fit.key for fit in batch if died)
        for result in results:
            self._used += result.core_seconds
            self._gpu_seconds += result.gpu_seconds
            self._fits += 1
            self._study.record(result)

    def demand(
        self, holder: str = "", running_core_seconds: float = 0, running_gpu_seconds: float = 0
    ) -> Demand:
        """Return what to tell the allocator after a `dispatch`."""
        backlog, gpu_backlog = self._backlog()
        return Demand(
            holder,
            self._taken,
            self._returned,
            tuple(batch[0].threads for batch in self._waiting),
            open_fits=len(self._waiting) + self._tasks,
            open_work=self._open_work(chain(*self._waiting)),
            committed=sum(batch[0].threads for batch in takewhile(self._committed, self._waiting)),
            rank=self._rank,
            backlog=backlog,
            gpus_taken=self._gpus_taken,
            gpus_returned=self._gpus_returned,
            gpus_waiting=tuple(batch[0].gpus for batch in self._waiting),
            gpu_backlog=gpu_backlog,
            gpu_seconds=self._gpu_seconds + running_gpu_seconds,
            used=self._used + running_core_seconds,
            typical=self._used / max(1, self._fits),
            wrap_up=self._study.wrap_up() if math.isfinite(self._deadline) else WrapUp(),
        )

    def _may_start(self, fit: FitRequest) -> bool:
        cores, gpus = self.grant.cores - self._taken, self.grant.gpus - self._gpus_taken
        # A fit is sized for the nodes that there are, so none starts before the first has joined.
        has_node = bool(self.capacity.serving(fit.gpus).nodes)
        return has_node and cores >= fit.threads and gpus >= fit.gpus

    def _backlog(self) -> tuple[int, float]:
        """Count the cores and GPUs that the fits yet to start would fill, if the cluster may grow.

        A fit on a GPU adds no cores: they come with the GPU's node, and no other node can run it.
        """
        if not (self._waiting and self.capacity.may_grow):
            return 0, 0
        size, most = self._batch_size(), self.capacity.most_cpus
        fits = [fit for fit in islice(self._unstarted(), MAX_BACKLOG) if not fit.speculative]
        cores = sum(min(fit.threads, most) for fit in fits if not fit.gpus)
        return math.ceil(cores / size), sum(fit.gpus for fit in fits) / size

    def _lanes(self, fit: FitRequest) -> int:
        """Return how many fits like this one the cluster runs at once."""
        lanes = self.grant.cpus // fit.threads
        return max(1, min(lanes, int(self.grant.cluster_gpus / fit.gpus)) if fit.gpus else lanes)

    def _batch_size(self) -> int:
        """Return how many fits of the usual length make up a task that is worth its cost."""
        size = int(BATCH_SECONDS * self._fits / self._used) if self._used else 1
        return max(1, min(MAX_BATCH, size))

    def _unstarted(self) -> Iterator[FitRequest]:
        return (fit for fit in self._study.wanted() if fit.key not in self._running)

    def _committed(self, batch: Batch) -> bool:
        fit = batch[0]
        return bool(fit.siblings and self._begun[fit.key[:2]]) and not fit.speculative

    def _paced(self, fit: FitRequest) -> FitRequest:
        """Give a fit its seconds: few enough for the rest of its candidate, and for the others."""
        left, candidate = self.seconds_left, fit.key[:2]
        if not fit.siblings:
            end = self._trials_end if fit.key.stage == "trial" else math.inf
            return replace(fit, seconds=min(left, end - self._clock()))
        lanes = self._lanes(fit)
        if candidate not in self._allowances:
            crowded = self.grant.other_fits + self._tasks + len(self._waiting) >= lanes
            leads = not (self._rank or self._allowances or self._fits)
            least = FIRST_ALLOWANCE if leads else LEAST_ALLOWANCE
            share = max(left / 2, least * (self._deadline - self._opened))
            self._allowances[candidate] = share if crowded else left
        turns, past = math.ceil(fit.siblings / lanes), self._begun[candidate] // lanes
        self._begun[candidate] += 1
        # After its first turn, a candidate's refit is in the budget's reserve.
        refit_turns = 0 if past else fit.refit_cost / min(lanes, 2)
        share = TRAINING_SHARE / (max(1, turns - past) + refit_turns)
        seconds = self._allowances[candidate] / max(1, fit.siblings / lanes)
        return replace(fit, seconds=TRAINING_SHARE * seconds, share=share)

    def _next_batches(self) -> list[list[FitRequest]]:
        """Return enough batches to fill the cluster, however many trials are open."""
        count = 2 * self.capacity.cpus + 2 if self.capacity.cpus else 64
        fits = list(islice(self._unstarted(), count * self._batch_size()))
        idle = self.grant.cpus - self.grant.other_fits - self._tasks
        gpus = fits[0].gpus if fits else 0  # a study's fits all use a GPU, or none does
        most = min(self.capacity.serving(gpus).most_cpus, self._max_cpus)
        if gpus:
            idle = min(idle, self._lanes(fits[0]) - self._tasks)
        fits = [fit for place, fit in enumerate(fits) if not fit.speculative or place < idle]
        size = max(1, len(fits) // count)  # only where there is work to spare
        work = self._open_work(fits)
        batches: list[list[FitRequest]] = []
        for fit in fits:
            threads = int(min(most, self.grant.threads(fit, work)))
            if threads != fit.threads:
                fit = replace(fit, threads=threads)
            if fit.gpus and fit.key in self._suspects:  # its share may have been too small
                fit = replace(fit, gpus=1)
            last = batches[-1][0] if batches and len(batches[-1]) < size else None
            alike = last and _kind(last) == _kind(fit)
            if last and alike and not self._suspects & {last.key, fit.key}:
                batches[-1].append(fit)
            else:
                batches.append([fit])
        return batches

    def _open_work(self, waiting: Iterable[FitRequest]) -> float:
        return sum(fit.work for fit in chain(waiting, self._running.values()))


def _kind(fit: FitRequest) -> tuple[int, float, str]:
    """Return what the fits of one task must have in common."""
    return fit.threads, fit.gpus, fit.key.stage
