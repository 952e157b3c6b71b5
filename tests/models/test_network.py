"""The network on NumPy: that it learns, in any units, and within its time."""

import math

import numpy as np
import pandas as pd
import pytest
import toys

from ml4ray import fit_pipeline, load
from ml4ray.automl.preparing import fold_fitter, generate_features
from ml4ray.automl.problem import Problem
from ml4ray.fits.records import FitKey, FitRequest

CONFIG = toys.config("untuned_single", "roster.models=[MLP]")


def rings(task, seed):
    """No line tells these apart. Some values are missing, and a few are far out."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(1500, 3)), columns=list("abc"))
    product = table["a"] * table["b"]
    table.loc[::7, "c"], table.loc[::100, "c"] = np.nan, 1e9
    cuts = {"binary": [0], "multiclass": [-0.2, 0.2]}.get(task)
    return table.assign(y=np.digitize(product, cuts) if cuts else 1e6 + 1e3 * product)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_saved_network_has_learnt_an_interaction(task, tmp_path):
    fit_pipeline(rings(task, 0), "y", CONFIG, tmp_path, test=rings(task, 1))
    test = load(tmp_path).test
    assert test["value"] < 0.35 * test["constant"]


def test_short_of_time_it_trains_for_fewer_epochs_and_says_so():
    problem = Problem.of(rings("binary", 0), "y", CONFIG)
    fitter = fold_fitter(problem, generate_features(problem))
    endless = FitRequest("MLP", FitKey("given", 0, 0), {}, {"seed": 0, "epochs": 10**6}, siblings=1)
    score = fitter.evaluate(endless, 1)
    assert score.status == "short" and score.value > -math.log(2)
    refit = fitter.fit(endless, 1)[0].params_trained
    assert refit["last_epoch"] <= refit["epochs"] < 10**6
