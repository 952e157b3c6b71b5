"""One fit on several workers, with Ray Train, where one node cannot hold the binned table."""

import math
import time
import warnings
from dataclasses import replace
from typing import Any

import ray

from ml4ray.distributed.session import cluster_capacity
from ml4ray.fits.records import FitRequest, Score
from ml4ray.host.scratch import Scratch
from ml4ray.large.fitter import ShardFitter
from ml4ray.models.stopping import HALTED

RESTARTS = 3  # of the whole group, when it loses a worker
ENDING_SECONDS = 3  # that Ray Train takes to hand the model back


class SpreadFitter(ShardFitter):
    """Makes a fit in its own task, or else leads the workers that share it."""

    def evaluate(self, fit: FitRequest, seconds: float) -> Score:
        size = self.sizes[fit.study]
        if size.workers == 1:
            return super().evaluate(fit, seconds)
        from ray.train import FailureConfig, RunConfig, ScalingConfig

        library, capacity = self.specs[fit.study].requires, cluster_capacity()
        # The count is fixed, so on a cluster with fewer cores the workers share them.
        cpus = min(fit.threads, capacity.most_cpus, capacity.cpus / size.workers)
        cpus = int(cpus) or 1 / math.ceil(1 / cpus)
        own = replace(fit, threads=math.ceil(cpus), gpus=0)
        task = {"fitter": ray.put(self), "fit": own, "end": time.time() + seconds}
        with Scratch() as folder:
            trainer = _trainer(library)(
                _train,
                train_loop_config=task,
                scaling_config=ScalingConfig(
                    num_workers=size.workers,
                    resources_per_worker={"CPU": math.floor(cpus * 1000) / 1000},
                    placement_strategy="SPREAD",
                ),
                run_config=RunConfig(
                    storage_path=str(folder), failure_config=FailureConfig(RESTARTS)
                ),
            )
            return trainer.fit().return_value


def _trainer(library: str | None) -> Any:
    from ray.train.lightgbm import LightGBMTrainer
    from ray.train.xgboost import XGBoostTrainer

    return {"lightgbm": LightGBMTrainer, "xgboost": XGBoostTrainer}[library or ""]


def _train(task: dict[str, Any]) -> Score | None:
    """Train one worker's share. All validate on the same rows, and so stop at the same round."""
    from ray.train import get_context
    from ray.train.collective import broadcast_from_rank_zero
    from ray.train.lightgbm import get_network_params

    rank, fitter = get_context().get_world_rank(), ray.get(task["fitter"])
    if math.isfinite(end := task["end"] - ENDING_SECONDS):
        # A worker that stopped by its own clock would leave the others waiting.
        HALTED.set(lambda: broadcast_from_rank_zero(time.time() > end))
    fitter = replace(fitter, rank=rank, network=get_network_params())
    with warnings.catch_warnings(action="ignore"):
        score = ShardFitter.evaluate(fitter, task["fit"], math.inf)
    return None if rank else score
