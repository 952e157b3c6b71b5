"""A user's code goes to the workers and readers that lack it, and into the run's fingerprint."""

import json
import pickle
import sys
from dataclasses import replace
from importlib import invalidate_caches

import pandas as pd
import pytest
import toys

from ml4ray import InputError, fit_pipeline, load, refit
from ml4ray.automl.fingerprint import fingerprint_of
from ml4ray.automl.problem import Problem
from ml4ray.config.specs import load_spec

SHAPES = """
from functools import cache
import numpy as np

POWERS = {"two": 2, "three": 3}

@cache
def power(name):
    return POWERS[name]

def widened(X):
    return np.hstack([X, X ** power("two")])
"""
MODELS = """
import joblib
import shapes
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from ml4ray import Family

class Widen(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.seen_ = joblib.hash(X)
        return self

    def transform(self, X):
        return shapes.widened(X) if "a" in {"a", "b", "c", "d"} else X

def wide():
    clip = FunctionTransformer(lambda X: X.clip(-4, 4))
    return Pipeline([("clip", clip), ("widen", Widen()), ("model", LogisticRegression())])

class Shrunk(Family):
    defaults = {"C": 1.0}

    def train(self, X, y):
        self.model = LogisticRegression(**self.params).fit(X, y)
        self.callback = self.output

    def output(self, X):
        return super().output(X)[:, 1]
"""
SPACES = {
    "Wide": {"estimator": "mine:wide", "parameters": {"model__C": {"range": [0.01, 1]}}},
    "Shrunk": {"model": "mine:Shrunk", "parameters": {"C": {"range": [0.01, 1]}}},
}
PREDICT = """
import importlib.util, json, sys
import pandas as pd
from autogluon.tabular import TabularPredictor
assert not importlib.util.find_spec("mine") and "ml4ray" not in sys.modules
rows = pd.read_csv("rows.csv")
plain = TabularPredictor.load("run/predictor").predict_proba_multi(rows)
from ml4ray import load
loaded = load("run").predict_proba(rows)
found = {name: list(proba["fraud"]) for name, proba in (plain | {"load": loaded}).items()}
json.dump(found, open("found.json", "w"))
"""
FIT_IN_MAIN = f"""
{MODELS}
import toys
from ml4ray import fit_pipeline
from ml4ray.config.specs import load_spec
config = toys.config("untuned_ensemble", "engine.num_bag_folds=2", "engine.time_limit=600")
config.roster.models = ["Wide", "Shrunk"]
config.hpo.spaces = {{"Wide": {{"estimator": wide}}, "Shrunk": {{"model": "__main__:Shrunk"}}}}
fit_pipeline(toys.table(), "y", config, "../run")
print(load_spec("Wide", {{"estimator": "mine:wide"}}).code.digest)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes the user's modules to the current folder, as if for a new process."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(mine=MODELS, shapes=SHAPES):
        for name, text in {"mine": mine, "shapes": shapes}.items():
            sys.modules.pop(name, None)
            file = folder / f"{name}.py"
            file.write_text(text) if text else file.unlink()
        invalidate_caches()

    write()
    yield write
    for name in ("mine", "shapes"):
        sys.modules.pop(name, None)


def config_of(preset, *settings):
    config = toys.config(preset, "roster.models=[Wide, Shrunk]", *settings)
    config.hpo.spaces = SPACES
    return config


def test_a_searched_run_needs_the_code_on_the_driver_alone(cluster, project, tmp_path):
    config = config_of("tuned_ensemble", "hpo.num_trials=3", "engine.num_bag_folds=2")
    run = fit_pipeline(toys.table(), "y", config, tmp_path / "run")
    assert {fit["status"] for fit in toys.logged_fits(run.path)} == {"ok"} and not run.warnings
    assert {fit["study"] for fit in toys.logged_fits(run.path)} == set(SPACES)
    assert run.record["versions"]["joblib"] == sys.modules["joblib"].__version__
    assert refit(run, toys.table(seed=2)).winners == run.winners

    project(None, None)
    rows = toys.table(rows=20, seed=1)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    toys.python("-c", PREDICT, cwd=tmp_path)
    found = pd.DataFrame(json.loads((tmp_path / "found.json").read_text()))
    expected = pytest.approx(list(run.predict_proba(rows)["fraud"]))
    assert list(found["load"]) == expected and list(found[run.record["best_model"]]) == expected
    with pytest.raises(InputError, match=r"If mine.py is yours, run this in its folder"):
        refit(run, toys.table())


def test_classes_of_a_script_load_without_it(project, tmp_path, cli):
    printed = toys.python("-c", FIT_IN_MAIN)
    assert printed.split()[-1] == load_spec("Wide", SPACES["Wide"]).code.digest
    project(None, None)
    toys.table(rows=20).to_csv("rows.csv", index=False)
    assert "20 predictions" in cli("predict", "../run", "rows.csv", "--out", "found.csv")
    run = load("../run")
    assert {"Wide_BAG_L1", "Shrunk_BAG_L1"} <= set(run.leaderboard["model"])
    assert run.settings["hpo"]["spaces"]["Wide"]["estimator"] == "__main__:wide"


@pytest.mark.parametrize(
    ("edit", "changed"),
    [
        ({"mine": "# A comment.\n" + MODELS + "\nparams = 1\n"}, []),
        ({"mine": MODELS.replace("-4, 4", "-5, 4")}, ["Wide"]),
        ({"mine": MODELS.replace("[:, 1]", "[:, 0]")}, ["Shrunk"]),
        ({"mine": MODELS.replace('"C": 1.0', '"C": 2.0')}, ["Shrunk"]),
        ({"shapes": SHAPES.replace('"two": 2', '"two": 4')}, ["Wide"]),
    ],
)
def test_a_change_to_the_code_ends_a_search(project, edit, changed):
    def fingerprint():
        return fingerprint_of(Problem.of(toys.table(), "y", config_of("tuned_ensemble")))

    earlier = fingerprint().to_dict()
    assert "joblib" in earlier["libraries"]
    project(**edit)
    assert fingerprint().differences(earlier) == [f"the code of {n} changed" for n in changed]


@pytest.mark.parametrize(
    ("models", "message"),
    [
        (MODELS.replace("def wide():", "def wide():\n    import shapes"), "Move that import"),
        (MODELS + "import threading\nWiden.lock = threading.Lock()", "cannot be sent to workers"),
        (MODELS + "1 / 0", "Cannot import .*ZeroDivisionError"),
    ],
)
def test_code_that_could_not_travel_is_refused(project, models, message):
    project(models)
    with pytest.raises(InputError, match=message):
        load_spec("Wide", SPACES["Wide"])


def test_saving_and_loading_leaves_the_users_classes_alone(project):
    kind = load_spec("Shrunk", SPACES["Shrunk"]).model_class()
    train = sys.modules["mine"].Shrunk.train
    assert type(pickle.loads(pickle.dumps(kind(path="", name="a")))) is kind
    assert sys.modules["mine"].Shrunk.train is train


def test_another_pythons_bytecode_is_not_run(project):
    code = replace(load_spec("Wide", SPACES["Wide"]).code, python="3.9")
    with pytest.raises(InputError, match=r"compiled for Python 3\.9"):
        code.dumps(None)
