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
    steps: tuple[tuple[str, Any], ...] = ()

    @property
    def size(self) -> int:
        return sum(8 * int(getattr(side.X, "size", len(side))) for side in (self.train, self.val))

    def after(self, pipeline: Pipeline, name: str) -> TransformedFold:
        """Fit the pipeline's next step on the training side, and apply it to both."""
        train, step = learn(pipeline, name, self.train), pipeline.named_steps[name]
        return TransformedFold(train, through(step, self.val), (*self.steps, (name, step)))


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
