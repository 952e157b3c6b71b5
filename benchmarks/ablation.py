"""What each technique and each width is worth: the real studies, replayed from recorded fits.

A fit that another variant ran, with the same source and libraries, is read from a cache.
"""

import argparse
import math
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from statistics import fmean, stdev
from unittest.mock import patch

import joblib
from threadpoolctl import threadpool_limits

from benchmarks import common, datasets
from ml4ray.automl.preparing import fold_fitter, generate_features
from ml4ray.automl.problem import Problem
from ml4ray.fits.limits import Screen
from ml4ray.fits.records import FitResult
from ml4ray.host.quiet import quiet
from ml4ray.search.screening import MAX_SCREEN_ROUNDS

BOOSTERS = ("GBM", "XGB", "CAT")
SCREENING = "ml4ray.search.screening"
LARGE = ["hpo.num_trials=15", "hpo.startup_trials=7"]


def unbounded(self, trial, fold):
    return Screen(self.screens.rows, MAX_SCREEN_ROUNDS)


# Each is a list of settings and (name, replacement) patches.
VARIANTS = {
    "shipped": [],
    "no_warm_starts": [("ml4ray.search.space.Space.starting_points", lambda *_: [])],
    "no_cheap_screens": [f"hpo.spaces.{name}.screening=null" for name in BOOSTERS],
    "no_sample": [(f"{SCREENING}.MIN_SAMPLE_ROWS", math.inf)],
    "no_hopeless_stops": [(f"{SCREENING}.ScreeningStrategy._screen", unbounded)],
    "with_balancing": [("ml4ray.automl.problem.PROPER", ())],
    "width_1": ["hpo.parallel_trials=1"],
    "width_16": ["hpo.parallel_trials=16"],
    "short_width_1": [*LARGE, "hpo.parallel_trials=1"],
    "short_width_8": [*LARGE, "hpo.parallel_trials=8"],
}
TECHNIQUES = {
    "Warm starts": "no_warm_starts",
    "Cheap screens, and with them the stops": "no_cheap_screens",
    "The sample of rows": "no_sample",
    "Hopeless stops": "no_hopeless_stops",
    "No balancing under log loss": "with_balancing",
}
WIDTHS = {
    "60 trials, 4 wide": ("shipped", "width_1"),
    "60 trials, 16 wide (`tuned_variants`)": ("width_16", "width_1"),
    "15 trials, 8 wide (`large_dataset`)": ("short_width_8", "short_width_1"),
}


def timed_fit(question, run):
    """Return a fit's score and CPU seconds. `question` is its key in the cache."""
    start = time.process_time()
    return run(), time.process_time() - start


def search(variant, name, seed):
    """Return the search's core-seconds in fits, and each winner's loss on the test rows."""
    entry, changes = datasets.DATASETS[name], VARIANTS[variant]
    train, test = datasets.load(entry)
    cached = joblib.Memory(common.cache_folder(), verbose=0).cache(timed_fit, ignore=["run"])
    with ExitStack() as stack, quiet(), threadpool_limits(1):
        for change in changes:
            if isinstance(change, tuple):
                stack.enter_context(patch(*change))
        settings = [common.UNPAIRED, *(change for change in changes if isinstance(change, str))]
        config = common.config_for(entry, "tuned_single", *settings, seed=seed)
        problem = Problem.of(train, entry.target, config, test)
        generated = generate_features(problem)
        evaluator = fold_fitter(problem, generated)
        # The test rows take the holdout's place. Full fits are scored on it, and no study looks.
        X = generated.features.transform(problem.test.X)
        evaluator.holdout_sample = replace(problem.test, X=X)
        work, losses, guided = 0, [], []
        for plan in problem.plans():
            study = plan.build()
            while not study.finished:
                fit = next(study.wanted())
                question = name, seed, fit.study, fit.key.fold, fit.params, fit.limits, fit.keep
                score, seconds = cached(question, partial(evaluator.evaluate, fit, math.inf))
                study.record(FitResult(fit.study, fit.key, fit.draws, score, seconds=seconds))
                work += seconds
            outcome = study.outcome()
            losses.append(-outcome.winner.holdout[0])
            guided += [trial.guided for trial in outcome.trials]
    return {"work": work, "losses": losses, "guided": fmean(guided)}


def measure(name, seed, variants):
    for variant in variants:
        common.once(f"ablation/{variant}/{name}_{seed}", partial(search, variant, name, seed))


def searches(variant):
    """Return a variant's recorded searches, by dataset and seed."""
    prefix, found = f"ablation/{variant}/", common.all_recorded("ablation")
    return {name.removeprefix(prefix): r for name, r in found.items() if name.startswith(prefix)}


def compared(variant, base):
    """Return the cells that compare two variants, over the searches that both have."""
    bases = searches(base)
    pairs = [(result, bases[case]) for case, result in searches(variant).items() if case in bases]
    if len(pairs) < 2:
        return ["not measured"] * 4
    work = math.exp(fmean(math.log(a["work"] / b["work"]) for a, b in pairs))
    gaps = [
        fmean(math.log(x / y) for x, y in zip(a["losses"], b["losses"], strict=True))
        for a, b in pairs
    ]
    loss = f"{fmean(gaps):+.2%} ± {stdev(gaps) / len(gaps) ** 0.5:.2%}"
    return [len(pairs), f"{work:.2f}x", loss, f"{fmean(a['guided'] for a, _ in pairs):.0%}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="*", default=datasets.TUNED_ON)
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1])
    chosen = parser.parse_args()
    joblib.Parallel(-1)(
        joblib.delayed(measure)(name, seed, chosen.variants)
        for name in reversed(chosen.datasets)
        for seed in chosen.seeds
    )
    write_tables()


def write_tables():
    def results(variants):
        return [result for variant in set(variants) for result in searches(variant).values()]

    rows = [[name, *compared(variant, "shipped")[:3]] for name, variant in TECHNIQUES.items()]
    head = ["Switched off", "Searches", "Time in fits", "Test loss"]
    used = results(["shipped", *TECHNIQUES.values()])
    common.write_section("ablation", common.markdown([head, *rows]), used)
    rows = [[name, *compared(*pair)] for name, pair in WIDTHS.items()]
    head = ["Against width 1", "Searches", "Time in fits", "Test loss", "Guided by TPE"]
    used = results(variant for pair in WIDTHS.values() for variant in pair)
    common.write_section("widths", common.markdown([head, *rows]), used)


if __name__ == "__main__":
    main()
