"""SearchCV beside GridSearchCV and OptunaSearchCV with n_jobs=2, all with their workers warm."""

import numpy as np
import optuna
from lightgbm import LGBMClassifier
from optuna.distributions import FloatDistribution, IntDistribution
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, SplineTransformer
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from benchmarks import common, datasets
from ml4ray import SearchCV
from ml4ray.distributed.session import ray_session
from ml4ray.host.quiet import quiet

LIGHTGBM = (
    LGBMClassifier(n_estimators=200, n_jobs=1, verbose=-1),
    {"num_leaves": IntDistribution(4, 64, log=True), "min_child_samples": IntDistribution(5, 100)},
)
XGBOOST = (
    XGBClassifier(n_estimators=200, n_jobs=1),
    {"max_depth": IntDistribution(2, 8), "min_child_weight": FloatDistribution(0.1, 30, log=True)},
)


def matrix(name, rows):
    entry = datasets.DATASETS[name]
    table = datasets.load(entry)[0].drop(columns=entry.time or []).sample(rows, random_state=0)
    codes = table.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
    X = codes.drop(columns=entry.target).fillna(0).to_numpy(float)
    return X, np.unique(table[entry.target], return_inverse=True)[1]


def compare(ours, theirs, X, y):
    seconds = [common.timed(lambda search=search: search.fit(X, y)) for search in (ours, theirs)]
    fit = float(np.nanmean(ours.cv_results_["mean_fit_time"]))
    return {"seconds": seconds, "scores": [ours.best_score_, theirs.best_score_], "fit": fit}


def grid(model, space, X, y):
    return compare(
        SearchCV(model, space, strategy="grid"), GridSearchCV(model, space, n_jobs=2), X, y
    )


def booster(model, space, X, y):
    """The mean of three seeds, as which trials survive is partly luck."""
    from optuna_integration import OptunaSearchCV

    space = {
        "learning_rate": FloatDistribution(0.01, 0.3, log=True),
        **space,
        "colsample_bytree": FloatDistribution(0.4, 1),
    }
    options = {"n_trials": 30, "cv": 5, "scoring": "neg_log_loss"}
    runs = [
        compare(
            SearchCV(model, space, strategy="optuna", random_state=seed, **options),
            OptunaSearchCV(model, space, n_jobs=2, random_state=seed, **options),
            X,
            y,
        )
        for seed in range(3)
    ]
    return {key: np.mean([run[key] for run in runs], axis=0).tolist() for key in runs[0]}


def measure():
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    tree, found = DecisionTreeClassifier(random_state=0), {}
    costly = make_pipeline(
        QuantileTransformer(random_state=0),
        SplineTransformer(n_knots=3, degree=1),
        RidgeClassifier(),
    )
    with quiet(), ray_session():
        grid(costly, {"ridgeclassifier__alpha": [1, 2]}, *matrix("credit", 1000))
        grid(
            LGBMClassifier(n_jobs=1, verbose=-1),
            {"max_depth": [2, 3, 4, 5]},
            *matrix("credit", 1000),
        )
        for name, rows, leaves in (("credit", 3000, 8), ("flights", 50_000, 1)):
            X, y = matrix(name, rows)
            found[f"A grid of trees, {rows:,} rows"] = grid(
                tree, {"max_depth": range(6, 16), "min_samples_leaf": range(1, 1 + leaves)}, X, y
            )
            found[f"A grid behind shared preprocessing, {rows:,} rows"] = grid(
                costly, {"ridgeclassifier__alpha": np.geomspace(0.01, 100, 20 + 4 * leaves)}, X, y
            )
            found[f"Pruned TPE of LightGBM, {rows:,} rows"] = booster(*LIGHTGBM, X, y)
        grid(XGBOOST[0], {"max_depth": [2, 3]}, *matrix("credit", 1000))
        X, y = matrix("vote2016", 5000)
        found["Pruned TPE of XGBoost, 5,000 rows"] = booster(*XGBOOST, X, y)
    return {"cases": found}


def main():
    rows = [["Search", "A fit, ms", "SearchCV, s", "Peer, s", "Ratio", "Best scores"]]
    result = common.once("estimators", measure)
    for name, r in result["cases"].items():
        (ours, theirs), scores = r["seconds"], "{:.4f} / {:.4f}".format(*r["scores"])
        rows.append(
            [
                name,
                f"{1000 * r['fit']:.0f}",
                f"{ours:.1f}",
                f"{theirs:.1f}",
                f"{ours / theirs:.2f}",
                scores,
            ]
        )
    common.write_section("estimators", common.markdown(rows), [result])


if __name__ == "__main__":
    main()
