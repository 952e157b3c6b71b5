"""Each drop-in search beside its original, with equal arguments, on a small and a large table."""

import warnings

import numpy as np
import optuna
from joblib.externals.loky import get_reusable_executor
from optuna.distributions import FloatDistribution, IntDistribution
from scipy import stats
from sklearn import model_selection
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.tree import DecisionTreeClassifier

import ml4ray
from benchmarks import common
from benchmarks.estimators import matrix

TREE = DecisionTreeClassifier(random_state=0)
GRID = {"max_depth": [6, 9, 12, 15], "min_samples_leaf": [1, 10, 100]}
DRAWS = {"max_depth": stats.randint(6, 16), "max_features": stats.uniform(0.5, 0.5)}
RANGES = {"max_depth": IntDistribution(6, 15), "max_features": FloatDistribution(0.5, 1)}
SEARCHES = {
    "GridSearchCV": (GRID, {}),
    "RandomizedSearchCV": (DRAWS, {"n_iter": 12, "random_state": 0}),
    "HalvingGridSearchCV": (GRID, {"random_state": 0}),
    "HalvingRandomSearchCV": (
        DRAWS,
        {"n_candidates": 27, "min_resources": "exhaust", "random_state": 0},
    ),
    "OptunaSearchCV": (RANGES, {"n_trials": 20, "random_state": 0}),
}


def compare(name, table, n_jobs, workers, repeats=1):
    """Time both sides in turn, and keep each side's median."""
    import optuna_integration

    space, options = SEARCHES[name]
    homes = ml4ray, optuna_integration if name == "OptunaSearchCV" else model_selection
    pair = [getattr(home, name)(TREE, space, n_jobs=n_jobs, **options) for home in homes]
    seconds = [
        [common.timed(lambda search=search: search.fit(*table)) for search in pair]
        for _ in range(repeats)
    ]
    return {
        "search": name,
        "rows": len(table[1]),
        "n_jobs": n_jobs,
        "workers": workers,
        "seconds": np.median(seconds, axis=0).tolist(),
        "scores": [search.best_score_ for search in pair],
    }


def measure():
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    small, large = matrix("credit", 500), matrix("flights", 50_000)
    with warnings.catch_warnings(action="ignore"):
        # These come first, as a search uses any Ray that an earlier one has started.
        cases = [compare(name, small, None, "none", repeats=3) for name in SEARCHES]
        cases.append(compare("GridSearchCV", small, 2, "cold"))
        get_reusable_executor().shutdown()
        cases.append(compare("GridSearchCV", large, 2, "cold"))
        cases += [compare(name, large, 2, "warm") for name in SEARCHES]
    return {"cases": cases}


def table(cases):
    head = "Search", "Rows", "n_jobs", "Workers", "ml4ray, s", "Original, s", "Ratio", "Best scores"
    rows = [head]
    for case in cases:
        (ours, theirs), scores = case["seconds"], "{:.4f} / {:.4f}".format(*case["scores"])
        setting = f"`{case['search']}`", f"{case['rows']:,}", case["n_jobs"], case["workers"]
        rows.append([*setting, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}", scores])
    return common.markdown(rows)


def main():
    result = common.once("drop_in", measure)
    common.write_section("drop_in", table(result["cases"]), [result])


if __name__ == "__main__":
    main()
