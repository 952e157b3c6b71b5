"""Each spec's class and space, on real fits."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
import toys
from autogluon.tabular.registry import ag_model_registry
from optuna.distributions import CategoricalDistribution

from ml4ray import fit_pipeline
from ml4ray.automl.preparing import fold_fitter, generate_features
from ml4ray.automl.problem import Problem
from ml4ray.config.specs import load_spec, spec_names
from ml4ray.ensemble.final_fit import failures
from ml4ray.fits.limits import Screen
from ml4ray.fits.records import FitKey, FitRequest
from ml4ray.models.lightgbm import ADDED_COLUMNS

pytestmark = pytest.mark.filterwarnings("ignore")
SEARCHABLE = [name for name in spec_names() if load_spec(name).has_space]
CASES = [(name, task) for name in SEARCHABLE for task in load_spec(name).tasks]
POINT_CASES = [case for case in CASES if "quantile" not in case]
# Rounds are cut so that the slowest corners stay quick. They are no part of the booster spaces.
SHORT = {
    "GBM": {"num_boost_round": 25},
    "XGB": {"n_estimators": 15},
    "CAT": {"iterations": 8},
    "ebm": {"max_rounds": 5, "outer_bags": 2, "smoothing_rounds": 2},
    "RF": {"n_estimators": 10},
    "XT": {"n_estimators": 10},
    "rulefit": {"n_estimators": 8},
    "MLP": {"min_steps": 1},
}


class Bench:
    def __init__(self, name, task, *settings, rows=300, separable=False, shops=0):
        # Acceleration would leave out the imbalance axis.
        whole = "hpo.accelerate=false"
        config = toys.config("tuned_single", f"roster.models=['{name}']", whole, *settings)
        self.name = name
        table = toys.table(task.replace("quantile", "regression"), rows)
        config.problem_type = task
        if shops:
            table["shop"] = [f"shop {row % shops}" for row in range(rows)]
        if separable:
            table["hint"] = table["y"].rank(method="dense")
        self.problem = problem = Problem.of(table, "y", config)
        space = problem.spaces[name]
        facts = replace(space.facts, may_pair=True, may_cross=True, many_levels=bool(shops))
        self.space = replace(space, facts=facts)
        generated = generate_features(problem)
        self.features, self.evaluator = generated.features, fold_fitter(problem, generated)

    def corner(self, pick):
        """Return hyperparameters, where `pick` chooses among each parameter's ends or choices."""

        def choose(name, distribution):
            categorical = isinstance(distribution, CategoricalDistribution)
            return pick(
                name, distribution.choices if categorical else (distribution.low, distribution.high)
            )

        return self.space._resolve(choose)

    def short(self, params):
        return params | SHORT.get(self.name.split(":")[0], {})

    def fit(self, params, threads=1, screen=None):
        model, fold = self.evaluator.fit(
            FitRequest(self.name, FitKey("trial", 0, 0), {}, params, screen, threads)
        )
        return model, fold, model.predict_proba(fold.val.X)


bench_of = cache(Bench)


@pytest.mark.parametrize(("name", "task"), CASES)
def test_corners_of_the_space_fit_as_trials_and_in_a_bagged_refitted_predictor(
    name, task, tmp_path
):
    bench, rng = Bench(name, task, "engine.num_bag_folds=2"), np.random.default_rng(0)
    picks = [
        lambda _, ends: ends[0],
        lambda _, ends: ends[-1],
        lambda _, ends: ends[len(ends) // 2 * rng.integers(2)],
    ]
    corners = [bench.short(bench.corner(pick)) for pick in picks]
    assert all(np.isfinite(bench.fit(params)[2]).all() for params in corners)

    final, plan = (
        toys.final_fit(bench.problem, 2),
        toys.members(*product([bench.space.spec], corners)),
    )
    predictor, _ = final.fit(plan, None, tmp_path)
    for model in predictor.model_names(level=1):
        predictor.set_model_best(model)
        final.refit(predictor, plan.members, [model])
    assert not failures(predictor) and len(predictor.model_refit_map()) == 3


@pytest.mark.parametrize(
    ("name", "task"), [c for c in POINT_CASES if c[0] not in ("glm", "scorecard", "rulefit", "MLP")]
)
def test_a_trial_predicts_as_autogluons_own_class_does(name, task, tmp_path):
    bench = bench_of(name, task)
    params = bench.space.replay(bench.space.starting_points(4)[3]) | {"learning_rate": 0.2}
    if not (early := bench.space.spec.screening is not None):
        params = bench.short(params)
    if name in ("RF", "XT", "LR"):
        del params["learning_rate"]
    params = {key: value for key, value in params.items() if key not in ADDED_COLUMNS}
    bench.fit(bench.short(bench.corner(lambda _, ends: ends[0])))  # fills the caches
    model, fold, ours = bench.fit(params)

    def labels(rows):
        return pd.Series(bench.problem.objective.labels(rows.y))

    stock = ag_model_registry.key_to_cls(model.ag_key)(
        path=str(tmp_path),
        name="stock",
        problem_type=task,
        eval_metric=model.eval_metric.name,
        hyperparameters=params,
    )
    val = {"X_val": fold.val.X, "y_val": labels(fold.val)} if early else {}
    stock.fit(
        X=fold.train.X,
        y=labels(fold.train),
        feature_metadata=bench.features.feature_metadata,
        num_cpus=1,
        num_gpus=0,
        **val,
    )
    np.testing.assert_allclose(ours, stock.predict_proba(fold.val.X), atol=1e-5)


@pytest.mark.parametrize("name", SEARCHABLE)
def test_no_dimension_is_dead(name):
    """From some starting point, moving each drawn parameter alone changes the predictions."""
    spec = load_spec(name)
    dead = {key for key, parameter in spec.parameters.items() if parameter.domain}
    tasks = [task for each, task in POINT_CASES if each == name]
    for task in dict.fromkeys((tasks[0], tasks[-1])):
        # max_iter matters only where the solver is slow to converge.
        shops = 70 * ("target_means" in spec.parameters)
        rows = 1500 if name.startswith("GBM") else 300
        bench = bench_of(name, task, rows=rows, separable=spec.reads_coefficients, shops=shops)
        start = bench.space.starting_points(1)[0]
        for changes in ({}, *LIVE_WHEN.get(name.split(":")[0], [])):
            for key in sorted(dead):
                outputs = []
                for end in (0, -1):
                    moved = {**start, **changes}
                    moved.pop(key, None)
                    params = bench.corner(
                        lambda n, ends, moved=moved, end=end, key=key: moved.get(
                            n, ends[end if n == key else 0]
                        )
                    )
                    short = bench.short(params) | ({key: params[key]} if key in params else {})
                    outputs.append(bench.fit(short)[2])
                if not np.array_equal(*outputs):
                    dead.remove(key)
    assert not dead


# Other starting points, at which conditional parameters and limits take effect.
LIVE_WHEN = {
    "GBM": [
        {
            "max_cat_to_onehot": 4,
            "extra_trees": False,
            "drop_rate": 0.3,
            "skip_drop": 0.2,
            "cat_smooth": 1,
        }
    ],
    "XGB": [{"grow_policy": "lossguide", "rate_drop": 0.3, "skip_drop": 0.2, "learning_rate": 0.3}],
    "CAT": [{"bootstrap_type": "Bayesian"}],
    "RF": [{"bootstrap": True, "min_samples_leaf": 1}],
    "XT": [{"bootstrap": True, "min_samples_leaf": 1}],
    "glm": [{"C": 100}],
    "scorecard": [{"C": 100}],
}


@pytest.mark.parametrize("name", [*toys.BOOSTERS, "RF"])
def test_threads_do_not_change_a_fit(name):
    outputs = []
    for threads in (1, 2, 8):
        bench = Bench(name, "binary", rows=20_000)
        space = bench.space
        fits = [space.defaults(), *map(space.replay, space.starting_points(4)[::3])]
        outputs.append([bench.fit(bench.short(params), threads)[2] for params in fits])
    assert all(np.array_equal(outputs[0], output) for output in outputs)


def test_threads_do_not_change_catboost_over_many_leaf_steps():
    bench = Bench("CAT:symmetric", "regression", rows=20_000)
    params = bench.space.replay(bench.space.starting_points(1)[0])
    params |= {"leaf_estimation_iterations": 10, "learning_rate": 0.1, "iterations": 60}
    one, many = (bench.fit(params, threads)[2] for threads in (1, 8))
    assert np.array_equal(one, many)


@pytest.mark.parametrize("name", toys.BOOSTERS)
def test_a_hopeless_screen_stops_early_with_a_score(name):
    bench = bench_of(name, "regression")
    params = bench.space.defaults() | {"learning_rate": 0.01}
    patient, hopeless = (
        bench.fit(params, screen=Screen(10**6, 200, loss))[0].stopper for loss in (None, 0.01)
    )
    assert hopeless.ending == "hopeless" and hopeless.rounds < 50 < patient.rounds


@pytest.mark.parametrize("name", ["GBM:dart", "XGB:dart"])
def test_a_saved_dart_model_scores_what_its_trial_reported(name, tmp_path):
    bench = bench_of(name, "binary")
    params = bench.space.replay(bench.space.starting_points(1)[0])
    reported = bench.evaluator.evaluate(
        FitRequest(name, FitKey("trial", 0, 0), {}, params), 60
    ).value
    plan = toys.members((bench.space.spec, params))
    predictor, _ = toys.final_fit(bench.problem).fit(plan, None, tmp_path)
    assert predictor.leaderboard()["score_val"][0] == pytest.approx(reported, abs=1e-6)


def test_rulefits_probabilities_are_calibrated():
    _, fold, proba = Bench("rulefit", "binary", rows=4000).fit(
        {"random_state": 0, "n_estimators": 30}
    )
    for rows in np.array_split(np.argsort(proba), 3):
        assert proba[rows].mean() == pytest.approx(fold.val.y[rows].mean(), abs=0.06)


def test_xgboost_constrains_the_right_column_beside_a_category_of_many_levels():
    table = toys.table("regression", 1500).assign(shop=[f"shop {n % 103}" for n in range(1500)])
    settings = "roster.models=[XGB]", "hpo.spaces.XGB.fixed.n_estimators.value=30"
    config = toys.config("untuned_single", *settings, "roster.monotone_constraints.a=-1")
    run = fit_pipeline(table, "y", config)
    assert (run.predict(table.assign(a=1)) <= run.predict(table.assign(a=-1))).all()
