"""What ml4ray assumes of AutoGluon's private names. If one of these fails, AutoGluon changed."""

import ast
import inspect
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import toys
from autogluon.core.metrics import get_metric
from autogluon.core.models import AbstractModel
from autogluon.tabular import TabularPredictor

import ml4ray
from ml4ray.automl.problem import Problem
from ml4ray.host.quiet import quiet
from ml4ray.internals import autogluon
from ml4ray.internals.autogluon import PredictorInternals
from ml4ray.models.family import choose_features
from ml4ray.models.lightgbm import LightGBM

PACKAGE = Path(ml4ray.__file__).parent
SOURCES = {file: file.read_text() for file in PACKAGE.rglob("*.py")}


def fitted(path, folds, *settings):
    """Return a problem, and a predictor of two small forests and their blend."""
    config = toys.config("untuned_single", "roster.models=[RF, XT]", *settings)
    config.engine.weighted_ensemble, config.engine.num_bag_folds = True, folds
    problem = Problem.of(toys.table(), "y", config)
    with quiet():
        plan = toys.members(*((spec, {"n_estimators": 8}) for spec in problem.specs))
        return problem, toys.final_fit(problem).fit(plan, None, path)[0]


@pytest.mark.parametrize("folds", [0, 3])
def test_the_trainer_holds_what_the_public_api_shows(tmp_path, folds):
    problem, predictor = fitted(tmp_path / "predictor", folds)
    inside, board = PredictorInternals(predictor), predictor.leaderboard().set_index("model")
    (blend,) = filter(inside.is_blend, board.index)
    predictor.set_model_best(blend)

    assert inside.bag_folds == folds and inside.failures() == {}
    assert sorted([blend, *inside.weights(blend)]) == inside.members()
    assert sum(inside.weights(blend).values()) == pytest.approx(1)
    for name, row in board.iterrows():
        assert (inside.load(name).name, inside.level(name)) == (name, row["stack_level"])
        assert inside.fit_seconds(name) == row["fit_time_marginal"]
        assert inside.prediction_seconds(name) > 0
    assert inside.features.features_in == predictor.features()
    train, val = inside.rows()
    assert sorted([*train, *val]) == list(problem.folds.tuning) and bool(len(val)) != bool(folds)

    inside.set_validation_score(blend, 7)
    assert predictor.leaderboard().iloc[0][["model", "score_val"]].tolist() == [blend, 7]


def test_a_skipped_refit_is_a_copy_that_autogluon_takes_for_the_refit(tmp_path):
    _, predictor = fitted(tmp_path / "predictor", 0)
    kept, redone = predictor.model_names()[:2]
    PredictorInternals(predictor).skip_refit(kept)
    with quiet():
        predictor.refit_full("all")
    outputs = predictor.predict_proba_multi(toys.table(seed=1))
    refits = predictor.model_refit_map()
    assert outputs[kept].equals(outputs[refits[kept]])
    assert not outputs[redone].equals(outputs[refits[redone]])


def test_the_training_rows_go_and_the_out_of_fold_predictions_stay(tmp_path):
    _, predictor = fitted(tmp_path / "predictor", 3)
    before = predictor.predict_proba_oof()
    PredictorInternals(predictor).drop_training_rows()
    loaded = TabularPredictor.load(predictor.path, verbosity=0)
    assert loaded.predict_proba_oof().equals(before)
    assert PredictorInternals(loaded)._trainer.load_X().shape == (len(before), 0)


def test_balanced_weights_are_known_by_class(tmp_path):
    _, predictor = fitted(tmp_path / "predictor", 0, "engine.sample_weight=balance_weight")
    weights = PredictorInternals(predictor).class_weights
    assert weights.keys() == {0, 1} and weights[1] > weights[0]


def test_a_scorer_calls_the_function_that_it_is_given():
    scorer, y = get_metric("mean_absolute_error", "regression"), np.arange(4.0)
    changed = autogluon.with_function(scorer, lambda y, predicted: 5)
    assert autogluon.function_of(scorer)(y, y + 2) == 2
    assert (scorer(y, y + 2), changed(y, y + 2)) == (-2, -5)


def test_a_models_settings_include_autogluons_and_ours():
    names = autogluon.setting_names(LightGBM(path="", name="model"))
    assert names > {"max_memory_usage_ratio", "max_time_limit", "balance_classes"}


def test_choosing_features_sets_what_autogluons_own_hook_sets():
    X = toys.table().drop(columns="y").astype({"colour": "category"}).assign(same=1.0, word="a")
    states = []
    for hook in (AbstractModel._preprocess_set_features, choose_features):
        model = LightGBM(path="", name="model", problem_type="binary", eval_metric="log_loss")
        model._init_params_aux()
        hook(model, X, None)
        plain = (type(None), bool, list)
        states.append({name: v for name, v in vars(model).items() if isinstance(v, plain)})
        states[-1]["types"] = model.feature_metadata.to_dict(), model._feature_metadata.to_dict()
    assert states[0] == states[1] and "same" not in states[0]["_features_internal"]


def subclasses():
    """Yield each of our classes that extends one of AutoGluon's."""
    for file, source in SOURCES.items():
        if re.search(r"autogluon|Family", source) and file.stem != "__init__":
            module = import_module(".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts))
            for _, kind in inspect.getmembers(module, inspect.isclass):
                theirs = any(base.__module__.startswith("autogluon") for base in kind.__mro__)
                if theirs and kind.__module__ == module.__name__:
                    yield kind


def test_every_hook_that_we_override_is_still_autogluons():
    """A private method that we never call would, with no such method above it, never run."""
    kinds, hooks = list(subclasses()), 0
    for kind in kinds:
        users = [each for each in kinds if issubclass(each, kind)]
        bases = {b for each in users for b in each.__mro__ if b.__module__.startswith("autogluon")}
        for name, member in vars(kind).items():
            private = re.fullmatch(r"_[a-z]\w*", name) and inspect.isroutine(member)
            if private and f"self.{name}" not in inspect.getsource(kind):
                assert any(name in vars(base) for base in bases), f"{kind.__name__}.{name}"
                hooks += 1
    assert hooks > 20


def test_private_names_are_used_only_in_the_internals_and_in_subclasses():
    hooked = {Path(inspect.getsourcefile(kind)) for kind in subclasses()}
    users = set()
    for file, source in SOURCES.items():
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and re.match(r"autogluon.*\._", node.module):
                users.add(file)
            elif isinstance(node, ast.Attribute) and re.fullmatch(r"_[a-z]\w*", node.attr):
                if node.attr in ("_trainer", "_learner"):
                    assert file == Path(autogluon.__file__)
                if re.search(
                    r"(predictor|model|features|metric\.scorer)$", ast.unparse(node.value)
                ):
                    users.add(file)
    assert users - hooked == {Path(autogluon.__file__)}
