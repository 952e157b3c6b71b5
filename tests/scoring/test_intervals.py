"""Conformal intervals, on simulated errors whose spread is known."""

import numpy as np
import pandas as pd
import pytest

from ml4ray import InputError
from ml4ray.data.dataset import Rows
from ml4ray.scoring.intervals import fit_intervals
from ml4ray.scoring.unseen import Unseen


def simulated(rows, seed=0, noise_columns=3):
    """Skewed errors that are four times as large in one shop."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, noise_columns))).add_prefix("x")
    X["shop"] = pd.Categorical(rng.choice(["Ely", "Hull", "York"], rows))
    predicted = 50 + X["x0"].to_numpy()
    errors = (rng.exponential(size=rows) - 1) * np.where(X["shop"] == "Hull", 4, 1)
    return X, predicted, predicted + errors


def fitted(X, predicted, y, times=None):
    unseen = Unseen(Rows(X[[]], y, None), predicted, np.full(len(y), "held out"), None)
    return fit_intervals(unseen, X, list(X), y, times=times)


@pytest.mark.parametrize("coverage", [0.8, 0.9])
@pytest.mark.parametrize("noise_columns", [3, 200])
def test_intervals_cover_new_rows_and_are_wider_where_errors_are(coverage, noise_columns):
    intervals = fitted(*simulated(2000, 0, noise_columns))
    X, predicted, y = simulated(5000, 1, noise_columns)
    X["shop"] = X["shop"].cat.reorder_categories(["York", "Ely", "Hull"])
    lower, _, upper = intervals.around(X, predicted, coverage).T
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(coverage, abs=0.03)
    hull = X["shop"] == "Hull"
    assert (upper - lower)[hull].mean() > 2.5 * (upper - lower)[~hull].mean()
    assert (upper - predicted).mean() > 1.2 * (predicted - lower).mean() > 0


def test_backtests_show_the_coverage_that_a_break_in_time_costs():
    X, predicted, y = simulated(3000)
    times = np.arange(3000) // 10
    steady = fitted(X, predicted, y, times).backtests["0.9"]
    broken = fitted(X, predicted, y + 9 * (times >= 250), times).backtests["0.9"]
    assert len(steady) == 4 and np.mean(steady) == pytest.approx(0.9, abs=0.03)
    assert broken[-1] < 0.5 < broken[-2]


def test_a_label_that_is_never_negative_has_no_negative_bound():
    X, predicted, y = simulated(500)
    intervals = fitted(X, predicted - 48, np.maximum(y - 48, 0))
    assert intervals.around(X, np.full(500, 0.1), 0.9).min() == 0


@pytest.mark.parametrize(("coverage", "message"), [(90, "between 0 and 1"), (0.99, "199 unseen")])
def test_a_coverage_that_cannot_be_given_is_refused(coverage, message):
    with pytest.raises(InputError, match=message):
        fitted(*simulated(100)).range(coverage)
