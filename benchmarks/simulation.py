"""The real studies, dispatchers and allocator on a fake clock, with recorded fit times."""

import heapq
import itertools
import math
import time
from dataclasses import dataclass
from statistics import median

from ml4ray.fits.records import FitResult, Score
from ml4ray.scheduling.allocator import CoreAllocator
from ml4ray.scheduling.capacity import Capacity
from ml4ray.scheduling.dispatcher import Dispatcher

EXCHANGES = 8  # at most, between the budget and the studies, before the clock moves on


@dataclass
class Recording:
    """A search's results by (study, key). As an evaluator, it sleeps for as long as a fit took."""

    results: dict
    serial: dict  # by study, the share of a fit that more threads do not shorten
    longest_sleep: float = math.inf

    def __post_init__(self):
        self.usual = median(result.seconds for result in self.results.values())

    def seconds(self, study, key, threads=1):
        """Scale by Amdahl's law. A fit that the real search cancelled takes the usual time."""
        if (result := self.results.get((study, key))) is None:
            return self.usual
        serial = self.serial[study]
        then, now = (serial + (1 - serial) / count for count in (result.threads, threads))
        return result.seconds * now / then

    def score(self, fit):
        result = self.results.get((fit.study, fit.key))
        return result.score if result else Score("cut")

    @property
    def work(self):
        return sum(self.seconds(*name) for name in self.results)

    def load(self, study):
        pass

    def evaluate(self, fit, seconds):
        time.sleep(min(self.longest_sleep, self.seconds(fit.study, fit.key, fit.threads)))
        return self.score(fit)


def simulate(plans, recording, cores):
    """Return the search's seconds, and the most cores that it used at once."""
    now, order, running, peak = 0.0, itertools.count(), [], 0
    allocator = CoreAllocator(lambda: now, max_cpus=cores)
    allocator.resize(cores)
    capacity = Capacity({"node": (cores, math.inf)})
    studies = {plan.name: plan.build() for plan in plans}
    dispatchers = {name: Dispatcher(study, lambda: now) for name, study in studies.items()}

    def step(name):
        """Do what a study's actor does on each answer of the budget, and say if it got cores."""
        dispatcher, before = dispatchers[name], dispatchers[name].grant.cores
        for batch in dispatcher.dispatch():
            times = [recording.seconds(name, fit.key, fit.threads) for fit in batch]
            heapq.heappush(running, (now + sum(times), next(order), times, batch))
        allocator.declare(name, dispatcher.demand())
        dispatcher.accept(allocator.grant(name), capacity)
        return dispatcher.grant.cores > before

    while not all(study.finished for study in studies.values()):
        quiet_rounds = 0
        for _ in range(EXCHANGES):
            quiet_rounds = 0 if sum(map(step, studies)) else quiet_rounds + 1
            if quiet_rounds == 2:
                break
        peak = max(peak, sum(batch[0].threads for *_, batch in running))
        now, _, times, batch = heapq.heappop(running)
        results = [
            FitResult(fit.study, fit.key, fit.draws, recording.score(fit), 0, seconds, fit.threads)
            for fit, seconds in zip(batch, times, strict=True)
        ]
        dispatchers[batch[0].study].finish(batch, results)
    return now, peak
