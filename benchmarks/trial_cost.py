"""A trial of each spec, beside the bare library's fit and prediction on the same rows."""

import catboost
import lightgbm
import xgboost
from sklearn.base import clone

from benchmarks import common, datasets
from ml4ray.automl.preparing import fold_fitter, generate_features
from ml4ray.automl.problem import Problem
from ml4ray.config.specs import load_spec, spec_names
from ml4ray.fits.records import FitKey, FitRequest
from ml4ray.host.quiet import quiet

# Short fits, in which a wrapper's own costs weigh the most.
SHORT = {
    "GBM": {"num_boost_round": 100},
    "XGB": {"n_estimators": 50},
    "CAT": {"iterations": 100},
    "RF": {"n_estimators": 20},
    "XT": {"n_estimators": 20},
    "ebm": {"max_rounds": 20, "outer_bags": 2, "smoothing_rounds": 5, "interactions": 0},
    "rulefit": {"n_estimators": 10, "max_rules": 20},
    "glm": {"max_iter": 30},
}


def bare_fit(model, fold):
    """Return a call of the library alone, on matrices that are encoded already."""
    X, X_val = (model.preprocess(side.X) for side in (fold.train, fold.val))
    y, y_val, params = fold.train.y, fold.val.y, model._get_model_params()
    watched = model.stops_early
    if isinstance(model.model, lightgbm.Booster):
        params |= {"objective": "binary", "num_threads": 1, "verbose": -1}
        return lambda: lightgbm.train(
            params,
            (train := lightgbm.Dataset(X, y)),
            valid_sets=[train.create_valid(X_val, y_val)] * watched,
        ).predict(X_val, num_threads=1)
    if isinstance(model.model, xgboost.Booster):
        del params["proc.max_category_levels"]
        booster = xgboost.XGBClassifier(**params | {"n_jobs": 1})
        return lambda: booster.fit(
            X, y, eval_set=[(X_val, y_val)] * watched, verbose=False
        ).predict_proba(X_val)
    if isinstance(model.model, catboost.CatBoost):
        booster = catboost.CatBoostClassifier(
            **params, thread_count=1, cat_features=model._category_features, verbose=False
        )
        return lambda: booster.fit(X, y, eval_set=(X_val, y_val)).predict_proba(
            X_val, thread_count=1
        )
    return lambda: clone(model.model).fit(X, y).predict_proba(X_val)


def measure(name, table, entry):
    config = common.config_for(
        entry, "tuned_ensemble", f"roster.models=['{name}']", "split.time_column=null"
    )
    problem = Problem.of(table, entry.target, config)
    evaluator, space = fold_fitter(problem, generate_features(problem)), problem.spaces[name]
    params = space.replay(space.starting_points(1)[0]) | SHORT.get(name.split(":")[0], {})
    fit = FitRequest(name, FitKey("trial", 0, 0), {}, params)
    bare = bare_fit(*evaluator.fit(fit))  # a worker's first trial also fills its cache
    return [common.timed(lambda: evaluator.evaluate(fit, 1e4)), common.timed(bare)]


def measure_all():
    from threadpoolctl import threadpool_limits

    entry = datasets.DATASETS["flights"]
    flights = datasets.load(entry)[0].drop(columns=["tailnum", "flight", "time_hour"])
    names = [name for name in spec_names() if load_spec(name).has_space]
    names.remove("MLP")  # which is on no library
    with quiet(), threadpool_limits(1):
        return {
            "seconds": {
                n: [
                    measure(n, flights.sample(rows, random_state=0), entry)
                    for rows in (5000, 50_000)
                ]
                for n in names
            }
        }


def main():
    result = common.once("trial_cost", measure_all)
    rows = [
        [
            name,
            *(f"{1000 * ours:.0f} / {1000 * bare:.0f} = {ours / bare:.2f}" for ours, bare in sizes),
        ]
        for name, sizes in result["seconds"].items()
    ]
    common.write_section(
        "trial_cost",
        common.markdown([["Spec", "5,000 rows: trial / bare, ms", "50,000 rows"], *rows]),
        [result],
    )


if __name__ == "__main__":
    main()
