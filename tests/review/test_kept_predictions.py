"""`out_of_fold` and `held_out_predictions`, which are indexed as the input was."""

import io

import numpy as np
import pandas as pd
import pytest
import toys
from sklearn.metrics import log_loss, root_mean_squared_error

from ml4ray import InputError, decide, fit_pipeline
from ml4ray.review.kept_predictions import _storable

QUICK = "hpo.spaces.GBM.fixed.num_boost_round.value=15", "execution.max_cpus=1"
BAGGED = *QUICK, "engine.num_bag_folds=2"


def test_a_files_row_numbers_count_its_unlabelled_rows(csv):
    table = toys.table(rows=300)
    table.loc[::7, "y"] = None
    config = toys.config("untuned_single", *BAGGED, "split.holdout_fraction=0.2")
    run = fit_pipeline(csv(table), "y", config)
    folds, held_out = run.out_of_fold, run.held_out_predictions
    assert sorted([*folds.index, *held_out.index]) == list(table.dropna(subset="y").index)
    assert log_loss(table["y"][held_out.index], held_out) == pytest.approx(run.held_out["value"])
    assert held_out.columns.equals(run.predict_proba(table).columns)
    labels = table["y"][folds.index]
    assert log_loss(labels, run.predict_proba(table.loc[folds.index])) < log_loss(labels, folds)
    assert decide(run, {"flag_share": 0.1}).out_of_fold.equals(folds)


def test_a_frames_own_index_is_kept_and_a_lone_class_has_one_row():
    table = toys.table("multiclass", rows=200)
    table.loc[5, "y"] = "lone"
    days = pd.date_range("2026-01-01", periods=100, tz="UTC").repeat(2)[::-1]
    table.index = pd.MultiIndex.from_arrays([days, ["a", "b"] * 100], names=["day", None])
    config = toys.config("untuned_single", *BAGGED, "split.out_of_fold=true")
    run = fit_pipeline(table, "y", config)
    pd.testing.assert_index_equal(run.out_of_fold.index, table.index)
    assert run.out_of_fold.equals(run.held_out_predictions)
    assert list(run.out_of_fold) == ["lone", "low", "mid", "top"]
    assert np.allclose(run.out_of_fold.sum(axis=1), 1, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("index", "kept"),
    [
        (pd.Index([2**100, 1]), [str(2**100), "1"]),
        (pd.CategoricalIndex(["a", 1]), ["a", "1"]),
        (pd.CategoricalIndex(pd.interval_range(0, 2)), list(pd.interval_range(0, 2))),
    ],
)
def test_an_index_that_parquet_cannot_hold_does_not_lose_the_run(index, kept):
    stored = pd.DataFrame({"row": [0, 1]}, _storable(index)).to_parquet()
    assert list(pd.read_parquet(io.BytesIO(stored)).index) == kept


def test_a_validation_tables_rows_have_its_index():
    table, validation = toys.table("regression", 200), toys.table("regression", 60, seed=1)
    validation.index = [f"v{number}" for number in range(59)] + [59]
    validation.loc["v3", "y"] = np.nan
    run = fit_pipeline(table, "y", toys.config("untuned_single", *QUICK), validation=validation)
    predicted, labels = run.held_out_predictions["prediction"], validation["y"].dropna()
    assert list(predicted.index) == list(map(str, labels.index))
    assert root_mean_squared_error(labels, predicted) == pytest.approx(run.held_out["value"])
    with pytest.raises(InputError, match="has no classes"):
        decide(run, {"flag_share": 0.1})
