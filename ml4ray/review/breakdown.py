"""A model's score in each segment of some rows."""

from typing import Any

import numpy as np

from ml4ray.review.measures import Measure
from ml4ray.review.segments import Segments
from ml4ray.scoring.best_constant import predicting
from ml4ray.scoring.scored import RESAMPLED_ROWS, Scored


def breakdown(
    segments: Segments, scored: Scored, constant: np.ndarray, other: Scored | None = None
) -> list[dict[str, Any]]:
    """Return each segment's figures, its interval, and its value under any `other` model."""
    found = []
    for name, at in segments.members():
        part = scored.take(at)
        summary = Measure.of_metric(part).summary(RESAMPLED_ROWS)
        found.append(figures(name, part, constant) | {"interval": summary["interval"]})
        if other is not None:
            found[-1]["against"] = other.take(at).value()
    return found


def figures(name: str, part: Scored, constant: np.ndarray) -> dict[str, Any]:
    """Return one segment's size, its score beside the constant's, and its `means`."""
    values = {"value": part.value(), "constant": predicting(constant, part).value()}
    return {"segment": name, "rows": len(part.rows), **values, **means(part)}


def means(part: Scored) -> dict[str, float | None]:
    """Return the mean label and prediction, where each row has one number of either."""
    if part.output.ndim > 1 or not part.rows.weights_or_ones.any():
        return {"actual": None, "predicted": None}
    actual, predicted = np.average([part.rows.y, part.output], 1, part.rows.weights).tolist()
    return {"actual": actual, "predicted": predicted}
