"""FLAML and AutoGluon, each as its docs advise."""

import tempfile

import pandas as pd

from benchmarks import datasets

SEQUENTIAL = {"fold_fitting_strategy": "sequential_local"}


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


def best_quality(entry, seconds):
    """AutoGluon's strongest preset for CPUs. It fits more models without its Ray folds."""
    import fastai  # noqa: F401 (without it and torch, the preset loses 21 of its 50 models)

    return _autogluon(entry, seconds, presets="best_quality_v150", ag_args_ensemble=SEQUENTIAL)


def bagged(models, entry, seconds):
    """Five bag folds of each model, and their blend."""
    options = {"num_bag_folds": 5, "num_stack_levels": 0, "ag_args_ensemble": SEQUENTIAL}
    return _autogluon(entry, seconds, hyperparameters=models, **options)


def _autogluon(entry, seconds, **options):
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
        predictor.fit(train, time_limit=seconds, validation_structure=structure, **options)
        failures = predictor.model_failures().to_dict("records")
        if lost := [each for each in failures if each["exc_type"] != "TimeLimitExceeded"]:
            raise RuntimeError(f"The peer lost {lost[0]['model']}: {lost[0]['exc_str']}")
        return (
            predictor.predict(test) if entry.task == "regression" else predictor.predict_proba(test)
        )
