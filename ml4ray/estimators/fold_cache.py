"""A worker's cache of folds, as they are before and after each step of a pipeline."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from sklearn.pipeline import Pipeline

from ml4ray.estimators.pipelines import learn, through
from ml4ray.estimators.sample import Sample

CACHED_BYTES = 2**29


@dataclass(frozen=True)
class TransformedFold:
    """A fold's two sides, after the fitted `steps`. A user's code only ever gets copies."""

    train: Sample
    val: Sample
    # The training rows as a prediction gets them. `fit_transform` may give the fit other values.
    seen: Sample | None = None
    steps: tuple[tuple[str, Any], ...] = ()

    @property
    def size(self) -> int:
        sides = {id(side): side for side in (self.train, self.val, self.seen) if side is not None}
        return sum(8 * side.size for side in sides.values())

    def after(self, pipeline: Pipeline, name: str) -> TransformedFold:
        """Fit the pipeline's next step on the training side, and apply it to both."""
        train, step = learn(pipeline, name, self.train), pipeline.named_steps[name]
        seen = None if self.seen is None else through(step, self.seen)
        return TransformedFold(train, through(step, self.val), seen, (*self.steps, (name, step)))

    def ending_in(self, pipeline: Any, model: Any) -> Any:
        """Return the fitted steps and `model` as one estimator."""
        return Pipeline([*self.steps, (pipeline.steps[-1][0], model)]) if self.steps else model


class FoldCache:
    """Keeps the stages that were used last, up to `CACHED_BYTES`."""

    def __init__(self) -> None:
        self._folds: OrderedDict[Hashable, TransformedFold] = OrderedDict()

    def get(self, key: Hashable, build: Callable[[], TransformedFold]) -> TransformedFold:
        if key not in self._folds:
            self._folds[key] = fold = build()
            while sum(each.size for each in self._folds.values()) > max(CACHED_BYTES, fold.size):
                self._folds.popitem(last=False)
        self._folds.move_to_end(key)
        return self._folds[key]
