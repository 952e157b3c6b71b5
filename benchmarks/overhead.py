"""What a trial costs beyond its fit: ml4ray, with its log written, beside Ray Tune's Tuner."""

import tempfile
import time
from dataclasses import dataclass

from benchmarks import common
from ml4ray.config.schema import Hpo
from ml4ray.config.specs import load_spec
from ml4ray.distributed.budget_actor import SearchLimits
from ml4ray.distributed.running import run_studies
from ml4ray.distributed.session import ray_session
from ml4ray.fits.records import Score
from ml4ray.runs import folder
from ml4ray.runs.fingerprint import Fingerprint
from ml4ray.runs.journal import RunOptions, open_journal
from ml4ray.search.candidates import FitPlan
from ml4ray.search.roster_plan import RosterPlan
from ml4ray.search.samplers import make_sampler
from ml4ray.search.space import DataFacts, Space

FIT_SECONDS = 0.02


def fit(x):
    end = time.process_time() + FIT_SECONDS
    while time.process_time() < end:
        pass
    return -(x**2)


@dataclass
class Spinner:
    def load(self, study):
        pass

    def evaluate(self, trial, seconds):
        return Score("ok", fit(trial.params.get("x", 1)), {"kept": "", "trained": {}})


def ml4ray(trials, sampler):
    spec = load_spec("GBM", {"replace": True, "parameters": {"x": {"range": [-1, 1]}}})
    hpo = Hpo(num_trials=trials, patience_trials=None, accelerate=False, sampler=sampler)
    plan = RosterPlan(
        Space(spec, DataFacts("regression", 1000, 1)), hpo, FitPlan(spec.name, 1000, 1)
    )
    start = time.perf_counter()
    with open_journal(folder.open_for_writing(None), Fingerprint({}, {}), RunOptions()) as journal:
        run_studies([plan.name], lambda: ([plan], Spinner()), SearchLimits(), journal)
    steady = journal.results[-1].started - journal.results[20].started
    return time.perf_counter() - start, steady / (len(journal.results) - 21)


def ray_tune(trials):
    from ray import tune
    from ray.tune.search.optuna import OptunaSearch

    with tempfile.TemporaryDirectory() as storage:
        start = time.perf_counter()
        searcher = OptunaSearch(sampler=make_sampler("tpe", 0))
        tune.Tuner(
            lambda config: {"score": fit(config["x"])},
            param_space={"x": tune.uniform(-1, 1)},
            tune_config=tune.TuneConfig(
                metric="score",
                mode="max",
                search_alg=searcher,
                num_samples=trials,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(storage_path=storage, verbose=0),
        ).fit()
        return time.perf_counter() - start


def measure():
    with ray_session():
        return {
            "ml4ray, TPE, 500 trials": ml4ray(500, "tpe")[0] / 500,
            "Ray Tune, TPE, 500 trials": ray_tune(500) / 500,
            "ml4ray, random sampler, 200 trials, after start-up": ml4ray(200, "random")[1],
            "ml4ray, random sampler, 2,000 trials, after start-up": ml4ray(2000, "random")[1],
        }


def main():
    result = common.once("overhead", lambda: {"seconds_per_trial": measure()})
    head = ["Search", "Core-milliseconds a trial, beyond its 20"]
    rows = [
        [name, f"{1000 * (seconds * result['stamp']['cores'] - FIT_SECONDS):.1f}"]
        for name, seconds in result["seconds_per_trial"].items()
    ]
    common.write_section("overhead", common.markdown([head, *rows]), [result])


if __name__ == "__main__":
    main()
