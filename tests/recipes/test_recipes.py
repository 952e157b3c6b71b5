import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
import toys
import yaml

from ml4ray import InputError, evaluate, fit_pipeline, load
from ml4ray.recipes import parts
from ml4ray.recipes.preparing import prepare
from ml4ray.recipes.running import plan_lines
from ml4ray.recipes.schema import Modeling
from ml4ray.report.notebook import notebook_of

pytestmark = pytest.mark.usefixtures("cluster")
TABLE = toys.table().assign(
    shop=np.arange(400) % 20,
    day=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(400) * 7 % 50, "D"),
)
STEPS = [
    {
        "name": "split",
        "transformer": "TrainTestSplitter",
        "params": {"test_size": 0.2, "validation_size": 0.2},
    },
    {"name": "outliers", "transformer": "IQR", "params": {"columns": ["a"]}},
    {"name": "fill", "transformer": "SimpleImputer"},
    {"name": "scale", "transformer": "StandardScaler"},
    {"name": "encode", "transformer": "OneHotEncoder"},
]


def recipe(exclude=("day",), **modeling):
    base = {
        "type": "hyperparameter_tuner",
        "base_model": {"type": "logistic_regression"},
        "search_space": {"C": [0.01, 1]},
    }
    return {
        "preprocessing": STEPS,
        "modeling": base | {"strategy": "grid"} | modeling,
        "data": {"exclude": list(exclude)},
    }


def test_a_split_an_imputer_and_an_optuna_search_of_a_forest():
    table = toys.table().drop(columns="colour").rename(columns={"d": "age", "y": "target"})
    splitter = {"test_size": 0.25, "random_state": 42, "stratify": True, "target_column": "target"}
    config = {
        "preprocessing": [
            {"name": "split", "transformer": "TrainTestSplitter", "params": splitter},
            {
                "name": "impute",
                "transformer": "SimpleImputer",
                "params": {"columns": ["age"], "strategy": "mean"},
            },
        ],
        "modeling": {
            "type": "hyperparameter_tuner",
            "base_model": {"type": "random_forest_classifier"},
            "strategy": "optuna",
            "search_space": {"n_estimators": [5, 10], "max_depth": [3, "none"]},
            "n_trials": 6,
            "metric": "accuracy",
            "strategy_params": {"sampler": "tpe", "pruner": "none"},
        },
    }
    run = fit_pipeline(table, config=config)
    assert {params["model__max_depth"] for params in run.search.cv_results_["params"]} == {3, None}
    assert (
        run.metrics["test"]["accuracy"] > 0.7 and run.search.best_estimator_[-1].random_state == 42
    )
    assert set(run.predict(table)) == {"fraud", "legit"} and run.positive_class == "legit"


@pytest.mark.parametrize(
    ("modeling", "on_validation"),
    [
        ({"cv_type": "k_fold"}, True),
        ({"cv_type": "stratified_k_fold"}, True),
        ({"cv_type": "shuffle_split"}, True),
        ({"cv_enabled": False}, True),
        ({"cv_type": "group_k_fold", "cv_group_column": "shop"}, False),
        ({"cv_type": "stratified_group_k_fold", "cv_group_column": "shop"}, False),
        (
            {
                "cv_type": "time_series_split",
                "cv_gap": 2,
                "cv_max_train_size": 12,
                "cv_folds": 3,
                "exclude": [],
            },
            False,
        ),
        ({"cv_type": "nested_cv"}, False),
        (
            {"cv_type": "nested_cv", "cv_nested_type": "group_k_fold", "cv_group_column": "shop"},
            False,
        ),
    ],
)
def test_each_validation_keeps_its_boundaries(modeling, on_validation):
    table = TABLE.assign(row=np.arange(400))
    prepared = prepare(table, "y", recipe(**modeling))
    evaluator, train = prepared.job.evaluator, table.iloc[prepared.train.X["row"].astype(int)]
    assert (evaluator.validation is not None) == on_validation
    pairs = [(train.iloc[a], train.iloc[b]) for own in evaluator.splits.values() for a, b in own]
    test = table.iloc[prepared.test.X["row"].astype(int)]
    if "cv_group_column" in modeling:
        assert "shop" not in prepared.schema.names
        assert not any(set(a["shop"]) & set(b["shop"]) for a, b in [*pairs, (train, test)])
    if "cv_gap" in modeling:
        assert "day" not in prepared.schema.names and train["day"].max() < test["day"].min()
        assert all(
            (b["day"].min() - a["day"].max()).days == 3 and a["day"].nunique() <= 12
            for a, b in pairs
        )


def test_the_two_seeds_move_different_folds():
    def folds(**seeds):
        splits = prepare(TABLE, "y", recipe(cv_type="nested_cv", **seeds)).job.evaluator.splits
        return [splits[name][0][1].tolist() for name in ("SearchCV", "SearchCV outer 0")]

    (tuning, outer), other_cv, other = folds(), folds(cv_random_state=1), folds(random_state=1)
    assert (other_cv[0] == tuning != other[0]) and (other[1] == outer != other_cv[1])


@pytest.mark.parametrize("name", parts.MODELS)
def test_every_model_name_builds(name):
    model = parts.model_of(Modeling(type="hyperparameter_tuner", base_model={"type": name}))
    assert hasattr(model, "fit") and model.get_params().get("random_state", 42) == 42


@pytest.mark.parametrize(
    ("modeling", "message"),
    [
        ({"n_trails": 3}, "Did you mean 'modeling.n_trials'"),
        ({"base_model": {"type": "random_forest"}}, "Unknown model"),
        ({"search_space": {}}, "space is empty"),
        ({"search_space": {"c": [1]}}, "model__C"),
        (
            {
                "base_model": {"type": "lightgbm_classifier", "params": {"eta": 0.3}},
                "search_space": {"num_leaves": [4]},
            },
            "Use 'learning_rate' alone",
        ),
        ({"cv_gap": 3}, "for time_series_split"),
        ({"cv_type": "time_series_split", "cv_shuffle": True}, "cannot shuffle"),
        ({"cv_type": "group_k_fold", "cv_group_column": "d"}, "empty in"),
        ({"cv_type": "nested_cv", "cv_nested_type": "k_fold", "cv_folds": 100}, "lack a class"),
        (
            {"cv_type": "group_k_fold", "cv_group_column": "shop", "cv_folds": 100},
            "number of groups",
        ),
    ],
)
def test_refusals(modeling, message):
    with pytest.raises(InputError, match=message):
        prepare(TABLE, "y", recipe(**modeling))


def test_a_models_own_seed_stands():
    base = {"type": "sgd_classifier", "params": {"random_state": 7}}
    assert parts.model_of(Modeling(type="hyperparameter_tuner", base_model=base)).random_state == 7


def test_plan_says_why_pruning_is_off():
    assert "one validation set" in plan_lines(TABLE, "y", recipe(strategy="optuna"))[-1]


def test_plan_refuses_a_validation_table_as_fit_does(cli, csv):
    data, config = csv(TABLE), csv(yaml.safe_dump(recipe()), "recipe.yaml")
    options = "--label", "y", "--config", config, "--validation", data
    assert "TrainTestSplitter" in cli("plan", data, *options, status=2)


def test_a_recipes_intervals_cover_new_rows():
    def table(seed):
        a, noise = np.random.default_rng(seed).normal(size=(2, 5000))
        return pd.DataFrame({"a": a, "y": 3 * a + noise})

    config = recipe(
        (),
        metric="r2",
        base_model={"type": "sklearn.linear_model.Ridge"},
        search_space={"alpha": [0.1, 1]},
    )
    run, new = fit_pipeline(table(0), "y", config), table(1)
    bounds = run.predict_interval(new, 0.8)
    assert new["y"].between(bounds["lower"], bounds["upper"]).mean() == pytest.approx(0.8, abs=0.03)
    reviewed = evaluate(run, new.assign(a=new["a"] + 1))
    assert [each["column"] for each in reviewed["drift"]] == ["a"]
    assert reviewed["constant"] == pytest.approx(0, abs=0.01)


def execute(document):
    notebook = nbformat.reads(document, as_version=4)
    nbformat.validate(notebook)
    nbclient.NotebookClient(notebook).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    return "".join(output.get("text") or output["data"]["text/plain"] for output in outputs)


def test_a_recipe_through_the_cli_and_its_notebook(cluster, csv, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    label = "y'); 1/0 #"
    data, run = csv(TABLE.rename(columns={"y": label})), tmp_path / "run"
    config = recipe(
        base_model={"type": "xgboost.XGBClassifier"},
        search_space={"max_depth": [1, 2]},
        metric="f1",
        tune_threshold=True,
    )
    printed = toys.ml4ray(
        "fit",
        data,
        "--label",
        label,
        "--out",
        run,
        "--config",
        csv(yaml.safe_dump(config), "job.yaml"),
    )
    assert "Best of 2 trials" in printed and "roc_auc" in printed
    assert (load(run).predict(data) == TABLE["y"]).mean() > 0.7
    toys.ml4ray("export", run, "--notebook", tmp_path / "search.ipynb")
    shown = execute((tmp_path / "search.ipynb").read_text())
    assert (
        "SearchCV trial 1: complete" in shown
        and f"{load(run).metrics['test']['roc_auc']:.6f}" in shown
    )


def test_a_roster_runs_notebook(cluster, cancer, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    run = fit_pipeline(cancer, "y", toys.config("tuned_single"), test=cancer)
    shown = execute(notebook_of(run).decode())
    assert "GBM:gbdt trial 3" in shown and str(run.held_out["value"]) in shown and "test" in shown


@pytest.mark.parametrize("kind", ["k_fold", "stratified_k_fold", "shuffle_split"])
def test_copied_rows_stay_on_one_side_of_a_recipes_splits(kind):
    config = recipe(exclude=(), cv_type=kind)
    config["preprocessing"] = [STEPS[0] | {"params": {"test_size": 0.2}}, *STEPS[2:]]
    prepared = prepare(pd.concat([toys.table()] * 2), "y", config)
    seen, new = (
        pd.util.hash_pandas_object(s.X, index=False).to_numpy()
        for s in (prepared.train, prepared.test)
    )
    assert not np.isin(new, seen).any()
    assert not any(np.isin(seen[val], seen[train]).any() for train, val in prepared.job.inner)
    assert any("copies" in note for note in prepared.notes)
