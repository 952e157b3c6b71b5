"""Standard units for numbers, so that no model depends on the user's origin or scale.

The libraries keep values as 32-bit floats, treat zero and tiny values specially, and have
penalties that count in the label's units.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

SAMPLE_ROWS = 2000
LARGEST = 1e30  # a 32-bit float holds it


@dataclass(frozen=True)
class Unit:
    """A number's origin and scale: its standard value is (value - origin) / scale."""

    origin: float = 0
    scale: float = 1
    floor: float = -np.inf  # no restored value is lower

    def standardise(self, values: np.ndarray) -> np.ndarray:
        return (np.asarray(values, dtype=float) - self.origin) / self.scale

    def restore(self, standard: np.ndarray) -> np.ndarray:
        return np.maximum(np.asarray(standard, dtype=float) * self.scale + self.origin, self.floor)

    def spelt(self, standard: float) -> str:
        """Write a value in the user's units, with the digits that its standard form has."""
        digits = 7 + max(0, int(np.log10(1 + abs(self.origin) / self.scale)))
        return f"{float(self.restore(np.asarray(standard))):.{digits}g}"


SAME = Unit()  # changes nothing


@dataclass(frozen=True)
class FeatureUnit(Unit):
    """A feature's unit. One that was never missing in training has a `filler` for its gaps."""

    filler: float = np.nan
    single_precision: bool = True  # trees need it, and it would only harm a linear model

    @classmethod
    def of(cls, values: np.ndarray) -> FeatureUnit:
        """Count from the lowest value, in steps of the typical distance from it."""
        known = values[~np.isnan(values)]
        if not len(known):
            return cls()
        low, high, sample = known.min(), known.max(), known[:: 1 + len(known) // SAMPLE_ROWS]
        levels, middle = np.unique(np.append(sample, [low, high])), np.median(sample)
        if len(known) < len(values):
            # Forests and XGBoost read a gap as zero, which must then be no real value.
            low -= levels[1] - low if len(levels) > 1 else abs(low) or 1
        # An outlier, such as -1e18 for 'unknown', would leave the other values no digits.
        origin = low if _stay_apart(levels, low) else middle
        distances = np.abs(levels[levels != origin] - origin)
        scale = np.median(distances) if len(distances) else 1
        filler = (middle - origin) / scale if len(known) == len(values) else np.nan
        return cls(float(origin), float(scale), filler=float(filler))

    def standardise(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            standard = super().standardise(values).clip(-LARGEST, LARGEST)
        standard[np.isnan(standard)] = self.filler
        return rounded(standard) if self.single_precision else standard


def rounded(standard: np.ndarray) -> np.ndarray:
    """Remove the last digits, which still depend on the unit, and would tip a tree's ties."""
    return standard.astype(np.float32).astype(float)


def _stay_apart(levels: np.ndarray, origin: float) -> bool:
    """Return whether most neighbouring values differ as 32-bit floats, counted from `origin`."""
    steps, distances = np.diff(levels), levels[1:] - origin
    return not len(steps) or np.mean(steps > 1e-6 * distances) > 0.5


@dataclass(frozen=True)
class Units:
    """The units of a model's label and features, for reporting its terms in the user's own."""

    label: Unit = SAME
    features: Mapping[str, Unit] = field(default_factory=dict)

    def of(self, feature: str) -> Unit:
        return self.features.get(feature, SAME)
