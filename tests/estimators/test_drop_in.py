"""The four scikit-learn searches beside their originals, in this process and on Ray."""

import math
import os
import pickle
import subprocess
import sys
import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, TargetEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import ml4ray
from ml4ray import GridSearchCV, InputError
from ml4ray.estimators import placement
from ml4ray.estimators.execution import Execution
from ml4ray.estimators.placement import Later, Placement

pytestmark = pytest.mark.filterwarnings("ignore")
X, Y = make_classification(120, 5, flip_y=0.2, random_state=0)
CODES = (X > 0).astype(int)
TREE = DecisionTreeClassifier(random_state=0)
DEPTHS = {"max_depth": [1, 2, 4]}
DRAWS = {"max_depth": stats.randint(1, 6), "ccp_alpha": stats.uniform(0, 0.05)}


def piped(step):
    return Pipeline([("step", step), ("tree", TREE)])


def assert_same(ours, theirs):
    """Compare every fitted attribute but the times and the fitted objects."""
    fitted = {name for name in vars(theirs) if name.endswith("_")}
    assert fitted == {name for name in vars(ours) if name.endswith("_")}
    for name in fitted - {"best_estimator_", "refit_time_", "scorer_", "cv_results_"}:
        np.testing.assert_equal(getattr(ours, name), getattr(theirs, name), err_msg=name)
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key in (key for key in theirs.cv_results_ if not key.endswith("_time")):
        np.testing.assert_equal(ours.cv_results_[key], theirs.cv_results_[key], err_msg=key)


@pytest.fixture(params=["here", pytest.param("on Ray", marks=pytest.mark.paired)])
def n_jobs(request):
    if request.param == "here":
        return 1
    request.getfixturevalue("cluster")
    return 2


@pytest.fixture
def no_ray(monkeypatch):
    """Ray counts as connected, and must not be given a fit."""
    monkeypatch.setattr(placement, "_ray_state", lambda: "cluster")
    monkeypatch.setattr(Execution, "run", lambda *_: pytest.fail("a fit was sent to Ray"))


@pytest.mark.parametrize(
    ("name", "space", "options"),
    [
        ("GridSearchCV", [DEPTHS, {}], {"scoring": ["f1", "roc_auc"], "refit": "f1"}),
        ("RandomizedSearchCV", DRAWS, {"n_iter": 4, "random_state": 1}),
        ("HalvingGridSearchCV", DEPTHS, {"random_state": 1}),
        ("HalvingRandomSearchCV", DRAWS, {"random_state": 1, "min_resources": 30}),
    ],
)
def test_each_equals_its_original(name, space, options, n_jobs):
    # With the labels 1 and 2, scikit-learn's f1 is about 1, and SearchCV's about 2.
    rows, y, weights = pd.DataFrame(X, columns=list("abcde")), Y + 1, 1 + np.arange(len(Y)) % 3
    ours, theirs = (getattr(home, name)(TREE, space, cv=2, **options) for home in (ml4ray, ms))
    assert repr(ours) == repr(theirs) and ours.get_params().keys() == theirs.get_params().keys()
    ours = clone(ours).set_params(n_jobs=n_jobs).fit(rows, y, sample_weight=weights)
    ours = pickle.loads(pickle.dumps(ours))
    assert_same(ours, theirs.fit(rows, y, sample_weight=weights))
    assert ours.score(rows, y) == theirs.score(rows, y)


@pytest.mark.parametrize(
    ("model", "space", "rows"),
    [
        (piped(TargetEncoder(cv=ms.KFold(2))), {"tree__max_depth": [1, 3]}, CODES),
        (piped(OneHotEncoder()), {"step__handle_unknown": ["error", "ignore"]}, np.round(X * 2)),
        (piped(FunctionTransformer()), {"step__func": [lambda x: x, lambda x: x[:, :1]]}, X),
        (SVC(), {"kernel": ["linear", "precomputed"]}, X @ X.T),
        (TREE, {"class_weight": ["none", None]}, X),
    ],
    ids=["fit_transform is not transform", "only scoring fails", "lambdas", "a kernel", "none"],
)
def test_shared_folds_change_no_score(model, space, rows):
    options = {"cv": 2, "return_train_score": True}
    assert_same(
        GridSearchCV(model, space, n_jobs=1, **options).fit(rows, Y),
        ms.GridSearchCV(model, space, **options).fit(rows, Y),
    )


def test_candidates_share_a_pipelines_first_steps():
    sizes = []
    model = piped(FunctionTransformer(lambda rows: sizes.append(len(rows)) or rows))
    GridSearchCV(model, {"tree__max_depth": [1, 2, 3]}, cv=3, n_jobs=1).fit(X, Y)
    assert sizes == [80, 40] * 3 + [120]


def test_a_subclass_chooses_its_own_candidates():
    class Doubling(GridSearchCV):
        def _run_search(self, evaluate):
            depth = evaluate([{"max_depth": 2}])["params"][0]["max_depth"]
            evaluate([{"max_depth": 2 * depth}])

    assert_same(
        Doubling(TREE, {}, n_jobs=1).fit(X, Y),
        ms.GridSearchCV(TREE, {"max_depth": [2, 4]}).fit(X, Y),
    )


def test_a_search_moves_to_ray_midway_and_makes_each_fit_once(cluster, monkeypatch, tmp_path):
    (tmp_path / "my_scorers.py").write_text(
        "import os\n"
        "def noted(model, X, y):\n"
        "    with open(__file__ + '.log', 'a') as log:\n"
        "        print(os.getpid(), file=log)\n"
        "    return model.score(X, y)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)  # which the workers were started without
    from my_scorers import noted

    monkeypatch.setattr(Placement, "of", lambda *_: Placement("ray if it pays", 2, -math.inf))
    monkeypatch.setattr(placement, "LEAST_TIMED_SECONDS", 0)
    search = GridSearchCV(TREE, DEPTHS, cv=2, scoring=noted, n_jobs=2).fit(X, Y)
    assert_same(search, ms.GridSearchCV(TREE, DEPTHS, cv=2).fit(X, Y))
    processes = (tmp_path / "my_scorers.py.log").read_text().split()
    assert [int(pid) == os.getpid() for pid in processes] == [True] + [False] * 5


@pytest.mark.parametrize(
    ("n_jobs", "values", "state", "mode"),
    [
        (None, 10**9, "none", "here"),
        (None, 10, "cluster", "ray"),
        (None, 10**9, "embedded", "here"),
        (2, 10**9, "embedded", "ray"),
        (1, 10**9, "cluster", "here"),
        (-1, 10**9, "worker", "here"),
        (-1, 10, "none", "ray if it pays"),
        (2, 10**9, "none", "ray"),
        (-4, 10**9, "none", "here"),
    ],
)
def test_where_a_search_starts(n_jobs, values, state, mode, monkeypatch):
    monkeypatch.setattr(placement, "_ray_state", lambda: state)
    monkeypatch.setattr(placement.joblib, "cpu_count", lambda: 4)
    assert Placement.of(n_jobs, values).mode == mode


def test_a_search_inside_a_worker_stays_there(cluster):
    def state(*_):
        return Placement.of(-1, 10**9).mode == "here"

    assert Placement.of(None, 1).mode == "ray"
    assert GridSearchCV(TREE, {}, cv=2, scoring=state).fit(X, Y).best_score_ == 1


@pytest.mark.parametrize(
    ("seconds", "left", "later", "moves"),
    [
        (0.4, 1000, Later(), False),
        (1, 7, Later(), False),
        (1, 8, Later(), True),
        (60, 1, Later(), False),
        (60, 2, Later(), True),
        (1, 0, Later(2, 5), True),
        (1, 0, Later(1000, 1), False),
    ],
)
def test_a_search_moves_only_if_ray_would_end_it_sooner(seconds, left, later, moves):
    place = Placement("ray if it pays", cores=4)
    place.note(seconds, left, later)
    assert (place.mode == "ray") == moves


def test_a_tiny_search_does_not_even_import_ray():
    program = (
        "import sys; from ml4ray import GridSearchCV; from sklearn.linear_model import Ridge\n"
        "for n in (None, -1):\n"
        "    search = GridSearchCV(Ridge(), {'alpha': [9, 0]}, cv=2, n_jobs=n)\n"
        "    print(search.fit([[0], [1], [2], [3]], [0, 1, 2, 3]).best_index_)\n"
        "print('ray' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == ["1", "1", "False"]


def test_what_cannot_be_pickled_is_fitted_in_this_process(no_ray):
    lock = threading.Lock()
    search = GridSearchCV(TREE, DEPTHS, scoring=lambda m, *_: m.max_depth + lock.locked())
    with pytest.warns(UserWarning, match="cannot be sent to a worker"):
        assert search.fit(X, Y).best_score_ == 4


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"param_grid": [DEPTHS, {"depth": [1]}]}, ValueError, "Invalid parameter 'depth'"),
        ({"param_grid": []}, InputError, "no candidate"),
        ({"n_jobs": 0}, InputError, "n_jobs must be"),
        ({"scoring": "f11"}, ValueError, "'scoring' parameter"),
        ({"cv": iter([])}, InputError, "no splits"),
        ({"estimator": SVC(kernel="precomputed"), "param_grid": {}}, InputError, "square"),
    ],
)
def test_refused_before_ray(options, kind, message, no_ray):
    with pytest.raises(kind, match=message):
        GridSearchCV(**{"estimator": TREE, "param_grid": DEPTHS} | options).fit(X, Y)


# Last, because a raised error ends the idle actors, and new ones take seconds to start.
def test_failures_and_warnings_reach_the_caller(n_jobs, capsys):
    model, space = LogisticRegression(max_iter=1), {"C": [-1, 1]}
    search = GridSearchCV(model, space, cv=2, n_jobs=n_jobs, refit=False, verbose=3)
    with warnings.catch_warnings(record=True, action="always") as caught:
        search.fit(X, Y)
    assert {ConvergenceWarning, FitFailedWarning} <= {warning.category for warning in caught}
    assert "[CV 2/2] C=-1; score=nan" in capsys.readouterr().out
    assert_same(search, ms.GridSearchCV(model, space, cv=2, refit=False).fit(X, Y))
    with pytest.raises(ValueError, match="'C' parameter"):
        search.set_params(error_score="raise").fit(X, Y)
