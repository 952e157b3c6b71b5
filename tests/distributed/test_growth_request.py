"""What a real Ray tells its autoscaler of a `GrowthRequest`."""

import asyncio
from dataclasses import replace

import ray
from ray._raylet import GcsClient
from ray.autoscaler.v2.sdk import get_cluster_resource_state
from toys import until

from ml4ray.distributed import growth
from ml4ray.distributed.session import cluster_capacity


def test_missing_cores_are_demand_that_no_present_node_may_take(cluster, monkeypatch):
    monkeypatch.setattr(growth, "LAPSE_SECONDS", 0)  # it lapses at the first await
    client = GcsClient(ray.get_runtime_context().gcs_address)

    def pending():
        requests = get_cluster_resource_state(client).pending_resource_requests
        return sum(r.count for r in requests if "node-id" in str(r.request.label_selectors))

    async def ask():
        request, fixed = growth.GrowthRequest(), cluster_capacity()
        assert not fixed.may_grow
        request.ask(50, replace(fixed, elastic=True))
        request.ask(40, replace(fixed, elastic=True))
        until(lambda: pending() == 40)
        await asyncio.sleep(0.01)
        until(lambda: pending() == 0)

    asyncio.run(ask())
