"""Small runs on a table with every kind of column, each fitted once in a process."""

from functools import cache

import numpy as np
import pandas as pd
import toys

from ml4ray import fit_pipeline

WORDS = ["Late", "parcel", "REFUND", "thanks", "café", "42", "no", "a", "box!", "re-sent"]
SHOPS = [f"shop{number}" for number in range(70)]
TREES = {"num_boost_round": 12, "min_data_in_leaf": 4, "min_data_per_group": 4, "seed": 0}
ARITHMETIC = {"feature_generators": [[["ArithmeticFeatureGenerator", {"max_new_feats": 3}]]]}
MEMBERS = {
    "GBM:gbdt": [TREES, TREES | {"column_pairs": 16, "target_means": True, "crosses": 6}],
    "XGB:gbtree": [{"n_estimators": 8}, {"n_estimators": 8, "enable_categorical": True}],
    "GBM:arith": [TREES | {"ag.model_specific_feature_generator_kwargs": ARITHMETIC}],
    "XGB:dart": [{"n_estimators": 8, "booster": "dart", "rate_drop": 0.3}],
    "CAT:symmetric": [{"iterations": 8, "depth": 3}],
    "LR": [{}],
    "MLP": [{"width": 8, "epochs": 1, "min_steps": 20}],
    "RF": [{"n_estimators": 8}],
}
EVERY_FAMILY = f"roster.models=[{', '.join(map(repr, MEMBERS))}]"
BOOSTERS = "roster.models=[GBM, XGB, CAT, MLP]"
# By name: the task, the preset and the settings.
RUNS = {
    "binary": ("binary", "untuned_ensemble", EVERY_FAMILY, "engine.num_bag_folds=2"),
    "multiclass": ("multiclass", "untuned_single", EVERY_FAMILY),
    "regression": ("regression", "untuned_single", EVERY_FAMILY),
    "counts": ("counts", "untuned_single", BOOSTERS, "eval_metric=poisson_deviance"),
    "quantile": ("regression", "untuned_single", BOOSTERS, "problem_type=quantile"),
    "glm": ("multiclass", "regulated_glassbox", "roster.models=null"),
}


def table(task="binary", rows=400, seed=0):
    rng, frame = np.random.default_rng(seed), toys.table("regression", rows, seed)
    shop = rng.integers(len(SHOPS), size=rows)
    frame = frame.assign(
        **{
            "sum paid": rng.lognormal(size=rows).round(1),
            "code": rng.choice(["7", "x", "-3"], rows),
        },
        shop=np.array(SHOPS, dtype=object)[shop],
        member=rng.random(rows) < 0.4,
        day=pd.Timestamp("2021") + pd.to_timedelta(rng.integers(6e7, size=rows), "s"),
        opens=[f"{hour}:{hour + 10}" for hour in rng.integers(24, size=rows)],
        note=[" ".join(rng.choice(WORDS, rng.integers(4, 9))) for _ in range(rows)],
    )
    signal = frame.pop("y") + np.sin(shop) + (frame["day"].dt.dayofweek > 4)
    signal += frame["note"].str.count("REFUND") + np.log(frame["sum paid"] + 1) - 2
    frame.loc[rng.random(rows) < 0.1, ["colour", "day", "note"]] = None
    labels = {
        "binary": np.where(signal > 1, "fraud", "legit"),
        "multiclass": np.array(["mid", "top", "low"])[np.digitize(signal, [-1, 1.5])],
        "regression": 500 + 20 * signal,
        "counts": rng.poisson(np.exp(signal / 3)).astype(float),
    }
    return frame.assign(y=labels[task])


@cache
def run(name):
    task, preset, *settings = RUNS[name]
    config = toys.config(preset, "engine.refit_full=false", *settings)
    config.problem_type = config.problem_type or {"counts": "regression"}.get(task)
    members = None if name == "glm" else MEMBERS
    return fit_pipeline(table(task), "y", config, members=members)
