"""Taking a fitted predictor apart into a `Model`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

from ml4ray.features.generator import TableFeatures
from ml4ray.inference.encoder import DATE_PARTS, Encoder
from ml4ray.inference.families import Layout, light_fit
from ml4ray.inference.model import LEAST_PROBABILITY, Member, Model
from ml4ray.inference.text import Phrases, Statistic
from ml4ray.internals.autogluon import PredictorInternals, WordInternals


def light_model(
    predictor: TabularPredictor, classes: Sequence[Any], name: str | None = None
) -> Model | None:
    """Return the light form of a model, by default the best. None if no member has one."""
    inside, name = PredictorInternals(predictor), name or predictor.model_best
    if not isinstance(inside.features, TableFeatures):
        return None
    encoder, layout = _encoder(inside.features)
    members = tuple(_member(inside, *each, layout) for each in inside.shares(name).items())
    if not any(member.fits for member in members):
        return None
    model, cleaner = inside.load(name), inside.label_cleaner
    return Model(
        encoder,
        members,
        floor=LEAST_PROBABILITY if classes and inside.fits(name)[0].normalize_pred_probas else 0,
        temperature=model.temperature_scalar,
        classes=np.array([cleaner.inv_map[label] for label in classes]) if classes else None,
        quantiles=predictor.problem_type == "quantile",
        unit=getattr(cleaner, "unit", None),
    )


def _member(inside: PredictorInternals, name: str, weight: float, layout: Layout) -> Member:
    if inside.level(name) > 1:  # it reads other models' outputs
        return Member(name, weight)
    models = inside.fits(name)
    fits = tuple(filter(None, (light_fit(model, layout) for model in models)))
    if len(fits) < len(models):
        return Member(name, weight)
    return Member(name, weight, fits, getattr(models[0], "loss", None))


def _encoder(features: TableFeatures) -> tuple[Encoder, Layout]:
    kinds = {column.name: column.kind for column in features.schema.columns}
    dates: dict[str, list[int]] = {}
    numbers = []
    for name in features.units:  # in which the dates come first
        column, _, part = (name, "", "seconds") if name in kinds else name.rpartition(".")
        if kinds[column] == "date":
            dates.setdefault(column, []).append(DATE_PARTS.index(part))
        else:
            numbers.append(name)
    units = list(features.units.values())
    origins, scales, fillers = (
        np.array([getattr(unit, field) for unit in units], float)[:, None]
        for field in ("origin", "scale", "filler")
    )
    words = WordInternals(features.words)
    statistics, phrases = words.statistics(), words.phrases()
    encoder = Encoder(
        dates,
        tuple(numbers),
        origins,
        scales,
        fillers,
        all(unit.single_precision for unit in units),
        {name: {v: n for n, v in enumerate(own)} for name, own in words.levels().items()},
        tuple(Statistic(*each) for each in statistics.values()),
        Phrases(*phrases[:2]) if phrases else None,
    )
    names = [*features.units, *encoder.levels, *statistics, *(phrases[2] if phrases else ())]
    # A number that is None would be read as text, which takes seconds on a wide table.
    row = [None if kind in ("category", "text", "date") else np.nan for kind in kinds.values()]
    blank = features.transform(pd.DataFrame([row], columns=list(kinds)))
    return encoder, Layout({name: at for at, name in enumerate(names)}, blank)
