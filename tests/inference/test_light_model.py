"""The light form of a model gives what AutoGluon's predictor does."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import shipped_runs
from hypothesis import given, settings
from hypothesis import strategies as st
from shipped_runs import RUNS, SHOPS, WORDS

from ml4ray.inference import boosters
from ml4ray.inference import model as models
from ml4ray.inference.converting import light_model
from ml4ray.internals.autogluon import PredictorInternals

NUMBERS = st.none() | st.floats(-4, 4) | st.floats() | st.sampled_from([0, 1, 1e300])
TEXTS = st.lists(st.sampled_from(WORDS) | st.text(max_size=4), max_size=9).map(" ".join)
ODD_ROWS = st.fixed_dictionaries(
    {
        **dict.fromkeys(["a", "b", "c", "d", "sum paid"], NUMBERS),
        "colour": st.sampled_from(["red", " teal", "RED", "mauve", "n/a", None]),
        "code": st.sampled_from([7, 7.0, "007", -3, "x", None]),
        "shop": st.sampled_from([*SHOPS, "new", None]),
        "member": st.sampled_from([True, False, "yes", None]),
        "day": st.none() | st.datetimes(pd.Timestamp("1900"), pd.Timestamp("2200")),
        "opens": st.sampled_from(["8:15", "11:30 PM", None]),
        "note": st.none() | TEXTS | st.just("no " * 300),
    }
)


@cache
def light_forms(name):
    run = shipped_runs.run(name)
    run.predictor.persist("all", max_memory=None)
    return {n: light_model(run.predictor, run.classes, n) for n in run.predictor.model_names()}


def assert_all_agree(name, table):
    run, forms = shipped_runs.run(name), light_forms(name)
    X, predictor = run.schema.apply(table), run.predictor
    expected = (predictor.predict_proba_multi if run.classes else predictor.predict_multi)(X)
    for model, form in forms.items():
        if form:
            heavy = PredictorInternals(predictor).outputs(X, form.heavy) if form.heavy else None
            wanted = expected[model][run.classes] if run.classes else expected[model]
            found = form.output(X, len(X), heavy)
            np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6, err_msg=model)


@pytest.mark.parametrize("name", RUNS)
def test_only_the_forest_and_autogluons_arithmetic_have_no_light_form(name):
    run = shipped_runs.run(name)
    heavy = [model.split("_")[0] for model, form in light_forms(name).items() if not form]
    assert heavy == ["LightGBMArith", "RandomForest"] * ("RF" in (run.config.roster.models or ()))
    assert not [warning for warning in run.warnings if "left out" in warning]


@pytest.mark.parametrize("name", RUNS)
@settings(max_examples=3)
@given(st.lists(ODD_ROWS, min_size=12, max_size=12))
def test_every_model_gives_the_predictors_output(name, rows):
    usual = shipped_runs.table(rows=60, seed=1).drop(columns="y").to_dict("records")
    assert_all_agree(name, pd.DataFrame(rows + usual, dtype=object))


def test_chunks_on_threads_give_the_same_output(monkeypatch):
    """These are rows enough for XGBoost to get a sparse matrix, and CatBoost a frame."""
    monkeypatch.setattr(boosters, "FRAME_ROWS", 500)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert models.thread_count() == 2
    assert_all_agree("binary", shipped_runs.table(rows=1801, seed=2))
