"""Target means and crosses: what they find, and whose labels a training row never sees."""

import numpy as np
import pandas as pd
import pytest
import toys

from ml4ray.automl.preparing import fold_fitter, generate_features
from ml4ray.automl.problem import Problem
from ml4ray.fits.records import FitKey, FitRequest
from ml4ray.models.label_columns import fit_label_columns, splitting_by
from ml4ray.splits.policy import SplitPolicy

ROWS = 3000
SHOPS = np.random.default_rng(0).integers(0, 100, ROWS)
X = pd.DataFrame({"shop": pd.Categorical(SHOPS)})
EFFECTS = np.random.default_rng(1).normal(size=100)


def means(y, policy=None, weights=None):
    """Return the column that the training rows get, and the one that new rows would."""
    with splitting_by(policy or SplitPolicy(0)):
        columns, own = fit_label_columns(X, pd.Series(y), weights, None, target_means=True)
    return own["__mean_0"].to_numpy(), columns(X)["__mean_0"].to_numpy()


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1]


def test_a_levels_effect_is_found_and_a_rows_own_noise_is_not():
    noise = np.random.default_rng(2).normal(size=ROWS)
    own, new = means(EFFECTS[SHOPS] + noise)
    assert correlation(own, EFFECTS[SHOPS]) > 0.95
    error, new_error = own - EFFECTS[SHOPS], new - EFFECTS[SHOPS]
    assert correlation(error, noise) < 0.04 < 0.12 < correlation(new_error, noise)


def test_a_row_learns_nothing_from_its_own_group():
    assert np.abs(means(EFFECTS[SHOPS], SplitPolicy(0, groups=SHOPS))[0]).max() == 0


def test_a_row_learns_nothing_from_later_times():
    late = np.arange(ROWS) >= ROWS / 2
    y = np.where(late, EFFECTS[SHOPS], 0)
    own = means(y, SplitPolicy(0, times=np.arange(ROWS)))[0]
    assert abs(correlation(own[~late], EFFECTS[SHOPS][~late])) < 0.15
    assert correlation(own[-300:], y[-300:]) > 0.8


def test_rows_of_no_weight_do_not_count():
    counted = np.arange(ROWS) % 3 == 0
    y = np.where(counted, EFFECTS[SHOPS], -EFFECTS[SHOPS])
    assert correlation(means(y, weights=counted * 1.0)[1], EFFECTS[SHOPS]) > 0.95


def test_an_unseen_level_gets_the_overall_mean():
    columns, _ = fit_label_columns(X, pd.Series(EFFECTS[SHOPS]), None, None, target_means=True)
    unseen = pd.DataFrame({"shop": pd.Categorical([None], X["shop"].cat.categories)})
    assert columns(unseen).to_numpy().tolist() == [[0]]


@pytest.mark.parametrize("classes", [None, 3])
def test_the_cross_behind_the_label_is_chosen_first(classes):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 6, (ROWS, 5)), columns=list("abcde")).astype("category")
    y = (table["b"].cat.codes + table["d"].cat.codes) % 3
    columns, own = fit_label_columns(table, y, None, classes, target_means=False, crosses=1)
    assert set(columns.terms[0].names) == {"b", "d"} and own.shape[1] == 5 + (classes or 1)


def test_a_fit_scores_the_same_whatever_its_worker_ran_before():
    table = X.assign(y=np.random.default_rng(3).normal(size=ROWS) + EFFECTS[SHOPS] > 1.5)
    problem = Problem.of(table, "y", toys.config())

    def last_score(*balancing):
        fitter = fold_fitter(problem, generate_features(problem))
        for balanced in balancing:
            params = {"seed": 0, "target_means": True, "ag.balance_classes": balanced}
            score = fitter.evaluate(FitRequest("GBM:gbdt", FitKey("trial", 0, 0), {}, params), 60)
        return score.value

    assert last_score(False, True) == last_score(True) != last_score(False)
