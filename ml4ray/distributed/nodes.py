"""What the cluster offers right now."""

import math
from dataclasses import dataclass, field

import ray


@dataclass(frozen=True)
class Capacity:
    """The CPUs and the memory of each living node that has CPUs."""

    nodes: dict[str, tuple[int, float]] = field(default_factory=dict)

    @classmethod
    def now(cls) -> "Capacity":
        offers = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        sizes = {
            n: (int(offer.get("CPU", 0)), offer.get("memory", 0)) for n, offer in offers.items()
        }
        return cls({node: size for node, size in sizes.items() if size[0]})

    @property
    def cpus(self) -> int:
        return sum(cpus for cpus, _ in self.nodes.values())

    @property
    def most_cpus(self) -> float:
        """On one node. While there is none, nothing is known to be too much."""
        return max((cpus for cpus, _ in self.nodes.values()), default=math.inf)

    def most_memory(self, threads: int) -> float:
        """On one node that has that many CPUs."""
        enough = (memory for cpus, memory in self.nodes.values() if cpus >= threads)
        return max(enough, default=math.inf)
