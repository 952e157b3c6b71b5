"""A LightGBM fit as ONNX nodes, from the text of its model."""

import numpy as np

from ml4ray.exports.onnx_graph import DOUBLE, INT64, Unconvertible, Value, level_number, linked
from ml4ray.exports.onnx_trees import Forest
from ml4ray.inference.boosters import LightGbmTrees
from ml4ray.inference.inputs import Inputs, Means

LINKS = {
    **dict.fromkeys(
        ["regression", "regression_l1", "huber", "fair", "quantile", "mape"], "identity"
    ),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "exp"),
    **dict.fromkeys(["binary", "cross_entropy"], "logistic"),
    "multiclass": "softmax",
}
OPERATIONS = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div"}
CATEGORY, DEFAULT_LEFT, ZERO_IS_MISSING, NAN_IS_MISSING = 1, 2, 4, 8  # the bits of decision_type


def lightgbm_output(fit: LightGbmTrees, features: Value) -> Value:
    columns = _inputs(fit.inputs, features)
    return features.graph.side_by_side([_booster(text, columns) for text in fit.texts])


def _inputs(inputs: Inputs, features: Value) -> Value:
    """As `Inputs.of`."""
    columns, join = features.columns(inputs.picked), features.graph.side_by_side
    if inputs.pairs:
        added = join(
            [
                columns.columns(each.left).op(
                    OPERATIONS[each.operation], columns.columns(each.right)
                )
                for each in inputs.pairs
            ]
        ).columns(np.argsort(np.concatenate([each.places for each in inputs.pairs])))
        columns = join([columns, added.op("IsInf").where(np.nan, added)])
    if not inputs.means:
        return columns
    return join([columns.columns(inputs.kept), *(_means(each, columns) for each in inputs.means)])


def _means(means: Means, columns: Value) -> Value:
    place = None
    for at, edges, size in zip(means.columns, means.edges, means.table.shape[1:], strict=True):
        if edges is None:
            level = level_number(columns.columns(at))
        else:  # a missing value is in the last bin
            above = columns.columns([at]).op("LessOrEqual", edges).op("Not")
            level = above.cast(INT64).op("ReduceSum", [1], keepdims=0)
        place = place * size + level if place else level
    assert place
    return place.picks(means.table.reshape(len(means.table), -1).T).cast(DOUBLE)


def _booster(text: str, columns: Value) -> Value:
    head, *trees = (
        dict(line.partition("=")[::2] for line in part.splitlines())
        for part in text.partition("\nend of trees")[0].split("\nTree=")
    )
    objective, *options = head.get("objective", "custom").split()
    if objective not in LINKS or "sqrt" in options:
        raise Unconvertible(f"the objective {head.get('objective', 'custom')!r}")
    forest, outputs = Forest(), int(head["num_tree_per_iteration"])
    for number, tree in enumerate(trees):
        _add_tree(forest, tree, number % outputs)
    scale = float(dict(option.split(":") for option in options).get("sigmoid", 1))
    if "average_output" in head:
        scale /= len(trees) // outputs
    return linked(forest.sums(columns, outputs) * scale, LINKS[objective])


def _add_tree(forest: Forest, tree: dict[str, str], output: int) -> None:
    def whole(name: str) -> list[int]:
        return list(map(int, tree.get(name, "").split()))

    if tree.get("is_linear") == "1":
        raise Unconvertible("linear_tree")
    leaves = list(map(float, tree["leaf_value"].split()))
    splits, ends, words = len(leaves) - 1, whole("cat_boundaries"), whole("cat_threshold")
    forest.start_tree(splits + len(leaves), output)
    names = "split_feature", "decision_type", "left_child", "right_child"
    thresholds = map(float, tree["threshold"].split())
    for node, (threshold, *fields) in enumerate(zip(thresholds, *map(whole, names), strict=True)):
        column, kind, *children = fields
        to = [child if child >= 0 else splits + ~child for child in children]
        if kind & CATEGORY:
            bits = np.array(words[ends[int(threshold)] : ends[int(threshold) + 1]], "<u4")
            codes = np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little"))
            forest.among(node, column, codes.tolist(), to)
        elif kind & ZERO_IS_MISSING:
            raise Unconvertible("zero_as_missing")
        else:  # a column that had no gap in training reads one as zero
            left = bool(kind & DEFAULT_LEFT) if kind & NAN_IS_MISSING else threshold >= 0
            forest.split(node, column, "BRANCH_LEQ", threshold, to, missing=left)
    for number, value in enumerate(leaves):
        forest.leaf(splits + number, value)
