"""Storing the shipped model in the form that predicts fast."""

import pickle
from pathlib import Path
from typing import Any

from ml4ray.data.columns import Schema
from ml4ray.data.target import Target

LIGHT_MODEL = "inference.pkl"


def save_model(predictor: Any, schema: Schema, target: Target, bundle: Path) -> None:
    """Write the predictor's best model into a run's files, if any of it has a light form."""
    from ml4ray.inference.converting import light_model  # loading a run must not import AutoGluon

    if model := light_model(predictor, target.classes):
        (bundle / LIGHT_MODEL).write_bytes(pickle.dumps(model, protocol=5))
