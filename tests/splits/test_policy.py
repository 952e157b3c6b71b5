import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ml4ray.splits.policy import SplitPolicy

cases = given(seed=st.integers(0, 99), rows=st.integers(60, 400), count=st.integers(1, 8))


def all_splits(policy, rows, count):
    tuning, holdout = policy.carve(np.arange(rows), 0.2)
    folds = policy.folds(tuning, count)
    assert folds and all(set(fold.train) | set(fold.val) <= set(tuning) for fold in folds)
    return [(tuning, holdout), *folds]


@cases
def test_no_group_is_on_both_sides(seed, rows, count):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 25, rows)
    for train, val in all_splits(SplitPolicy(seed, rng.integers(0, 3, rows), groups), rows, count):
        assert len(val) and not set(groups[train]) & set(groups[val])


@cases
def test_validation_is_always_later_even_with_tied_and_unsorted_times(seed, rows, count):
    times = np.random.default_rng(seed).integers(0, 15, rows)
    for train, val in all_splits(SplitPolicy(seed, times=times), rows, count):
        assert times[train].max() < times[val].min()


@cases
def test_every_class_keeps_its_share(seed, rows, count):
    classes = np.random.default_rng(seed).choice(4, rows, p=[0.6, 0.3, 0.08, 0.02])
    for train, val in all_splits(SplitPolicy(seed, classes), rows, count):
        both = np.bincount(classes[np.concatenate([train, val])], minlength=4)
        expected = both * len(val) / both.sum()
        assert np.abs(np.bincount(classes[val], minlength=4) - expected).max() <= 1.5


def test_folds_cover_each_row_once_and_follow_the_seed():
    folds = SplitPolicy(0).folds(np.arange(103), 5)
    assert sorted(np.concatenate([fold.val for fold in folds])) == list(range(103))
    assert set(folds[0].val) != set(SplitPolicy(1).folds(np.arange(103), 5)[0].val)


def test_there_are_no_more_folds_than_positives():
    classes = np.array([1] * 3 + [0] * 97)
    assert len(SplitPolicy(0, classes).folds(np.arange(100), 5)) == 3
