import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from optuna.distributions import FloatDistribution, IntDistribution
from scipy import stats
from sklearn import model_selection as ms
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks
from xgboost import XGBRegressor

from ml4ray import InputError, SearchCV
from ml4ray.estimators.execution import Execution
from ml4ray.estimators.pipelines import IqrFilter

pytestmark = [pytest.mark.usefixtures("cluster"), pytest.mark.filterwarnings("ignore")]
X, Y = load_breast_cancer(return_X_y=True)
MODEL = Pipeline([("scale", StandardScaler()), ("svc", SVC())])
GRID = {
    "svc__C": [0.03, 0.3, 3, 30],
    "svc__gamma": [0.001, 0.01, 0.1],
    "scale__with_mean": [True, False],
}
DISTRIBUTIONS = {"svc__C": stats.loguniform(0.01, 100), "svc__kernel": ["rbf", "linear"]}
TREE = DecisionTreeClassifier(random_state=0)

WORKERS_ERROR = "A fit's error reaches the driver as the text of one InputError, a ValueError."
SPLIT_WEIGHTS = "Repeating rows and weighing them give different folds, as in GridSearchCV."
EXPECTED_FAILURES = {
    "check_dtype_object": WORKERS_ERROR,
    "check_sample_weight_equivalence_on_dense_data": SPLIT_WEIGHTS,
    "check_sample_weight_equivalence_on_sparse_data": SPLIT_WEIGHTS,
}


@parametrize_with_checks(
    [
        SearchCV(LogisticRegression(), {"C": [1.0]}, strategy="grid", cv=2),
        SearchCV(Ridge(), {"alpha": [0.1]}, strategy="grid", cv=2),
    ],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("theirs", "space", "ours"),
    [
        (ms.GridSearchCV(MODEL, GRID), GRID, {"strategy": "grid"}),
        (
            ms.RandomizedSearchCV(MODEL, DISTRIBUTIONS, n_iter=7, random_state=3),
            DISTRIBUTIONS,
            {"strategy": "random", "n_trials": 7},
        ),
        (
            ms.HalvingGridSearchCV(MODEL, GRID, random_state=3),
            GRID,
            {"strategy": "halving_grid", "strategy_params": {"min_resources": "exhaust"}},
        ),
        (
            ms.HalvingRandomSearchCV(MODEL, DISTRIBUTIONS, min_resources=40, random_state=3),
            DISTRIBUTIONS,
            {"strategy": "halving_random", "strategy_params": {"min_resources": 40}},
        ),
        (
            ms.HalvingGridSearchCV(
                MODEL,
                GRID,
                resource="svc__max_iter",
                max_resources=50,
                min_resources=10,
                aggressive_elimination=True,
            ),
            GRID,
            {
                "strategy": "halving_grid",
                "strategy_params": {
                    "resource": "svc__max_iter",
                    "max_resources": 50,
                    "min_resources": 10,
                    "aggressive_elimination": True,
                },
            },
        ),
    ],
    ids=["grid", "random", "halving_grid", "halving_random", "halving_on_a_parameter"],
)
def test_it_equals_scikit_learns_own_search(theirs, space, ours):
    theirs.set_params(cv=3, scoring="roc_auc").fit(X, Y)
    search = SearchCV(MODEL, space, cv=3, scoring="roc_auc", random_state=3, **ours).fit(X, Y)
    assert search.cv_results_["params"] == theirs.cv_results_["params"]
    for key in ("split1_test_score", "mean_test_score", "std_test_score", "rank_test_score"):
        np.testing.assert_allclose(search.cv_results_[key], theirs.cv_results_[key])
    assert (search.best_params_, search.best_score_) == (theirs.best_params_, theirs.best_score_)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(search)).decision_function(X), theirs.decision_function(X)
    )


def test_groups_weights_and_several_scorers_as_in_scikit_learn():
    options = {
        "cv": ms.GroupKFold(3),
        "scoring": ["accuracy", "f1"],
        "refit": "f1",
        "return_train_score": True,
    }
    arguments = {"groups": np.arange(len(Y)) % 10, "sample_weight": 1 + np.arange(len(Y)) % 3}
    theirs = ms.GridSearchCV(TREE, {"max_depth": [1, 3]}, **options).fit(X, Y, **arguments)
    ours = SearchCV(TREE, {"max_depth": [1, 3]}, strategy="grid", **options).fit(X, Y, **arguments)
    for key in ("mean_test_f1", "mean_test_accuracy", "mean_train_f1"):
        np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key])
    assert set(theirs.cv_results_) <= set(ours.cv_results_) and ours.score(X, Y) == theirs.score(
        X, Y
    )


def test_nested_cv_reports_chance_on_noise_that_the_model_has_learnt_by_heart():
    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(200, 500)), rng.integers(0, 2, 200)
    model = make_pipeline(SelectKBest(), GaussianNB())
    search = SearchCV(
        model,
        {"selectkbest__k": [20, 30, 40, 60]},
        strategy="grid",
        cv=3,
        outer_cv=3,
        tune_threshold=True,
    ).fit(noise, labels)
    assert abs(search.nested_scores_.mean() - 0.5) < 0.08
    assert search.best_estimator_.score(noise, labels) > 0.7
    assert len(search.nested_params_) == len(set(search.nested_thresholds_)) == 3


@pytest.mark.parametrize(
    ("model", "space", "settings", "cv", "unit"),
    [
        (
            LGBMClassifier(verbose=-1, n_estimators=40),
            {"learning_rate": FloatDistribution(1e-3, 0.3, log=True)},
            {},
            1,
            "round",
        ),
        (
            XGBRegressor(n_estimators=40),
            {"learning_rate": stats.loguniform(1e-3, 0.3)},
            {"pruner": "hyperband"},
            1,
            "round",
        ),
        (
            make_pipeline(StandardScaler(), SGDClassifier(random_state=0)),
            {"sgdclassifier__alpha": [1e-3, 10.0]},
            {"sampler": "cmaes"},
            1,
            "epoch",
        ),
        (
            TREE,
            {"max_leaf_nodes": IntDistribution(2, 30), "max_features": [1, "none"]},
            {"sampler": "random"},
            3,
            "fold",
        ),
        (MODEL, DISTRIBUTIONS, {"pruner": "wilcoxon", "sampler": "random"}, 6, "fold"),
        (TREE, {"max_depth": [1, 2, 3]}, {}, 1, None),
    ],
)
def test_pruning_uses_the_finest_unit_that_the_model_allows(model, space, settings, cv, unit):
    data = load_diabetes(return_X_y=True) if isinstance(model, XGBRegressor) else (X, Y)
    said, seen = [], []
    search = SearchCV(
        model,
        space,
        strategy="optuna",
        n_trials=24,
        strategy_params=settings,
        cv=cv if cv > 1 else ms.ShuffleSplit(1, test_size=0.3, random_state=0),
        log_callback=said.append,
        progress_callback=lambda *arguments: seen.append(arguments),
    ).fit(*data)
    assert (f"after any {unit}" if unit else "off: there is one validation set") in said[0]
    states, means = search.cv_results_["state"], search.cv_results_["mean_test_score"]
    assert ("pruned" in states) == bool(unit) and "failed" not in states
    assert (
        list(np.isnan(means))
        == [state == "pruned" for state in states]
        == [score is None for _, _, score, _ in seen]
    )
    direct = ms.cross_val_score(search.best_estimator_, *data, cv=search.cv).mean()
    assert search.best_score_ == pytest.approx(direct)


def test_a_failed_fold_fails_its_trial_only():
    with pytest.warns(FitFailedWarning, match="1 of 2 trials failed"):
        search = SearchCV(TREE, {"max_depth": [-1, 2]}, strategy="grid").fit(X, Y)
    assert search.best_params_ == {"max_depth": 2}
    with pytest.raises(InputError, match="1 failed and 0 were pruned"):
        SearchCV(TREE, {"max_depth": [-1]}, strategy="grid").fit(X, Y)


def test_candidates_share_preprocessing_that_is_learnt_on_training_rows_only(tmp_path):
    def noted(rows):
        with open(tmp_path / "sizes", "a") as file:
            print(len(rows), file=file)
        return rows

    model = make_pipeline(FunctionTransformer(noted), TREE)
    SearchCV(
        model,
        {"decisiontreeclassifier__max_depth": range(1, 13)},
        strategy="grid",
        cv=2,
        refit=False,
    ).fit(X[:400], Y[:400])
    sizes = (tmp_path / "sizes").read_text().split()
    assert set(sizes) == {"200"} and len(sizes) <= 2 * 2 * 4  # sides, folds, and a few workers


def test_fit_arguments_that_are_not_per_row_pass_through():
    search = SearchCV(LGBMClassifier(n_estimators=5, verbose=-1), {"num_leaves": [4]}, cv=2)
    assert search.fit(X, Y, eval_set=[(X[:50], Y[:50])]).best_estimator_.evals_result_


def test_a_filter_drops_validation_rows_with_their_targets():
    frame = pd.DataFrame({"x": np.tile([0.0, 1.0], 60)})
    labels = frame["x"].astype(int)
    frame.loc[::12, "x"] = 99
    model = make_pipeline(IqrFilter(), TREE)
    search = SearchCV(
        model,
        {"decisiontreeclassifier__max_depth": [1]},
        strategy="grid",
        cv=2,
        scoring=lambda m, rows, y: len(y) * m.score(rows, y),
    )
    assert search.fit(frame, labels).best_score_ == 55 and len(search.predict(frame)) == 120


def test_the_positive_class_is_the_last_and_the_threshold_comes_from_validation_rows():
    labels = np.where(Y == 0, "yes", "no")
    model = make_pipeline(StandardScaler(), LogisticRegression(C=1e-3))
    search = SearchCV(
        model, {"logisticregression__C": [1e-3]}, strategy="grid", scoring="f1", tune_threshold=True
    )
    search.fit(X[::2], labels[::2], validation_data=(X[1::2], labels[1::2]))
    assert search.n_splits_ == 1 and search.threshold_ < 0.5
    uncut = f1_score(labels[1::2], search.best_estimator_.predict(X[1::2]), pos_label="yes")
    shipped = f1_score(labels[1::2], search.predict(X[1::2]), pos_label="yes")
    assert uncut < search.best_score_ <= shipped == search.score(X[1::2], labels[1::2])


def test_what_is_changed_or_skipped_is_said(capsys):
    said = []
    model = LogisticRegression(solver="saga", max_iter=2)
    search = SearchCV(
        model,
        {"penalty": ["elasticnet"]},
        scoring="f1",
        cv=2,
        tune_threshold=True,
        progress=True,
        log_callback=said.append,
    )
    assert search.fit(*load_wine(return_X_y=True)).best_params_["l1_ratio"] == 0.5
    assert all(
        part in " ".join(said)
        for part in ("f1_weighted", "not binary", "2 of 2 fits did not converge")
    )
    assert "1 of 1 trials scored" in capsys.readouterr().out


@pytest.mark.alone
def test_a_run_folder_continues_and_a_timeout_ends_the_search(tmp_path):
    def search(trials, **options):
        return SearchCV(
            MODEL,
            DISTRIBUTIONS,
            strategy="optuna",
            n_trials=trials,
            cv=2,
            strategy_params={"pruning": False},
            **options,
        ).fit(X, Y)

    short, longer = search(3, run_dir=tmp_path), search(14, run_dir=tmp_path)
    assert list(longer.cv_results_["mean_fit_time"][:3]) == list(short.cv_results_["mean_fit_time"])
    assert longer.cv_results_["params"] == search(14).cv_results_["params"]
    with pytest.raises(InputError, match="random_state was 42"):
        search(14, run_dir=tmp_path, random_state=1)
    assert 0 < len(search(50_000, timeout=2).cv_results_["params"]) < 50_000


def test_missing_values_are_admitted_by_what_the_model_supports():
    gaps = np.where(np.eye(*X.shape), np.nan, X)
    assert (
        SearchCV(RandomForestClassifier(5), {"max_depth": [2]}, cv=2).fit(gaps, Y).best_score_ > 0.8
    )
    with pytest.raises(InputError, match="Add an imputer"):
        SearchCV(SVC(), {"C": [1]}).fit(gaps, Y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {}}, "space is empty"),
        ({"space": {"svc__c": [1]}}, "Did you mean 'svc__C'"),
        ({"space": {"svc__C": 1}}, "non-empty list"),
        ({"space": DISTRIBUTIONS, "strategy": "grid"}, "is a distribution"),
        ({"space": dict.fromkeys(GRID, range(1, 100)), "strategy": "grid"}, "limit is 100,000"),
        ({"strategy": "gird"}, "Did you mean 'grid'"),
        ({"strategy": "optuna", "strategy_params": {"sampler": "tep"}}, "sampler.*'tep'"),
        ({"strategy": "optuna", "strategy_params": {"pruner": "medain"}}, "pruner.*'medain'"),
        ({"strategy": "optuna", "strategy_params": {"samplr": "tpe"}}, "Did you mean"),
        ({"space": None}, "as space or param_grid"),
        ({"param_grid": GRID}, "space and param_grid mean the same"),
        ({"n_iter": 0}, "n_iter must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"error_score": "ignore"}, "error_score must be"),
        ({"scoring": ["f1", "recall"]}, "refit must name one of"),
        ({"scoring": "f11"}, "Unknown metric"),
        ({"estimator": Ridge(), "space": {"alpha": [1]}, "scoring": "f1"}, "scores classes"),
        ({"X": np.where(np.eye(*X.shape, 4), np.inf, X)}, "infinity, in column 4"),
    ],
)
def test_refused_before_any_fit(options, message, monkeypatch):
    monkeypatch.setattr(Execution, "run", lambda *_: pytest.fail("a fit was started"))
    options = {"estimator": MODEL, "space": GRID} | options
    rows = options.pop("X", X)
    with pytest.raises(InputError, match=message):
        SearchCV(**options).fit(rows, Y)
