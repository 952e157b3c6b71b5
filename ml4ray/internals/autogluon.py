"""Every use of AutoGluon's private names, except in the hooks of our subclasses of its own."""

import copy
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from autogluon.core.constants import REFIT_FULL_NAME, REFIT_FULL_SUFFIX
from autogluon.core.metrics import Scorer

if TYPE_CHECKING:  # these are slow to import, and a metric needs none of them
    from autogluon.core.data.label_cleaner import LabelCleaner
    from autogluon.core.models import AbstractModel
    from autogluon.features import AbstractFeatureGenerator
    from autogluon.tabular import TabularPredictor


def function_of(scorer: Scorer) -> Callable[..., float]:
    """Return the function of labels and predictions that a scorer calls."""
    return scorer._score_func


def with_function(scorer: Scorer, function: Callable[..., float]) -> Scorer:
    """Return a copy of a scorer that calls another function."""
    changed = copy.copy(scorer)
    changed._score_func = function
    return changed


def setting_names(model: AbstractModel) -> set[str]:
    """Return the names that a model takes after the prefix "ag."."""
    from autogluon.core.models.abstract._auxiliary_params import AuxiliaryParams

    names = AuxiliaryParams.known_keys() | model._ag_params() | model._ag_params_common()
    return names | {"num_cpus", "num_gpus", "stopping_metric"}


class PredictorInternals:
    """What a fitted predictor's trainer and learner hold. Models are given by their names."""

    def __init__(self, predictor: TabularPredictor) -> None:
        self._predictor = predictor
        self._trainer, self._learner = predictor._trainer, predictor._learner
        self.bag_folds: int = self._trainer.k_fold  # 0 without bagging
        self.features: AbstractFeatureGenerator = self._learner.feature_generator
        self.label_cleaner: LabelCleaner = self._learner.label_cleaner
        self.class_weights: dict[int, float] | None = self._learner.class_weights

    def members(self) -> list[str]:
        """Return the best model and all that it needs to predict."""
        return sorted(self._trainer.get_minimum_model_set(self._predictor.model_best))

    def load(self, model: str) -> AbstractModel:
        return self._trainer.load_model(model)

    def level(self, model: str) -> int:
        return self._trainer.get_model_level(model)

    def fit_seconds(self, model: str) -> float:
        """Return the time of a model's own fit, without those that it is stacked on."""
        return self._trainer.get_model_attribute(model, "fit_time")

    def prediction_seconds(self, model: str) -> float | None:
        """Return the time per row of a model and those that it is stacked on, if it is known."""
        return self._trainer.get_model_attribute_full(model, "predict_n_time_per_row")

    def is_blend(self, model: str) -> bool:
        return hasattr(self._trainer.get_model_attribute(model, "type"), "_get_model_weights")

    def weights(self, model: str) -> dict[str, float]:
        """Return a blend's weights by member. Any other model has none."""
        return self.load(model)._get_model_weights() if self.is_blend(model) else {}

    def shares(self, model: str) -> dict[str, float]:
        """Return the models that make a blend, by weight, or else the model itself."""
        # A refitted blend keeps its weights under the names of the models before their refit.
        names = self.load(model).stack_column_prefix_to_model_map if self.is_blend(model) else {}
        shares = {names[name]: float(weight) for name, weight in self.weights(model).items()}
        return {name: weight for name, weight in shares.items() if weight} or {model: 1.0}

    def fits(self, model: str) -> list[AbstractModel]:
        """Return a bag's models, or else the model itself."""
        loaded = self.load(model)
        is_bag = hasattr(loaded, "load_child")
        return [loaded.load_child(child) for child in loaded.models] if is_bag else [loaded]

    def outputs(self, X: pd.DataFrame, models: list[str]) -> dict[str, np.ndarray]:
        """Return some models' outputs as a blend gets them: in standard units, by class code."""
        return self._trainer.get_model_pred_proba_dict(self._learner.transform_features(X), models)

    def add_blend(self, weights: Mapping[str, float], fit_arguments: Mapping[str, Any]) -> None:
        """Add the weighted mean of some models, and make it the best model."""
        from autogluon.core.models import SimpleWeightedEnsembleModel

        trainer, bagged = self._trainer, bool(self.bag_folds)
        X = trainer.load_X() if bagged else trainer.load_X_val()
        y = trainer.load_y() if bagged else trainer.load_y_val()
        (name,) = trainer.stack_new_level_aux(
            X,
            y,
            base_model_names=list(weights),
            fit=bagged,
            child_cls=SimpleWeightedEnsembleModel,
            child_hyperparameters={"weights": list(weights.values())},
            ag_args_fit=dict(fit_arguments),
            # By default it admits as few as one model of each class.
            ag_args_ensemble={"max_base_models": 0, "max_base_models_per_type": 0},
        )
        self._predictor.set_model_best(name)

    @contextmanager
    def fold_only(self, number: int) -> Iterator[None]:
        """In this block each bag predicts with the one model that has not seen this fold."""
        self._predictor.unpersist()
        bags = [self.load(name) for name in self.members() if not self.is_blend(name)]
        for bag in bags:
            bag.models = [bag.load_child(bag.models[number])]
        self._trainer.models = {bag.name: bag for bag in bags}
        try:
            yield
        finally:
            self._trainer.models = {}

    def failures(self) -> dict[str, tuple[str, str]]:
        """Return the name and the message of each error that made AutoGluon give up a model."""
        errors: dict[str, Any] = self._trainer._models_failed_to_train_errors
        return {model: (error["exc_type"], error["exc_str"]) for model, error in errors.items()}

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the index of the training rows and of the validation rows. A bag has none."""
        train, val = self._trainer.load_y().index.to_numpy(), self._trainer.load_y_val()
        return train, train[:0] if val is None else val.index.to_numpy()

    def set_validation_score(self, model: str, score: float) -> None:
        self._trainer._update_model_attr(model, val_score=score)

    def convert_labels(self, cleaner: LabelCleaner, scorer: Scorer) -> None:
        """Put a conversion between the models' labels and the user's, which `scorer` scores."""
        self._learner.label_cleaner, self._learner.eval_metric = cleaner, scorer

    def skip_refit(self, model: str) -> None:
        """Let a copy stand in for a model's refit. AutoGluon's own copy of a bag has one fold."""
        trainer, source = self._trainer, self.load(model).path
        same = self.load(model).load(shutil.copytree(source, source + REFIT_FULL_SUFFIX))
        same.name += REFIT_FULL_SUFFIX
        trainer._add_model(same, stack_name=REFIT_FULL_NAME, _is_refit=True)
        trainer.save_model(same)
        score = trainer.get_model_attribute(model, "val_score")
        trainer._update_model_attr(
            same.name, refit_full=True, refit_full_parent=model, refit_full_parent_val_score=score
        )

    def drop_training_rows(self) -> None:
        """Remove AutoGluon's copy of the training rows, which a shipped model must not carry.

        A bag keeps the rows' index, with no column, as `predict_proba_oof` needs it.
        """
        index = self.rows()[0]
        self._predictor.save_space(remove_data=True, remove_fit_stack=False)
        if self.bag_folds:
            self._trainer.save_X(pd.DataFrame(index=index))


class WordInternals:
    """What a fitted generator of categories and text has learnt. None stands for no generator."""

    def __init__(self, generator: AbstractFeatureGenerator | None) -> None:
        stages = generator.generators if generator else []
        self._steps = {type(step).__name__: step for stage in stages for step in stage}

    def levels(self) -> dict[str, list[str]]:
        """Return each category's levels, in the order of their codes."""
        step = self._steps.get("CategoryFeatureGenerator")
        return {name: list(step.category_map[name]) for name in step.features_out} if step else {}

    def statistics(self) -> dict[str, tuple[str, str, str, np.ndarray]]:
        """Return for each statistic of a text its column, its kind, any symbol, and its bins."""
        if not (step := self._steps.get("TextSpecialFeatureGenerator")):
            return {}
        found = {}
        for column, names in step._feature_names_dict.items():
            for key, name in names.items():
                if isinstance(name, str):
                    found[name] = column, key, ""
                else:
                    found |= {own: (column, f"symbol_{k}", str(key)) for k, own in name.items()}
        bins = step._post_generators[0]._bin_map
        return {name: (*found[name], np.array(bins[name], float)) for name in step.features_out}

    def phrases(self) -> tuple[tuple[str, ...], dict[str, int], list[str]] | None:
        """Return the columns whose phrases are counted, the vocabulary and the features' names."""
        step = self._steps.get("TextNgramFeatureGenerator")
        if not (step and step.features_in and step.vectorizers):
            return None
        vocabulary = {phrase: int(at) for phrase, at in step.vectorizers[0].vocabulary_.items()}
        names = step._feature_names_dict[step.vectorizer_features[0]].tolist()
        return tuple(step.features_in), vocabulary, names


class OneHot(NamedTuple):
    """An encoder of some categories, and how many columns it gives each of them."""

    names: list[str]
    widths: list[int]
    transform: Callable[[pd.DataFrame], Any]


class FitInternals:
    """How one fitted model turns features into its library's columns."""

    def __init__(self, model: AbstractModel) -> None:
        self._model = model

    def generates_features(self) -> bool:
        """Return whether one of AutoGluon's generators adds features for this model alone."""
        return self._model._model_specific_feature_generators not in (None, "NOTSET")

    def columns(self) -> dict[str, str]:
        """Return the features that it uses, in order, by the names that it gives them."""
        renamed = getattr(self._model, "_features_internal_map", None) or {}
        source = {own: name for name, own in renamed.items()}
        return {own: source.get(own, own) for own in self._model._features_internal}

    def xgboost_one_hot(self) -> OneHot | None:
        """Return None if XGBoost is given the categories themselves."""
        if not self._model._ohe:
            return None
        names, encoder = self._model._ohe_generator.cat_cols, self._model._ohe_generator.ohe_encs
        counts = zip(encoder.categories_, encoder.infrequent_indices_, strict=True) if names else ()
        widths = [len(levels) - max(len(rare) - 1, 0) for levels, rare in counts]
        return OneHot(names, widths, encoder.transform)

    def catboost_levels(self) -> dict[str, dict[Any, int]]:
        """Return the number that stands for each level of each category."""
        return self._model._category_mapping or {}

    def linear_steps(self) -> tuple[dict[str, tuple[Any, list[str]]], OneHot]:
        """Return each kind of number's pipeline and columns, and the categories' encoder."""
        steps = {kind: (step, names) for kind, step, names in self._model._pipeline.transformers_}
        steps.pop("remainder", None)
        if "cats" not in steps:
            return steps, OneHot([], [], lambda X: X)
        step, names = steps.pop("cats")
        widths = list(map(len, step[0].encoder_._ohe.categories_))
        return steps, OneHot(names, widths, step.transform)
