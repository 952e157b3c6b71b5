"""Intervals, paired comparisons, segments, cuts and importance, on made-up outputs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import precision_score, recall_score

from ml4ray import Ml4Config
from ml4ray.data.dataset import Rows
from ml4ray.data.target import Target
from ml4ray.review.cuts import Cuts
from ml4ray.review.importance import Allowance, permutation_importance
from ml4ray.review.measures import Measure, resampled_together
from ml4ray.review.segments import segments_of
from ml4ray.review.worst_segments import worst_segments
from ml4ray.scoring.costs import mean_cost
from ml4ray.scoring.metrics import resolve_metric
from ml4ray.scoring.scored import Scored

AMPLE = Allowance(usual=10, most=np.inf, per_row=1e-6)


def scored_of(y, output, X=None, metric="rmse", groups=None):
    target = Target("y", "regression") if y.dtype.kind == "f" else Target("y", "binary", (0, 1))
    resolved = resolve_metric(Ml4Config(eval_metric=metric), target.task, y, weighted=False)
    X = pd.DataFrame(index=range(len(y))) if X is None else X
    return Scored(Rows(X, y, None), output, target, resolved, groups=groups)


def verdict(y, ours, theirs, groups=None):
    first, second = (Measure.of_metric(scored_of(y, x, groups=groups)) for x in (ours, theirs))
    return first.against(second)["verdict"]


def test_pairing_finds_a_gap_that_two_intervals_would_hide():
    y = np.random.default_rng(0).normal(size=2000)
    worse, better = (Measure.of_metric(scored_of(y, share * y)).summary() for share in (0, 0.01))
    assert worse["interval"][0] < better["value"] < worse["value"]
    assert (verdict(y, 0.01 * y, 0 * y), verdict(y, 0 * y, 0.01 * y)) == ("better", "worse")


def test_the_interval_of_a_few_rows_has_no_loss_below_zero():
    y = np.append(np.zeros(11), 5.0)
    assert Measure.of_metric(scored_of(y, 0 * y)).summary()["interval"][0] == 0


def test_equal_models_seldom_differ_once_groups_are_drawn_whole():
    groups, by_rows, by_groups = np.arange(600) // 30, [], []
    for seed in range(30):
        ours, theirs = np.random.default_rng(seed).normal(size=(2, 20))[:, groups]
        by_rows.append(verdict(np.zeros(600), ours, theirs) != "within noise")
        by_groups.append(verdict(np.zeros(600), ours, theirs, groups) != "within noise")
    assert sum(by_groups) <= 4 and sum(by_rows) >= 15


def test_a_few_large_groups_are_all_drawn():
    groups = np.arange(6000) % 12
    y = np.random.default_rng(0).normal(size=12)[groups]
    measure = Measure.of_metric(scored_of(y, 0 * y, groups=groups))
    assert measure.summary(most=600) == measure.summary()
    whole, thinned = (np.ptp(measure.summary(most)["interval"]) for most in (600, 100))
    assert thinned == pytest.approx(whole, rel=0.25)


@pytest.mark.parametrize(("positives", "judged"), [(1, False), (5, True)])
def test_a_ranking_is_not_judged_on_a_few_positives(positives, judged):
    y, outputs = (np.arange(100) < positives).astype(int), np.random.default_rng(0).random((2, 100))
    ours, theirs = (Measure.of_metric(scored_of(y, x, metric="roc_auc")) for x in outputs)
    assert (ours.against(theirs)["verdict"] is not None) == judged


def test_rows_of_one_time_are_drawn_together_and_those_of_no_group_alone():
    times = pd.Series(np.arange(1000.0) // 7)
    blocks = pd.Series(resampled_together(None, times))
    assert blocks.nunique() == 40 and (blocks.groupby(times).nunique() == 1).all()
    groups = pd.Series([*"abcdefghij", "a", None, None])
    assert len(set(resampled_together(groups, None))) == 12


@pytest.mark.parametrize(
    ("values", "period", "sizes"),
    [
        ([3, 1, 1, np.nan], None, {"1": 2, "3": 1, "(missing)": 1}),
        ([0.0] * 80 + list(range(1, 21)), None, {"0": 80, "1 to 20": 20}),
        (pd.Categorical([*"abb", None]), None, {"b": 2, "a": 1, "(missing)": 1}),
        (pd.to_datetime(["2026-01-31", "2026-12-01"]), None, {"2026-01": 1, "2026-12": 1}),
        (pd.to_datetime(["2026-01-31", "2026-12-01"]), "year", {"2026": 2}),
        (pd.to_datetime(["1700-01-01", "2200-01-01"]), None, {"1700": 1, "2200": 1}),
        (pd.to_datetime([None, None]), None, {"(missing)": 2}),
    ],
)
def test_segments(values, period, sizes):
    members = segments_of(pd.Series(values), period=period).members()
    assert [(name, len(at)) for name, at in members] == list(sizes.items())


def test_a_weak_segment_is_found_and_none_is_made_up():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 20))).rename(columns=str)
    X["city"] = pd.Categorical(rng.choice(["Ely", "Rye", "Ayr"], 3000, p=[0.5, 0.45, 0.05]))
    X["county"], y = X["city"], rng.normal(size=3000)  # the same rows are one finding
    assert not worst_segments(scored_of(y, 0 * y, X), list(X), np.array(0))
    (worst,) = worst_segments(scored_of(y, 2.0 * (X["city"].array == "Ayr"), X), list(X), 0)
    assert (worst["column"], worst["segment"], worst["predicted"]) == ("city", "Ayr", 2)


def test_each_cut_has_the_rates_and_the_cost_of_its_flags():
    rng = np.random.default_rng(0)
    proba, weights = rng.random(300).round(1), rng.integers(0, 4, 300) * 1.0
    y, amounts = (rng.random(300) < proba).astype(int), {"loan": rng.random(300)}
    cuts = Cuts.of(Rows(pd.DataFrame(index=range(300)), y, weights, amounts), proba)
    costs = [[0, 0.1], ["loan", 0.01]]
    assert len(cuts.cuts) == 11 and cuts.lift[-1] == pytest.approx(1)
    for cut, *found in zip(cuts.cuts, cuts.precision, cuts.recall, cuts.cost(costs), strict=True):
        flags = (proba >= cut).astype(int)
        rates = [rate(y, flags, sample_weight=weights) for rate in (precision_score, recall_score)]
        assert found == pytest.approx([*rates, mean_cost(costs, y, flags, amounts, weights)])


def linear(X):
    return (2 * X["c7"] + X["c90"]).to_numpy()


def wide(seed, rows=400):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 100))).add_prefix("c")
    return scored_of(linear(X) + rng.normal(size=rows), linear(X), X)


def test_the_error_bars_cover_the_true_importance():
    # Shuffling c7 adds twice its variance of 4 to the squared error of 1.
    found = [permutation_importance(linear, wide(n), ["c7", "c0"], AMPLE) for n in range(40)]
    assert sum(abs(each.losses["c7"] - 2) <= each.margins["c7"] for each in found) >= 35
    assert all(each.margins["c7"] < 0.6 and each.losses["c0"] == 0 for each in found)


@pytest.mark.parametrize(("per_row", "columns"), [(1e-5, 10), (1e-2, 2)])
def test_with_no_time_left_the_likeliest_columns_are_still_measured(per_row, columns):
    scored, predicted = wide(0), []

    def predict(X):
        predicted.append(len(X))
        return linear(X)

    found = permutation_importance(predict, scored, list(scored.rows.X), Allowance(1, -5, per_row))
    assert list(found.losses)[:2] == ["c7", "c90"] and predicted == [100 * (columns + 1)]


def test_a_rare_class_is_in_even_a_small_sample():
    scored = wide(0, rows=5000)
    rare = (scored.rows.y > np.quantile(scored.rows.y, 0.998)).astype(int)
    scored = scored_of(rare, expit(scored.output), scored.rows.X, "roc_auc")
    hurried = replace(AMPLE, usual=1e-4)
    found = permutation_importance(lambda X: expit(linear(X)), scored, ["c0", "c7"], hurried)
    assert found.rows < 120 and found.losses["c7"] > 0.1
