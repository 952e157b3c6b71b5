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
class Stage:
    """A fold's two sides, after the fitted `steps`. A user's code only ever gets copies."""

    train: Sample
    val: Sample
    steps: tuple[tuple[str, Any], ...] = ()

    @property
    def size(self) -> int:
        return sum(8 * int(getattr(side.X, "size", len(side))) for side in (self.train, self.val))

    def after(self, pipeline: Pipeline, name: str) -> "Stage":
        """Fit the pipeline's next step on the training side, and apply it to both."""
        train, step = learn(pipeline, name, self.train), pipeline.named_steps[name]
        return Stage(train, through(step, self.val), (*self.steps, (name, step)))


class StageCache:
    """Keeps the stages that were used last, up to `CACHED_BYTES`."""

    def __init__(self) -> None:
        self._stages: OrderedDict[Hashable, Stage] = OrderedDict()

    def get(self, key: Hashable, build: Callable[[], Stage]) -> Stage:
        if key not in self._stages:
            self._stages[key] = stage = build()
            while sum(each.size for each in self._stages.values()) > max(CACHED_BYTES, stage.size):
                self._stages.popitem(last=False)
        self._stages.move_to_end(key)
        return self._stages[key]
