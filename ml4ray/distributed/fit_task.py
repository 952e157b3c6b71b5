"""The Ray task that runs fits, on any node."""

import math
import os
import platform
import sys
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import psutil
import ray
from ray.actor import ActorHandle
from threadpoolctl import ThreadpoolController

from ml4ray.errors import RunError, described
from ml4ray.fits.records import FitRequest, FitResult, Score
from ml4ray.host.imports import preload
from ml4ray.host.versions import PACKAGES, package_versions, versions_of
from ml4ray.models.interrupting import ending_within

HEAD = "head"  # in place of a node's id, for a fit in the driver's own process


class Evaluator(Protocol):
    """Makes fits, and holds their data. Each worker unpacks it once from the object store."""

    def load(self, study: str) -> None:
        """Import what the study's fits need."""

    def evaluate(self, fit: FitRequest, seconds: float) -> Score:
        """Train and score one model, which should stop itself after `seconds`."""


@dataclass(frozen=True)
class Workload:
    """What a worker needs before its first fit: the data, and the driver's package versions."""

    evaluator: ray.ObjectRef  # Ray does not fetch one that is inside another value
    versions: tuple[tuple[str, str], ...]
    imports: tuple[str, ...] = ()


@lru_cache(maxsize=1)
def _unpack(workload: Workload) -> Evaluator:
    there = dict(workload.versions)
    own = [package for package in there if package not in PACKAGES]
    here = package_versions() | versions_of(own)
    for package in (*PACKAGES, *own):
        if here.get(package) != there.get(package):
            raise RunError(
                f"The node {platform.node()} has {package} {here.get(package, 'missing')}, and the "
                f"driver has {there.get(package, 'none')}. Give all nodes the same packages."
            )
    preload(workload.imports)
    return ray.get(workload.evaluator)


@lru_cache(maxsize=64)
def _study_actor(name: str) -> ActorHandle:
    return ray.get_actor(name)


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Find the libraries' thread pools. That is slow, so only more `modules` repeat it."""
    return ThreadpoolController()


@lru_cache(maxsize=1)
def _first_gpus() -> list[int] | list[str]:
    """Return the GPUs of this worker's first task with any. CUDA keeps a process to those."""
    return ray.get_gpu_ids()


def _private_peak() -> float:
    """Return the most memory that this process has held, less what it shares with others."""
    memory = psutil.Process().memory_info()
    if sys.platform != "linux":
        return memory.rss
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - memory.shared


@ray.remote(max_retries=0)
def run_fits(
    workload: Workload, fits: Sequence[FitRequest], seconds: float, actor: str
) -> tuple[list[FitResult], float]:
    """Return the fits' results and the worker's peak memory. All should end within `seconds`."""
    deadline, first = time.monotonic() + seconds, fits[0]
    if first.gpus and _first_gpus() != ray.get_gpu_ids():
        # Ray has reused this worker for another of the node's GPUs, which only a new one can reach.
        _study_actor(actor).withdraw.remote(first.key).future().result()
        os._exit(0)
    evaluator = _unpack(workload)
    evaluator.load(first.study)
    node = ray.get_runtime_context().get_node_id()
    pools = _thread_pools(len(sys.modules))
    os.environ["OMP_NUM_THREADS"] = str(first.threads)
    # Only from here may the task be interrupted: a broken import would poison the worker.
    seconds_left: ray.ObjectRef = _study_actor(actor).started.remote(first.key, node)
    if first.siblings and math.isfinite(seconds):
        # The task may have queued. The actor is asked, as the nodes' clocks need not agree.
        # `ray.get` would hand this task's cores to another one while it waits.
        deadline = seconds_left.future().result() + time.monotonic()
    with pools.limit(limits=first.threads), warnings.catch_warnings(action="ignore"):
        results = [run_fit(evaluator, fit, deadline, node[:8]) for fit in fits]
    return results, _private_peak()


def run_fit(evaluator: Evaluator, fit: FitRequest, deadline: float, node: str) -> FitResult:
    """Time one fit. An error of the model's makes it a failed one."""
    started, begun = time.time(), time.monotonic()
    on_head = node == HEAD  # where no actor is there to kill a fit that overruns
    try:
        with ending_within(deadline - begun if on_head else math.inf):
            score = evaluator.evaluate(fit, min(fit.seconds, fit.share * (deadline - begun)))
    except MemoryError:
        raise
    except Exception as error:
        late = on_head and time.monotonic() >= deadline
        score = Score("cut") if late else Score("failed", error=described(error))
    if score.value is not None and not math.isfinite(score.value):
        score = Score("failed", error=f"The score was {score.value}.")
    taken = time.monotonic() - begun
    timing = started, taken, fit.threads, node, fit.gpus
    return FitResult(fit.study, fit.key, fit.draws, score, *timing)
