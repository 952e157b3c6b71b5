"""Larger clusters, simulated from real searches, and the simulation checked against real runs."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

from benchmarks import common, datasets
from benchmarks.simulation import Recording, simulate
from ml4ray.automl.preparing import generate_features
from ml4ray.distributed.budget_actor import SearchLimits
from ml4ray.distributed.session import ray_session
from ml4ray.distributed.study_group import StudyGroup
from ml4ray.fits.limits import Screen
from ml4ray.fits.records import FitKey, FitRequest
from ml4ray.host.quiet import quiet

CORES = (2, 16, 64, 256)
UNLIMITED = 10_000
HEAD_CORES = 8
CASES = (
    ("tuned_variants", "check_times"),
    ("large_dataset", "flights"),
)


def serial_shares(problem, winners):
    """Time short fits of each winner on one thread and on two."""
    evaluator, shares = generate_features(problem).fitter, {}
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


def record(preset, name):
    entry = datasets.DATASETS[name]
    with ray_session():
        real = common.search_only(entry, common.config_for(entry, preset))
    with quiet():
        serial = serial_shares(real.problem, real.winners)
    results = {(r.study, r.key): r for r in real.results if r.score.status != "cut"}
    return real, Recording(results, serial)


def span(results):
    """From the start of the first fit to the end of the last, so without the start-up."""
    return max(r.started + r.seconds for r in results) - min(r.started for r in results)


def on_one_core(preset, name):
    entry = datasets.DATASETS[name]
    with ray_session(cpus=1):
        return span(common.search_only(entry, common.config_for(entry, preset)).results)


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


def final_fit_seconds(real, recording):
    """ml4ray's own estimate, from the winners' full fits."""
    keys = {
        name: FitKey("baseline" if o.winner.trial is None else "confirm", o.winner.trial or 0, 0)
        for name, o in real.outcomes.items()
    }
    each = sum(
        recording.seconds(
            name, key if (name, key) in recording.results else key._replace(stage="trial")
        )
        for name, key in keys.items()
    )
    ensemble_plan = real.problem.ensemble_plan
    return ensemble_plan.fit_seconds(each, HEAD_CORES) + ensemble_plan.refit_seconds(
        each, HEAD_CORES
    )


def measure(preset, name):
    real, recording = record(preset, name)
    plans = real.problem.plans()
    unthreaded = [replace(plan, threaded=False) for plan in plans]
    runs = {cores: simulate(plans, recording, cores) for cores in (1, *CORES, UNLIMITED)}
    trials = [trial for outcome in real.outcomes.values() for trial in outcome.trials]
    checks = {"2": span(real.results), "16": sleeping(plans, recording, 16)}
    if name == "check_times":
        checks["1"] = on_one_core(preset, name)
    return {
        "work": recording.work,
        "simulated": {str(cores): seconds for cores, (seconds, _) in runs.items()},
        "chain": simulate(unthreaded, recording, UNLIMITED)[0],
        "most_cores": runs[UNLIMITED][1],
        "real": checks,
        "serial": recording.serial,
        "guided": sum(trial.guided for trial in trials) / len(trials),
        "final_fit": final_fit_seconds(real, recording),
    }


def main():
    cores = [f"{count} cores" for count in CORES]
    rows = [
        [
            "Search",
            "Guided by TPE",
            *cores,
            "64 against 2",
            "Most cores used",
            "Final fit's share at 64",
        ]
    ]
    checks = [["Real / simulated", "1 core", "2 cores", "16 logical CPUs, sleeping fits"]]
    results = []
    for preset, name in CASES:
        r = common.once(f"scale/{preset}_{name}", partial(measure, preset, name))
        results.append(r)
        title, seconds = f"`{preset}` on {name}", {int(n): s for n, s in r["simulated"].items()}
        cells = [
            f"{seconds[n]:.1f} s ({seconds[n] / max(r['work'] / n, r['chain']):.2f})" for n in CORES
        ]
        gain, share = seconds[2] / seconds[64], r["final_fit"] / (r["final_fit"] + seconds[64])
        rows.append(
            [title, f"{r['guided']:.0%}", *cells, f"{gain:.1f}x", r["most_cores"], f"{share:.0%}"]
        )
        real = [(r["real"].get(str(n)), seconds[n]) for n in (1, 2, 16)]
        checks.append([title, *(f"{a:.1f} s / {b:.1f} s" if a else "" for a, b in real)])
    common.write_section("scale", common.markdown(rows), results)
    common.write_section("scale_checks", common.markdown(checks), results)


if __name__ == "__main__":
    main()
