"""Drift, on typed rows."""

import json

import numpy as np
import pandas as pd
import pytest

from ml4ray.data.dataset import Rows
from ml4ray.data.target import Target
from ml4ray.review import drift
from ml4ray.review.training_summary import TrainingSummary

TARGET = Target("y", "binary", ("no", "yes"))


def rows_of(count, seed, share=0.3):
    rng = np.random.default_rng(seed)
    columns = {
        "size": rng.normal(size=count),
        "mostly_one": (rng.random(count) < 0.97) * 1.0,
        "spend": np.where(rng.random(count) < 0.6, 0, rng.exponential(size=count)),
        "city": pd.Categorical(rng.choice(["Ely", "Rye", "Ayr"], count, p=[0.6, 0.39, 0.01])),
        "code": pd.Categorical(rng.zipf(1.3, count).astype(str)),
        "born": pd.Timestamp("1980") + pd.to_timedelta(rng.integers(0, 9000, count), "D"),
        "note": np.array(["word " * n for n in rng.integers(1, 30, count)], dtype=object),
        "empty": np.full(count, np.nan),
    }
    return Rows(pd.DataFrame(columns), (rng.random(count) < share).astype(int), None)


def stored(rows):
    summary = TrainingSummary.of(rows, TARGET, np.array(0.3), list(rows.X))
    return json.loads(json.dumps(summary.histograms, allow_nan=False))


@pytest.mark.parametrize(("trained", "new"), [(60, 2000), (2000, 1), (2000, 30), (500, 500)])
def test_rows_like_the_training_rows_raise_hardly_any_alarm(trained, new):
    draws = ((rows_of(trained, seed), rows_of(new, 100 + seed)) for seed in range(15))
    assert sum(bool(drift.drifted(stored(old), now, TARGET)) for old, now in draws) <= 1


@pytest.mark.parametrize(
    ("column", "change", "described"),
    [
        ("size", lambda x: x + 0.6, "at least "),
        ("size", lambda x: x.mask(x.index % 4 == 0), "missing"),
        ("mostly_one", lambda x: x.mask(x.index % 5 == 0, 0), "below 1"),
        ("spend", lambda x: x.mask(x.index % 2 == 0, 0), "up to 0"),
        ("city", lambda x: x.cat.rename_categories({"Rye": "RYE"}), "a new or rare level"),
        ("city", lambda x: x.mask(x.index % 3 == 0, "Ayr"), "'Ayr'"),
        ("born", lambda x: x - np.timedelta64(3000, "D"), "below 19"),
        ("note", lambda x: x + x, "at least "),
        ("empty", lambda x: x.fillna(1), "present"),
    ],
)
def test_the_one_changed_column_is_named_with_what_changed(column, change, described):
    new = rows_of(1000, seed=1)
    new.X[column] = change(new.X[column])
    (found,) = drift.drifted(stored(rows_of(3000, seed=0)), new, TARGET)
    assert found["column"] == column and found["rows"].startswith(described)
    assert found["share"] > found["training_share"] + 0.1


def test_numbers_that_were_stored_in_32_bits_have_not_drifted():
    old, new = rows_of(1000, seed=0), rows_of(1000, seed=0)
    new.X["size"] = np.arange(1000) % 4 / 10
    old.X["size"] = new.X["size"].astype("float32").astype(float)
    assert not drift.drifted(stored(old), new, TARGET)


def test_the_label_is_watched_and_a_samples_weights_restore_its_shares():
    sample, new = rows_of(3000, seed=0, share=0.5), rows_of(3000, seed=1, share=0.1)
    assert [each["column"] for each in drift.drifted(stored(sample), new, TARGET)] == ["y"]
    weighted = Rows(sample.X, sample.y, np.where(sample.y, 1 / 9, 1))
    assert not drift.drifted(stored(weighted), new, TARGET)


def test_a_wide_tables_summary_is_bounded_and_holds_no_rare_level():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 700))).rename(columns=str)
    X.insert(0, "name", pd.Categorical(["Ann"] * 49 + ["Only Once"]))
    summary = TrainingSummary.of(Rows(X, np.arange(50) % 2, None), TARGET, np.array(0.5), list(X))
    text = json.dumps(summary.histograms)
    assert summary.left_out == 201 and len(text) < 200_000 and "Only Once" not in text
