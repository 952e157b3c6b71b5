"""Shows Ray's autoscaler the cores and GPUs that a search could use beyond the cluster's own."""

import asyncio
from concurrent.futures import Future
from typing import Any

import ray

from ml4ray.scheduling.capacity import Capacity

NODE_ID_LABEL = "ray.io/node-id"
MAX_CORES = 1024  # asked for at a time
LAPSE_SECONDS = 5  # after which a request that was not repeated is withdrawn


@ray.remote(num_cpus=1, max_retries=0)
def wanted_core() -> None:
    """Stand in Ray's queue for one core. There is nothing to do once a node offers it."""


def on_new_nodes(capacity: Capacity) -> dict[str, str]:
    """Return the label selector that rules out the nodes that the cluster has."""
    return {NODE_ID_LABEL: f"!in({','.join(sorted(capacity.nodes))})"} if capacity.nodes else {}


class GrowthRequest:
    """Keeps a task of one CPU queued for each missing core, which only a new node may run.

    With `gpus=1` each task wants a GPU as well, and stands for a missing one.

    The fits themselves cannot be the demand. They would be sized for nodes that nobody has seen,
    and Ray's queue would decide their order. Ray's `request_resources` has one value for all of a
    cluster's jobs, and is ignored altogether if it exceeds the cluster's maximum.
    """

    def __init__(self, gpus: int = 0) -> None:
        self._gpus = gpus
        self._queued: dict[ray.ObjectRef, Future[Any]] = {}
        self._selector: dict[str, str] = {}
        self._lapse: asyncio.TimerHandle | None = None

    def ask(self, cores: int, capacity: Capacity) -> None:
        """Replace the request. It must be called in an event loop, and again before it lapses."""
        cores = min(cores, MAX_CORES) if capacity.may_grow else 0
        self._queued = {task: end for task, end in self._queued.items() if not end.done()}
        if self._lapse:
            self._lapse.cancel()
        if (selector := on_new_nodes(capacity)) != self._selector:
            self._keep(0)
            self._selector = selector
        self._keep(cores)
        if cores:
            options = {"num_gpus": self._gpus, "label_selector": selector}
            remote = wanted_core.options(**options, enable_task_events=False)
            tasks = [remote.remote() for _ in range(cores - len(self._queued))]
            self._queued |= {task: task.future() for task in tasks}
            self._lapse = asyncio.get_running_loop().call_later(LAPSE_SECONDS, self._keep, 0)

    def _keep(self, count: int) -> None:
        """Cancel all but `count` of the tasks."""
        for task in list(self._queued)[count:]:
            ray.cancel(task)
            del self._queued[task]
