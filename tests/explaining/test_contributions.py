"""`run.explain` and `predict --explain`."""

import numpy as np
import pandas as pd
import pytest
import toys

from ml4ray import InputError, fit_pipeline
from ml4ray.serving.run import RecipeRun

INPUTS = ["a", "b", "c", "d", "colour"]
BLEND = "roster.models=[GBM, LR]", "engine.num_bag_folds=2"


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    table, path = toys.table().rename(columns={"c": "base"}), tmp_path_factory.mktemp("run")
    costs = "decision.costs={false_positive: 1, false_negative: amount}", "data.exclude=[amount]"
    config = toys.config("untuned_ensemble", *BLEND, *costs)
    return fit_pipeline(table.assign(amount=np.arange(400) % 9), "y", config, path)


def new_rows(task="binary"):
    return toys.table(task, 30, seed=1).set_axis(range(100, 130))


def test_a_row_adds_up_to_the_positive_class_whatever_rows_come_with_it(binary):
    rows = new_rows().rename(columns={"c": "base"})
    rows.loc[100, ["a", "colour"]] = np.nan, "never seen"
    found = binary.explain(rows)
    assert list(found.columns) == ["a", "b", "base", "d", "colour", "base_"]
    assert found.index.equals(rows.index) and found["base_"].nunique() == 1
    np.testing.assert_allclose(found.sum(axis=1), binary.predict_proba(rows)["fraud"], atol=1e-6)
    assert found["a"].corr(rows["a"]) > 0.8
    np.testing.assert_allclose(binary.explain(rows.iloc[7].to_dict()), found[7:8], atol=1e-6)
    assert binary.explain(rows[:0]).dtypes.equals(found.dtypes)


@pytest.mark.parametrize("problem", ["multiclass", "quantile"])
def test_each_class_or_quantile_has_its_own_columns(problem):
    table, rows = toys.table(problem.replace("quantile", "regression")), new_rows()
    if problem == "multiclass":  # as numbers and as text, these sort differently
        table["y"] = table["y"].map({"low": 10, "mid": 9, "top": -1})
    run = fit_pipeline(table, "y", toys.config("untuned_single", f"problem_type={problem}"))
    found = run.explain(rows)
    outputs = run.predict_proba(rows) if run.classes else run.predict(rows)
    assert found.shape[1] == 6 * outputs.shape[1]
    for output, values in outputs.items():
        own = found[[f"{output}: {name}" for name in [*INPUTS, "base"]]]
        np.testing.assert_allclose(own.sum(axis=1), values, atol=1e-5)


def test_the_command_keeps_a_feature_beside_its_contribution(cli, binary, csv, tmp_path):
    rows, out = new_rows().rename(columns={"c": "base"}), tmp_path / "why.csv"
    command = "predict", binary.path, csv(rows), "--out", out, "--explain"
    assert "Wrote 30 explanations" in cli(*command, "--keep", "a")
    found = pd.read_csv(out)
    assert list(found.columns[:3]) == ["a", "a (contribution)", "b"]
    np.testing.assert_allclose(found, np.column_stack([rows["a"], binary.explain(rows)]))
    assert "neither --proba nor --interval" in cli(*command, "--proba", status=2)


def recipe(task, model, space):
    steps = [{"name": name, "transformer": name} for name in ("SimpleImputer", "OneHotEncoder")]
    modeling = {"type": "hyperparameter_tuner", "base_model": {"type": model}, "strategy": "grid"}
    modeling |= {"search_space": space, "metric": "r2" if task == "regression" else "accuracy"}
    config = {"preprocessing": steps, "modeling": modeling}
    run = fit_pipeline(toys.table(task), "y", config)
    assert isinstance(run, RecipeRun)
    return run


def test_a_recipes_linear_model_is_explained_by_its_slopes(cluster):
    run, rows = recipe("regression", "ridge_regression", {"alpha": [1]}), new_rows()
    found = run.explain(rows)
    np.testing.assert_allclose(found.sum(axis=1), run.predict(rows))
    slope = run.predict(rows.assign(a=1.0)).mean() - run.predict(rows.assign(a=0.0)).mean()
    np.testing.assert_allclose(np.diff(found["a"]), slope * np.diff(rows["a"]), atol=1e-9)

    run = recipe("binary", "logistic_regression", {"C": [1]})
    np.testing.assert_allclose(
        run.explain(rows).sum(axis=1), run.predict_proba(rows)[run.positive_class]
    )


def test_a_run_with_no_probe_is_refused(binary):
    old = type(binary)(binary.store)
    old.record["files"].remove("probe.parquet")
    with pytest.raises(InputError, match="too old to explain"):
        old.explain(new_rows())
