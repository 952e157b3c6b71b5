"""What the cluster offers right now."""

from dataclasses import dataclass

import ray


@dataclass(frozen=True)
class Capacity:
    """The living nodes that have CPUs. All zero while there are none."""

    cpus: int = 0
    most_cpus: int = 0  # on one node
    most_memory: float = 0
    nodes: frozenset[str] = frozenset()

    @classmethod
    def now(cls) -> "Capacity":
        offers = {n["NodeID"]: n["Resources"] for n in ray.nodes() if n["Alive"]}
        offers = {node: offer for node, offer in offers.items() if offer.get("CPU", 0) >= 1}
        cpus = [int(offer["CPU"]) for offer in offers.values()]
        memory = max((offer.get("memory", 0) for offer in offers.values()), default=0)
        return cls(sum(cpus), max(cpus, default=0), memory, frozenset(offers))
