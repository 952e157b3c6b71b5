"""No split leaks, whatever the groups, the times and the gap, judged by the table's own values."""

import numpy as np
import pandas as pd
import pytest
import toys
from hypothesis import given, settings
from hypothesis import strategies as st

from ml4ray.config.schema import Split
from ml4ray.data.dataset import load_dataset
from ml4ray.splits.gap import matured_counts
from ml4ray.splits.plan import FoldPlan
from ml4ray.splits.policy import Fold

DAYS = 200
BOTH = "split.group_column=shop", "split.time_column=day"
cases = given(
    seed=st.integers(0, 999),
    life=st.sampled_from([None, 1, 10, 60, DAYS]),
    gap=st.sampled_from([0, 3, "5d", "1w"]),
    source=st.sampled_from(["policy", "policy", "column", "table"]),
    task=st.sampled_from(["binary", "multiclass", "regression"]),
    bag=st.sampled_from([0, 2, 5]),
)


def sales(task="regression", life=DAYS, seed=0, rows=1200):
    """Unsorted rows on days with holes between them. A shop has rows for `life` days."""
    rng = np.random.default_rng(seed)
    day = rng.choice(rng.choice(DAYS, 120, replace=False), rows)
    shop = rng.integers(0, 24, rows) if life == DAYS else day + rng.integers(0, life or 1, rows)
    return toys.table(task, rows, seed).assign(day=pd.to_datetime(day, unit="D"), shop=shop)


def plan_of(table, *settings, validation=None):
    config = toys.config("untuned_ensemble", *settings)
    return FoldPlan.of(load_dataset(table, "y", config, validation), config)


def planned(seed, life, gap, source, task, bag):
    """Return a table, in the order of its plan's rows, and that plan."""
    table, validation = sales(task, life, seed), None
    given = [*BOTH[not life :], f"split.gap={gap}", f"engine.num_bag_folds={bag}", "hpo.cv_folds=3"]
    if source != "policy":
        period = (table["day"].dt.dayofyear - 1) // 40
        table = table.assign(fold=period, shop=table["shop"] * 5 + period)
    if source == "column":
        given.append("split.fold_column=fold")
    if source == "table":
        table = table.sort_values("fold", kind="stable", ignore_index=True)
        validation = table[table["fold"] == 4]
    own = table if validation is None else table.drop(validation.index)
    return table, plan_of(own, *given, validation=validation)


def assert_apart(table, train, val, grouped, gap):
    days, shops = table["day"].to_numpy(), table["shop"].to_numpy()
    last, first = days[train].max(), days[val].min()
    if isinstance(gap, int):
        assert last < first and len(np.unique(days[(last < days) & (days < first)])) >= gap
    else:
        assert first - last > np.timedelta64(int(gap[0]), gap[1].upper())
    assert not (grouped and set(shops[train]) & set(shops[val]))


@settings(max_examples=80)
@cases
def test_validation_rows_are_later_by_the_gap_and_of_other_groups(**case):
    table, plan = planned(**case)
    holdout = [Fold(plan.tuning, plan.holdout)] if case["source"] != "table" else []
    inner = [Fold(*(plan.tuning[s] for s in f)) for f in plan.policy.inner_folds(plan.tuning, 5)]
    by_day = np.argsort(table["day"].to_numpy(), kind="stable")
    backtests = plan.policy.periods(by_day, np.array([600, 700, 1000]), 180)
    backtests = [Fold(by_day[train], by_day[val]) for train, val in backtests]
    optional = [fold for fold in (*inner, *backtests) if all(map(len, fold))]
    assert plan.search and len(optional) > 5
    for fold in (*holdout, *plan.search, *plan.bag, *optional):
        assert_apart(table, *fold, case["life"], case["gap"])

    assert np.isin(np.concatenate([*plan.search[-1], *plan.bag[-1]]), plan.tuning).all()
    validated = np.concatenate([fold.val for fold in plan.bag])
    assert len(set(validated)) == len(validated)
    assert sorted(np.concatenate([fold.val for fold in inner])) == list(plan.tuning)
    assert sorted([*plan.fitted, *plan.added_in_refit]) == list(range(len(table)))
    folds, numbers = plan.numbered()
    for number, fold in zip(numbers, plan.bag, strict=True):
        assert all(map(np.array_equal, folds[number], fold, strict=True))


@settings(max_examples=25)
@given(seed=st.integers(0, 999), count=st.integers(3, 7), always=st.booleans())
def test_the_users_folds_stay_whole_and_no_copy_trains_for_its_original(seed, count, always):
    rng, table = np.random.default_rng(seed), toys.table("regression", 300, seed)
    original = np.append(np.arange(300), rng.integers(0, 300, 60))
    fold = rng.integers(-always, count, 360)
    table = table.iloc[original].assign(fold=fold)
    plan = plan_of(table, "split.fold_column=fold", "hpo.cv_folds=2")
    assert plan.stackable is not always
    for train, val in (*plan.search, *plan.bag, (plan.tuning, plan.holdout)):
        assert not set(original[train]) & set(original[val]) and fold[val].min() >= 0
    assert list(plan.holdout) == list(np.flatnonzero(fold >= len(plan.bag)))
    for number, (_, val) in enumerate(plan.bag):
        assert list(val) == list(plan.tuning[fold[plan.tuning] == number])
    for train, val in plan.policy.inner_folds(plan.tuning, 5):
        assert not set(original[plan.tuning[train]]) & set(original[plan.tuning[val]])


def test_target_means_come_from_the_users_other_folds():
    fold = np.arange(400) % 4
    plan = plan_of(toys.table().assign(fold=fold), "split.fold_column=fold")
    rows = plan.bag[0].train
    inner = plan.policy.inner_folds(rows, 5)
    assert [[set(fold[rows[s]]) for s in sides] for sides in inner] == [[{2}, {1}], [{1}, {2}]]


def test_shops_that_span_the_period_take_turns_to_be_set_aside():
    table = sales(rows=4800)
    plan = plan_of(table, *BOTH)
    shops = [set(table["shop"][fold.val]) for fold in plan.bag]
    assert set.union(*shops) == set(table["shop"][plan.tuning]) and len(shops) == 5
    assert len(plan.tuning) > 0.55 * len(table) and len(plan.holdout) > 0.04 * len(table)
    assert min(len(fold.val) for fold in plan.bag) > 0.03 * len(plan.tuning)


def test_short_lived_groups_cost_few_rows():
    table = sales(life=5, rows=4800)
    plan, by_time = plan_of(table, *BOTH), plan_of(table, BOTH[1])
    assert list(plan.holdout) == list(by_time.holdout)
    for ours, theirs in zip(plan.bag, by_time.bag, strict=True):
        assert len(ours.train) > 0.93 * len(theirs.train)
    assert sum(len(fold.val) for fold in plan.bag) > 0.48 * len(plan.tuning)


@pytest.mark.parametrize("seed", range(4))
def test_a_class_that_few_groups_have_is_on_both_sides(seed):
    table = sales(seed=seed).assign(y=lambda t: t["shop"] < 4)
    plan = plan_of(table, *BOTH, f"execution.seed={seed}")
    assert table["y"][plan.holdout].nunique() == 2 and plan.search


@pytest.mark.parametrize(
    ("gap", "days"), [(7, 7), ("7", 7), ("7d", 7), ("168 Hours", 7), ("2w", 14), ("1mo", 31)]
)
def test_a_gap_leaves_out_just_that_many_days(gap, days):
    table = toys.table(rows=300).assign(day=pd.date_range("2023-01-01", periods=300))
    plan = plan_of(table, BOTH[1], f"split.gap='{gap}'")
    assert plan.holdout[0] - plan.tuning[-1] - 1 == days


def test_a_month_after_a_long_months_last_day_is_a_short_ones_end():
    days = pd.to_datetime(["2023-01-27", "2023-01-31", "2023-02-28", "2023-03-01", "2024-02-01"])
    counts = [list(matured_counts(days, Split(gap=gap))) for gap in ("1 month", "1y")]
    assert counts == [[0, 0, 1, 2, 4], [0, 0, 0, 0, 2]]
