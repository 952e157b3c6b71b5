"""Training CatBoost without a callback, which it refuses on a GPU and which slows a long fit."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost
import numpy as np

from ml4ray.models.stopping import Stopper

FIRST_STAGE = 200  # with fewer rounds CatBoost has other defaults, and then refuses its snapshot
CALLBACK_ROUNDS = 1000
LEAST_STAGE = 10


def can_shrink(params: Mapping[str, Any]) -> bool:
    """Whether CatBoost can drop a finished model's last trees."""
    return params.get("grow_policy", "SymmetricTree") == "SymmetricTree"


def train_in_stages(
    kind: type[catboost.CatBoost],
    params: Mapping[str, Any],
    pools: tuple[catboost.Pool, catboost.Pool | None],
    stopper: Stopper,
    losses_of: Callable[[Mapping[str, list[float]]], list[float]],
    callback: Any = None,
) -> catboost.CatBoost:
    """Double the rounds, each time from CatBoost's snapshot, until the stopper has seen enough.

    The stopper is told every round's loss afterwards, so it chooses the same round as with a
    callback. `losses_of` picks them from the validation metrics. Given a `callback` that tells the
    stopper, the first stage is longer and uses it.
    """
    (train, val), most, done = pools, params["iterations"], 0
    stage = min(CALLBACK_ROUNDS if callback else FIRST_STAGE, most)
    # Trees that cannot be cut afterwards end at the best round of the last stage, seen or not.
    own_best = val is not None and not can_shrink(params)
    with TemporaryDirectory() as folder:
        files = {"allow_writing_files": True, "train_dir": folder, "save_snapshot": True}
        files["snapshot_file"] = str(Path(folder, "snapshot"))
        while stage:
            begun, callbacks = time.monotonic(), [callback] if callback and not done else None
            done += stage
            model = kind(**{**params, **files, "iterations": done, "metric_period": 1})
            options = {
                "use_best_model": own_best,
                "callbacks": callbacks,
                "logging_level": "Silent",
            }
            model.fit(train, eval_set=val, **options)
            losses: list[Any] = [None] * done
            if val is not None:
                losses = losses_of(model.evals_result_["validation"])
            if stopper.ended or stopper.stop_after_all(losses[stopper.seen :]) or done == most:
                break
            pace = (time.monotonic() - begun) / stage
            stage = stopper.affords(min(done, most - done), pace, LEAST_STAGE)
    if can_shrink(params):
        model.shrink(stopper.seen if val is None else int(np.argmin(losses[: stopper.seen])) + 1)
    return model
