"""The same list of full trials, on ml4ray's actors and in the plain sequential script."""

import os
import time
from functools import partial

from benchmarks import common, datasets
from benchmarks.peers import plain
from ml4ray.automl.problem import Problem
from ml4ray.distributed.session import ray_session

TRIALS = {"credit": 40, "check_times": 20}


def measure(entry, trials):
    # The plain script's classes have no row-weight arm, so the imbalance axis is held still.
    still = [
        f"hpo.spaces.{spec}.parameters.imbalance={{value: none, auxiliary: true}}"
        for spec in plain.MODELS
    ]
    config = common.config_for(
        entry,
        "tuned_single",
        "hpo.accelerate=false",
        f"hpo.num_trials={trials}",
        "hpo.patience_trials=null",
        *still,
    )
    with ray_session():
        real = common.logged_run(entry, config)
    fits = [result for result in real.results if result.key.stage in ("trial", "baseline")]
    train, seconds = datasets.load(entry)[0], real.run.search["elapsed_seconds"]
    problem = Problem.of(train, entry.target, config)
    start = time.perf_counter()
    fold = plain.Fold(entry, *(train.iloc[rows] for rows in problem.folds.search[0]))
    for result in fits:
        space = problem.spaces[result.study]
        fold.score(result.study, space.replay(result.draws) if result.draws else space.defaults())
    return {
        "fits": len(fits),
        "plain": time.perf_counter() - start,
        "ml4ray": seconds,
        "busy": sum(result.core_seconds for result in fits) / seconds / os.cpu_count(),
    }


def main():
    rows = [["Dataset", "Fits", "Plain script, s", "ml4ray, s", "Sooner by", "Cores in fits"]]
    results = []
    for name, trials in TRIALS.items():
        r = common.once(f"same_trials/{name}", partial(measure, datasets.DATASETS[name], trials))
        results.append(r)
        rows.append(
            [
                name,
                r["fits"],
                f"{r['plain']:.0f}",
                f"{r['ml4ray']:.0f}",
                f"{r['plain'] / r['ml4ray']:.2f}x",
                f"{r['busy']:.0%}",
            ]
        )
    common.write_section("same_trials", common.markdown(rows), results)


if __name__ == "__main__":
    main()
