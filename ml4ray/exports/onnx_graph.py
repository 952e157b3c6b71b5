"""Writing an ONNX graph as arithmetic on values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

ML, MICROSOFT = "ai.onnx.ml", "com.microsoft"
VERSIONS = {"": 20, ML: 3, MICROSOFT: 1}
FORMAT = 9  # the file format of those versions, so that a runtime of their age opens the file
DOUBLE, FLOAT, INT64, STRING = (
    TensorProto.DOUBLE,
    TensorProto.FLOAT,
    TensorProto.INT64,
    TensorProto.STRING,
)


class Unconvertible(Exception):
    """A model has a part with no ONNX form. The message names that part."""


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of a graph. Beside one, a plain float is a double and a plain int an int64."""

    graph: Graph
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> Value:
        return self.graph.op(kind, self, *others, **attributes)

    def cast(self, to: int) -> Value:
        return self.op("Cast", to=to)

    def where(self, then: Any, otherwise: Any) -> Value:
        return self.op("Where", then, otherwise)

    def columns(self, at: Any) -> Value:
        """Return some columns of a matrix, or for one position that column as a vector."""
        return self.op("Gather", np.asarray(at, np.int64), axis=1)

    def as_column(self) -> Value:
        return self.op("Unsqueeze", [1])

    def picks(self, table: np.ndarray) -> Value:
        """Return the items of `table` at these positions."""
        return self.graph.op("Gather", table, self)

    def __add__(self, other: Any) -> Value:
        return self.op("Add", other)

    def __sub__(self, other: Any) -> Value:
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> Value:
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> Value:
        """Of integers, the quotient is cut towards zero."""
        return self.op("Div", other)

    def __lt__(self, other: Any) -> Value:
        return self.op("Less", other)

    def __gt__(self, other: Any) -> Value:
        return self.op("Greater", other)


class Graph:
    """Collects inputs, nodes and outputs. Every tensor's first axis is the table's rows."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._numbers = count()

    def input(self, name: str, kind: int, meaning: str) -> Value:
        self._inputs.append(helper.make_tensor_value_info(name, kind, ["rows"], meaning))
        return Value(self, name)

    def output(self, name: str, value: Value, kind: int, width: int | None = None) -> None:
        while any(name == each.name for each in self._inputs):
            name += "_"
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        shape: list[int | str] = ["rows", width] if width else ["rows"]
        self._outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def op(self, kind: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Value:
        """Add a node, and return its first output."""
        names = [self._new_name() for _ in range(outputs)]
        given = [self._value(each).name for each in inputs]
        self._nodes.append(helper.make_node(kind, given, names, **attributes))
        return Value(self, names[0])

    def side_by_side(self, matrices: Sequence[Any]) -> Value:
        return self.op("Concat", *matrices, axis=1)

    def model(self, notes: Mapping[str, str]) -> onnx.ModelProto:
        graph = helper.make_graph(
            self._nodes, "ml4ray", self._inputs, self._outputs, self._constants
        )
        domains = sorted({node.domain for node in self._nodes})
        versions = [helper.make_opsetid(domain, VERSIONS[domain]) for domain in domains]
        model = helper.make_model(
            graph, opset_imports=versions, ir_version=FORMAT, producer_name="ml4ray"
        )
        helper.set_model_props(model, dict(notes))
        return model

    def _value(self, given: Any) -> Value:
        if isinstance(given, Value):
            return given
        array = np.asarray(given)
        array = array.astype(object) if array.dtype.kind == "U" else array
        self._constants.append(numpy_helper.from_array(array, name := self._new_name()))
        return Value(self, name)

    def _new_name(self) -> str:
        return f" {next(self._numbers)}"  # no column's name starts with a space


def number_of(words: Value, numbers: Mapping[str, int], default: int) -> Value:
    """Look strings up."""
    keys = {"keys_strings": list(numbers), "values_int64s": list(numbers.values())}
    return words.op("LabelEncoder", domain=ML, default_int64=default, **keys)


def level_number(codes: Value) -> Value:
    """As `level_numbers`: a category's levels from 1, and 0 for a missing one."""
    return codes.op("IsNaN").where(0.0, codes + 1.0).cast(INT64)


def with_spare_column(strings: Value) -> Value:
    """Append "" to each row of a matrix, which has no column at all if every text was empty."""
    shape = strings.graph.op("Concat", strings.op("Shape", end=1), [1], axis=0)
    return strings.graph.side_by_side([strings, strings.graph.op("Expand", "", shape)])


def linked(margins: Value, link: str) -> Value:
    """As `links.linked`."""
    kinds = {"identity": "Identity", "exp": "Exp", "logistic": "Sigmoid", "softmax": "Softmax"}
    return margins.op(kinds[link])
