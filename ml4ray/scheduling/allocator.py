"""Who gets the next free core or GPU, and when the search ends. The clock is passed in."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest

from ml4ray.fits.records import FitRequest
from ml4ray.search.study import WrapUp

FIRST_MODEL_SECONDS = 2  # to stop the fits and make a model on the head, if no study has one
REFIT_THREADS = 4  # about the most that still shorten one fit in proportion


def donations(core_seconds: Mapping[str, float]) -> dict[str, tuple[float, float]]:
    """Return what each study left of an equal slice of the search, and what it took beyond it."""
    share = sum(core_seconds.values()) / max(1, len(core_seconds))
    return {n: (max(0, share - used), max(0, used - share)) for n, used in core_seconds.items()}


@dataclass(frozen=True)
class Demand:
    """What a study holds and wants. Counts only rise, so repeating it does no harm."""

    holder: str = ""  # changes when a study restarts, and its counts with it
    taken: int = 0  # cores, of all that were ever granted
    returned: int = 0
    waiting: tuple[int, ...] = ()  # the cores of each fit that it could start, in order
    open_fits: int = 0  # running or waiting
    open_work: float = 0  # of those
    committed: int = 0  # of the waiting cores, those that would finish a candidate already begun
    rank: int = 0  # in the roster
    backlog: int = 0  # cores of the fits that it could start, were the cluster large enough
    clearing: bool = False  # one of its fits waits for a node to itself
    # As above, in GPUs. Shares are powers of two, so that their sums are exact.
    gpus_taken: float = 0
    gpus_returned: float = 0
    gpus_waiting: tuple[float, ...] = ()
    gpu_backlog: float = 0
    # These change all the time, which alone is no reason to tell the allocator.
    used: float = field(default=0, compare=False)  # core-seconds
    gpu_seconds: float = field(default=0, compare=False)
    typical: float = field(default=0, compare=False)  # seconds of one fit
    wrap_up: WrapUp = field(default_factory=WrapUp, compare=False)


@dataclass(frozen=True)
class Grant:
    """The allocator's answer to a study's `Demand`."""

    cores: int  # ever granted to this holder
    reserve: float = 0  # the seconds before the deadline at which fits must end
    cpus: int = 0  # that the whole search may use
    other_fits: int = 0  # open in the other studies
    other_work: float = 0
    gpus: float = 0  # ever granted to this holder
    cluster_gpus: int = 0

    def threads(self, fit: FitRequest, open_work: float) -> int:
        """Give a fit its share of the cores, by its work. Powers of two pack well onto nodes."""
        share = max(1, int(self.cpus * fit.work / (open_work + self.other_work)))
        return max(fit.threads, min(fit.useful_threads, 2 ** (share.bit_length() - 1)))


class CoreAllocator:
    """Gives each free core to the waiting study that has used the fewest core-seconds.

    A study that wants less than an equal slice thereby donates the rest. Candidates that have begun
    come first, one at a time, as one that lacks a fold at the deadline is worth nothing.

    A fit on a GPU gets its share and its cores together. Of the studies that wait for a GPU, only
    the one with the fewest GPU-seconds competes for cores, and only once its share is free.

    The allocator keeps nothing that the studies cannot tell it again, so a new one can take over
    at any moment.
    """

    def __init__(
        self, clock: Callable[[], float], deadline: float = math.inf, max_cpus: int | None = None
    ) -> None:
        self._clock = clock
        self._deadline = deadline
        self._max_cpus = max_cpus or math.inf
        self._cpus = self._gpus = 0
        self._demands: dict[str, Demand] = {}
        self._granted: dict[str, int] = {}
        self._gpus_granted: dict[str, float] = {}

    def resize(self, cpus: int, gpus: int = 0) -> None:
        """Take the numbers of CPUs and GPUs that the cluster has now."""
        self._cpus, self._gpus = cpus, gpus
        self._allocate()

    def declare(self, study: str, demand: Demand) -> None:
        """Take a study's latest demand, and hand out the cores that are free."""
        known = self._demands.get(study)
        if not (known and known.holder == demand.holder):
            self._granted[study] = self._gpus_granted[study] = 0
        self._demands[study] = demand
        self._granted[study] = max(self._granted[study], demand.taken)
        self._gpus_granted[study] = max(self._gpus_granted[study], demand.gpus_taken)
        self._allocate()

    def grant(self, study: str) -> Grant:
        """Return what a study has been granted so far."""
        others = [demand for name, demand in self._demands.items() if name != study]
        fits, work = sum(d.open_fits for d in others), sum(d.open_work for d in others)
        cpus = int(min(self._cpus, self._max_cpus))
        gpus = self._gpus_granted[study], self._gpus
        return Grant(self._granted[study], self._reserve(), cpus, fits, work, *gpus)

    def held(self, study: str) -> int:
        return self._granted[study] - self._demands[study].returned

    def gpus_held(self, study: str) -> float:
        return self._gpus_granted[study] - self._demands[study].gpus_returned

    def missing_gpus(self) -> int:
        """Return the GPUs that the studies could use now, beyond the cluster's."""
        if self._clock() >= self._deadline:
            return 0
        wanted = sum(d.gpus_taken - d.gpus_returned + d.gpu_backlog for d in self._demands.values())
        # Each fit takes a core as well.
        share = max((gpus for d in self._demands.values() for gpus in d.gpus_waiting), default=1)
        return max(0, math.ceil(min(wanted, (share or 1) * self._max_cpus)) - self._gpus)

    def missing_cores(self) -> int:
        """Return the cores that the studies could use now, beyond the cluster's and its queue's."""
        if self._clock() >= self._deadline:
            return 0
        demands = self._demands.values()
        in_ray = sum(demand.taken - demand.returned for demand in demands)
        wanted = min(in_ray + sum(demand.backlog for demand in demands), self._max_cpus)
        return int(max(0, wanted - max(in_ray, self._cpus)))

    def _reserve(self) -> float:
        """Return the seconds that the studies' models will take after the last fit."""
        wrap_ups = [demand.wrap_up for demand in self._demands.values()]
        refits = [wrap_up.refit_core_seconds for wrap_up in wrap_ups]
        cores = max(1, min(self._cpus, self._max_cpus))
        refit = max(sum(refits) / cores, max(refits, default=0) / min(cores, REFIT_THREADS))
        on_gpus = sum(wrap_up.refit_gpu_seconds for wrap_up in wrap_ups)
        refit = max(refit, on_gpus / max(1, self._gpus))
        first_model = FIRST_MODEL_SECONDS * all(wrap_up.empty for wrap_up in wrap_ups)
        return refit + first_model + sum(wrap_up.head_seconds for wrap_up in wrap_ups)

    def _allocate(self) -> None:
        # Ray saves no room for a large task, so a stream of small ones would keep it waiting.
        clearing = any(demand.clearing for demand in self._demands.values())
        if clearing or not self._cpus or self._clock() >= self._deadline:
            return
        # Some fits wait in Ray's own queue, so that they start the moment a core is free.
        room = self._cpus + max(1, self._cpus // 4)
        held = sum(map(self.held, self._demands))
        while held < room and (needs := self._needs()):
            study = min(needs, key=lambda s: self._standing(s, self._demands[s].used, self.held(s)))
            cores, gpus = needs[study]
            if held + cores > self._max_cpus:
                return
            self._granted[study] += cores
            self._gpus_granted[study] += gpus
            held += cores

    def _needs(self) -> dict[str, tuple[int, float]]:
        """Return the cores and the share of a GPU for each study that may start a fit next."""
        needs = {study: need for study in self._demands if any(need := self._next_need(study))}
        queue = sorted(
            (study for study, (_, gpus) in needs.items() if gpus),
            key=lambda s: self._standing(s, self._demands[s].gpu_seconds, self.gpus_held(s)),
        )
        # None overtakes the first, or small shares would keep a whole GPU from ever being free.
        first_fits = (
            queue and needs[queue[0]][1] + sum(map(self.gpus_held, self._demands)) <= self._gpus
        )
        behind = queue[1:] if first_fits else queue
        return {study: need for study, need in needs.items() if study not in behind}

    def _next_need(self, study: str) -> tuple[int, float]:
        demand = self._demands[study]
        spare = self._granted[study] - demand.taken
        spare_gpus = self._gpus_granted[study] - demand.gpus_taken
        for cores, gpus in zip_longest(demand.waiting, demand.gpus_waiting, fillvalue=0):
            if spare < cores or spare_gpus < gpus:
                return max(0, cores - spare), max(0, gpus - spare_gpus)
            spare, spare_gpus = spare - cores, spare_gpus - gpus
        return 0, 0

    def _standing(self, study: str, used: float, held: float) -> tuple[float, ...]:
        """Rank a study by its seconds of cores, or of GPUs, and by what it holds of them."""
        demand = self._demands[study]
        if self._granted[study] - demand.taken < demand.committed:
            return 0, demand.rank
        return 1, used + held * demand.typical, held, demand.rank
