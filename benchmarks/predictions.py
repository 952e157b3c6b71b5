"""The time to predict one row, many rows, and one row in a new process.

It is measured beside a stock AutoGluon predictor of the same three boosters, and beside the run's
own boosters called through their libraries, on matrices that were made beforehand.
"""

import statistics
import subprocess
import sys
import tempfile
from functools import partial
from itertools import cycle

import numpy as np
from autogluon.tabular import TabularPredictor

from benchmarks import common, datasets
from ml4ray import fit_pipeline
from ml4ray.internals.autogluon import PredictorInternals

TABLES = ("loans", "hotel_rates")
# The seconds that each may fit for, and its rows. A million would take a blend minutes.
PRESETS = {"real_time": (15, 1_000_000), "tuned_ensemble": (30, 100_000)}
STOCK = {"stock": ("Stock AutoGluon", 0, 10), "bags": ("The same, bagged", 5, 30)}  # folds, seconds
CALLS = 200
OURS = "import ml4ray; model = ml4ray.load({path!r})"
THEIRS = "from autogluon.tabular import TabularPredictor as T; model = T.load({path!r})"


def median_seconds(predict, tables, calls):
    """Time calls that each get another row, so that no branch is learnt by heart."""
    tables = cycle(tables)
    predict(next(tables))
    return statistics.median(common.timed(partial(predict, next(tables))) for _ in range(calls))


def start_seconds(loading, path, row):
    with tempfile.NamedTemporaryFile(suffix=".pkl") as file:
        row.to_pickle(file.name)
        program = (
            f"{loading.format(path=str(path))}; import pandas; "
            f"model.predict(pandas.read_pickle({file.name!r}))"
        )
        start = partial(subprocess.run, [sys.executable, "-c", program], check=True)
        return min(common.timed(start) for _ in range(2))


def shipped_fits(predictor):
    inside = PredictorInternals(predictor)
    return [fit for name in inside.shares(predictor.model_best) for fit in inside.fits(name)]


def bare_seconds(run, X, at):
    """Time the run's boosters on all cores, each on its own ready matrix of the rows `at`."""
    fits, seconds = shipped_fits(run.predictor), 0
    features = run.predictor.transform_features(X)
    for fit in fits:
        matrix, booster = fit.preprocess(features), fit.model
        matrix = matrix.iloc[at] if hasattr(matrix, "iloc") else matrix[at]
        if hasattr(booster, "inplace_predict"):
            booster.set_param({"nthread": 0})
            predict = booster.inplace_predict
        else:
            predict = getattr(booster, "predict_proba", booster.predict)
        seconds += common.timed(partial(predict, matrix))
    return seconds, len(fits)


def _rows(entry):
    train, test = datasets.load(entry)
    X = test.drop(columns=entry.target)
    return train, X, [X.iloc[[at]] for at in range(CALLS)]


def measure(entry, preset):
    (limit, rows), (train, X, frames) = PRESETS[preset], _rows(entry)
    config = common.config_for(entry, preset, f"engine.time_limit={limit}")
    run, at = fit_pipeline(train, entry.target, config), np.arange(rows) % len(X)
    found = {
        "dict": median_seconds(run.predict, X.head(CALLS).to_dict("records"), CALLS),
        "frame": median_seconds(run.predict, frames, CALLS),
        "start": start_seconds(OURS, run.path, frames[0]),
        "rows": rows,
        "batch": common.timed(partial(run.predict, X.iloc[at])),
    }
    return found | dict(zip(("bare", "boosters"), bare_seconds(run, X, at), strict=True))


def measure_stock(entry, folds, seconds):
    train, _, frames = _rows(entry)
    with tempfile.TemporaryDirectory() as path:
        predictor = TabularPredictor(entry.target, entry.task, entry.metric, path, verbosity=0)
        boosters = {"GBM": {}, "XGB": {}, "CAT": {}}
        bags = {"fold_fitting_strategy": "sequential_local"}
        options = {"num_bag_folds": folds, "ag_args_ensemble": bags, "time_limit": seconds}
        predictor.fit(train, hyperparameters=boosters, **options)
        predictor.persist()
        frame = median_seconds(predictor.predict, frames, CALLS // 5)
        count = len(shipped_fits(predictor))
        return {"boosters": count, "frame": frame, "start": start_seconds(THEIRS, path, frames[0])}


def main():
    head = ["Table", "Model", "Boosters", "A dict", "A frame", "Of stock, and of its bags"]
    results, rows = [], [[*head, "Load and a row", "Rows", "Their time", "Of bare"]]
    for entry in map(datasets.DATASETS.get, TABLES):
        name, peer = datasets.starred(entry.name), "autogluon.tabular"
        case, stock = f"predictions/{entry.name}", []
        for key, (title, *size) in STOCK.items():
            own = common.once(f"{case}/{key}", partial(measure_stock, entry, *size), peer=peer)
            one, start = f"{own['frame'] * 1e3:.1f} ms", f"{own['start']:.1f} s"
            rows.append([name, title, own["boosters"], "", one, "", start, "", "", ""])
            stock.append(own)
        for preset in PRESETS:
            results.append(
                found := common.once(f"{case}/{preset}", partial(measure, entry, preset))
            )
            rows.append(
                [
                    *(name, f"`{preset}`", found["boosters"]),
                    *(f"{found[form] * 1e3:.2f} ms" for form in ("dict", "frame")),
                    ", ".join(f"{found['frame'] / each['frame']:.2f}x" for each in stock),
                    f"{found['start']:.1f} s",
                    *(f"{found['rows']:,}", f"{found['batch']:.1f} s"),
                    f"{found['batch'] / found['bare']:.2f}x",
                ]
            )
    common.write_section("predictions", common.markdown(rows), results)


if __name__ == "__main__":
    main()
