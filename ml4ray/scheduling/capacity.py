"""What a cluster offers."""

import math
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Capacity:
    """The CPUs, the memory and the GPUs of each living node that has CPUs."""

    nodes: dict[str, tuple[int, float]] = field(default_factory=dict)
    elastic: bool = False  # whether an autoscaler may add nodes
    node_gpus: dict[str, int] = field(default_factory=dict)  # of the nodes that have any

    @property
    def cpus(self) -> int:
        return sum(cpus for cpus, _ in self.nodes.values())

    @property
    def gpus(self) -> int:
        return sum(self.node_gpus.values())

    def serving(self, gpus: float) -> Capacity:
        """Return the nodes that can run a fit with this share of a GPU."""
        if not gpus:
            return self
        return replace(self, nodes={node: self.nodes[node] for node in self.node_gpus})

    @property
    def may_grow(self) -> bool:
        """Whether to ask for more cores. With none at all, asking can do no harm."""
        return self.elastic or not self.nodes

    @property
    def most_cpus(self) -> float:
        """The most CPUs of any one node, or no limit while there is no node."""
        return max((cpus for cpus, _ in self.nodes.values()), default=math.inf)

    def most_memory(self, threads: int) -> float:
        """Return the most memory of any one node that has `threads` CPUs."""
        enough = (memory for cpus, memory in self.nodes.values() if cpus >= threads)
        return max(enough, default=math.inf)
