"""Trees as one ONNX node, with their thresholds as doubles so that no row changes sides."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import numpy_helper

from ml4ray.exports.onnx_graph import DOUBLE, ML, Value


class Forest:
    """Collects trees, node by node and each from its root. A tree numbers its own nodes from 0."""

    def __init__(self) -> None:
        self._fields: dict[str, list[Any]] = defaultdict(list)
        self._tree, self._output, self._spare = -1, 0, 0

    def start_tree(self, nodes: int, output: int) -> None:
        self._tree, self._output, self._spare = self._tree + 1, output, nodes

    def leaf(self, node: int, value: float) -> None:
        self.split(node, 0, "LEAF", 0, (0, 0), missing=False)
        place = {"treeids": self._tree, "nodeids": node, "ids": self._output, "weights": value}
        for name, each in place.items():
            self._fields[f"target_{name}"].append(each)

    def split(
        self, node: int, column: int, test: str, value: float, to: Sequence[int], *, missing: bool
    ) -> None:
        """Go `to` the first node if the test holds, which for a missing value is `missing`."""
        fields = {
            "treeids": self._tree,
            "nodeids": node,
            "featureids": column,
            "modes": test,
            "values": value,
            "truenodeids": to[0],
            "falsenodeids": to[1],
            "missing_value_tracks_true": int(missing),
        }
        for name, each in fields.items():
            self._fields[f"nodes_{name}"].append(each)

    def among(self, node: int, column: int, codes: Sequence[float], to: Sequence[int]) -> None:
        """Go `to` the first node for any of the codes, by a chain of tests."""
        *firsts, last = codes or [np.inf]
        for code in firsts:
            self.split(node, column, "BRANCH_EQ", code, (to[0], self._spare), missing=False)
            node, self._spare = self._spare, self._spare + 1
        self.split(node, column, "BRANCH_EQ", last, to, missing=False)

    def sums(self, columns: Value, outputs: int) -> Value:
        """Return the sum of each output's trees."""
        fields: dict[str, Any] = dict(self._fields)
        for name in ("nodes_values", "target_weights"):
            fields[f"{name}_as_tensor"] = numpy_helper.from_array(np.array(fields.pop(name), float))
        sums = columns.op("TreeEnsembleRegressor", domain=ML, n_targets=outputs, **fields)
        return sums.cast(DOUBLE)
