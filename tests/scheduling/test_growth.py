"""A simulation: our demand is given to the scheduler of Ray's autoscaler, with no Ray running."""

import pytest
import toys
from ray.autoscaler.v2.instance_manager.config import NodeTypeConfig
from ray.autoscaler.v2.scheduler import ResourceDemandScheduler, SchedulingRequest
from ray.autoscaler.v2.utils import ResourceRequestUtil

from ml4ray.scheduling.allocator import CoreAllocator, Grant
from ml4ray.scheduling.capacity import Capacity
from ml4ray.scheduling.dispatcher import Dispatcher
from ml4ray.scheduling.reservations import Reservations

MEMORY, MAX_WORKERS = 22.4 * 2**30, 8  # of the launcher's workers


def workers(count, cpus=8, elastic=True):
    return Capacity({f"node{n}": (cpus, MEMORY) for n in range(count)}, elastic)


def settle(capacity, rows):
    """Return the fits that three studies start on a cluster, and the cores that they then miss."""
    allocator, fits = CoreAllocator(lambda: 0), []
    allocator.resize(capacity.cpus)
    plans = [toys.plan(spec, folds=5, bag=5, rows=rows, threaded=True) for spec in toys.BOOSTERS]
    dispatchers = {plan.name: Dispatcher(plan.build(), lambda: 0) for plan in plans}
    for name, dispatcher in [*dispatchers.items()] * 4:
        fits += [batch[0] for batch in dispatcher.dispatch()]
        allocator.declare(name, dispatcher.demand())
        dispatcher.accept(allocator.grant(name), capacity)
    return fits, allocator.missing_cores()


def launched(requests, cpus, most):
    """Return how many workers Ray launches at once for these requests, and those left over."""
    kind = NodeTypeConfig("spot", 0, most, resources={"CPU": cpus, "memory": MEMORY})
    grouped = ResourceRequestUtil.group_by_count(list(map(ResourceRequestUtil.make, requests)))
    request = SchedulingRequest(True, {"spot": kind}, resource_requests=grouped)
    reply = ResourceDemandScheduler().schedule(request)
    return sum(launch.count for launch in reply.to_launch), reply.infeasible_resource_requests


@pytest.mark.parametrize("rows", [1000, 10**8])
@pytest.mark.parametrize(("present", "cpus"), [(0, 8), (1, 8), (3, 8), (0, 2)])
def test_one_round_of_boots_fills_the_cluster(present, cpus, rows):
    _, missing = settle(workers(present, cpus), rows)
    count, _ = launched([{"CPU": 1}] * missing, cpus, MAX_WORKERS - present)
    assert present + count == MAX_WORKERS


@pytest.mark.parametrize("cpus", [2, 8])
def test_no_fit_asks_for_more_than_a_worker_has(cpus):
    assert settle(workers(0), 10**8)[0] == []
    capacity, reservations = workers(1, cpus), Reservations(2 * MEMORY)
    fits, _ = settle(capacity, 10**8)
    requests = [{"CPU": fit.threads, "memory": reservations.memory(fit, capacity)} for fit in fits]
    assert fits and launched(requests, cpus, MAX_WORKERS) == (len(fits), [])


def test_a_fixed_cluster_is_asked_for_nothing():
    assert settle(workers(1, elastic=False), 1000)[1] == 0


def test_cores_granted_before_the_last_node_left_go_back():
    dispatcher = Dispatcher(toys.plan().build(), lambda: 0)
    dispatcher.accept(Grant(4), workers(0))
    assert dispatcher.dispatch() == [] and dispatcher.demand().returned == 4
