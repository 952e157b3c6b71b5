"""The typed config, its presets, the roster's spec files and the rules between them."""

from ml4ray.config.schema import Ml4Config

__all__ = ["Ml4Config"]
