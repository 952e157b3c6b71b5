import subprocess
import sys

import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.datasets import make_regression
from sklearn.ensemble import BaggingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from xgboost import XGBClassifier

from ml4ray import InputError
from ml4ray.config.specs import load_spec, spec_names
from ml4ray.estimators.space import UserSpace
from ml4ray.models.parameter_names import lightgbm_names
from ml4ray.models.parameters import check_booster, check_name, check_spec


def with_parameter(name, parameter, block="fixed", **entry):
    return load_spec(name, {block: {parameter: {"value": 1, **entry}}})


@pytest.mark.parametrize("name", spec_names())
def test_every_shipped_parameter_is_one_that_its_model_uses(name):
    spec = load_spec(name)
    if spec.extra:
        pytest.importorskip(spec.requires)
    for key, parameter in (*spec.fixed.items(), *spec.parameters.items()):
        if not parameter.auxiliary:
            for tasks in [spec.tasks] if parameter.when else [[task] for task in spec.tasks]:
                assert check_name(spec, key, tasks) is None
    for key in spec.screening.cheap if spec.screening else ():
        assert check_name(spec, key, spec.tasks) is None


@pytest.mark.parametrize("block", ["fixed", "parameters"])
@pytest.mark.parametrize(
    ("name", "task", "wrong", "message"),
    [
        ("GBM", "binary", "feature_fracton", "mean 'feature_fraction'"),
        ("GBM", "binary", "colsample_bytree", "Use 'feature_fraction' alone"),
        ("GBM", "binary", "n_estimators", "Use 'num_boost_round' alone"),
        ("GBM", "binary", "max_bins", "Use 'max_bin' alone"),
        ("GBM", "binary", "l2_leaf_reg", "mean 'lambda_l2'"),
        ("GBM", "binary", "n_jobs", "gives each fit its threads"),
        ("GBM", "binary", "early_stopping_rounds", "ag.early_stop"),
        ("GBM", "binary", "ag.early_stopping", "mean 'ag.early_stop'"),
        ("GBM:rf", "binary", "eta", "Use 'learning_rate' alone"),
        ("XGB", "binary", "num_leaves", "mean 'max_leaves'"),
        ("XGB", "binary", "lambda", "Use 'reg_lambda' alone"),
        ("XGB", "binary", "num_boost_round", "mean 'n_estimators'"),
        ("XGB", "binary", "random_state", "Use 'seed' alone"),
        ("CAT", "binary", "max_depth", "Use 'depth' alone"),
        ("CAT", "binary", "lambda_l2", "mean 'l2_leaf_reg'"),
        ("CAT", "regression", "class_weights", "Unknown parameter of CatBoost"),
        ("RF", "binary", "min_data_in_leaf", "mean 'min_samples_leaf'"),
        ("RF", "binary", "ag.early_stop", "Unknown AutoGluon setting"),
        ("XT", "regression", "class_weight", "ExtraTreesRegressor"),
        ("LR", "binary", "penalty", "only a regression reads it"),
        ("LR", "regression", "alpha", "Use 'C' alone"),
        ("glm", "regression", "C", "TweedieRegressor"),
        ("scorecard", "binary", "max_iters", "mean 'max_iter'"),
        ("ebm", "binary", "interaction", "mean 'interactions'"),
        ("rulefit", "binary", "max_rule", "mean 'max_rules'"),
    ],
)
def test_a_roster_parameter_that_would_be_ignored(name, task, wrong, message, block):
    with pytest.raises(InputError, match=message) as refusal:
        check_spec(with_parameter(name, wrong, block), task)
    assert repr(wrong) in str(refusal.value)


@pytest.mark.parametrize(
    "spec",
    [
        with_parameter("GBM", "min_child_weight"),
        with_parameter("GBM", "leaf_fraction"),
        with_parameter("GBM", "ag.max_memory_usage_ratio"),
        with_parameter("XGB", "gamma"),
        with_parameter("XGB", "huber_slope"),
        with_parameter("XGB:dart", "rate_drop"),
        with_parameter("glm", "alpha", when="task == 'regression'"),
        load_spec("GBM", {"parameters": {"lambda_l1": None, "reg_alpha": {"range": [0, 1]}}}),
        load_spec("GBM", {"model": "toy_models:Spy", "fixed": {"my_own": {"value": 1}}}),
    ],
    ids=lambda spec: spec.name,
)
def test_a_roster_parameter_that_takes_effect(spec):
    assert check_spec(spec, "binary") is None


def test_shipped_spaces_are_checked_without_importing_a_library():
    program = """
import sys
from ml4ray.config.specs import load_spec, spec_names
from ml4ray.models.parameters import check_spec
for name in spec_names():
    check_spec(load_spec(name), "binary")
print(sorted({"lightgbm", "xgboost", "catboost", "sklearn", "autogluon"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def pipeline(model):
    return Pipeline([("model", model)])


@pytest.mark.parametrize(
    ("estimator", "space", "message"),
    [
        (LGBMClassifier(), {"num_leaf": [4]}, "Use 'num_leaves' alone"),
        (LGBMClassifier(), {"depth": [4]}, "mean 'max_depth'"),
        (LGBMClassifier(), {"reg_alpha": [1], "lambda_l1": [1]}, "other name"),
        (LGBMClassifier(lambda_l2=3), {"reg_lambda": [1]}, "other name for 'lambda_l2'"),
        (LGBMClassifier(n_estimators=9), {"num_trees": [5]}, "Use 'n_estimators' alone"),
        (LGBMClassifier(max_dept=3), {"num_leaves": [4]}, "'max_dept'. Did you mean 'max_depth'"),
        (pipeline(LGBMClassifier()), {"model__eta": [0.1]}, "in 'model' .*'learning_rate'"),
        (BaggingClassifier(LGBMClassifier(eta=1)), {"n_estimators": [2]}, "'learning_rate'"),
        (XGBClassifier(learning_rate=0.1), {"eta": [0.3]}, "Use 'learning_rate' alone"),
        (XGBClassifier(num_leaves=7), {"max_depth": [2]}, "mean 'max_leaves'"),
        (XGBClassifier(booster="gblinear"), {"max_cached_hist_node": [9]}, "Unknown parameter"),
        (CatBoostClassifier(depth=3), {"max_depth": [2]}, "Use 'depth' alone"),
        (CatBoostClassifier(), {"l2_leaf_regg": [2]}, "mean 'l2_leaf_reg'"),
        (
            pipeline(LogisticRegression()),
            {"model": [LGBMClassifier(), XGBClassifier()], "model__num_leaves": [4]},
            "XGBoost .*mean 'max_leaves'",
        ),
    ],
)
def test_a_boosters_parameter_that_would_be_ignored(estimator, space, message):
    with pytest.raises(InputError, match=message):
        UserSpace.of(space, estimator)


class OwnBooster(LGBMClassifier):
    def __init__(self, shrink=1, **kwargs):
        super().__init__(**kwargs)
        self.shrink = shrink


@pytest.mark.parametrize(
    ("estimator", "space"),
    [
        (LGBMClassifier(verbose=-1, verbosity=-1), {"min_data_in_leaf": [4], "max_bin": [9]}),
        (LGBMClassifier(class_weight="balanced", seed=1), {"num_iterations": [4]}),
        (OwnBooster(), {"shrink": [2], "num_leaves": [4]}),
        (XGBClassifier(booster="dart", eval_metric="auc"), {"eta": [0.1], "rate_drop": [0.1]}),
        (pipeline(LogisticRegression()), {"model": [CatBoostClassifier()], "model__depth": [2]}),
    ],
)
def test_a_boosters_parameter_that_takes_effect(estimator, space):
    assert UserSpace.of(space, estimator).grids == [space]


@pytest.mark.parametrize(
    ("main", "values"),
    [
        ("num_leaves", (2, 9)),
        ("learning_rate", (0.1, 0.5)),
        ("num_iterations", (2, 4)),
        ("min_data_in_leaf", (2, 30)),
        ("min_sum_hessian_in_leaf", (1, 40)),
        ("lambda_l1", (0, 900)),
        ("lambda_l2", (0, 50)),
        ("feature_fraction", (0.3, 1)),
        ("min_gain_to_split", (0, 1e9)),
    ],
)
def test_an_alias_is_refused_exactly_if_lightgbm_ignores_it(main, values):
    X, y = make_regression(100, 4, random_state=0)
    rounds = {} if main == "num_iterations" else {"n_estimators": 3}
    for alias in (name for name, its_main in lightgbm_names().items() if its_main == main):
        models = [LGBMRegressor(verbose=-1, n_jobs=1, **rounds, **{alias: v}) for v in values]
        first, second = (model.fit(X, y).predict(X) for model in models)
        try:
            check_booster(LGBMRegressor(**rounds), {alias: values}, "the model")
        except InputError:
            assert (first == second).all(), alias
        else:
            assert (first != second).any(), alias


def test_row_sampling_that_lightgbm_would_skip_is_warned_of():
    with pytest.warns(UserWarning, match="subsample_freq"):
        check_booster(LGBMClassifier(), {"subsample": [0.5, 1]}, "the model")
