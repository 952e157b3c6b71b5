"""What the final fit is given: the models to fit or to adopt, and how to combine them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ml4ray.config.specs import Spec
from ml4ray.fits.kept import KeptFit
from ml4ray.scoring.blend import Blend


@dataclass(frozen=True)
class Member:
    """One model of the predictor. Without kept fits, the head trains it."""

    name: str  # before AutoGluon's suffixes
    spec: Spec
    params: dict[str, Any]
    kept: Sequence[KeptFit] = ()  # one for each of the bag's folds
    refit: KeptFit | None = None


@dataclass(frozen=True)
class EnsemblePlan:
    """The members, in the order in which they get the time."""

    members: Sequence[Member]
    stack_levels: int = 0
    blend: Blend | None = None  # by the members' names, if it could be chosen from kept fits
