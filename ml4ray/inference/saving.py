"""Storing the shipped model in the form that predicts fast."""

from pathlib import Path
from typing import Any

from ml4ray.data.columns import Schema
from ml4ray.data.target import Target


def save_model(predictor: Any, schema: Schema, target: Target, bundle: Path) -> None:
    """Write the predictor's best model into a run's files."""
