"""What models are trained towards: the label in standard units, and the loss that stops them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from autogluon.core.metrics import Scorer, make_scorer

from ml4ray.config.rules import LOSS_PARAMETERS
from ml4ray.config.specs import Spec
from ml4ray.features.units import SAME, Unit, rounded
from ml4ray.scoring.losses import Loss
from ml4ray.scoring.metrics import LOG_LOSS, Metric

# These rank models alike in any units.
_UNIT_FREE = (
    *("root_mean_squared_error", "mean_squared_error", "mean_absolute_error"),
    *("median_absolute_error", "r2", "pearsonr", "spearmanr", "pinball_loss"),
)
# These do so on any scale, as long as zero stays where it is.
_RELATIVE = ("mean_absolute_percentage_error", "symmetric_mean_absolute_percentage_error")
# In standard deviations of the label. Further out, its zero is taken to mean nothing.
NEAR_ZERO = 100


@dataclass(frozen=True)
class Objective:
    """The run's metric as AutoGluon and the libraries see it. A class label keeps the unit 1."""

    metric: Metric
    unit: Unit = SAME
    loss: Loss | None = None  # the metric's, scaled to the label

    @classmethod
    def standardised(cls, metric: Metric, y: np.ndarray, *, keep_zero: bool) -> Objective:
        """Count a numeric label in standard deviations, from its median or else from zero."""
        middle = float(np.quantile(y, 0.5, method="lower"))
        spread = float((y - middle).std() or abs(middle) or 1)
        if metric.name in _RELATIVE and abs(middle) < NEAR_ZERO * spread:
            # CatBoost trains on this metric, and divides an error by 1 where the label is smaller.
            small = np.quantile(np.abs(y[y != 0]), 0.01)
            return cls(metric, Unit(0, float(small), metric.floor))
        return cls(metric, Unit(0 if keep_zero else middle, spread, metric.floor))

    def with_loss(self, y: np.ndarray) -> Objective:
        """Have the boosters train on the metric's loss, for labels like `y`."""
        loss = self.metric.loss
        # Far from zero, a deviance or a logarithm's error is all but the squared error.
        if loss is None or (loss.is_relative and not is_near_zero(y)):
            return self
        return replace(self, loss=loss.scaled(y, self.unit))

    def labels(self, y: np.ndarray) -> np.ndarray:
        """Return encoded labels as the models are given them."""
        return y if self.unit == SAME else rounded(self.unit.standardise(y))

    @cached_property
    def scorer(self) -> Scorer:
        """Scores standardised labels and predictions, and gives the value in the user's units."""
        scorer = self.metric.scorer
        return scorer if self.unit == SAME else self._restoring(scorer.name)

    @cached_property
    def smooth_metric(self) -> Metric:
        """The metric or, if that scores labels, log loss, which small changes do move."""
        return Metric(LOG_LOSS, 0) if self.metric.tunes_cut else self.metric

    @cached_property
    def fit_arguments(self) -> dict[str, Any]:
        """AutoGluon's `ag_args_fit`: the metric that stops a fit, and any loss to train on."""
        arguments: dict[str, Any] = dict(self._stopping)
        if self.loss:
            arguments["loss"] = self.loss
        if self.loss and self.loss.levels:
            arguments["quantile_levels"] = list(self.loss.levels)
        return arguments

    @property
    def _stopping(self) -> dict[str, Scorer]:
        name, unit = self.metric.name, self.unit
        if self.metric.tunes_cut:
            return {"stopping_metric": self.smooth_metric.scorer}
        if unit == SAME:
            return {}
        native = name in _UNIT_FREE or (name in _RELATIVE and not unit.origin)
        # Under a name that it knows, a library would work the metric out in standard units.
        return {"stopping_metric": self.metric.scorer if native else self._restoring("restored")}

    def _restoring(self, name: str) -> Scorer:
        scorer = self.metric.scorer
        options = {"optimum": scorer.optimum, "greater_is_better": self.metric.sign > 0}
        function = InUserUnits(scorer, self.unit)
        return make_scorer(name, function, needs_quantile=scorer.needs_quantile, **options)


@dataclass(frozen=True)
class InUserUnits:
    """A metric's function for labels and predictions that are in standard units."""

    scorer: Scorer
    unit: Unit

    def __call__(self, y: np.ndarray, predicted: np.ndarray, **kwargs: Any) -> float:
        unit = self.unit
        # Rounding gives back labels such as 0 exactly.
        digits = 6 - int(np.log10(unit.scale))
        labels = np.maximum(np.round(unit.restore(y), digits), unit.floor)
        score = self.scorer(labels, unit.restore(predicted), **kwargs)
        return score if self.scorer.greater_is_better_internal else -score


def is_near_zero(y: np.ndarray) -> bool:
    """Return whether a numeric label's zero is close enough to its values to mean something."""
    return bool(0 <= y.min() < NEAR_ZERO * y.std())


def distribution(y: np.ndarray) -> str:
    """Name the GLM family that suits a numeric label, whatever its scale."""
    standard = (y - y.mean()) / y.std()
    if not is_near_zero(y) or np.mean(standard**3) <= 0.5:
        return "gaussian"
    steps = y / np.diff(np.unique(y)).min()
    if np.median(steps) < 100 and np.allclose(steps, steps.round(), rtol=0):
        return "poisson"
    return "gamma" if y.min() > 0 else "tweedie"


def has_log_link(spec: Spec, suited: str) -> bool:
    """Return whether a spec may fit a GLM that needs the label's own zero."""
    family = (spec.fixed | spec.parameters).get("family")
    if family is None:
        return False
    return (family.choices or [suited if family.derive else family.value]) != ["gaussian"]


def names_its_loss(spec: Spec) -> bool:
    """Return whether the user chose a spec's loss, which may count in the label's own units."""
    return not LOSS_PARAMETERS.isdisjoint(spec.fixed | spec.parameters)
