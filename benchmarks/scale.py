"""A simulation: the real studies and ledger on a fake clock, with a real search's fit times."""

import heapq
import itertools
from dataclasses import replace
from functools import partial
from statistics import median

from benchmarks import common, datasets
from ml4ray.runtime.session import ray_session
from ml4ray.search.ledger import Demand, Ledger
from ml4ray.search.records import Result, Score

CORES = (2, 16, 64, 256)
UNLIMITED = 10_000


def simulate(plans, results, cores):
    """Return the search's seconds. A fit that the real search cancelled takes the usual time."""
    known = {(r.study, r.key): r for r in results if r.score.status != "cut"}
    usual = median(r.seconds for r in known.values())
    now, order, running = 0.0, itertools.count(), []
    ledger = Ledger(lambda: now, max_cpus=cores)
    ledger.resize(cores)
    studies = {plan.name: plan.build() for plan in plans}
    demands = dict.fromkeys(studies, Demand(typical=usual))

    def change(name, **more):
        demands[name] = replace(
            demands[name], **{k: getattr(demands[name], k) + v for k, v in more.items()}
        )

    def declare(name):
        flying = {fit.key for *_, fit in running if fit.study == name}
        waiting = [fit for fit in studies[name].wanted() if fit.key not in flying]
        ledger.declare(name, replace(demands[name], waiting=(1,) * len(waiting)))
        return waiting

    while not all(study.finished for study in studies.values()):
        for name in [*studies] * 2:
            for fit in declare(name)[: ledger.grant(name).cores - demands[name].taken]:
                result = known.get((name, fit.key))
                heapq.heappush(
                    running, (now + (result.seconds if result else usual), next(order), fit)
                )
                change(name, taken=1)
        now, _, fit = heapq.heappop(running)
        result = known.get(
            (fit.study, fit.key), Result(fit.study, fit.key, fit.draws, Score("cut"))
        )
        studies[fit.study].record(result)
        change(fit.study, returned=1, used=result.seconds)
    return now


def measure(preset):
    entry = datasets.DATASETS["check_times"]
    with ray_session():
        real = common.search_only(entry, common.config_for(entry, preset))
    seconds = [simulate(real.problem.plans(), real.results, cores) for cores in (*CORES, UNLIMITED)]
    trials = [trial for outcome in real.outcomes.values() for trial in outcome.trials]
    guided = sum(trial.guided for trial in trials) / len(trials)
    return {
        "real": real.seconds,
        "work": sum(r.core_seconds for r in real.results),
        "simulated": seconds,
        "guided": guided,
    }


def main():
    rows = [
        [
            "Preset",
            "Guided by TPE",
            "Real, 2 cores",
            *(f"Simulated, {cores}" for cores in CORES),
            "64 against 2",
        ]
    ]
    for preset in ("tuned_variants", "large_dataset"):
        r = common.once(f"scale/{preset}", partial(measure, preset))
        *times, chain = r["simulated"]
        cells = [
            f"{t:.1f} s ({t / max(r['work'] / cores, chain):.2f})"
            for cores, t in zip(CORES, times, strict=True)
        ]
        rows.append(
            [
                preset,
                f"{r['guided']:.0%}",
                f"{r['real']:.1f} s",
                *cells,
                f"{times[0] / times[2]:.1f}x",
            ]
        )
    common.write_section("scale", common.markdown(rows))


if __name__ == "__main__":
    main()
