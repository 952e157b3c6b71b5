"""Every use of AutoGluon's private names, except in the hooks of our subclasses of its own."""

import copy
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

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
    def last_fold_only(self) -> Iterator[None]:
        """In this block each bag predicts with its last model, which has not seen that fold."""
        self._predictor.unpersist()
        bags = [self.load(name) for name in self.members() if not self.is_blend(name)]
        for bag in bags:
            bag.models = [bag.load_child(bag.models[-1])]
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
