"""What a real Ray tells its autoscaler of a `GrowthRequest`."""

import asyncio
from dataclasses import replace

import ray
from ray._raylet import GcsClient
from ray.autoscaler.v2.sdk import get_cluster_resource_state
from toys import until

from ml4ray.distributed.growth import GrowthRequest
from ml4ray.distributed.session import cluster_capacity


def test_missing_cores_are_demand_that_no_present_node_may_take(cluster):
    client = GcsClient(ray.get_runtime_context().gcs_address)

    def pending():
        requests = get_cluster_resource_state(client).pending_resource_requests
        return sum(each.count for each in requests if each.request.label_selectors)

    async def ask():
        request, fixed = GrowthRequest(), cluster_capacity()
        assert not fixed.may_grow
        request.ask(40, replace(fixed, elastic=True))
        until(lambda: pending() == 40)
        request.ask(40, fixed)
        until(lambda: pending() == 0)

    asyncio.run(ask())
