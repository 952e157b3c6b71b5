"""The boosting libraries' own SHAP values, by feature and on the scale of a model's output."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import catboost
import lightgbm as lgb
import numpy as np
import pandas as pd
import xgboost as xgb
from scipy import sparse
from scipy.special import expit

from ml4ray.explaining.added_columns import AddedColumns
from ml4ray.explaining.shares import Shares
from ml4ray.internals.autogluon import FitInternals
from ml4ray.models.catboost import CatBoost
from ml4ray.models.lightgbm import LightGBM
from ml4ray.models.xgboost import XGBoost

TOLERANCE = 1e-4  # XGBoost works in 32-bit floats
CELLS = 4_000_000  # of one-hot columns, per call
Explain = Callable[[pd.DataFrame], Shares]
_LINKS: Sequence[Callable[[Shares], Shares]] = (
    lambda scores: scores,
    partial(Shares.through, curve=expit),
    partial(Shares.through, curve=np.exp),
    Shares.through_softmax,
)
_NO_SHAP = (lgb.basic.LightGBMError, xgb.core.XGBoostError, catboost.CatBoostError)


def booster_shares(model: Any, references: pd.DataFrame) -> Explain | None:
    """Return what explains one fitted model's output, or None if its library has no way to.

    A user may set any objective, so the link is the one that gives the model's own output on the
    features of the `references`.
    """
    kind = next((kind for kind in _LIBRARIES if isinstance(model, kind)), None)
    # The columns that one of AutoGluon's generators adds cannot be traced to their features.
    if kind is None or model.get_preprocessor() is not None:
        return None
    # For trees of other shapes, CatBoost's values do not add up to its predictions.
    if kind is CatBoost and model.model.get_all_params()["grow_policy"] != "SymmetricTree":
        return None
    expected = model.predict_proba(references).reshape(len(references), -1)
    scores = _LIBRARIES[kind](model, references)
    try:
        found = scores(references)
    except _NO_SHAP:  # as for linear leaves
        return None
    for link in _LINKS:
        booster = _Booster(model, scores, link)
        with np.errstate(all="ignore"):
            if np.allclose(booster.output(found).total, expected, TOLERANCE, TOLERANCE):
                return booster
    return None


@dataclass(frozen=True)
class _Booster:
    model: Any
    scores: Explain
    link: Callable[[Shares], Shares]

    def __call__(self, features: pd.DataFrame) -> Shares:
        return self.output(self.scores(features))

    def output(self, scores: Shares) -> Shares:
        shares, loss = self.link(scores), self.model.loss
        if loss and loss.levels:
            return shares.adding_up_to(loss.decode(shares.total))  # which sorts crossed quantiles
        return shares.through(loss.decode) if loss else shares


def _lightgbm(model: LightGBM, references: pd.DataFrame) -> Explain:
    boosters = model.model if isinstance(model.model, list) else [model.model]
    added = AddedColumns(model, references)
    # A random forest's values add up to the sum of its trees, and it predicts their mean.
    is_forest = "\naverage_output\n" in boosters[0].model_to_string(num_iteration=1)
    weight = 1 / boosters[0].current_iteration() if is_forest else 1

    def scores(features: pd.DataFrame) -> Shares:
        frame = model.preprocess(features)
        values = np.hstack([booster.predict(frame, pred_contrib=True) for booster in boosters])
        shares = _shares(values, frame.shape) * weight
        return _by_feature(*added.returned(shares, frame.columns, features), features)

    return scores


def _xgboost(model: XGBoost, references: pd.DataFrame) -> Explain:
    inside = FitInternals(model)
    names = list(inside.columns())
    if one_hot := inside.xgboost_one_hot():
        levels = np.repeat(one_hot.names, one_hot.widths).tolist()
        names = levels + [name for name in names if name not in one_hot.names]
    step = max(1, CELLS // len(names))

    def some(features: pd.DataFrame) -> Shares:
        matrix = xgb.DMatrix(model.preprocess(features), enable_categorical=True)
        values = model.model.predict(matrix, pred_contribs=True, validate_features=False)
        return _by_feature(_shares(values, (len(features), len(names))), names, features)

    def scores(features: pd.DataFrame) -> Shares:
        found = [some(features.iloc[at : at + step]) for at in range(0, len(features), step)]
        return Shares(found[0].base, np.concatenate([each.parts for each in found]))

    return scores


def _catboost(model: CatBoost, references: pd.DataFrame) -> Explain:
    def scores(features: pd.DataFrame) -> Shares:
        frame = model.preprocess(features)
        pool = catboost.Pool(frame, cat_features=model.model.get_cat_feature_indices())
        values = model.model.get_feature_importance(pool, type="ShapValues")
        return _by_feature(_shares(values, frame.shape), frame.columns, features)

    return scores


_LIBRARIES: dict[type, Callable[[Any, pd.DataFrame], Explain]] = {
    LightGBM: _lightgbm,
    XGBoost: _xgboost,
    CatBoost: _catboost,
}


def _shares(values: np.ndarray, shape: tuple[int, int]) -> Shares:
    """Read a library's values, in which each output's columns are followed by its base."""
    values = values.astype(float).reshape(shape[0], -1, shape[1] + 1)
    return Shares(values[0, :, -1], values[:, :, :-1])


def _by_feature(shares: Shares, names: Sequence[str], features: pd.DataFrame) -> Shares:
    """Add up the parts that have the same name, in the order of the features."""
    ones = np.ones(len(names)), (np.arange(len(names)), features.columns.get_indexer(names))
    return shares.regrouped(sparse.csr_array(ones, shape=(len(names), features.shape[1])))
