"""One fit on several workers, with Ray Train, where one node cannot hold the binned table."""

import math
import signal
import time
import warnings
from dataclasses import replace
from typing import Any

import ray

from ml4ray.distributed.session import cluster_capacity
from ml4ray.fits.records import FitRequest, Score
from ml4ray.host.scratch import Scratch
from ml4ray.large.fitter import ShardFitter
from ml4ray.large.sizes import FitSize
from ml4ray.models.stopping import HALTED
from ml4ray.scheduling.capacity import Capacity

RESTARTS = 3  # of the whole group, when it loses a worker
ENDING_SECONDS = 3  # that Ray Train takes to hand the model back


class SpreadFitter(ShardFitter):
    """Makes a fit in its own task, or else leads the workers that share it."""

    def evaluate(self, fit: FitRequest, seconds: float) -> Score:
        size = self.sizes[fit.study]
        if size.workers == 1:
            return super().evaluate(fit, seconds)
        from ray.train import FailureConfig, RunConfig, ScalingConfig

        each = _resources(size, fit.threads, cluster_capacity())
        own = replace(fit, threads=math.ceil(each["CPU"]), gpus=0)
        trainer, network = _backend(self.specs[fit.study].requires)
        task = {"fitter": ray.put(self), "fit": own, "end": time.time() + seconds}
        task["network"] = network
        scaling = ScalingConfig(
            num_workers=size.workers, resources_per_worker=each, placement_strategy="SPREAD"
        )
        handler = signal.getsignal(signal.SIGINT)  # Ray Train leaves its own in place
        try:
            with Scratch() as folder:
                running = RunConfig(
                    storage_path=str(folder), failure_config=FailureConfig(RESTARTS)
                )
                options = {"scaling_config": scaling, "run_config": running}
                return trainer(_train, train_loop_config=task, **options).fit().return_value
        finally:
            signal.signal(signal.SIGINT, handler)


def _resources(size: FitSize, threads: int, capacity: Capacity) -> dict[str, float]:
    """Return what each worker reserves. Their count is fixed, so on few cores they share those."""
    cpus = min(threads, capacity.most_cpus, capacity.cpus // size.workers)
    each = {"CPU": cpus or 1 / 2 ** (math.ceil(size.workers / capacity.cpus) - 1).bit_length()}
    if capacity.may_grow:  # the autoscaler then adds the nodes that their memory needs
        each["memory"] = int(min(size.memory, capacity.most_memory(1) / 2))
    return each


def _backend(library: str | None) -> tuple[Any, Any]:
    """Return a library's trainer, and what gives a worker the parameters that connect it."""
    from ray.train.lightgbm import LightGBMTrainer, get_network_params
    from ray.train.xgboost import XGBoostTrainer

    backends = {
        "lightgbm": (LightGBMTrainer, get_network_params),
        "xgboost": (XGBoostTrainer, dict),
    }
    return backends[library or ""]


def _train(task: dict[str, Any]) -> Score | None:
    """Train one worker's share. All validate on the same rows, and so stop at the same round."""
    from ray.train import get_context
    from ray.train.collective import broadcast_from_rank_zero

    rank, fitter = get_context().get_world_rank(), ray.get(task["fitter"])
    if math.isfinite(end := task["end"] - ENDING_SECONDS):
        # A worker that stopped by its own clock would leave the others waiting.
        HALTED.set(lambda: broadcast_from_rank_zero(time.time() > end))
    fitter = replace(fitter, rank=rank, network=task["network"]())
    with warnings.catch_warnings(action="ignore"):
        score = ShardFitter.evaluate(fitter, task["fit"], math.inf)
    return None if rank else score
