"""A recipe's names as scikit-learn objects: its model, its steps and its splitters."""

from importlib import import_module
from typing import Any

from sklearn import model_selection
from sklearn.compose import ColumnTransformer, make_column_selector

from ml4ray.errors import InputError, unknown
from ml4ray.estimators.pipelines import RowFilter
from ml4ray.recipes.schema import Modeling, Step
from ml4ray.splits.splitters import ForwardSplit

_PAIRS = {
    "random_forest": "sklearn.ensemble.RandomForest",
    "extra_trees": "sklearn.ensemble.ExtraTrees",
    "gradient_boosting": "sklearn.ensemble.GradientBoosting",
    "hist_gradient_boosting": "sklearn.ensemble.HistGradientBoosting",
    "adaboost": "sklearn.ensemble.AdaBoost",
    "decision_tree": "sklearn.tree.DecisionTree",
    "k_neighbors": "sklearn.neighbors.KNeighbors",
    "sgd": "sklearn.linear_model.SGD",
    "mlp": "sklearn.neural_network.MLP",
    "xgboost": "xgboost.XGB",
    "lgbm": "lightgbm.LGBM",
    "lightgbm": "lightgbm.LGBM",
}
MODELS = {
    **{
        f"{name}_{kind}": stem + kind.title()
        for name, stem in _PAIRS.items()
        for kind in ("classifier", "regressor")
    },
    "logistic_regression": "sklearn.linear_model.LogisticRegression",
    "linear_regression": "sklearn.linear_model.LinearRegression",
    "ridge_regression": "sklearn.linear_model.Ridge",
    "lasso_regression": "sklearn.linear_model.Lasso",
    "elasticnet_regression": "sklearn.linear_model.ElasticNet",
    "svc": "sklearn.svm.SVC",
    "svr": "sklearn.svm.SVR",
    "gaussian_nb": "sklearn.naive_bayes.GaussianNB",
}
SPLITTER = "TrainTestSplitter"
# The kinds of folds that keep copied rows together.
GROUPED = {
    "k_fold": "group_k_fold",
    "stratified_k_fold": "stratified_group_k_fold",
    "shuffle_split": "group_shuffle_split",
}
_SCALERS = ("StandardScaler", "MinMaxScaler", "RobustScaler", "MaxAbsScaler")
_ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
TRANSFORMERS = {
    **{name: f"sklearn.preprocessing.{name}" for name in (*_SCALERS, *_ENCODERS)},
    "SimpleImputer": "sklearn.impute.SimpleImputer",
    "KNNImputer": "sklearn.impute.KNNImputer",
    "IQR": "ml4ray.estimators.pipelines.IqrFilter",
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "lightgbm": {"verbose": -1},
    "LogisticRegression": {"max_iter": 1000},
    "OneHotEncoder": {"handle_unknown": "ignore", "sparse_output": False},
    "OrdinalEncoder": {"handle_unknown": "use_encoded_value", "unknown_value": -1},
}


def _build(what: str, name: str, known: dict[str, str], params: dict[str, Any], seed: int) -> Any:
    if name not in known and "." not in name:
        raise unknown(what, name, known)
    module, _, attribute = known.get(name, name).replace(":", ".").rpartition(".")
    try:
        kind = getattr(import_module(module), attribute)
        built = kind(**{**_DEFAULTS.get(module, {}), **_DEFAULTS.get(attribute, {}), **params})
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"Cannot make the {what} {name!r}: {error}.") from None
    unseeded = "random_state" in built.get_params() and "random_state" not in params
    return built.set_params(random_state=seed) if unseeded else built


def model_of(modeling: Modeling) -> Any:
    """Return the recipe's base model, unfitted."""
    base, penalties = modeling.base_model, modeling.search_space.get("penalty")
    params = dict(base.params)
    sparse = isinstance(penalties, list) and {"l1", "elasticnet"} & set(penalties)
    if base.type == "logistic_regression" and sparse:
        params.setdefault("solver", "saga")
    return _build("model", base.type, MODELS, params, modeling.random_state)


def step_of(step: Step, columns: list[str], seed: int) -> Any:
    """Apply a transformer to its `columns`, or else to all of the kind that it is for."""
    params = dict(step.params)
    chosen = params.pop("columns", None)
    for name in chosen or ():
        if name not in columns:
            raise unknown(f"column in the step {step.name!r}:", name, columns)
    built = _build("transformer", step.transformer, TRANSFORMERS, params, seed)
    if isinstance(built, RowFilter):
        return built.set_params(columns=chosen)
    if chosen is None and step.transformer not in TRANSFORMERS:
        return built
    textual = step.transformer in _ENCODERS
    selector = make_column_selector(dtype_include=[object, "category"] if textual else "number")
    options = {"remainder": "passthrough", "verbose_feature_names_out": False}
    wrapper = ColumnTransformer([("step", built, chosen or selector)], **options)
    return wrapper.set_output(transform="pandas")


def folding_of(modeling: Modeling, *, classifier: bool) -> str:
    """Return the kind of folds, of both levels if they are nested."""
    kind = modeling.cv_nested_type if modeling.cv_type == "nested_cv" else modeling.cv_type
    if kind == "auto":
        kind = "stratified_k_fold" if classifier else "k_fold"
    temporal, grouped = kind == "time_series_split", "group" in kind
    windows = modeling.cv_gap or modeling.cv_max_train_size or modeling.cv_test_size
    if (windows or modeling.cv_time_column) and not temporal:
        raise InputError(
            f"cv_time_column, cv_gap and the window sizes are for time_series_split, not {kind}."
        )
    if modeling.cv_shuffle and temporal:
        raise InputError("time_series_split cannot shuffle. Remove cv_shuffle.")
    if grouped != (modeling.cv_group_column is not None):
        raise InputError(
            "cv_group_column goes with group_k_fold or stratified_group_k_fold, and they need it."
        )
    if "stratified" in kind and not classifier:
        raise InputError(f"{kind} needs classes, and the model is a regressor.")
    return kind


def splitter_of(kind: str, folds: int, modeling: Modeling, seed: int) -> Any:
    """Return scikit-learn's splitter for a `cv_type`, whose name is the class's in snake case."""
    if kind == "time_series_split":
        window = {"max_train_size": modeling.cv_max_train_size, "test_size": modeling.cv_test_size}
        return ForwardSplit(folds, gap=modeling.cv_gap, **window)
    splitter = getattr(model_selection, kind.title().replace("_", ""))
    if kind.endswith("shuffle_split"):
        return splitter(folds, test_size=0.2, random_state=seed)
    shuffle = modeling.cv_shuffle is not False
    return splitter(folds, shuffle=shuffle, random_state=seed if shuffle else None)
