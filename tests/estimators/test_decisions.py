"""With `tune_threshold`, a search grades each candidate as it would ship: at its own cut."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn import metrics
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from ml4ray import SearchCV
from ml4ray.estimators.decisions import Cuts
from ml4ray.estimators.sample import Sample
from ml4ray.estimators.scoring import Scoring

pytestmark = [pytest.mark.usefixtures("cluster"), pytest.mark.filterwarnings("ignore")]
F2 = metrics.make_scorer(metrics.fbeta_score, beta=2)


def rare(rows, seed=0):
    """Column 0 is noise, and column 1 sets a chance of the label that seldom reaches a half."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    return X, (rng.random(rows) < expit(1.2 * X[:, 1] - 3.6)).astype(int)


def picking(column):
    return ColumnTransformer([("one", "passthrough", [column])])


def scorer_of(kind):
    def cost(y, predicted):
        return np.mean(25 * (predicted < y) + (predicted > y))

    def by_halves(model, X, y):
        sides = X[:, 0] > 0, X[:, 0] <= 0
        return -np.mean([cost(y[side], model.predict(X[side])) for side in sides])

    def several(model, X, y):
        return {"weight": model[-1].coef_[0, 0], "main": -cost(y, model.predict(X))}

    made = metrics.make_scorer(cost, greater_is_better=False)
    return {"f2": F2, "cost": made, "by_halves": by_halves, "several": several}.get(kind, kind)


@pytest.mark.parametrize("kind", ["f1", "f2", "cost", "by_halves", "several"])
def test_the_useful_candidate_wins_although_all_tie_at_a_half(kind):
    model = Pipeline([("pick", picking(0)), ("model", LogisticRegression(C=0.01))])
    options = {"cv": 2, "scoring": scorer_of(kind), "refit": "main"}
    plain, tuned = (
        SearchCV(
            model, param_grid={"pick": [picking(0), picking(1)]}, tune_threshold=tune, **options
        ).fit(*rare(2000))
        for tune in (False, True)
    )
    key = "mean_test_main" if kind == "several" else "mean_test_score"
    assert len(set(plain.cv_results_[key])) == 1 and tuned.best_index_ == 1
    new = rare(20_000, seed=1)
    assert tuned.score(*new) > plain.score(*new) + 0.1
    assert tuned.best_score_ == pytest.approx(tuned.score(*rare(2000)), abs=0.15)


def test_a_metric_of_probabilities_grades_as_it_does_without_a_cut():
    X, y = rare(600)
    expected = cross_val_score(LogisticRegression(), X, y, cv=3, scoring="roc_auc").mean()
    cuts = set()
    for scoring in ("roc_auc", lambda m, X, y: metrics.roc_auc_score(y, m.predict_proba(X)[:, 1])):
        search = SearchCV(LogisticRegression(), {"C": [1]}, cv=3, scoring=scoring)
        search.set_params(tune_threshold=True).fit(X, y)
        assert search.best_score_ == pytest.approx(expected)
        cuts.add(search.threshold_)
    assert len(cuts) == 1 and metrics.balanced_accuracy_score(y, search.predict(X)) > 0.65


def test_on_noise_a_candidates_own_cut_earns_it_nothing():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(800, 2)), np.arange(800) % 2
    options = {"cv": 20, "scoring": "accuracy", "tune_threshold": True}
    search = SearchCV(LogisticRegression(), {"C": [1]}, **options).fit(X, y)
    assert search.best_score_ < 0.54  # the best cut of each fold's own 40 rows scores about 0.6


@settings(max_examples=25)
@given(
    seed=st.integers(0, 999),
    share=st.sampled_from([0.1, 0.5, 0.9]),
    levels=st.sampled_from([2, 4, 1000]),
    kind=st.sampled_from(["accuracy", "f1", "function"]),
)
def test_no_other_cut_beats_the_chosen_one_on_weighted_rows(seed, share, levels, kind):
    rng = np.random.default_rng(seed)
    y = np.append([0, 1], rng.random(28) < share).astype(int)
    proba = np.round(levels * expit(2 * y - 1 + 2 * rng.normal(size=30))) / levels
    weights, metric = rng.exponential(size=30), getattr(metrics, f"{kind}_score", metrics.f1_score)

    def function(model, X, y, sample_weight):
        return metric(y, model.predict(X), sample_weight=sample_weight)

    model = DummyClassifier().fit(proba, y)
    scoring = Scoring.of(function if kind == "function" else kind, True, model, y, print)
    sample = Sample(proba, y, score_params={"score": {"sample_weight": weights}})
    chosen = Cuts(scoring, model, sample, proba).best()
    rivals = [metric(y, proba >= cut, sample_weight=weights) for cut in np.unique(proba)[1:]]
    assert metric(y, proba >= chosen, sample_weight=weights) >= max(rivals) - 1e-12


def test_weights_move_the_cut_out_of_fold_on_validation_rows_and_in_outer_folds():
    (X, y), (held, labels) = rare(1500), rare(1500, seed=1)
    options = {"cv": 2, "scoring": "accuracy", "tune_threshold": True}
    search = SearchCV(LogisticRegression(), {"C": [1]}, **options)
    plain = search.fit(X, y, validation_data=(held, labels)).threshold_
    weighted = search.fit(X, y, validation_data=(held, labels, 1 + 19 * labels)).threshold_
    assert plain > 0.2 and weighted == pytest.approx(1 / 21, abs=0.03)
    search.set_params(outer_cv=2).fit(X, y, sample_weight=1 + 19 * y)
    assert [search.threshold_, *search.nested_thresholds_] == pytest.approx([0.5] * 3, abs=0.2)
    assert search.nested_scores_ == pytest.approx([0.7] * 2, abs=0.08)


def test_a_rare_class_that_sorts_first():
    X, y = rare(2000)
    labels = np.where(y, "fraud", "honest")
    scoring = metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label="fraud")
    first, last = (
        SearchCV(LogisticRegression(), {"C": [1]}, cv=KFold(2), scoring=own, tune_threshold=True)
        for own in (scoring, F2)
    )
    assert first.fit(X, labels).best_score_ == pytest.approx(last.fit(X, y).best_score_)
    assert first.threshold_ == pytest.approx(1 - last.threshold_)


def test_pruning_between_rounds_compares_scores_at_a_cut():
    model, space = LGBMClassifier(n_estimators=40, verbose=-1), {"learning_rate": [0.001, 0.002]}
    options = {"n_trials": 2, "cv": 2, "scoring": F2, "tune_threshold": True}
    assert SearchCV(model, space, strategy="optuna", **options).fit(*rare(1500)).best_score_ > 0.15


def test_folds_too_small_to_choose_a_cut_in_are_graded_at_a_half():
    X, y = np.arange(12.0)[:, None], np.array([0, 0, 0, 1, 0, 0, 1, 1, 0, 1, 1, 1])
    search = SearchCV(LogisticRegression(), {"C": [1]}, cv=LeaveOneOut(), tune_threshold=True)
    expected = cross_val_score(LogisticRegression(), X, y, cv=LeaveOneOut()).mean()
    assert search.fit(X, y).best_score_ == pytest.approx(expected)


def test_a_cut_for_precomputed_distances():
    X, y = rare(300)
    cuts = [
        SearchCV(KNeighborsClassifier(metric=metric), {"n_neighbors": [30]}, cv=2, scoring=F2)
        .set_params(tune_threshold=True)
        .fit(rows, y)
        .threshold_
        for metric, rows in (("euclidean", X), ("precomputed", 1 - rbf_kernel(X, gamma=0.01)))
    ]
    assert cuts[0] == cuts[1] < 0.5
