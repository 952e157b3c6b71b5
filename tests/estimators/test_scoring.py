"""SearchCV beside GridSearchCV: weights, routing, settings, scorers and failures."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.datasets import make_classification
from sklearn.exceptions import FitFailedWarning, UnsetMetadataPassedError
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from ml4ray import InputError, SearchCV
from ml4ray.splits.splitters import ForwardSplit, subsample

pytestmark = [pytest.mark.usefixtures("cluster"), pytest.mark.filterwarnings("ignore")]
X, Y = make_classification(150, 5, weights=[0.7], flip_y=0.2, random_state=0)
WEIGHTS = np.random.default_rng(0).exponential(size=len(Y)) * (1 + 4 * Y)
GROUPS = np.arange(len(Y)) % 7
SPACE = {"C": [0.01, 1.0]}
TREE = DecisionTreeClassifier(random_state=0)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def both(model, space, rows=X, y=Y, arguments=None, **options):
    """Fit both searches, check that all their scores agree, and return them."""
    ours, theirs = (
        kind(model, param_grid=space, **{"cv": 3} | options).fit(rows, y, **arguments or {})
        for kind in (SearchCV, ms.GridSearchCV)
    )
    for key in (key for key in theirs.cv_results_ if "_test_" in key or "_train_" in key):
        np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], err_msg=key)
    assert (ours.best_index_, ours.multimetric_) == (theirs.best_index_, theirs.multimetric_)
    return ours, theirs


def scorer_of(kind, request):
    """Return the `scoring` and `refit` arguments. Under routing, a scorer makes the `request`."""

    def made(metric, **options):
        scorer = metrics.make_scorer(metric, **options)
        return scorer if request is None else scorer.set_score_request(sample_weight=request)

    def weighed(model, rows, y, sample_weight=None):
        return metrics.recall_score(y, model.predict(rows), sample_weight=sample_weight)

    def two(model, rows, y, sample_weight=None):
        hits = np.mean(model.predict(rows) == y)
        return {"hits": hits, "main": weighed(model, rows, y, sample_weight)}

    brier = made(metrics.brier_score_loss, response_method="predict_proba", greater_is_better=False)
    scoring = {
        "own": None,
        "labels": made(metrics.f1_score),
        "several": {"main": brier, "hits": made(metrics.accuracy_score)},
        "function": weighed,
        "unweighed function": lambda model, rows, y: weighed(model, rows, y),
        "dict": two,
    }[kind]
    return {"scoring": scoring, "refit": "main" if kind in ("several", "dict") else True}


@settings(max_examples=40, phases=[Phase.generate])
@given(
    kind=st.sampled_from(["own", "labels", "several", "function", "unweighed function", "dict"]),
    requests=st.none() | st.tuples(*[st.sampled_from([True, False, "other"])] * 3),
    piped=st.booleans(),
    grouped=st.booleans(),
    framed=st.booleans(),
    seed=st.integers(0, 99),
)
def test_scores_equal_grid_searchs(kind, requests, piped, grouped, framed, seed):
    # Under routing, Pipeline.score itself fails unless its last step requests sample_weight.
    assume(not (kind == "own" and piped and requests and requests[1] is not True))
    weights = np.random.default_rng(seed).exponential(size=(2, len(Y)))
    model, scale = LogisticRegression(), StandardScaler()
    with sklearn.config_context(enable_metadata_routing=requests is not None):
        if requests is None:
            arguments = {"model__sample_weight" if piped else "sample_weight": weights[0]}
        else:
            model.set_fit_request(sample_weight=requests[0])
            model.set_score_request(sample_weight=requests[1])
            scale.set_fit_request(sample_weight=requests[2])
        options = scorer_of(kind, requests and requests[1])
        options |= {"cv": ms.GroupKFold(3) if grouped else 3, "return_train_score": True}
        model = Pipeline([("scale", scale), ("model", model)]) if piped else model
        space = {"model__C": SPACE["C"]} if piped else SPACE
        if requests is not None:
            router = ms.GridSearchCV(model, space, **options).get_metadata_routing()
            offered = {"sample_weight": weights[0], "other": weights[1]}
            arguments = {name: offered[name] for name in router.consumes("fit", offered)}
        rows = pd.DataFrame(X, index=range(len(Y), 0, -1)) if framed else X
        arguments |= {"groups": GROUPS} if grouped else {}
        ours, theirs = both(model, space, rows, Y, arguments, **options)
        np.testing.assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows))
        # With several scorers, GridSearchCV.score fails on a request under another name.
        wanted = router.consumes("score", arguments) if requests and kind != "several" else ()
        scored = {name: arguments[name] for name in wanted}
        assert ours.score(rows, Y, **scored) == pytest.approx(theirs.score(rows, Y, **scored))


def test_weights_that_nobody_has_asked_for_or_declined_are_an_error(routing):
    with pytest.raises(UnsetMetadataPassedError):
        SearchCV(LogisticRegression(), SPACE).fit(X, Y, sample_weight=WEIGHTS)


def test_a_search_nests_in_cross_validate_and_its_own_outer_folds_agree(routing):
    model = LogisticRegression().set_fit_request(sample_weight=True)
    scoring = metrics.get_scorer("neg_log_loss").set_score_request(sample_weight="value")
    arguments = {"sample_weight": WEIGHTS, "value": WEIGHTS[::-1], "shop": GROUPS}
    folds = ms.GroupKFold(2).set_split_request(groups="shop")
    options = {"cv": folds, "scoring": scoring}
    ours, theirs = (
        ms.cross_val_score(
            kind(model, param_grid=SPACE, **options), X, Y, params=arguments, **options
        )
        for kind in (SearchCV, ms.GridSearchCV)
    )
    nested = SearchCV(model, param_grid=SPACE, outer_cv=folds, **options).fit(X, Y, **arguments)
    np.testing.assert_allclose([ours, nested.nested_scores_], [theirs, theirs])


def test_time_folds_get_their_times_under_routing(routing):
    both(LogisticRegression(), SPACE, arguments={"groups": GROUPS}, cv=ForwardSplit(2))


def test_weights_count_in_outer_folds_validation_rows_and_score():
    def accuracy(train, rows):
        model = LogisticRegression().fit(X[train], Y[train], WEIGHTS[train])
        return model.score(X[rows], Y[rows], WEIGHTS[rows])

    split = train, rows = np.arange(100), np.arange(100, 150)
    search = SearchCV(LogisticRegression(), param_grid={"C": [1.0]}, outer_cv=[split])
    assert search.fit(X, Y, sample_weight=WEIGHTS).nested_scores_ == pytest.approx(
        [accuracy(*split)]
    )
    held = X[rows], Y[rows], WEIGHTS[rows]
    search.set_params(outer_cv=None)
    search.fit(X[train], Y[train], sample_weight=WEIGHTS[train], validation_data=held)
    assert search.best_score_ == pytest.approx(accuracy(*split))
    assert search.score(*held[:2], sample_weight=held[2]) == pytest.approx(accuracy(*split))


def test_an_argument_for_a_step_that_is_not_there_is_refused():
    search = SearchCV(Pipeline([("tree", TREE)]), {"tree__max_depth": [1]})
    with pytest.raises(InputError, match="mean 'tree'"):
        search.fit(X, Y, trees__sample_weight=WEIGHTS)


def test_settings_reach_the_workers_and_do_not_stay_there():
    frame = pd.DataFrame(X, columns=list("abcde"))
    by_name = ColumnTransformer([("two", "passthrough", ["b", "d"])])
    model = make_pipeline(StandardScaler(), by_name, TREE)
    space = {"decisiontreeclassifier__max_depth": [1, 2]}
    with sklearn.config_context(transform_output="pandas"):
        both(model, space, frame)
    with pytest.raises(InputError, match="No trial finished"):
        SearchCV(model, param_grid=space, cv=2).fit(frame, Y)


def test_a_dict_of_scores_needs_refit_to_name_one():
    search = SearchCV(TREE, {"max_depth": [1]}, scoring=lambda *_: {"a": 1, "b": 2})
    with pytest.raises(InputError, match=r"refit must name one of \['a', 'b'\]"):
        search.fit(X, Y)
    assert search.set_params(refit="b").fit(X, Y).best_score_ == search.score(X, Y) == 2


@pytest.mark.parametrize("kind", [np.array, pd.DataFrame])
def test_code_that_writes_to_its_input_harms_neither_the_folds_nor_the_users_rows(kind):
    class Doubles(TransformerMixin, BaseEstimator):
        def __init__(self, unused=0):
            self.unused = unused

        def fit(self, rows, y):
            self.fitted_ = True
            return self

        def transform(self, rows):
            rows *= 2
            return rows

    class Scribbles(RegressorMixin, BaseEstimator):
        def __init__(self, alpha=1):
            self.alpha = alpha

        def fit(self, rows, y, sample_weight):
            self.ridge_ = Ridge(self.alpha).fit(rows, y, sample_weight)
            for values in (rows, y, sample_weight):
                values *= 0
            return self

        def predict(self, rows):
            predicted = self.ridge_.predict(rows)
            rows *= 0
            return predicted

    def error(model, rows, y):
        y -= model.predict(rows)
        return -np.abs(y).mean()

    def search(kind, model, rows, y, weights, scoring):
        space = {"first__unused": [0, 1], "model__alpha": [1, 300]}
        model = Pipeline([("first", Doubles()), ("model", model)])
        return kind(model, param_grid=space, cv=2, scoring=scoring, refit="r2").fit(
            rows, y, model__sample_weight=weights
        )

    rows, y, weights = kind(X.copy()), X[:, 0].copy(), WEIGHTS.copy()
    ours = search(SearchCV, Scribbles(), rows, y, weights, {"error": error, "r2": "r2"})
    predicted = ours.predict(rows)
    for given_, original in ((rows, X), (y, X[:, 0]), (weights, WEIGHTS)):
        np.testing.assert_array_equal(given_, original)
    for key, name in (("error", "neg_mean_absolute_error"), ("r2", "r2")):
        plain = search(ms.GridSearchCV, Ridge(), X.copy(), y, weights, name)
        expected = plain.cv_results_["mean_test_score"]
        np.testing.assert_allclose(ours.cv_results_[f"mean_test_{key}"], expected)
    np.testing.assert_allclose(predicted, plain.predict(X.copy()))


def test_the_epochs_that_pruning_looks_at_leave_the_fold_as_it_was():
    class Scribbles(SGDRegressor):
        def partial_fit(self, rows, y):
            super().partial_fit(rows, y)
            rows *= 0
            return self

    model = Scribbles(random_state=0)
    search = SearchCV(model, {"alpha": [1e-4]}, strategy="optuna", n_trials=1, cv=2).fit(X, Y)
    assert search.best_score_ == pytest.approx(ms.cross_val_score(model, X, Y, cv=2).mean())


@given(st.lists(st.integers(0, 3), min_size=1, max_size=60), st.floats(0.01, 1), st.integers(0, 9))
def test_a_halving_sample_has_every_class_of_its_side(classes, share, seed):
    labels = np.array([9, *classes])
    rows = np.arange(1, len(labels))
    drawn = subsample(rows, share, seed, labels)
    assert set(labels[drawn]) == set(classes) and len(set(drawn)) == len(drawn)
    assert len(drawn) == max(int(share * len(rows)), len(set(classes)))


def test_halving_scores_every_candidate_on_three_classes_of_which_two_are_rare():
    labels = np.array(["low", "usual", "high"])[np.digitize(X[:, 0], np.sort(X[:, 0])[[4, -4]])]
    space, options = {"C": np.geomspace(0.1, 100, 9)}, {"cv": 2, "scoring": "log_loss"}
    search = SearchCV(LogisticRegression(), space, strategy="halving_grid", **options)
    assert set(search.fit(X, labels).cv_results_["state"]) == {"complete"}


def test_error_score_stands_in_for_a_failed_fit_or_scorer():
    with pytest.warns(FitFailedWarning, match="3 of 6 fits failed"):
        both(TREE, {"max_depth": [-1, 2]}, error_score=0.25, return_train_score=True)
    scoring = {"hits": "accuracy", "broken": lambda *_: 1 / 0}
    for error_score in (np.nan, -1):
        both(TREE, {"max_depth": [1, 2]}, scoring=scoring, refit="hits", error_score=error_score)
    with pytest.raises(InputError, match="2 of 2 fits failed"):
        SearchCV(TREE, {"max_depth": [-1]}, cv=2, error_score=0).fit(X, Y)


def test_error_score_raise_gives_the_workers_own_error():
    search = SearchCV(TREE, {"max_depth": [1]}, scoring=lambda *_: {}["lost"], error_score="raise")
    with pytest.raises(KeyError, match="lost"):
        search.fit(X, Y)


@pytest.mark.parametrize("cap", [{"n_jobs": 1}, {"n_jobs": -2}, {"pre_dispatch": 1, "n_jobs": -1}])
def test_n_jobs_caps_the_fits_that_run_at_once(cap, tmp_path):
    def alone(model, rows, y):
        (tmp_path / "busy").mkdir()
        score = np.mean([model.score(rows, y) for _ in range(10)])
        (tmp_path / "busy").rmdir()
        return score

    search = SearchCV(TREE, param_grid={"max_depth": range(1, 7)}, cv=2, scoring=alone, **cap)
    assert set(search.fit(X, Y).cv_results_["state"]) == {"complete"}


def test_scikit_learns_names_for_the_space_and_verbose(capsys):
    space = {"max_depth": range(1, 13)}
    grid = SearchCV(TREE, param_grid=space, cv=2).fit(X, Y)
    assert len(grid.cv_results_["params"]) == 12 and not capsys.readouterr().out
    ours, theirs = (
        kind(TREE, param_distributions=space, n_iter=3, cv=2, random_state=1, verbose=verbose)
        .fit(X, Y)
        .cv_results_["params"]
        for kind, verbose in ((SearchCV, 2), (ms.RandomizedSearchCV, 0))
    )
    printed = capsys.readouterr().out
    assert ours == theirs and "3 trials finished" in printed and f"with {ours[2]}" in printed


def test_a_pickle_without_the_newer_arguments_predicts_and_scores_without_ray(tmp_path):
    search = SearchCV(LogisticRegression(), SPACE, cv=ForwardSplit(2), tune_threshold=True)
    expected = search.fit(X, Y).score(X, Y)
    for name in ("param_grid", "param_distributions", "n_iter", "n_jobs", "verbose", "error_score"):
        delattr(search, name)
    (tmp_path / "model").write_bytes(pickle.dumps((search, X, Y)))
    program = (
        "import pickle, sys; search, X, y = pickle.load(open(sys.argv[1], 'rb')); repr(search); "
        "print((search.predict(X) == y).mean(), search.score(X, y), 'ray' in sys.modules)"
    )
    command = [sys.executable, "-c", program, os.fspath(tmp_path / "model")]
    assert subprocess.check_output(command, text=True).split() == [str(expected)] * 2 + ["False"]
