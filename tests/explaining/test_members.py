"""Explanations of each family, loss and added column, on real predictors."""

import numpy as np
import pandas as pd
import pytest
import toys

from ml4ray.automl.problem import Problem
from ml4ray.config.specs import load_spec
from ml4ray.explaining.members import PredictorExplainer
from ml4ray.explaining.sampling import reference_rows
from ml4ray.internals.autogluon import PredictorInternals
from ml4ray.runs.probe import synthetic_rows

pytestmark = pytest.mark.filterwarnings("ignore")
GBM, XGB, CAT = {"num_boost_round": 20}, {"n_estimators": 15}, {"iterations": 15}
ADDED = {"column_pairs": 8, "target_means": True, "crosses": 3}
BOOSTERS = [("GBM:gbdt", GBM | ADDED), ("XGB:gbtree", XGB), ("CAT:symmetric", CAT)]
VARIANTS = [
    ("GBM:gbdt", GBM | {"boosting_type": "dart"}),
    ("GBM:gbdt", GBM | {"boosting_type": "rf", "bagging_freq": 1, "bagging_fraction": 0.7}),
    ("XGB:gbtree", XGB | {"booster": "dart", "rate_drop": 0.3}),
    ("XGB:gbtree", XGB | {"enable_categorical": True}),
    ("XGB:gbtree", XGB | {"proc.max_category_levels": 3}),
]
OTHERS = [
    ("CAT:symmetric", CAT | {"grow_policy": "Depthwise"}),
    ("GBM:arith", GBM | {name: p.value for name, p in load_spec("GBM:arith").fixed.items()}),
    ("GBM:gbdt", GBM | {"linear_tree": True}),
    ("RF", {"n_estimators": 10}),
    ("MLP", {"min_steps": 1}),
    ("glm", {}),
]


def table(task):
    rows = toys.table(task, 300)
    return rows.assign(**{"shop id": [f"shop {row % 75}" for row in range(300)]})


class Fitted:
    def __init__(self, rows, members, path, *settings):
        problem = Problem.of(rows, "y", toys.config("untuned_single", *settings))
        plan = toys.members(*((load_spec(name), params) for name, params in members))
        plan = type(plan)(plan.members, problem.stack_levels)
        self.predictor, _ = toys.final_fit(problem).fit(plan, None, path)
        self.inside, self.dataset = PredictorInternals(self.predictor), problem.dataset
        self.schema = self.dataset.schema.only(self.inside.features.features_in)
        self.X = self.dataset.rows.X[self.schema.names]
        self.names = self.predictor.model_names()

    def explainer(self, name=None):
        self.predictor.set_model_best(name or self.predictor.model_best)
        references = reference_rows(synthetic_rows(self.X))
        return PredictorExplainer(self.predictor, self.schema, self.dataset.target, references)

    def check(self, name=None, rows=20):
        """Return the sampled members, once the members' own values are seen to add up."""
        explainer, X = self.explainer(name), self.X[:rows]
        shares, output = explainer.of_members(X), explainer.output(X)
        np.testing.assert_allclose(shares.total, output, rtol=1e-4, atol=1e-5, err_msg=name)
        sizes = np.abs(shares.parts).sum(axis=(0, 1))
        assert self.schema.names[sizes.argmax()] == "a", name
        return list(explainer.sampled)

    def parts(self):
        return pd.DataFrame(self.explainer()(self.X).parts[:, 0], columns=self.schema.names)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_boosters_use_their_librarys_values_and_the_others_are_sampled(task, tmp_path):
    fitted = Fitted(table(task), BOOSTERS + VARIANTS + OTHERS, tmp_path)
    assert len(fitted.names) == len(BOOSTERS + VARIANTS + OTHERS)
    first = fitted.inside.load(fitted.names[0])
    assert first.pairs and {len(term.names) for term in first.label_columns.terms} == {1, 2}
    sampled = [name for name in fitted.names if fitted.check(name)]
    assert sampled == fitted.names[-len(OTHERS) :]
    if task != "regression":  # a lone booster holds the run's calibration itself
        fitted.predictor.persist(fitted.names[:1])
        fitted.inside.load(fitted.names[0]).temperature_scalar = 0.7
        assert fitted.check(fitted.names[0]) == []


@pytest.mark.parametrize(
    "setting", ["eval_metric=poisson", "eval_metric=rmsle", "problem_type=quantile"]
)
def test_a_losss_link_is_followed(setting, tmp_path):
    rows = table("regression")
    fitted = Fitted(rows.assign(y=np.exp(rows["y"] / 3)), BOOSTERS, tmp_path, setting)
    assert [fitted.check(name, rows=300) for name in fitted.names] == [[]] * 3


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_a_calibrated_blend_of_bags_and_a_stack(task, tmp_path):
    members = [("GBM:gbdt", GBM), ("glm", {})]
    settings = "engine.num_bag_folds=2", "engine.num_stack_levels=1"
    fitted = Fitted(table(task), members, tmp_path, *settings)
    weights = dict(zip(fitted.names[:3], [0.5, 0.3, 0.2], strict=True))
    fitted.inside.add_blend(weights, {})
    blend = fitted.predictor.model_best
    fitted.predictor.persist("all")
    fitted.inside.load(blend).temperature_scalar = 0.7
    assert fitted.check() == fitted.names[1:3] and fitted.names[2].endswith("L2")
    fitted.inside.load(fitted.names[1]).temperature_scalar = 0.7
    assert fitted.check(fitted.names[1]) == [fitted.names[1]]


def test_a_plain_regression_has_lightgbms_own_values(tmp_path):
    fitted = Fitted(toys.table("regression"), [("GBM:gbdt", GBM)], tmp_path)
    features = fitted.inside.features.transform(fitted.X)
    own = fitted.inside.load(fitted.names[0]).model.predict(features, pred_contrib=True)
    scale = fitted.inside.label_cleaner.unit.scale
    np.testing.assert_allclose(fitted.parts()[features.columns], own[:, :-1] * scale, atol=1e-5)


def test_a_difference_is_split_by_what_each_column_did(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(-1, 1, size=(1000, 3)), columns=["a", "b", "c"])
    members = [("GBM:gbdt", {"num_boost_round": 100, "column_pairs": 4})]
    fitted = Fitted(rows.assign(y=rows["a"] - rows["b"]), members, tmp_path)
    assert fitted.inside.load(fitted.names[0]).pairs
    errors = fitted.parts() - fitted.X * [1, -1, 0]
    assert errors.abs().mean().max() < 0.2  # even halves would be 0.33 off


def test_dates_and_words_go_back_to_their_own_columns(tmp_path):
    def texts(words):
        return [" ".join(rng.choice(words.split(), 6)) for _ in range(400)]

    def terms(rows):
        weekend, broken = rows["sent.at"].dt.dayofweek > 4, rows["review"].str.contains("broken")
        return pd.DataFrame({"sent.at": weekend, "review": 2 * broken, "town": 0}, dtype=float)

    rng = np.random.default_rng(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(400), "D")
    words = {"review": texts("late broken fine box van door"), "town": texts("ely york hull bath")}
    rows = pd.DataFrame({"sent.at": days, **words})
    members = [("GBM:gbdt", {"num_boost_round": 100})]
    rows["y"] = terms(rows).sum(axis=1)
    fitted = Fitted(rows, members, tmp_path, "problem_type=regression")
    assert [column.kind for column in fitted.schema.columns] == ["date", "text", "text"]
    truth = terms(fitted.X).reset_index(drop=True)
    assert (fitted.parts() - (truth - truth.mean())).abs().mean().max() < 0.05
