"""A model never mispredicts, and a search is never mixed, because of a library's version."""

import json
import re
import shutil
import tempfile
import tomllib
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toys
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement
from sklearn.linear_model import LogisticRegression

from ml4ray import InputError, SearchCV, fit_pipeline, load
from ml4ray.host import versions
from ml4ray.pipeline import refit
from ml4ray.runs import probe

ROOT = Path(__file__).parents[2]
RECIPE = {
    "modeling": {
        "type": "hyperparameter_tuner",
        "base_model": {"type": "logistic_regression"},
        "strategy": "grid",
        "search_space": {"C": [1.0]},
        "cv_folds": 2,
    }
}


@cache
def boosted():
    table = toys.table("regression").assign(y=lambda t: 550 + t["y"])
    return fit_pipeline(table, "y", toys.config("untuned_single", "roster.models=[XGB]"))


def saved_with(run, path, **packages):
    """Copy a run, as if these versions had saved it."""
    shutil.copytree(run.path, path, dirs_exist_ok=True)
    record = json.loads((path / "run.json").read_text())
    record["versions"] = versions.by_library(record["versions"]) | packages
    (path / "run.json").write_text(json.dumps(record))
    return path


@settings(max_examples=12)
@given(st.sampled_from([0, 0.01, -549.5]), st.sampled_from([1, 1.01, 0]), st.booleans())
def test_a_loaded_model_predicts_as_it_did_or_is_refused(shift, factor, recorded):
    """The library is made to lose its intercept, or its trees' weights, as other versions do."""
    run, new = boosted(), toys.table("regression", 50, seed=1)
    expected, plain = run.predict(new), xgboost.Booster.inplace_predict
    with tempfile.TemporaryDirectory() as path, pytest.MonkeyPatch.context() as patch:
        saved_with(run, Path(path), **{"xgboost": "3.1.3"} if recorded else {})
        patch.setattr(
            xgboost.Booster, "inplace_predict", lambda *a, **k: plain(*a, **k) * factor + shift
        )
        if (shift, factor) == (0, 1):
            pd.testing.assert_series_equal(load(path).predict(new), expected)
        else:
            cause = r"saved with xgboost 3\.1\.3 \(here 3\.5" if recorded else "have been changed"
            with pytest.raises(InputError, match=cause):
                load(path) if recorded else load(path).predict(new)


def test_a_run_of_a_newer_xgboost_is_refused_and_can_be_refitted(tmp_path):
    saved_with(boosted(), tmp_path, xgboost="3.6.1", numpy="2.0.0")
    with pytest.raises(InputError, match=r"xgboost 3\.6\.1 \(here 3\.5.*numpy 2\.0\.0"):
        load(tmp_path)
    again = refit(load(tmp_path, lazy=True), toys.table("regression"))
    assert again.winners == boosted().winners


def test_a_run_without_a_probe_is_refused_only_if_it_uses_the_newer_xgboost(tmp_path):
    def reopened(run, version):
        path = saved_with(run, tmp_path / run.record["id"] / version, xgboost=version)
        (path / "probe.parquet").unlink()
        record = json.loads((path / "run.json").read_text())
        record["files"].remove("probe.parquet")
        (path / "run.json").write_text(json.dumps(record))
        return load(path)

    for version in ("3.6.1", "3.10.0", "2.1.4"):
        with pytest.raises(InputError, match=f"may misread.*xgboost {version}"):
            reopened(boosted(), version)
    table, lightgbm = toys.table(), fit_pipeline(toys.table(), "y", toys.config())
    for run, version in ((boosted(), "3.0.5"), (boosted(), "3.5.9"), (lightgbm, "3.6.1")):
        assert reopened(run, version).predict(table).equals(run.predict(table))


def test_a_recipe_is_checked_too(cluster, tmp_path, monkeypatch):
    run = fit_pipeline(toys.table()[["a", "b", "y"]], "y", RECIPE)
    saved_with(run, tmp_path, **{"scikit-learn": "1.8.0"})
    assert load(tmp_path).predict(toys.table()).equals(run.predict(toys.table()))
    monkeypatch.setattr(LogisticRegression, "decision_function", lambda _, X: np.zeros(len(X)))
    with pytest.raises(InputError, match=r"does not give the predictions.*scikit-learn 1\.8\.0"):
        load(tmp_path)
    monkeypatch.delattr("sklearn.linear_model._logistic.LogisticRegression")
    with pytest.raises(InputError, match=r"cannot be loaded here.*scikit-learn 1\.8\.0"):
        load(tmp_path)


def test_the_probe_reaches_many_leaves():
    stored = pd.read_parquet(f"{boosted().path}/probe.parquet")
    outputs = np.concatenate(stored.pop("y"))
    assert len(set(outputs)) > 55 and np.ptp(outputs) > 4
    np.testing.assert_array_equal(boosted().predict(stored), outputs)


def test_synthetic_rows_lie_among_the_real_ones_and_copy_none():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "pay": np.where(rng.random(300) < 0.3, np.nan, rng.normal(size=300)),
            "born": pd.Timestamp("1990") + pd.to_timedelta(rng.integers(1e9, size=300), "s"),
            "town": pd.Categorical([*["Ely", "Rye", None] * 99, "Ash", "Wye", "Usk"]),
            "note": [f"call back patient{number}" for number in range(300)],
        }
    )
    rows = probe.synthetic_rows(X)
    for name in ("pay", "born"):
        drawn = rows[name].dropna()
        assert drawn.between(X[name].min(), X[name].max()).all() and not drawn.isin(X[name]).any()
    assert 8 < rows["pay"].isna().sum() < 32 and set(rows["town"].cat.categories) == {"Ely", "Rye"}
    assert set(" ".join(rows["note"]).split()) == {"call", "back"}


def test_a_searchcv_is_not_continued_under_another_scikit_learn(cluster, tmp_path, monkeypatch):
    table = toys.table()
    search = SearchCV(LogisticRegression(), {"C": [1.0]}, strategy="grid", cv=2, run_dir=tmp_path)
    search.fit(table[["a", "b"]], table["y"])
    monkeypatch.setitem(versions.package_versions(), "scikit-learn", "1.99.0")
    with pytest.raises(InputError, match=r"scikit-learn was 1\.\d+ and is now 1\.99"):
        search.fit(table[["a", "b"]], table["y"])


def test_every_range_is_closed_and_both_locks_give_one_xgboost():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    required = [Requirement(line) for line in project["dependencies"]]
    assert [r.name for r in required if "<" not in str(r.specifier)] == []
    (allowed,) = {r.specifier for r in required if r.name.startswith("xgboost")}
    assert list(allowed.filter(["3.0.5", "3.2.0", "3.4.1", "3.5.1", "3.6.0"])) == ["3.5.1"]
    for lock in ("requirements.lock", "requirements-dev.lock"):
        pins = re.findall(r"^([\w-]+)==(\S+)", (ROOT / lock).read_text(), re.MULTILINE)
        assert {version for name, version in pins if name.startswith("xgboost")} == {"3.5.1"}
        ranges = {r.name.replace(".", "-"): r.specifier for r in required}
        assert all(version in ranges[name] for name, version in pins if name in ranges)
