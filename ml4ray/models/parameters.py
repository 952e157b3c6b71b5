"""Refusing hyperparameters that a library would ignore: typos, foreign names and second aliases."""

import inspect
import warnings
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ml4ray.config.schema import Task
from ml4ray.config.specs import Spec, load_spec
from ml4ray.errors import InputError, unknown
from ml4ray.models import parameter_names
from ml4ray.models.parameter_names import BOOSTERS, Library, arguments_of, library_of, unaliased

_THREADS = "ml4ray gives each fit its threads"
_STOPPING = "ml4ray stops the rounds itself. Use 'ag.early_stop'"


def check_spec(spec: Spec, task: Task) -> None:
    """Raise an InputError for a user's parameter in a roster spec that its model would ignore.

    A spec whose parameters are as shipped costs nothing.
    """
    if spec.code:
        _check_own(spec, task)
        return
    shipped = load_spec(spec.name)
    if spec.model != shipped.model:
        return
    blocks = (spec.fixed, shipped.fixed), (spec.parameters, shipped.parameters)
    for own, theirs in blocks:
        for name, parameter in own.items():
            if parameter != theirs.get(name) and not parameter.auxiliary:
                # A condition may keep a parameter to the problem types that have it.
                check_name(spec, name, _tasks(spec) if parameter.when else [task])


def _tasks(spec: Spec) -> list[Task]:
    """Return the kinds of label that a spec fits. Quantiles are those of a regression's."""
    return list(dict.fromkeys("regression" if task == "quantile" else task for task in spec.tasks))


def _check_own(spec: Spec, task: Task) -> None:
    from ml4ray.models.own_parameters import check_own_parameter

    for name, parameter in (spec.fixed | spec.parameters).items():
        if parameter.auxiliary:
            continue
        if name == "ag.balance_classes" and not spec.weights:
            raise InputError(f"{spec.name} takes no row weights, which {name!r} needs.")
        if not name.startswith("ag."):
            check_own_parameter(spec, name, parameter, _tasks(spec) if parameter.when else [task])
        elif name != "ag.seed":
            check_name(spec, name, [task])


def check_name(spec: Spec, name: str, tasks: Collection[Task]) -> None:
    """Raise an `InputError` unless the spec's model uses the parameter in one of `tasks`."""
    where = f"the space of {spec.name}"
    if name.startswith("ag."):
        if name not in (known := _autogluon_names(spec)):
            raise unknown(f"AutoGluon setting in {where}:", name, known)
    elif name != "ag_args_fit" and (describe := _FAMILIES.get(spec.model.rpartition(":")[2])):
        others = [*spec.fixed, *spec.parameters, *(spec.screening.cheap if spec.screening else ())]
        *optional, last = (describe(spec, task == "regression") for task in tasks)
        for library in optional:
            with suppress(InputError):
                library.check(name, others, where)
                return
        last.check(name, others, where)


def _autogluon_names(spec: Spec) -> list[str]:
    from ml4ray.internals.autogluon import setting_names

    names = setting_names(spec.model_class()(path="", name=spec.title))
    if spec.requires not in BOOSTERS:
        names -= {"early_stop", "monotone"}
    names -= {"seed"}  # only a user's own model reads it
    return [f"ag.{name}" for name in sorted(names)]


def _lightgbm(spec: Spec, regression: bool) -> Library:
    defaults = "learning_rate num_boost_round seed objective num_class metric verbose"
    overridden = {"num_threads": _THREADS, "early_stopping_round": _STOPPING}
    names = parameter_names.lightgbm_names() | unaliased("column_pairs", "target_means", "crosses")
    return Library("LightGBM", names, defaults.split(), overridden)


def _xgboost(spec: Spec, regression: bool) -> Library:
    given = (block["booster"] for block in (spec.fixed, spec.parameters) if "booster" in block)
    boosters = [booster for each in given for booster in each.choices or [each.value]]
    names = parameter_names.xgboost_names(boosters)
    ours = "n_estimators", "proc.max_category_levels", "enable_categorical", "early_stopping_rounds"
    overridden = {
        "nthread": _THREADS,
        "early_stopping_rounds": _STOPPING,
        "eval_metric": "the rounds stop on the config's own eval_metric",
    }
    return Library("XGBoost", names | unaliased(*ours), ("learning_rate", "seed"), overridden)


def _catboost(spec: Spec, regression: bool) -> Library:
    kind = "CatBoostRegressor" if regression else "CatBoostClassifier"
    names = parameter_names.catboost_names(kind)
    defaults = "iterations", "learning_rate", "random_seed", "loss_function"
    overridden = {"thread_count": _THREADS, "use_best_model": _STOPPING}
    return Library("CatBoost", names, defaults, overridden)


def _estimator(module: str, stem: str, regression: bool, *extra: str) -> Library:
    kind = stem + ("Regressor" if regression else "Classifier")
    return Library(kind, arguments_of(module, kind) | unaliased(*extra))


def _forest(spec: Spec, regression: bool) -> Library:
    forest = _estimator("sklearn.ensemble", spec.model.rpartition(":")[2], regression)
    return replace(forest, overridden={"n_jobs": _THREADS, "warm_start": "ml4ray sets it"})


def _logistic(spec: Spec, regression: bool) -> Library:
    return Library("LogisticRegression", arguments_of("sklearn.linear_model", "LogisticRegression"))


def _linear(spec: Spec, regression: bool) -> Library:
    from autogluon.tabular.models.lr.hyperparameters.parameters import preprocess_params_set

    own = unaliased("C", *preprocess_params_set)
    if regression:
        names = arguments_of("sklearn.linear_model", "Ridge", "Lasso") | own | {"alpha": "C"}
        return Library("LinearModel", names, ["C"])
    names = _logistic(spec, regression).names | own
    overridden = {"penalty": "only a regression reads it. Use 'l1_ratio' with the saga solver"}
    return Library("LinearModel", names, overridden=overridden)


def _glm(spec: Spec, regression: bool) -> Library:
    if not regression:
        return _logistic(spec, regression)
    return _estimator("sklearn.linear_model", "Tweedie", regression, "family", "random_state")


def _ebm(spec: Spec, regression: bool) -> Library:
    columns = "continuous_columns", "nominal_columns"
    return _estimator("interpret.glassbox", "ExplainableBoosting", regression, *columns)


def _network(spec: Spec, regression: bool) -> Library:
    from ml4ray.models.network import DEFAULTS

    return Library("MLP", unaliased("seed", *DEFAULTS))


_FAMILIES: dict[str, Callable[[Spec, bool], Library]] = {
    "LightGBM": _lightgbm,
    "XGBoost": _xgboost,
    "CatBoost": _catboost,
    "RandomForest": _forest,
    "ExtraTrees": _forest,
    "Linear": _linear,
    "Glm": _glm,
    "Scorecard": _logistic,
    "RuleFit": lambda _, regression: _estimator("imodels", "RuleFit", regression),
    "Ebm": _ebm,
    "Network": _network,
}


def check_booster(estimator: Any, searched: Mapping[str, Collection[Any]], where: str) -> None:
    """Raise an InputError for a parameter that a booster's scikit-learn class would ignore.

    These classes take any keyword. An alias passes if it is the one that the library would use.
    `searched` has the listed values by name, and `where` is what a message calls the estimator.
    """
    declared, params = _declared(type(estimator)), estimator.get_params(deep=False)
    fixed = {
        name: repr(value)
        for name, value in params.items()
        if name not in searched and value is not None and repr(value) != repr(declared.get(name))
    }
    title, defaults = BOOSTERS[str(library_of(estimator))], []
    if title == "LightGBM":
        names = parameter_names.lightgbm_names()
        # Its class always passes these on. It reads every alias of n_estimators first.
        defaults = [n for n in declared if n != "n_estimators" and params.get(n) is not None]
    elif title == "XGBoost":
        names = parameter_names.xgboost_names(searched.get("booster") or [params.get("booster")])
    else:
        names = parameter_names.catboost_names("CatBoostClassifier", "CatBoostRegressor")
    names = unaliased(*declared) | names

    def precedence(name: str) -> tuple[bool, int, str]:
        """LightGBM takes the main name, or else the shortest alias."""
        return names.get(name) != name, len(name), name

    for name in (*searched, *fixed):
        # Two spellings of one fixed value do no harm.
        others = [*searched, *(other for other in fixed if fixed[other] != fixed.get(name))]
        stronger = [n for n in defaults if n not in fixed and precedence(n) < precedence(name)]
        known = Library(title, names, stronger if name in names else defaults)
        known.check(name, others, where)
    if title == "LightGBM":
        _warn_of_idle_sampling({names[name]: name for name in (*searched, *fixed)}, searched)


def _declared(kind: type) -> dict[str, Any]:
    """Return the named arguments of a class and of its bases, with their defaults."""
    constructors = (vars(base).get("__init__") for base in reversed(kind.__mro__[:-1]))
    return {
        argument.name: argument.default
        for constructor in filter(None, constructors)
        for argument in list(inspect.signature(constructor).parameters.values())[1:]
        if argument.kind not in (argument.VAR_KEYWORD, argument.VAR_POSITIONAL)
    }


def _warn_of_idle_sampling(given: Mapping[str, str], searched: Collection[str]) -> None:
    """`given` maps the main names of the parameters that are set to their spellings."""
    if given.get("bagging_fraction") in searched and "bagging_freq" not in given:
        warnings.warn(
            f"LightGBM ignores {given['bagging_fraction']!r} while subsample_freq is 0. "
            "Set subsample_freq=1 to sample rows.",
            stacklevel=2,
        )
