"""Training CatBoost without a callback, which it cannot take on a GPU."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost

from ml4ray.models.stopping import Stopper

FIRST_STAGE = 200  # with fewer rounds CatBoost has other defaults, and then refuses its snapshot
LEAST_STAGE = 10


def train_in_stages(
    kind: type[catboost.CatBoost],
    params: Mapping[str, Any],
    train: catboost.Pool,
    val: catboost.Pool | None,
    stopper: Stopper,
    losses: Callable[[Mapping[str, list[float]]], list[float]],
) -> catboost.CatBoost:
    """Double the rounds, each time from CatBoost's snapshot, until the stopper has seen enough.

    The stopper is told every round's loss afterwards, so it chooses the same round as with a
    callback. `losses` picks them from the validation metrics.
    """
    most, done = params["iterations"], 0
    stage = min(FIRST_STAGE, most)
    with TemporaryDirectory() as folder:
        files = {"allow_writing_files": True, "train_dir": folder, "save_snapshot": True}
        files["snapshot_file"] = str(Path(folder, "snapshot"))
        while stage:
            begun = time.monotonic()
            model = kind(**{**params, **files, "iterations": done + stage, "metric_period": 1})
            model.fit(train, eval_set=val, use_best_model=False, logging_level="Silent")
            pace = (time.monotonic() - begun) / stage
            new = [None] * stage if val is None else losses(model.evals_result_["validation"])
            done += stage
            if stopper.stop_after_all(new[-stage:]) or done == most:
                break
            stage = min(most - done, stopper.affords(done, pace, LEAST_STAGE))
    model.shrink(stopper.rounds)
    return model
