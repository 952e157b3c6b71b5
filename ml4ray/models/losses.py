"""What a family adds to train on the loss that fits the run's metric."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ml4ray.models.family import Family
from ml4ray.scoring.losses import Loss

LEAST_MEAN = 1e-3  # of the label's own
# In logarithms. Unbounded, one Newton step for a tiny label can send a leaf to minus hundreds.
LARGEST_STEP = 1


class LossFamily(Family):
    """A family whose `_fit` reads `loss`, and is given the label in the form that it takes."""

    _supported_problem_types = ["binary", "multiclass", "regression", "quantile"]
    # The hyperparameter by which a user may name another loss.
    loss_parameter: ClassVar[str] = ""

    @property
    def loss(self) -> Loss | None:
        """The loss to train on, or None for the family's usual one or the user's."""
        loss: Loss | None = self.params_aux.get("loss")
        if loss is None or loss.levels:
            return loss
        # For absolute errors a library sets each leaf afterwards, which undoes a constraint.
        unconstrained = loss.kind != "absolute" or not self.params_aux.get("monotone")
        return loss if unconstrained and self.loss_parameter not in self.nondefault_params else None

    def _preprocess_fit_args(self, **kwargs: Any) -> dict[str, Any]:
        kwargs = super()._preprocess_fit_args(**kwargs)
        for name in ("y", "y_val"):
            if self.loss and (y := kwargs.get(name)) is not None:
                kwargs[name] = pd.Series(self.loss.encode(y.to_numpy()), y.index)
        if self.loss and self.loss.power and not kwargs["y"].any():
            # A fold may end before the first sale, and the libraries fail on a mean of 0.
            kwargs["y"] = pd.Series(np.linspace(0, LEAST_MEAN, len(kwargs["y"])), kwargs["y"].index)
        return kwargs

    def _predict_proba_internal(self, X: pd.DataFrame, **kwargs: Any) -> np.ndarray:
        output = super()._predict_proba_internal(X, **kwargs)
        return self.loss.decode(output).astype(np.float32) if self.loss else output

    def _ag_params(self) -> set[str]:
        return super()._ag_params() | {"loss"}
