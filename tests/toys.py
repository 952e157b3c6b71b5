"""Small tables, and stand-ins for slow or faulty models. Ray's workers import this too."""

import os
import random
import subprocess
import sys
import time
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ml4ray.automl.preparing import generate_features
from ml4ray.config import Ml4Config
from ml4ray.config.presets import resolve
from ml4ray.config.schema import Hpo
from ml4ray.config.specs import load_spec
from ml4ray.ensemble.plan import EnsemblePlan, Member
from ml4ray.fits.records import FitResult, Score
from ml4ray.runs.log import read_log
from ml4ray.runs.store import Store
from ml4ray.search.candidates import FitPlan
from ml4ray.search.roster_plan import RosterPlan
from ml4ray.search.space import DataFacts, Space

BOOSTERS = ("GBM:gbdt", "XGB:gbtree", "CAT:symmetric")


def table(task="binary", rows=400, seed=0):
    """Four numbers, one with gaps, and a category; the label `y` depends on three of them."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 4)).round(2), columns=list("abcd"))
    frame["colour"] = rng.choice(["red", "green", "blue", "grey", "pink", "teal"], rows)
    signal = 1.5 * frame["a"] - frame["b"] * (frame["c"] > 0) + (frame["colour"] == "red")
    signal += rng.normal(size=rows)
    frame.loc[rng.random(rows) < 0.1, "d"] = np.nan
    labels = {
        "binary": np.where(signal > 1.2, "fraud", "legit"),
        "multiclass": np.array(["low", "mid", "top"])[np.digitize(signal, [-1, 1.5])],
        "regression": signal.round(3),
    }
    return frame.assign(y=labels[task])


def config(preset="untuned_single", *settings):
    """A preset cut down to LightGBM and a few trials, unless the settings say otherwise."""
    small = ["roster.models=[GBM]", "hpo.num_trials=4"]
    return Ml4Config.from_dict(resolve(preset, None, [*small, *settings]))


def final_fit(problem, cores=1):
    """The head's fit of a problem, with its features generated."""
    from ml4ray.ensemble.final_fit import FinalFit  # too slow an import for every toy worker

    features = generate_features(problem).features
    parts = problem.dataset, problem.folds, features, problem.objective, problem.config
    return FinalFit(*parts, cores)


def members(*pairs):
    """A plan that has the head train each (spec, parameters)."""
    return EnsemblePlan([Member(f"{spec.title}{n}", spec, p) for n, (spec, p) in enumerate(pairs)])


def logged_fits(path):
    """The records of a run's fits, but for those that were cut."""
    store = Store(path)
    records = read_log(store, f"log/{store.read_json('question.json')['id']}")
    return [r for r in records if r["kind"] == "result" and r["status"] != "cut"]


def python(*arguments, status=0, **options):
    """Run Python in a new process, and return what it printed."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def ml4ray(*arguments, **options):
    return python("-m", "ml4ray", *arguments, **options)


def until(condition, seconds=90):
    """Wait for a condition, and return its value."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "waited in vain"
        time.sleep(0.1)
    return value


def plan(
    spec="GBM:gbdt", folds=1, temporal=False, optimum=None, rows=1000, bag=0, threaded=False, **hpo
):
    """A study's plan. Its candidates have `bag` folds of their own, or else the trials'."""
    space = Space(load_spec(spec), DataFacts("binary", rows, 10, has_categories=True))
    numbers = range(folds, folds + bag) if bag else range(folds)
    fits = FitPlan(space.spec.name, rows, 10, list(numbers), threaded=threaded)
    return RosterPlan(space, Hpo(**{"num_trials": 30, **hpo}), fits, folds, temporal, optimum)


def toy_score(fit):
    """A smooth, noisy function of the parameters."""
    depth = fit.params.get("max_depth", fit.params.get("depth", 9))
    noise = random.Random(repr((fit.params, fit.key.fold))).gauss(0, 0.01)
    value = -1 - 0.1 * fit.key.fold - 0.02 * (depth - 5) ** 2 + noise
    return scored(fit, value, rounds=50 + depth)


def scored(fit, value, rounds=50):
    """A fit's score, with the name of a model if it was asked to keep one."""
    kept = {"kept": repr((fit.study, *fit.key)), "bytes": 1000, "trained": {"rounds": rounds}}
    return Score("ok", value, {"rounds": rounds, "loss": -value, **(kept if fit.keep else {})})


def drive(study, score=toy_score, seed=None, most=None):
    """Run a study's fits in order or, given a seed, in a random order. Return their results."""
    rng, results = random.Random(seed), []
    while not study.finished and len(results) != most:
        wanted = list(study.wanted())
        fit = wanted[0] if seed is None else rng.choice(wanted)
        results.append(FitResult(fit.study, fit.key, fit.draws, score(fit)))
        study.record(results[-1])
    return results


def essence(outcome):
    """All of an outcome that must not depend on timing."""
    trials = [(t.number, t.draws, t.state, t.value, t.guided) for t in outcome.trials]
    winner = outcome.winner.params, outcome.winner.value
    return trials, winner, outcome.stopped_early, outcome.candidates


@dataclass
class ToyEvaluator:
    """Sleeps for a random time, then gives the toy score, or misbehaves as `faults` say."""

    seconds: dict = field(default_factory=dict)  # by study
    faults: dict = field(default_factory=dict)  # by (study, trial)

    def load(self, study):
        pass

    def evaluate(self, fit, seconds):
        fault = self.faults.get((fit.study, fit.key.trial)) if fit.key.stage == "trial" else None
        if fault == "crash":
            os._exit(1)
        if fault == "hang":
            sum(range(10**14))  # native code that holds the GIL
        if fault == "memory":
            raise MemoryError
        if fault == "raise":
            raise ValueError("no good")
        time.sleep(random.uniform(0, 2) * self.seconds.get(fit.study, 0.02))
        score = toy_score(fit)
        return Score("ok", score.value, {**score.detail, "pid": os.getpid()})
