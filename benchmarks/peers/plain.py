"""The plain search: one sequential Optuna study per booster, over AutoGluon's model classes.

60 trials each, patience 20, every fit on all cores. Finished trials are kept in a file, so an
interrupted search goes on where it stopped; its time is the sum of the trials' times.
"""

import json
import os
import tempfile
import time
import warnings

import optuna
from autogluon.core.data.label_cleaner import LabelCleaner
from autogluon.features import AutoMLPipelineFeatureGenerator
from autogluon.tabular.models import CatBoostModel, LGBModel, XGBoostModel

from benchmarks import datasets

MODELS = {"GBM:gbdt": LGBModel, "XGB:gbtree": XGBoostModel, "CAT:symmetric": CatBoostModel}
TRIALS, PATIENCE, CAP_SECONDS = 60, 20, 600


def lightgbm_space(trial, fold):
    depth = trial.suggest_int("max_depth", 2, 10)
    cap = min(512, 2**depth)
    params = {
        "learning_rate": trial.suggest_float("learning_rate", 0.01, 0.2, log=True),
        "max_depth": depth,
        "num_leaves": trial.suggest_int("num_leaves", min(20, cap), cap),
        "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 4, 100),
        "bagging_freq": trial.suggest_int("bagging_freq", 0, 5),
        "min_gain_to_split": trial.suggest_float("min_gain_to_split", 1e-6, 1, log=True),
        "feature_pre_filter": False,
    }
    for name in ("lambda_l1", "lambda_l2"):
        params[name] = trial.suggest_float(name, 1e-8, 3, log=True)
    for name in ("feature_fraction", "feature_fraction_bynode", "bagging_fraction"):
        params[name] = trial.suggest_float(name, 0.6, 1)
    if fold.has_categories:
        for name in ("cat_l2", "cat_smooth"):
            params[name] = trial.suggest_float(name, 1e-8, 100)
    return params


def xgboost_space(trial, fold):
    return {
        "learning_rate": trial.suggest_float("learning_rate", 1e-3, 0.5, log=True),
        "max_depth": trial.suggest_int("max_depth", 2, 12),
        "min_child_weight": trial.suggest_int("min_child_weight", 1, 300),
        "colsample_bytree": trial.suggest_float("colsample_bytree", 0.3, 1),
        "grow_policy": trial.suggest_categorical("grow_policy", ["depthwise", "lossguide"]),
    }


def catboost_space(trial, fold):
    samplers = ["Bernoulli", "Bayesian"] + ([] if fold.task == "regression" else ["MVS"])
    params = {
        "learning_rate": trial.suggest_float("learning_rate", 0.01, 0.3, log=True),
        "depth": trial.suggest_int("depth", 2, 12),
        "l2_leaf_reg": trial.suggest_float("l2_leaf_reg", 1e-5, 50, log=True),
        "random_strength": trial.suggest_float("random_strength", 1e-3, 20, log=True),
        "rsm": trial.suggest_float("rsm", 0.6, 1),
        "border_count": trial.suggest_categorical("border_count", [32, 64, 128, 254]),
        "one_hot_max_size": trial.suggest_int("one_hot_max_size", 20, 200),
        "leaf_estimation_iterations": trial.suggest_int("leaf_estimation_iterations", 1, 10),
        "bootstrap_type": trial.suggest_categorical("bootstrap_type", samplers),
    }
    if params["bootstrap_type"] == "Bayesian":
        params["bagging_temperature"] = trial.suggest_float("bagging_temperature", 0, 10)
    else:
        params["subsample"] = trial.suggest_float("subsample", 0.6, 1)
    return params


SPACES = dict(zip(MODELS, (lightgbm_space, xgboost_space, catboost_space), strict=True))


class Fold:
    """Training and validation rows, with labels cleaned and features generated once."""

    def __init__(self, entry, train, val):
        self.task, self.metric = entry.task, entry.metric
        labels = LabelCleaner.construct(entry.task, train[entry.target])
        self.num_classes = labels.num_classes
        self.y, self.y_val = (labels.transform(part[entry.target]) for part in (train, val))
        features = train.columns.drop([entry.target, entry.group], errors="ignore")
        self.generator = AutoMLPipelineFeatureGenerator(verbosity=0)
        self.X = self.generator.fit_transform(train[features])
        self.X_val = self.generator.transform(val[features])
        self.has_categories = bool((self.X.dtypes == "category").any())

    @classmethod
    def of(cls, entry):
        """Reserve a holdout of the size that ml4ray reserves, then validate on a fifth."""
        train, _ = datasets.load(entry)
        tuning, _ = datasets.carve(entry, train, max(0.1, min(0.2, 500 / len(train))))
        return cls(entry, *datasets.carve(entry, tuning, 0.2))

    def score(self, spec, params, time_limit=None):
        with tempfile.TemporaryDirectory() as path:
            model = MODELS[spec](
                path=path,
                name="trial",
                problem_type=self.task,
                eval_metric=self.metric,
                hyperparameters=params,
            )
            model.fit(
                X=self.X,
                y=self.y,
                X_val=self.X_val,
                y_val=self.y_val,
                feature_metadata=self.generator.feature_metadata,
                num_classes=self.num_classes,
                num_cpus=os.cpu_count(),
                num_gpus=0,
                time_limit=time_limit,
                verbosity=0,
            )
            return float(model.score(self.X_val, self.y_val))


def tune(fold, spec, seconds, done, save):
    """Run one study for at most `seconds`; `done` holds its finished trials."""
    sampler = optuna.samplers.TPESampler(seed=0, multivariate=True, group=True)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    spent = 0.0
    for number in range(TRIALS):
        start = time.perf_counter()
        trial = study.ask()
        params = SPACES[spec](trial, fold)
        if number == len(done):
            score = fold.score(spec, params, time_limit=max(seconds - spent, 1))
            done.append({"params": params, "score": score, "seconds": time.perf_counter() - start})
            save()
        study.tell(trial, done[number]["score"])
        spent += done[number]["seconds"]
        if spent >= seconds or number - study.best_trial.number >= PATIENCE:
            break
    return {
        "winner": done[study.best_trial.number]["params"],
        "trials": len(done),
        "seconds": spent,
        "capped": spent >= seconds,
    }


def search(entry, folder):
    """Search the three boosters in turn; each takes an equal share of what the cap has left."""
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    fold = Fold.of(entry)
    file = folder / f"{entry.name}.plain-trials.json"
    done = json.loads(file.read_text()) if file.exists() else {spec: [] for spec in MODELS}
    studies, spent = {}, 0.0
    for index, spec in enumerate(MODELS):
        share = (CAP_SECONDS - spent) / (len(MODELS) - index)
        studies[spec] = tune(
            fold, spec, share, done[spec], lambda: file.write_text(json.dumps(done))
        )
        spent += studies[spec]["seconds"]
    return {
        "search_seconds": spent,
        "capped": any(study["capped"] for study in studies.values()),
        "trials": {spec: study["trials"] for spec, study in studies.items()},
        "winners": {spec: study["winner"] for spec, study in studies.items()},
    }
