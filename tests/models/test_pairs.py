"""Column pairs: what is chosen, and that the shipped model computes what its trials did."""

import numpy as np
import pandas as pd
import pytest
import toys

from ml4ray import fit_pipeline, load
from ml4ray.automl.preparing import fold_fitter, generate_features
from ml4ray.automl.problem import Problem
from ml4ray.fits.records import FitKey, FitRequest
from ml4ray.models.pairs import Pair, choose_pairs, with_pairs

pytestmark = pytest.mark.filterwarnings("ignore")
TASK = {"objective": "regression", "num_class": 1, "seed": 0, "verbose": -1}
PARAMS = {"seed": 0, "num_boost_round": 150, "learning_rate": 0.1}


def loans(rows=1000, seed=0):
    """The label follows one ratio, among ten other numbers and a category."""
    rng = np.random.default_rng(seed)
    names = ["owed, in $", "income [year]", *(f"other{number}" for number in range(10))]
    table = pd.DataFrame(rng.lognormal(size=(rows, len(names))), columns=names)
    table["branch"] = pd.Categorical(rng.choice(list("abc"), rows))
    return table.assign(y=np.sin(2 * np.log(table[names[0]] / table[names[1]])))


def test_the_ratio_behind_the_label_is_chosen_first():
    table = loans().rename(columns={"owed, in $": "owed", "income [year]": "income"})
    pairs = choose_pairs(table.drop(columns="y"), table["y"], 3, TASK)
    assert len(pairs) == 3
    assert (set(pairs[0].columns), pairs[0].operation) == ({"owed", "income"}, "divide")


def test_flags_and_lone_columns_are_not_paired():
    X = pd.DataFrame({"size": np.arange(200.0), "flag": np.arange(200) % 2})
    assert choose_pairs(X, X["size"] * X["flag"], 16, TASK) == []


def test_the_shorter_probe_of_many_classes_still_finds_a_product():
    X = loans(8000)[["other0", "other1", "other2"]]
    y = pd.qcut(X["other0"] * X["other1"], 40, labels=False)
    pairs = choose_pairs(X, y, 1, TASK | {"objective": "multiclass", "num_class": 40})
    assert pairs == [Pair(("other0", "other1"), "multiply")]


def test_what_cannot_be_computed_is_missing():
    X = pd.DataFrame({"a": [6, 1, 0, np.nan], "b": np.int8([100, 0, 0, 2])}, index=[7, 7, 3, 1])
    added = with_pairs(X, [Pair(("a", "b"), "divide"), Pair(("b", "b"), "multiply")])
    np.testing.assert_array_equal(added.iloc[:, 2], [0.06, np.nan, np.nan, np.nan])
    np.testing.assert_array_equal(added.iloc[:, 3], [10_000, 0, 0, 4])


@pytest.mark.parametrize("setting", ["engine.refit_full=false", "engine.num_stack_levels=1"])
def test_a_reloaded_bagged_run_gains_from_pairs(setting, tmp_path):
    config, test, errors = toys.config("untuned_ensemble", setting), loans(seed=1), []
    for count in (0, 16):
        winners = {"GBM:gbdt": PARAMS | {"column_pairs": count}}
        fit_pipeline(loans(), "y", config, tmp_path / str(count), winners=winners)
        errors.append((load(tmp_path / str(count)).predict(test) - test["y"]).abs().mean())
    assert errors[1] < errors[0] / 2


@pytest.fixture(scope="module")
def prepared():
    problem = Problem.of(loans(), "y", toys.config("tuned_single"))
    return problem, fold_fitter(problem, generate_features(problem))


def trial(params):
    return FitRequest("GBM:gbdt", FitKey("trial", 0, 0), {}, PARAMS | params)


def test_trials_that_share_a_cache_score_what_their_saved_models_do(prepared, tmp_path):
    problem, fitter = prepared
    final = toys.final_fit(problem)
    changes = [{"column_pairs": 16}, {"column_pairs": 0}, {"column_pairs": 16, "max_bin": 63}]
    for number, fit in enumerate(map(trial, changes)):
        plan = toys.members((problem.specs[0], fit.params))
        predictor, _ = final.fit(plan, None, tmp_path / str(number))
        reported = fitter.evaluate(fit, 60).value
        assert predictor.leaderboard()["score_val"][0] == pytest.approx(reported, abs=1e-6)


@pytest.mark.parametrize(
    "constraint", [{"ag.monotone": {"other0": 1}}, {"monotone_constraints": [1] + [0] * 12}]
)
def test_a_constrained_model_takes_no_pairs(prepared, constraint):
    model, _ = prepared[1].fit(trial({"column_pairs": 16} | constraint))
    assert model.model.num_feature() == 13
