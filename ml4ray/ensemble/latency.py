"""Timing models as they will predict once shipped."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

from ml4ray.errors import InputError
from ml4ray.inference.converting import light_model
from ml4ray.internals.autogluon import PredictorInternals

LATENCY_BATCH = 10_000
WARM_UP_ROWS = 8


def seconds_per_row(
    predictor: TabularPredictor, X: pd.DataFrame, model: str, rows: int, *, refit: bool = False
) -> float:
    """Time one batch, from typed rows to predictions, with the model already in memory.

    With `refit`, give the time that it will take once each bag has become a single fit.
    """
    inside = PredictorInternals(predictor)
    light = light_model(predictor, predictor.class_labels or (), model)
    folds = max(1, inside.bag_folds) if refit else 1
    heavy, seconds = light.heavy if light else [model], 0.0
    batch, outputs = X.iloc[np.arange(rows) % len(X)], {}
    if heavy:
        predictor.persist(heavy, max_memory=None)
        seconds = _timed(lambda: outputs.update(inside.outputs(batch, heavy))) / folds
        predictor.unpersist()
    if light:
        if refit:
            single = tuple(replace(member, fits=member.fits[:1]) for member in light.members)
            light = replace(light, members=single)
        first = batch.iloc[:WARM_UP_ROWS]  # at which the boosters are loaded
        light.output(first, len(first), {name: o[:WARM_UP_ROWS] for name, o in outputs.items()})
        seconds += _timed(lambda: light.output(batch, rows, outputs))
    return seconds / rows


def encoding_seconds(predictor: TabularPredictor, X: pd.DataFrame) -> float:
    """Return the time per row that a blend spends once, however many members it has."""
    if (light := light_model(predictor, predictor.class_labels or ())) is None:
        return 0
    batch = X.iloc[np.arange(LATENCY_BATCH) % len(X)]
    # A heavy member's output is given, so this one costs nothing.
    idle = replace(light.members[0], fits=())
    bare = replace(light, members=(idle,), classes=None, unit=None)
    given = {idle.name: np.zeros(len(batch))}
    return _timed(lambda: bare.output(batch, len(batch), given)) / len(batch)


def too_slow(timings: Mapping[str, float], limit: float) -> InputError:
    fastest = min(timings, key=timings.__getitem__)
    return InputError(
        f"No model predicts within deployment.max_inference_seconds_per_row={limit:g}. "
        f"The fastest, {fastest}, takes {timings[fastest]:.2g} s a row. "
        "Raise the limit, or use the real_time preset."
    )


def _timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
