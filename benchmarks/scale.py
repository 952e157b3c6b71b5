"""Whole runs on larger clusters, simulated from real ones, and checked against the real actors."""

import sys
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

from benchmarks import common, datasets
from benchmarks.simulation import Recording, simulate
from ml4ray.automl.preparing import fold_fitter, generate_features
from ml4ray.automl.problem import Problem
from ml4ray.distributed.budget_actor import SearchLimits
from ml4ray.distributed.session import ray_session
from ml4ray.distributed.study_group import StudyGroup
from ml4ray.fits.limits import Screen
from ml4ray.fits.records import FitKey, FitRequest
from ml4ray.host.quiet import quiet
from ml4ray.search.candidates import GivenPlan

CORES = (2, 16, 64, 256)
UNLIMITED = 10_000
CASES = {"tuned_variants": "check_times", "best": "check_times", "large_dataset": "flights"}


def serial_shares(problem, winners):
    """Time short fits of each winner on one thread and on two."""
    evaluator, shares = fold_fitter(problem, generate_features(problem)), {}
    for name, params in winners.items():
        limits = Screen(problem.spaces[name].facts.rows, 60)
        one, two = (
            min(common.timed(partial(evaluator.fit, fit)) for _ in range(2))
            for fit in (
                FitRequest(name, FitKey("trial", 0, 0), {}, params, limits, n) for n in (1, 2)
            )
        )
        shares[name] = min(1, max(0, 2 * two / one - 1))
    return shares


def refit_plans(problem, refits):
    """Return the studies that made a run's refits."""
    plans = []
    for spec in problem.specs:
        fits = replace(problem.fit_plan(spec), rows=len(problem.dataset.rows), bag=[0])
        if params := {r.key.trial: {} for r in refits if r.study == spec.name}:
            plans.append(GivenPlan(replace(fits, other_folds=[]), "refit", params))
    return plans


def span(results):
    """From the start of the first fit to the end of the last, so without the start-up."""
    ends = (r.started + r.seconds for r in results)
    return max(ends, default=0) - min((r.started for r in results), default=0)


def sleeping(plans, recording, cpus):
    """Run the real actors on logical CPUs, twice, as the first search starts the workers."""
    idle_actors = {}
    with ray_session(cpus=cpus):
        for evaluator in (replace(recording, longest_sleep=0.5), recording):
            results = []
            monitor = SimpleNamespace(
                update=lambda _, update, kept=results: kept.extend(update.results),
                tick=lambda _: False,
            )
            with StudyGroup([plan.name for plan in plans], SearchLimits(), idle_actors) as search:
                search.put(evaluator)
                search.run(plans, [], monitor)
    return span(results)


def measure(preset, name):
    entry = datasets.DATASETS[name]
    config = common.config_for(entry, preset)
    with ray_session():
        real = common.logged_run(entry, config)
    results = [result for result in real.results if result.score.status != "cut"]
    refits = [result for result in results if result.key.stage == "refit"]
    fits = [result for result in results if result.key.stage != "refit"]
    with quiet():
        problem = Problem.of(datasets.files(entry)[0], entry.target, config)
        serial = serial_shares(problem, real.run.winners)
    recording = Recording({(r.study, r.key): r for r in results}, serial)
    plans, counts = problem.plans(), (*CORES, UNLIMITED)
    searches = {cores: simulate(plans, recording, cores) for cores in counts}
    last = {cores: simulate(refit_plans(problem, refits), recording, cores) for cores in counts}
    return {
        "head": real.ended - real.began - span(fits) - span(refits),
        "search": {str(cores): seconds for cores, (seconds, _) in searches.items()},
        "refit": {str(cores): seconds for cores, (seconds, _) in last.items()},
        "most_cores": searches[UNLIMITED][1],
        "real": {"2": span(fits), "16": sleeping(plans, recording, 16)},
        "serial": serial,
    }


def main(presets=()):
    head = ["Run", *(f"{count} cores" for count in CORES), "64 against 2", "The head's share at 64"]
    rows = [[*head, "Most cores used"]]
    checks, results = [["Real / simulated", "2 cores", "16 logical CPUs, sleeping fits"]], []
    for preset in presets or CASES:
        name = CASES[preset]
        results.append(r := common.once(f"scale/{preset}_{name}", partial(measure, preset, name)))
        whole = {n: r["head"] + r["search"][str(n)] + r["refit"][str(n)] for n in CORES}
        gains = f"{whole[2] / whole[64]:.1f}x", f"{r['head'] / whole[64]:.0%}", r["most_cores"]
        rows.append(
            [title := f"`{preset}` on {name}", *(f"{whole[n]:.1f} s" for n in CORES), *gains]
        )
        checks.append(
            [title, *(f"{s:.1f} s / {r['search'][n]:.1f} s" for n, s in r["real"].items())]
        )
    common.write_section("scale", common.markdown(rows), results)
    common.write_section("scale_checks", common.markdown(checks), results)


if __name__ == "__main__":
    main(sys.argv[1:])
