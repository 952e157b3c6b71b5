"""`OptunaSearchCV` beside a plain Optuna study of scikit-learn's cross-validation."""

import pickle

import numpy as np
import optuna
import pytest
import sklearn
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import GroupKFold, StratifiedKFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier

from ml4ray import InputError, OptunaSearchCV
from ml4ray.estimators.batches import BatchRunner

pytestmark = pytest.mark.filterwarnings("ignore")
X, Y = make_classification(120, 5, flip_y=0.2, random_state=0)
TREE = DecisionTreeClassifier(random_state=0)
SPACE = {"max_depth": IntDistribution(1, 6), "ccp_alpha": FloatDistribution(0, 0.05)}


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.paired
def test_the_trials_are_those_of_a_sequential_study(n_jobs, request, monkeypatch):
    def objective(trial):
        depth, alpha = (
            trial.suggest_int("max_depth", 1, 6),
            trial.suggest_float("ccp_alpha", 0, 0.05),
        )
        model = clone(TREE).set_params(max_depth=depth, ccp_alpha=alpha)
        return cross_val_score(model, X, Y, cv=2).mean()

    if n_jobs > 1:
        request.getfixturevalue("cluster")
    sizes, run = [], BatchRunner.run
    monkeypatch.setattr(BatchRunner, "run", lambda *a: sizes.append(len(a[1])) or run(*a))
    sampler = optuna.samplers.TPESampler(seed=np.random.RandomState(3).randint(2**31 - 1))
    plain = optuna.create_study(direction="maximize", sampler=sampler)
    plain.optimize(objective, 12)
    search = OptunaSearchCV(TREE, SPACE, cv=2, n_trials=12, random_state=3, n_jobs=n_jobs)
    search = pickle.loads(pickle.dumps(clone(search).fit(X, Y)))
    assert [trial.params for trial in search.trials_] == [trial.params for trial in plain.trials]
    assert search.cv_results_["mean_test_score"] == [trial.value for trial in plain.trials]
    assert (search.best_index_, search.best_score_) == (plain.best_trial.number, plain.best_value)
    best = clone(TREE).set_params(**plain.best_params).fit(X, Y)
    assert search.score(X, Y) == best.score(X, Y) == np.mean(search.predict(X) == Y)
    assert sizes == ([10, 1, 1] if n_jobs > 1 else [1] * 12)


def test_a_given_study_keeps_its_queue_and_a_callback_stops_it():
    study = optuna.create_study(direction="maximize")
    study.enqueue_trial({"max_depth": 5, "ccp_alpha": 0.01})
    stop = optuna.study.MaxTrialsCallback(2)
    search = OptunaSearchCV(TREE, SPACE, study=study, callbacks=[stop], n_trials=None, n_jobs=1)
    assert search.fit(X, Y).study_ is study and search.n_trials_ == 2
    assert list(search.trials_dataframe()["params_max_depth"])[:1] == [5]


@pytest.mark.parametrize("routing", [False, True])
def test_a_subsample_takes_its_groups_and_weights_and_the_refit_has_all_rows(routing):
    groups, weights = np.arange(120) % 6, 1 + np.arange(120) % 4
    options = {"cv": GroupKFold(2), "subsample": 0.5, "n_trials": 1, "random_state": 0, "n_jobs": 1}
    with sklearn.config_context(enable_metadata_routing=routing):
        model = clone(TREE)
        if routing:
            model.set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        search = OptunaSearchCV(model, SPACE, **options).fit(X, Y, groups, sample_weight=weights)
    rows, model = search.sample_indices_, search.best_estimator_
    own = {"cv": GroupKFold(2), "groups": groups[rows], "params": {"sample_weight": weights[rows]}}
    assert search.best_score_ == cross_val_score(model, X[rows], Y[rows], **own).mean()
    assert (len(rows), model.tree_.n_node_samples[0]) == (60, 120)


def test_pruning_asks_the_studys_pruner_after_each_epoch():
    model, pruner = (
        SGDClassifier(random_state=0),
        optuna.pruners.ThresholdPruner(0.6, n_warmup_steps=1),
    )
    study = optuna.create_study(direction="maximize", pruner=pruner)
    for alpha in (0.1, 1e9):
        study.enqueue_trial({"alpha": alpha})
    space = {"alpha": FloatDistribution(0.1, 1e9)}
    options = {"cv": 2, "n_trials": 2, "enable_pruning": True, "max_iter": 3, "study": study}
    good, poor = OptunaSearchCV(model, space, **options).fit(X, Y).trials_
    assert (poor.state, poor.last_step, good.last_step) == (TrialState.PRUNED, 1, 2)
    train, val = next(StratifiedKFold(2).split(X, Y))
    model.set_params(alpha=0.1)
    for _ in range(3):
        model.partial_fit(X[train], Y[train], classes=[0, 1])
    assert good.user_attrs["split0_test_score"] == model.score(X[val], Y[val])


def test_failed_fits_follow_error_score_and_catch():
    space = {"max_depth": CategoricalDistribution([-1])}
    search = OptunaSearchCV(TREE, space, cv=2, n_trials=1, n_jobs=1)
    with pytest.warns(FitFailedWarning, match="No trial finished"):
        assert search.fit(X, Y).best_estimator_.max_depth is None
    with pytest.warns(FitFailedWarning, match="2 of the 2 fits of trial 0 failed"):
        assert search.set_params(error_score=-3, refit=False).fit(X, Y).best_score_ == -3
    with pytest.raises(ValueError, match="'max_depth' parameter"):
        search.set_params(error_score="raise").fit(X, Y)
    search.set_params(catch=ValueError, n_jobs=2).fit(X, Y)
    assert search.trials_[0].state == TrialState.FAIL


@pytest.mark.parametrize(
    "options",
    [
        {"param_distributions": {"max_depth": [1, 2]}},
        {"enable_pruning": True},
        {"error_score": "ignore"},
        {"max_iter": 0},
        {"n_trials": 1.5},
        {"scoring": ["f1"]},
        {"study": optuna.create_study(direction="minimize")},
        {"subsample": 0},
        {"timeout": "1m"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_refused_before_any_fit(options, monkeypatch):
    monkeypatch.setattr(BatchRunner, "run", lambda *_: pytest.fail("a fit was started"))
    with pytest.raises(InputError, match=f"{next(iter(options))} must"):
        OptunaSearchCV(**{"estimator": TREE, "param_distributions": SPACE} | options).fit(X, Y)
