"""The real studies and ledger on a fake clock, with the fit times of a real search."""

import heapq
import itertools
import math
import time
from dataclasses import dataclass, replace
from statistics import median

from ml4ray.fits.records import FitResult, Score
from ml4ray.scheduling.allocator import CoreAllocator, Demand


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
    studies = {plan.name: plan.build() for plan in plans}
    demands = {name: Demand(staged=study.staged) for name, study in studies.items()}
    fits = dict.fromkeys(studies, 0)

    def change(name, **more):
        sums = {key: getattr(demands[name], key) + value for key, value in more.items()}
        demands[name] = replace(demands[name], **sums)

    def declare(name):
        flying = {fit.key: fit for *_, fit in running if fit.study == name}
        waiting = [fit for fit in studies[name].wanted() if fit.key not in flying]
        work, grant = sum(fit.work for fit in (*waiting, *flying.values())), allocator.grant(name)
        waiting = [replace(fit, threads=min(cores, grant.threads(fit, work))) for fit in waiting]
        demand = replace(demands[name], typical=demands[name].used / max(1, fits[name]))
        threads = tuple(fit.threads for fit in waiting)
        allocator.declare(name, replace(demand, waiting=threads, open_work=work))
        return waiting

    for name, study in studies.items():
        allocator.declare(name, Demand(open_work=sum(fit.work for fit in study.wanted())))
    while not all(study.finished for study in studies.values()):
        for name in [*studies] * 2:
            for fit in declare(name):
                if allocator.grant(name).cores - demands[name].taken < fit.threads:
                    break
                seconds = recording.seconds(name, fit.key, fit.threads)
                heapq.heappush(running, (now + seconds, next(order), seconds, fit))
                change(name, taken=fit.threads)
            spare = allocator.grant(name).cores - demands[name].taken
            change(name, taken=spare, returned=spare)
        peak = max(peak, sum(fit.threads for *_, fit in running))
        now, _, seconds, fit = heapq.heappop(running)
        studies[fit.study].record(FitResult(fit.study, fit.key, fit.draws, recording.score(fit)))
        change(fit.study, returned=fit.threads, used=seconds * fit.threads)
        fits[fit.study] += 1
    return now, peak
