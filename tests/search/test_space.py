import optuna
import pytest

from ml4ray import InputError
from ml4ray.config.specs import load_spec, spec_names
from ml4ray.fits.records import FitResult, Score
from ml4ray.search.screening import Screens
from ml4ray.search.space import DataFacts, Space
from ml4ray.search.study import Trial

SEARCHABLE = [name for name in spec_names() if load_spec(name).has_space]


def space(name, changes=None, capped=False, **facts):
    facts = {"task": "binary", "rows": 1000, "columns": 10, "class_ratio": 4} | facts
    return Space(load_spec(name, changes), DataFacts(**facts), capped)


def sample(space, count=40):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    trials = [study.ask() for _ in range(count)]
    return [(space.suggest(trial), trial.params) for trial in trials]


@pytest.mark.parametrize("name", SEARCHABLE)
def test_replaying_the_draws_gives_the_hyperparameters(name):
    shipped = space(name)
    shipped.check()
    assert all(shipped.replay(draws) == params for params, draws in sample(shipped, 8))


def test_leaves_follow_the_depth_through_a_fixed_range():
    for params, draws in sample(space("GBM:gbdt")):
        cap = min(512, 2 ** params["max_depth"])
        assert 4 <= params["num_leaves"] <= cap
        assert "leaf_fraction" in draws and "leaf_fraction" not in params


@pytest.mark.parametrize(
    ("name", "limits", "defaults"),
    [
        ("GBM:gbdt", {"max_depth": 6, "num_leaves": 64}, {"max_depth": 6}),
        ("XGB:gbtree", {"max_depth": 6}, {}),
        ("CAT:symmetric", {"depth": 6}, {}),
        ("RF", {"max_depth": 10, "n_estimators": 150}, {"max_depth": 10, "n_estimators": 150}),
        ("rulefit", {"tree_size": 4, "max_rules": 60}, {}),
    ],
)
def test_the_capped_tier_binds_draws_warm_starts_and_defaults(name, limits, defaults):
    capped = space(name, capped=True)
    fits = [params for params, _ in sample(capped)] + list(
        map(capped.replay, capped.starting_points(10))
    )
    assert all(params[key] <= limit for params in fits for key, limit in limits.items())
    assert defaults.items() <= capped.defaults().items()


@pytest.mark.parametrize(
    ("name", "facts", "arms"),
    [
        ("GBM:gbdt", {}, {"none", "balanced_sample_weight", "native_class_weight"}),
        ("GBM:gbdt", {"task": "multiclass"}, {"none", "balanced_sample_weight"}),
        ("GBM:gbdt", {"weighted": True}, {"none", "native_class_weight"}),
        ("GBM:gbdt", {"task": "regression"}, {None}),
        *[(name, {"may_balance": False}, {"none"}) for name in ("GBM", "CAT", "glm", "ebm")],
        (
            "CAT:symmetric",
            {"task": "multiclass"},
            {"none", "balanced_sample_weight", "native_class_weight"},
        ),
        ("glm", {}, {"none", "native_class_weight"}),
        ("rulefit", {}, {None}),
    ],
)
def test_the_imbalance_axis(name, facts, arms):
    assert {draws.get("imbalance") for _, draws in sample(space(name, **facts))} == arms


@pytest.mark.parametrize(
    ("options", "offered"),
    [
        ({}, {0, 16, 32}),
        ({"capped": True}, {0}),
        ({"may_pair": False}, {None}),
        ({"monotone": {"a": 1}}, {None}),
        ({"rows": 200_000}, {None}),
    ],
)
def test_where_column_pairs_are_searched(options, offered):
    drawn = sample(space("GBM", **{"may_pair": True} | options))
    assert {params.get("column_pairs") for params, _ in drawn} == offered


def test_a_user_changes_one_parameter_or_the_whole_space():
    one = space("GBM", {"parameters": {"num_leaves": {"int_range": [3, 5]}, "lambda_l1": None}})
    for params, draws in sample(one, 5):
        assert 3 <= params["num_leaves"] <= 5 and "max_depth" in params
        assert not {"leaf_fraction", "lambda_l1"} & set(draws)
    whole = space("GBM", {"replace": True, "parameters": {"max_bin": {"choices": [15]}}})
    assert sample(whole, 1)[0][0] == {"seed": 0, "max_bin": 15}


@pytest.mark.parametrize(
    ("expression", "message"), [("max_dept > 2", "max_depth"), ("1 +", "unusable")]
)
def test_a_bad_expression_is_an_input_error(expression, message):
    with pytest.raises(InputError, match=message):
        space("GBM", {"parameters": {"max_bin": {"value": 15, "when": expression}}}).check()


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("GBM", "num_leaves", 7),
        ("GBM", "max_depth", 9),
        ("GBM", "learning_rate", 0.3),
        ("GBM:dart", "learning_rate", 0.3),
        ("XGB", "max_leaves", 5),
        ("CAT", "border_count", 20),
        ("RF", "n_estimators", 200),
    ],
)
def test_a_fixed_value_holds_in_the_defaults_the_screens_and_the_finalist(name, parameter, value):
    own = space(name, {"fixed": {parameter: {"value": value}}}, capped=True)
    own.check()
    screens, fits = Screens(own), [own.defaults()]
    for params, draws in sample(screens.cheap_space, 5):
        result = FitResult(name, None, draws, Score("ok", 1, {"rounds": 50}))
        fits += [params, own.replay(screens.full_draws(Trial(0, draws, params, results=[result])))]
        assert parameter not in draws
    assert {params[parameter] for params in fits} == {value}


def test_a_user_may_fix_a_parameter_for_the_defaults_and_also_search_it():
    changes = {"fixed": {"max_depth": {"value": 3}}, "parameters": {"max_depth": {"choices": [5]}}}
    own = space("GBM", changes)
    assert (own.defaults()["max_depth"], sample(own, 1)[0][0]["max_depth"]) == (3, 5)


def test_a_fixed_axis_steers_what_is_derived_from_it_and_is_not_handed_to_the_model():
    own = space("GBM", {"fixed": {"imbalance": {"value": "native_class_weight"}}})
    for params in (own.defaults(), *(params for params, _ in sample(own, 3))):
        assert params["scale_pos_weight"] == 4 and "imbalance" not in params


def test_a_range_cannot_be_fixed():
    with pytest.raises(InputError, match="max_bin has a range"):
        space("GBM", {"fixed": {"max_bin": {"int_range": [9, 99]}}})
