"""An exported file takes raw columns, and predicts on onnxruntime as its run does."""

import json
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import shipped_runs
import toys

from ml4ray import InputError, RunError, decide, fit_pipeline, load
from ml4ray.data.columns import Column, Schema
from ml4ray.exports import onnx_lightgbm
from ml4ray.exports.onnx_features import feed, typed_inputs
from ml4ray.exports.onnx_file import export_onnx
from ml4ray.exports.onnx_graph import DOUBLE, STRING, Graph
from ml4ray.exports.onnx_model import onnx_model, unconvertible
from ml4ray.inference.converting import light_model

NEW = shipped_runs.table(rows=300, seed=4)
NEW.loc[:2, "note"] = ["CAFÉ été\n42 -- thanks,thanks", "no " * 300, "!"]
NEW.loc[:3, "day"] = pd.to_datetime(["1900-02-28", "1969-12-31", "2024-02-29", "2199-12-31"])


def fit(table, *settings, spec="GBM:gbdt", **params):
    config = toys.config("real_time", "hpo.provider=none", f"roster.models=['{spec}']", *settings)
    rounds = {"num_boost_round" if "GBM" in spec else "n_estimators": 15}
    return fit_pipeline(table, "y", config, members={spec: [rounds | params]})


def exported(run, folder):
    lines = export_onnx(run, str(folder / "model.onnx"))
    assert "model.onnx" in lines[0] and "differs from the run by at most" in lines[1]
    return onnxruntime.InferenceSession(folder / "model.onnx")


@pytest.mark.parametrize("name", shipped_runs.RUNS)
def test_every_lightgbm_xgboost_and_linear_model_converts(name):
    run, refused = shipped_runs.run(name), set()
    X = run.schema.apply(NEW)
    for each in run.predictor.model_names():
        if (model := light_model(run.predictor, run.classes, each)) is None or unconvertible(model):
            refused.add(each.split("_")[0])
            continue
        graph = onnx_model(model, run.schema, run.target, run.rule)
        onnx.checker.check_model(graph)
        session = onnxruntime.InferenceSession(graph.SerializeToString())
        expected = model.output(X, len(X))
        expected = expected[:, np.argsort(run.classes)] if run.classes else expected
        found = session.run(None, feed(X, run.schema))[-1]
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6, err_msg=each)
        blank = X.head(1).assign(note=np.nan, colour=np.nan)
        assert np.isfinite(session.run(None, feed(blank, run.schema))[-1]).all()
    assert refused <= {"CatBoost", "LightGBMArith", "NeuralNet", "RandomForest", "WeightedEnsemble"}


def test_a_calibrated_blend_takes_raw_values_and_follows_each_rule(tmp_path):
    table = toys.table(rows=700).assign(paid=lambda t: t["c"].abs())
    table["colour"] = table["colour"].replace({"red": "007", "pink": "dark pink"})
    settings = "roster.models=[GBM, XGB]", "engine.num_bag_folds=2", "data.missing_values=['-999']"
    config = toys.config("untuned_ensemble", *settings, "eval_metric=f1", "engine.refit_full=false")
    timid = {"learning_rate": 0.03, "max_depth": 3}
    members = {
        "GBM:gbdt": [timid | {"num_boost_round": 15}],
        "XGB:gbtree": [timid | {"n_estimators": 15}],
    }
    run = fit_pipeline(table, "y", config, tmp_path / "run", members=members)
    assert run.record["temperature"] and run.record["decision_threshold"]
    raw = toys.table(rows=200, seed=1).assign(paid=lambda t: t["c"].abs())
    raw["colour"] = np.resize(["7", "007", "7.0", " dark pink ", "N/A", "", "teal", "new"], 200)
    raw.loc[:9, "a"] = np.resize([-999, np.inf, np.nan], 10)
    for decision in (None, {"costs": {"false_positive": 1, "false_negative": "paid"}}):
        run = decide(run, decision, data=table) if decision else run
        session = exported(run, tmp_path)
        inputs = {each.name: raw[each.name].to_numpy() for each in session.get_inputs()}
        labels, proba = session.run(["prediction", "probabilities"], inputs)
        assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == [
            "fraud",
            "legit",
        ]
        np.testing.assert_allclose(proba, run.predict_proba(raw), atol=1e-6)
        assert labels.tolist() == run.predict(raw).tolist() and len(set(labels)) == 2


def test_placeholder_dates_and_respelt_levels_are_read_as_predict_reads_them():
    schema = Schema((Column("ends", "date"), Column("code", "category", signed=True)), None, ())
    ends = ["9999-12-31", "0001-01-01", "1678-01-01", "2261-12-31", "2263-01-01"]
    codes = ["0012345678901234567", "2024-01-01 00:00:00", "2024-01-01 10:00:00", "-07.0", "1.5"]
    graph = Graph()
    typed = typed_inputs(graph, schema)
    graph.output("ends", typed["ends"], DOUBLE)
    graph.output("code", typed["code"], STRING)
    session = onnxruntime.InferenceSession(graph.model({}).SerializeToString())
    raw = {"ends": np.array(ends, "datetime64[s]").astype(float), "code": np.array(codes, object)}
    expected = feed(schema.apply(pd.DataFrame({"ends": ends, "code": codes})), schema)
    for name, found in zip(raw, session.run(None, raw), strict=True):
        np.testing.assert_array_equal(found, expected[name])


def test_real_time_exports_with_every_kind_of_column_and_a_logarithmic_loss(tmp_path):
    assert toys.resolve("real_time", None, [])["roster"]["models"] == ["GBM:gbdt", "XGB:gbtree"]
    table = shipped_runs.table("regression").rename(columns={"a": "prediction"})
    run = fit(table, "eval_metric=rmsle", "roster.monotone_constraints={b: -1}", spec="XGB:gbtree")
    session, X = exported(run, tmp_path), run.schema.apply(table)
    (found,) = session.run(["prediction_"], feed(X, run.schema))
    np.testing.assert_allclose(found, run.predict(table), rtol=1e-6)


def test_what_has_no_form_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match=r"no ONNX form of .*'RandomForest_BAG_L1'.*real_time"):
        exported(shipped_runs.run("binary"), tmp_path)
    with pytest.raises(InputError, match="LightGBM_FULL, which uses linear_tree"):
        exported(fit(toys.table(), linear_tree=True), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_file_that_fails_its_check_is_not_written_and_an_older_run_exports(tmp_path, monkeypatch):
    run = load((fitted := fit(toys.table().assign(y=lambda t: t["y"] == "fraud"))).path)
    run.record["files"].remove("inference.pkl")
    with monkeypatch.context() as patch:
        patch.setitem(onnx_lightgbm.LINKS, "binary", "exp")
        with pytest.raises(RunError, match="does not predict as the run does"):
            exported(run, tmp_path)
    assert not list(tmp_path.iterdir())
    X = run.schema.apply(toys.table(seed=1))
    labels, _ = exported(run, tmp_path).run(None, feed(X, run.schema))
    assert labels.dtype == bool and labels.tolist() == fitted.predict(X).tolist()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match="needs the extra 'onnx'"):
        export_onnx(shipped_runs.run("glm"), "model.onnx")
