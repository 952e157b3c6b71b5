"""From a model's margins, with a column per output, to its predictions."""

from typing import Literal

import numpy as np

Link = Literal["identity", "exp", "logistic", "softmax"]


def linked(margins: np.ndarray, link: Link) -> np.ndarray:
    if link == "identity":
        return margins
    if link == "softmax":
        odds = np.exp(margins - margins.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)
    with np.errstate(over="ignore"):
        return np.exp(margins) if link == "exp" else 1 / (1 + np.exp(-margins))
