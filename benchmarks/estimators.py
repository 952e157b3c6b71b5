"""SearchCV beside GridSearchCV and OptunaSearchCV with n_jobs=2, all with their workers warm."""

import numpy as np
import optuna
from lightgbm import LGBMClassifier
from optuna.distributions import FloatDistribution, IntDistribution
from optuna_integration import OptunaSearchCV
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, SplineTransformer
from sklearn.tree import DecisionTreeClassifier

from benchmarks import common, datasets
from ml4ray import SearchCV
from ml4ray.quiet import quiet
from ml4ray.runtime.session import ray_session


def matrix(name, rows):
    entry = datasets.DATASETS[name]
    table = datasets.load(entry)[0].drop(columns=entry.time or []).sample(rows, random_state=0)
    codes = table.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
    return codes.drop(columns=entry.target).fillna(0).to_numpy(float), table[
        entry.target
    ].to_numpy()


def compare(ours, theirs, X, y):
    seconds = [common.timed(lambda search=search: search.fit(X, y)) for search in (ours, theirs)]
    fit = float(np.nanmean(ours.cv_results_["mean_fit_time"]))
    return {"seconds": seconds, "scores": [ours.best_score_, theirs.best_score_], "fit": fit}


def grid(model, space, X, y):
    return compare(
        SearchCV(model, space, strategy="grid"), GridSearchCV(model, space, n_jobs=2), X, y
    )


def booster(X, y):
    model = LGBMClassifier(n_estimators=200, n_jobs=1, verbose=-1)
    space = {
        "learning_rate": FloatDistribution(0.01, 0.3, log=True),
        "num_leaves": IntDistribution(4, 64, log=True),
        "min_child_samples": IntDistribution(5, 100),
        "colsample_bytree": FloatDistribution(0.4, 1),
    }
    options = {"n_trials": 30, "cv": 5, "scoring": "neg_log_loss", "random_state": 0}
    return compare(
        SearchCV(model, space, strategy="optuna", **options),
        OptunaSearchCV(model, space, n_jobs=2, **options),
        X,
        y,
    )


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
            found[f"Pruned TPE of LightGBM, {rows:,} rows"] = booster(X, y)
    return {"cases": found}


def main():
    rows = [["Search", "A fit, ms", "SearchCV, s", "Peer, s", "Ratio", "Best scores"]]
    for name, r in common.once("estimators", measure)["cases"].items():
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
    common.write_section("estimators", common.markdown(rows))


if __name__ == "__main__":
    main()
