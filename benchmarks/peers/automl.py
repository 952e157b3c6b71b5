"""FLAML and AutoGluon's own search, each on the same three boosters, as its docs advise."""

import tempfile

import pandas as pd

from benchmarks import datasets


def _split(entry):
    train, test = datasets.load(entry)
    groups = train.pop(entry.group) if entry.group else None
    return train, test.drop(columns=entry.group or []), groups


def flaml(entry, seconds):
    from flaml import AutoML

    train, test, groups = _split(entry)
    regression = entry.task == "regression"
    split = (
        {"split_type": "group", "groups": groups.cat.codes}
        if entry.group
        else {"split_type": "time"}
        if entry.time
        else {}
    )
    automl = AutoML()
    automl.fit(
        train.drop(columns=entry.target),
        train[entry.target],
        task="regression" if regression else "classification",
        metric="rmse" if regression else "log_loss",
        estimator_list=["lgbm", "xgboost", "catboost"],
        time_budget=seconds,
        seed=0,
        verbose=0,
        **split,
    )
    X = test.drop(columns=entry.target)
    return (
        automl.predict(X)
        if regression
        else pd.DataFrame(automl.predict_proba(X), columns=automl.classes_)
    )


def autogluon(entry, seconds):
    from autogluon.tabular import TabularPredictor

    train, test = datasets.load(entry)
    structure = (
        {"group_on": entry.group}
        if entry.group
        else {"time_on": entry.time, "temporal_forward_only": True}
        if entry.time
        else None
    )
    with tempfile.TemporaryDirectory() as path:
        ignored = {"ignored_columns": [entry.group] if entry.group else None}
        predictor = TabularPredictor(
            entry.target, entry.task, entry.metric, path, verbosity=0, learner_kwargs=ignored
        )
        predictor.fit(
            train,
            time_limit=seconds,
            hyperparameters={"GBM": {}, "XGB": {}, "CAT": {}},
            hyperparameter_tune_kwargs="auto",
            validation_structure=structure,
        )
        return (
            predictor.predict(test) if entry.task == "regression" else predictor.predict_proba(test)
        )
