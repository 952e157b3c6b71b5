"""A user's estimator or `Family` in the roster: what is refused, and what a fit is given."""

import os
import time

import numpy as np
import pytest
import toys
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC

from ml4ray import Family, InputError, fit_pipeline
from ml4ray.automl.estimate import estimate
from ml4ray.automl.preparing import fold_fitter, generate_features
from ml4ray.automl.problem import Problem
from ml4ray.distributed.fit_task import HEAD, run_fit
from ml4ray.fits.records import FitKey, FitRequest
from ml4ray.models.estimator import Calibrated

pytestmark = pytest.mark.filterwarnings("ignore")
SVM = {"estimator": "sklearn.svm.SVC"}
KNN = {"estimator": "sklearn.neighbors:KNeighborsClassifier"}


class Recorder(Family):
    defaults = {"depth": 3}

    def train(self, X, y, sample_weight, validation, threads):
        self.given = X.copy(), y, sample_weight, validation, threads
        self.mean = np.bincount(y) / len(y) if self.problem_type != "regression" else y.mean()
        X *= 0 if isinstance(X, np.ndarray) else 1  # the next trial must not see this

    def output(self, X):
        return np.tile(self.mean, (len(X), 1))


class FrameRecorder(Recorder):
    frame = True

    def train(self, X, y):
        self.given, self.mean = (X, y), y.mean()


class Untrained(Family):
    pass


class LikeScikitLearn(Recorder):
    def fit(self, X, y):
        return self


class Greedy(Family):
    def train(self, X, y, epochs):
        self.model = DummyClassifier().fit(X, y)


class Clobbers(Family):
    def train(self, X, y):
        self.model, self.features = DummyClassifier().fit(X, y), X[:3]


class OneColumn(Recorder):
    def output(self, X):
        return np.zeros(len(X))


class Crashes(Family):
    def train(self, X, y):
        os._exit(1)


class Hangs(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        sum(range(10**14))  # native code that holds the GIL

    def predict(self, X):
        return np.zeros(len(X))


def forest():
    return Pipeline([("inner", Pipeline([("trees", ExtraTreesClassifier(5, n_jobs=-1))]))])


def linear(task):
    return Ridge() if task == "regression" else LogisticRegression()


def config_of(space, *settings, name="Mine"):
    config = toys.config("untuned_single", *settings)
    config.roster.models, config.hpo.spaces = [name], {name: space}
    return config


def fitter_of(space, table, *settings):
    """What a worker holds, and the request for a fit of the defaults."""
    problem = Problem.of(table, "y", config_of(space, *settings))
    request = FitRequest("Mine", FitKey("trial", 0, 0), {}, problem.spaces["Mine"].defaults())
    return fold_fitter(problem, generate_features(problem)), request


def fitted(space, table, *settings):
    fitter, request = fitter_of(space, table, *settings)
    return fitter.fit(request)


def searching(space, name, **parameter):
    return {**space, "parameters": {name: parameter or {"range": [0.1, 1]}}}


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"estimator": "sklearn.svm.SCV"}, "Did you mean 'sklearn.svm.SVC'"),
        ({"estimator": "sklearn.svn:SVC"}, "Did you mean 'sklearn.svm:SVC'"),
        ({"estimator": "absent_module:Model"}, "run this in its folder or put that folder on"),
        ({"estimator": "SVC"}, "give its module too"),
        ({"estimater": "sklearn.svm.SVC"}, "Did you mean 'estimator'"),
        ({"parameters": {}}, "needs hpo.spaces.Mine.estimator"),
        ({**SVM, "model": Recorder}, "both `estimator` and `model`"),
        ({"model": "sklearn.svm:SVC"}, "goes under `estimator`"),
        ({"estimator": Recorder}, "goes under `model`"),
        ({"estimator": "sklearn.svm.SVR"}, "cannot fit a binary problem, only regression"),
        ({**SVM, "tasks": ["regression"]}, "cannot fit a regression problem"),
        ({**SVM, "tasks": ["quantile"]}, "cannot fit quantiles"),
        ({"estimator": "sklearn.decomposition.PCA"}, "no scikit-learn classifier or regressor"),
        ({"estimator": "sklearn.cluster.KMeans"}, "neither a classifier nor a regressor"),
        ({"estimator": "sklearn.multiclass.OneVsRestClassifier"}, "could not be made"),
        (searching(SVM, "gama"), "parameter of SVC .* Did you mean 'gamma'"),
        (searching({"estimator": forest}, "max_depth"), "Did you mean 'inner__trees__max_depth'"),
        (searching(SVM, "kernel", choices=["rbf", "rfb"]), "'kernel' parameter .* Got 'rfb'"),
        (searching(KNN, "n_neighbors"), "must be an int"),
        (searching(KNN, "n_jobs", value=4), "each fit gets one thread"),
        (searching(KNN, "ag.balance_classes", value=True), "takes no row weights"),
        (searching({"model": Recorder}, "dept"), "Did you mean 'depth'"),
        ({"model": Untrained}, "has no `train"),
        ({"model": LikeScikitLearn}, "replaces 'fit'"),
        ({"model": Greedy}, "missing a required argument: 'epochs'"),
        ({**SVM, "title": "LightGBM"}, "clashes with the models of 'LightGBM'"),
    ],
)
def test_a_bad_spec_is_refused(space, message):
    with pytest.raises(InputError, match=message):
        Problem.of(toys.table(rows=60), "y", config_of(space))


@pytest.mark.parametrize(
    "name",
    ["RF", "gbm", "gbm_gbdt", "LightGBM_2", "WeightedEnsemble", "a_BAG", "a_L2", "../a", "nul", ""],
)
def test_a_name_that_could_clash_is_refused(name):
    with pytest.raises(InputError, match=r"clashes|reserves|cannot name"):
        Problem.of(toys.table(rows=60), "y", config_of(SVM, name=name))


@pytest.mark.parametrize(
    ("models", "message"), [(["SVM", "svm_2"], "clashes"), (["SVN"], "Did you mean 'SVM'")]
)
def test_own_names_are_checked_against_each_other(models, message):
    config = toys.config()
    config.roster.models, config.hpo.spaces = models, {"SVM": SVM, "svm_2": SVM}
    with pytest.raises(InputError, match=message):
        Problem.of(toys.table(rows=60), "y", config)


def test_autogluons_search_is_refused():
    with pytest.raises(InputError, match="knows only AutoGluon's spaces"):
        Problem.of(toys.table(rows=60), "y", config_of(SVM, "hpo.provider=autogluon"))


def test_weights_reach_the_last_step_or_are_refused():
    table = toys.table().assign(w=lambda rows: np.where(rows["y"] == "fraud", 1000, 1))
    space = {"estimator": lambda: make_pipeline(make_pipeline(DummyClassifier()))}
    model, fold = fitted(space, table, "engine.sample_weight=w")
    assert model.predict_proba(fold.val.X).min() > 0.99
    with pytest.raises(InputError, match="Mine takes no row weights"):
        fitted(KNN, table, "engine.sample_weight=w")


def test_an_estimator_gets_the_seed_and_one_thread():
    model, _ = fitted({"estimator": forest}, toys.table(), "execution.seed=7")
    trees = model.model["inner"]["trees"]
    assert (trees.random_state, trees.n_jobs) == (7, 1)


@pytest.mark.parametrize(
    ("source", "task"),
    [
        ("sklearn.svm.SVC", "binary"),
        ("sklearn.linear_model.RidgeClassifier", "multiclass"),
        ("sklearn.naive_bayes.MultinomialNB", "multiclass"),
        ("sklearn.svm.SVR", "regression"),
        ("sklearn.linear_model.PoissonRegressor", "regression"),
        (LogisticRegression(C=2), "binary"),
        (linear, "regression"),
        (linear, "multiclass"),
    ],
)
def test_an_estimators_defaults_beat_a_constant(source, task):
    table = toys.table(task)
    if task == "regression":
        table["y"] = 1000 * (table["y"] - table["y"].min())
    table["a"] *= 1e6
    dummy = f"sklearn.dummy.Dummy{'Regressor' if task == 'regression' else 'Classifier'}"
    scores = []
    for each in (source, dummy):
        fitter, request = fitter_of({"estimator": each}, table)
        scores.append(fitter.evaluate(request, np.inf).value)
    assert scores[0] > scores[1]


def test_probabilities_are_learnt_from_scores_of_unseen_rows():
    """A machine that learns noise by heart is sure of its own rows, and of nothing else."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 5)), rng.integers(0, 2, 400)
    model = Calibrated(SVC(C=1e4), X[:200], y[:200], None, 0)
    assert log_loss(y[200:], model.predict_proba(X[200:])) < np.log(2) + 0.05


def test_a_class_of_one_row_is_calibrated():
    y = np.array([0] * 20 + [1] * 20 + [2])
    X = y[:, None] + np.random.default_rng(0).normal(0, 0.1, (41, 2))
    assert (Calibrated(SVC(), X, y, None, 0).predict_proba(X[:40]).argmax(axis=1) == y[:40]).all()


def test_train_gets_scaled_rows_that_it_may_change():
    fitter, request = fitter_of({"model": Recorder}, toys.table())
    (first, fold), (second, _) = fitter.fit(request), fitter.fit(request)
    X, _, weights, validation, threads = second.given
    assert X.shape == (len(fold.train), 4 + 6) and (first.given[0] == X).all()
    assert X[:, :4].mean(axis=0) == pytest.approx(0, abs=1e-9)
    assert X[:, :4].std(axis=0) == pytest.approx(1)
    assert (X[:, 4:].sum(axis=1) == 1).all()
    assert (weights, threads, second.params) == (None, 1, {"depth": 3})
    assert (validation[1] == fold.val.y).all()


def test_a_frame_comes_as_the_user_gave_it():
    table = toys.table("regression")
    model, fold = fitted({"model": FrameRecorder}, table)
    (X, y), own = model.given, table.loc[fold.train.X.index]
    assert np.array_equal(X[list("abcd")], own[list("abcd")], equal_nan=True)
    assert list(X["colour"]) == list(own["colour"]) and list(y) == list(own["y"])


def test_a_pipeline_may_choose_columns_by_name():
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["a", "b"])), Ridge())
    model, _ = fitted({"estimator": pipeline, "frame": True}, toys.table("regression"))
    assert model.model[-1].coef_ == pytest.approx([1.5, -0.5], abs=0.2)


@pytest.mark.parametrize("present", [[0, 2], [1]])
def test_a_class_that_a_fold_lacks_is_all_but_impossible(present):
    fitter, request = fitter_of({"model": Recorder}, toys.table("multiclass"))
    train, val = fitter.folds[0]
    fitter.folds[0] = type(fitter.folds[0])(train[np.isin(fitter.rows.y[train], present)], val)
    model, fold = fitter.fit(request)
    shares = np.bincount(fold.train.y, minlength=3) / len(fold.train)
    proba = model.predict_proba(fold.val.X)
    assert proba[0] == pytest.approx(shares, abs=1e-4) and proba.min() > 0


@pytest.mark.parametrize(
    ("family", "seconds", "message"),
    [
        (Clobbers, np.inf, "sets self.features, which Family uses"),
        (Clobbers, 60, "sets self.features, which Family uses"),
        (OneColumn, np.inf, "predicted the shape"),
        (Crashes, 60, "crashed its process"),
    ],
)
@pytest.mark.alone
def test_a_broken_family_fails_with_the_reason(family, seconds, message):
    fitter, request = fitter_of({"model": family}, toys.table("multiclass"))
    assert message in run_fit(fitter, request, time.monotonic() + seconds, HEAD).score.error


@pytest.mark.alone
def test_a_fit_on_the_head_is_the_same_under_a_limit_or_is_cut():
    fitter, request = fitter_of(SVM, toys.table())
    free, timed = (run_fit(fitter, request, time.monotonic() + s, HEAD) for s in (np.inf, 60))
    assert free.score.value == timed.score.value < 0
    result = run_fit(*fitter_of({"estimator": Hangs}, toys.table()), time.monotonic() + 0.2, HEAD)
    assert result.score.status == "cut" and result.seconds < 1


@pytest.mark.alone
def test_a_run_keeps_its_time_limit_with_a_model_that_hangs():
    config = config_of({"estimator": Hangs}, "engine.time_limit=6", "engine.num_bag_folds=3")
    config.roster.models = ["Mine", "glm"]
    run = fit_pipeline(toys.table(), "y", config)
    assert run.record["seconds"] < 6
    assert any("Mine" in warning and "no time" in warning for warning in run.warnings)


def test_plan_reports_an_estimator_that_fails():
    space = {**KNN, "fixed": {"metric": {"value": "haversine"}}}
    with pytest.raises(InputError, match=r"Mine failed on a sample: .*2 dimensions"):
        estimate(toys.table(), "y", config_of(space))
