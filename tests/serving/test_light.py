"""A run predicts through the light form of its model."""

import ctypes
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import shipped_runs
import toys
from shipped_runs import RUNS

from ml4ray import InputError, load
from ml4ray.data.few_rows import MAX_ROWS
from ml4ray.inference import lightgbm_library

NEW = shipped_runs.table(rows=MAX_ROWS + 20, seed=3).drop(columns="y").rename(lambda n: 2 * n)
ONE_ROW = """
import sys, ml4ray
run = ml4ray.load(sys.argv[1])
run.predict(dict.fromkeys(run.schema.names))
print(sorted({"autogluon", "sklearn", "lightgbm", "ray"} & sys.modules.keys()))
"""


@pytest.mark.parametrize("name", RUNS)
def test_a_table_and_a_few_rows_get_the_predictors_predictions(name):
    run = shipped_runs.run(name)
    few, rows = NEW.iloc[5:9], NEW.iloc[5:9].to_dict("records")
    assert run.light
    for method in ("predict", "predict_proba")[: 1 + bool(run.classes)]:
        whole, expected = getattr(run, method)(NEW), getattr(run.predictor, method)(NEW)
        same = pd.testing.assert_frame_equal if whole.ndim == 2 else pd.testing.assert_series_equal
        same(whole, expected[whole.columns] if whole.ndim == 2 else expected, check_dtype=False)
        same(getattr(run, method)(few), whole.iloc[5:9])
        same(getattr(run, method)(rows), whole.iloc[5:9].reset_index(drop=True))


def test_a_bad_value_in_one_row_is_refused_by_name():
    row = NEW.iloc[0].to_dict()
    with pytest.raises(InputError, match="Column 'a' holds numbers, but row 1 has 'lots'"):
        shipped_runs.run("counts").predict(row | {"a": "lots"})


def test_predicting_imports_neither_autogluon_nor_scikit_learn():
    assert toys.python("-c", ONE_ROW, shipped_runs.run("counts").path).strip() == "[]"


@pytest.mark.parametrize("name", ["binary", "quantile"])
def test_threads_share_a_run_from_its_first_call(name):
    """The binary run's blend has a forest, which predicts through AutoGluon."""
    fitted = shipped_runs.run(name)
    assert bool(fitted.light.heavy) == (name == "binary")
    run, method = load(fitted.path), "predict_proba" if fitted.classes else "predict"
    tables = [NEW.iloc[at : at + size] for at in range(4) for size in (1, 7, 200)]
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(getattr(run, method), tables))
    whole = getattr(fitted, method)(NEW)
    for each in found:
        np.testing.assert_allclose(each, whole.loc[each.index], atol=1e-6)


def test_our_lightgbm_has_a_thread_count_of_its_own():
    """With one count for both, a call of the package's in another thread can crash the process."""
    ours, theirs = lightgbm_library._library(), lightgbm.basic._LIB
    found = ctypes.c_int()
    ours.LGBM_SetMaxThreads(1)
    theirs.LGBM_GetMaxThreads(ctypes.byref(found))
    ours.LGBM_SetMaxThreads(-1)
    assert found.value == -1


def test_a_run_that_has_predicted_can_be_pickled():
    run = load(shipped_runs.run("counts").path)
    expected = run.predict(NEW.head(2))
    assert pickle.loads(pickle.dumps(run)).predict(NEW.head(2)).equals(expected)


def test_a_light_form_that_fails_the_probe_gives_way_to_the_predictor(tmp_path):
    run = shipped_runs.run("glm")
    shutil.copytree(run.path, tmp_path, dirs_exist_ok=True)
    (tmp_path / "inference.pkl").write_bytes(pickle.dumps(replace(run.light, temperature=2)))
    with pytest.warns(UserWarning, match="through AutoGluon.*does not give the predictions"):
        found = load(tmp_path).predict_proba(NEW)
    pd.testing.assert_frame_equal(found, run.predict_proba(NEW), atol=1e-6)
