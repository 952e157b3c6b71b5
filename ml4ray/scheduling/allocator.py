"""Who gets the next free core, and when the search ends. The clock is passed in."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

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
    """The cores that a study holds and wants. Counts only rise, so repeating it does no harm."""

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
    # These change all the time, which alone is no reason to tell the allocator.
    used: float = field(default=0, compare=False)  # core-seconds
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

    def threads(self, fit: FitRequest, open_work: float) -> int:
        """Give a fit its share of the cores, by its work. Powers of two pack well onto nodes."""
        share = max(1, int(self.cpus * fit.work / (open_work + self.other_work)))
        return max(fit.threads, min(fit.useful_threads, 2 ** (share.bit_length() - 1)))


class CoreAllocator:
    """Gives each free core to the waiting study that has used the fewest core-seconds.

    A study that wants less than an equal slice thereby donates the rest. Candidates that have begun
    come first, one at a time, as one that lacks a fold at the deadline is worth nothing. The
    allocator keeps nothing that the studies cannot tell it again, so a new one can take over at
    any moment.
    """

    def __init__(
        self, clock: Callable[[], float], deadline: float = math.inf, max_cpus: int | None = None
    ) -> None:
        self._clock = clock
        self._deadline = deadline
        self._max_cpus = max_cpus or math.inf
        self._cpus = 0
        self._demands: dict[str, Demand] = {}
        self._granted: dict[str, int] = {}

    def resize(self, cpus: int) -> None:
        """Take the number of CPUs that the cluster has now."""
        self._cpus = cpus
        self._allocate()

    def declare(self, study: str, demand: Demand) -> None:
        """Take a study's latest demand, and hand out the cores that are free."""
        known = self._demands.get(study)
        before = self._granted[study] if known and known.holder == demand.holder else 0
        self._demands[study], self._granted[study] = demand, max(before, demand.taken)
        self._allocate()

    def grant(self, study: str) -> Grant:
        """Return what a study has been granted so far."""
        others = [demand for name, demand in self._demands.items() if name != study]
        fits, work = sum(d.open_fits for d in others), sum(d.open_work for d in others)
        cpus = int(min(self._cpus, self._max_cpus))
        return Grant(self._granted[study], self._reserve(), cpus, fits, work)

    def held(self, study: str) -> int:
        return self._granted[study] - self._demands[study].returned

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
        while held < room and (needs := {s: n for s in self._demands if (n := self._next_need(s))}):
            study = min(needs, key=self._standing)
            if held + needs[study] > self._max_cpus:
                return
            self._granted[study] += needs[study]
            held += needs[study]

    def _next_need(self, study: str) -> int:
        demand = self._demands[study]
        spare = self._granted[study] - demand.taken
        for cores in demand.waiting:
            if spare < cores:
                return cores - spare
            spare -= cores
        return 0

    def _standing(self, study: str) -> tuple[float, ...]:
        demand, held = self._demands[study], self.held(study)
        if self._granted[study] - demand.taken < demand.committed:
            return 0, demand.rank
        return 1, demand.used + held * demand.typical, held, demand.rank
