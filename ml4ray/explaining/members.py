"""Explaining a predictor through its bags, its blend and its calibration."""

from copy import copy
from functools import partial, reduce
from operator import add
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ml4ray.data.columns import Schema
from ml4ray.data.target import Target
from ml4ray.explaining.boosters import Explain, booster_shares
from ml4ray.explaining.sampling import Sampler
from ml4ray.explaining.shares import Shares
from ml4ray.explaining.sources import Sources
from ml4ray.features.units import SAME
from ml4ray.internals.autogluon import PredictorInternals

if TYPE_CHECKING:
    from autogluon.tabular import TabularPredictor

CELLS = 4_000_000  # rows times outputs times features, at a time
LEAST = 1e-12  # of a probability


class PredictorExplainer:
    """The weighted sum of the members' explanations. `sampled` names those without SHAP values."""

    def __init__(
        self, predictor: TabularPredictor, schema: Schema, target: Target, references: pd.DataFrame
    ) -> None:
        inside = PredictorInternals(predictor)
        self._predictor, self._target, self._generator = predictor, target, inside.features
        self._sources = Sources(self._generator, schema, references)
        self._unit = getattr(inside.label_cleaner, "unit", SAME)
        features = self._generator.transform(references)
        self._boosters: list[tuple[Explain, float]] = []
        self.sampled: dict[str, float] = {}
        for name, weight in _weights(predictor).items():
            if folds := _fold_explainers(inside, name, features):
                self._boosters += [(fold, weight / len(folds)) for fold in folds]
            else:
                self.sampled[name] = weight
        width, best = features.shape[1], predictor.model_best
        self._sampler = Sampler(self._sampled, references, width) if self.sampled else None
        # A sampled model's output has its own temperature in it.
        self._temperature = None if best in self.sampled else inside.load(best).temperature_scalar
        self._step = max(1, CELLS // (width * len(target.classes or target.quantiles or [0])))

    def __call__(self, X: pd.DataFrame) -> Shares:
        steps = (X.iloc[at : at + self._step] for at in range(0, len(X), self._step))
        found = [self.of_members(rows).adding_up_to(self.output(rows)) for rows in steps]
        return Shares(found[0].base, np.concatenate([each.parts for each in found]))

    def of_members(self, X: pd.DataFrame) -> Shares:
        """Return shares that add up to `output`, but for the libraries' rounding."""
        found = [self._sampler(X)] if self._sampler else []
        if self._boosters:
            features = self._generator.transform(X)
            weighted = (explain(features) * weight for explain, weight in self._boosters)
            found.append(self._sources(reduce(add, weighted), X))
        shares = reduce(add, found)
        if self._target.classes:
            return _calibrated(shares, self._temperature) if self._temperature else shares
        return shares.through(self._unit.restore)

    def output(self, X: pd.DataFrame) -> np.ndarray:
        """Return the predictor's own numbers or probabilities, a column for each output."""
        if not self._target.classes:
            return self._predictor.predict(X).to_numpy(float).reshape(len(X), -1)
        proba = self._predictor.predict_proba(X, as_multiclass=False, as_pandas=False)
        return proba.astype(float).reshape(len(X), -1)

    def _sampled(self, X: pd.DataFrame) -> np.ndarray:
        predict = self._predictor.predict_multi
        if self._target.classes:
            predict = partial(self._predictor.predict_proba_multi, as_multiclass=False)
        found = predict(X, list(self.sampled), as_pandas=False, inverse_transform=False)
        outputs = (weight * found[name].astype(float) for name, weight in self.sampled.items())
        return np.reshape(sum(outputs), (len(X), -1))


def _weights(predictor: TabularPredictor) -> dict[str, float]:
    """Return the shipped model's members, or the model itself if it is no blend."""
    inside, best = PredictorInternals(predictor), predictor.model_best
    # A refitted blend still calls its members by their first names.
    refits = predictor.model_refit_map() if best.endswith("_FULL") else {}
    weights = inside.weights(best).items()
    return {refits.get(name, name): float(weight) for name, weight in weights} or {best: 1.0}


def _fold_explainers(
    inside: PredictorInternals, name: str, features: pd.DataFrame
) -> list[Explain]:
    """Return one for each model in a member's bag, or none unless all have SHAP values."""
    if inside.level(name) > 1:
        return []
    member = copy(inside.load(name))
    member.temperature_scalar = None  # no link has one, and `_calibrated` applies it afterwards
    models = map(member.load_child, member.models) if hasattr(member, "load_child") else [member]
    found = []
    for model in models:
        if (explain := booster_shares(model, features)) is None:
            return []
        found.append(explain)
    return found


def _calibrated(shares: Shares, temperature: float) -> Shares:
    if len(shares.base) == 1:
        return shares.through(lambda p: expit(logit(p.clip(LEAST, 1 - LEAST)) / temperature))
    return shares.through(lambda p: np.log(p.clip(LEAST)) / temperature).through_softmax()
