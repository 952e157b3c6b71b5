"""An XGBoost fit as ONNX nodes, from the JSON of its model."""

import json
from typing import Any

import numpy as np

from ml4ray.exports.onnx_graph import DOUBLE, FLOAT, Unconvertible, Value, level_number, linked
from ml4ray.exports.onnx_trees import Forest
from ml4ray.inference.boosters import XgboostTrees

_PLAIN = ("squarederror", "squaredlogerror", "absoluteerror", "pseudohubererror", "quantileerror")
LINKS = {
    **{f"reg:{name}": "identity" for name in _PLAIN},
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], "exp"),
    **dict.fromkeys(["binary:logistic", "reg:logistic"], "logistic"),
    "multi:softprob": "softmax",
}
MISSING_CODE = -1.0


def xgboost_output(fit: XgboostTrees, features: Value) -> Value:
    learner = json.loads(fit.booster.save_raw("json"))["learner"]
    objective, booster = learner["objective"]["name"], learner["gradient_booster"]
    if objective not in LINKS:
        raise Unconvertible(f"the objective {objective!r}")
    model = booster.get("gbtree", booster)["model"]
    weights = booster.get("weight_drop") or model.get("weight_drop") or [1] * len(model["trees"])
    # Each version stores the intercept in its own way, so take it from a row with no values.
    blank = np.full((1, fit.booster.num_features()), np.nan, np.float32)
    options = {"predict_type": "margin", "validate_features": False}
    intercepts = fit.booster.inplace_predict(blank, **options).ravel().astype(float)
    forest, hot = Forest(), _categories_of_columns(fit)
    for tree, output, weight in zip(model["trees"], model["tree_info"], weights, strict=True):
        if int(tree["tree_param"]["size_leaf_vector"]) > 1:
            raise Unconvertible("multi_output_tree")
        forest.start_tree(len(tree["left_children"]), output)
        _add_nodes(forest, tree, weight, fit, hot)
        intercepts[output] -= weight * _value_of_blank_row(tree)
    margins = forest.sums(_columns(fit, features), len(intercepts)) + intercepts
    return linked(margins, LINKS[objective])


def _columns(fit: XgboostTrees, features: Value) -> Value:
    """Return the picked features, the same with MISSING_CODE, and each one-hot level's column.

    The one-hot matrix is never built: a split on a column tests whether that is the row's.
    """
    values = features.columns(fit.picked).cast(FLOAT).cast(DOUBLE)
    if fit.sparse:
        values = values.op("Equal", 0.0).where(np.nan, values)
    hot = [
        level_number(features.columns([at])).picks(columns).cast(DOUBLE)
        for at, columns in fit.one_hot
    ]
    coded = values.op("IsNaN").where(MISSING_CODE, values)
    return features.graph.side_by_side([values, coded, *hot])


def _categories_of_columns(fit: XgboostTrees) -> dict[int, int]:
    """Return for each one-hot column the place of its category in `_columns`."""
    tables = enumerate((lookup.values for lookup in fit.one_hot), start=2 * len(fit.picked))
    return {int(column): place for place, table in tables for column in np.unique(table)}


def _add_nodes(
    forest: Forest, tree: dict[str, Any], weight: float, fit: XgboostTrees, hot: dict[int, int]
) -> None:
    spans = zip(tree["categories_segments"], tree["categories_sizes"], strict=True)
    sets = {
        node: tree["categories"][start : start + size]
        for node, (start, size) in zip(tree["categories_nodes"], spans, strict=True)
    }
    waiting = [0]  # from the root, as pruning leaves nodes that nothing leads to
    for node in waiting:
        left, right = tree["left_children"][node], tree["right_children"][node]
        column, value = tree["split_indices"][node], _value(tree, node)
        missing_left = bool(tree["default_left"][node])
        if left < 0:
            forest.leaf(node, weight * value)
            continue
        waiting += [left, right]
        if node in sets:
            codes = sets[node] + [MISSING_CODE] * (not missing_left)
            forest.among(node, len(fit.picked) + column, codes, (right, left))
        elif column < fit.one_hot_width:
            own = left if value > 1 else right
            others = left if (missing_left if fit.sparse else value > 0) else right
            # With both on one side, as in no split that training makes, no code must match.
            to = (own, others) if own != others else (left + right - own, own)
            forest.among(node, hot.get(column, 0), [column] * (own != others and column in hot), to)
        else:
            column -= fit.one_hot_width
            forest.split(node, column, "BRANCH_LT", value, (left, right), missing=missing_left)


def _value_of_blank_row(tree: dict[str, Any]) -> float:
    node = 0
    while tree["left_children"][node] >= 0:
        node = tree["left_children" if tree["default_left"][node] else "right_children"][node]
    return _value(tree, node)


def _value(tree: dict[str, Any], node: int) -> float:
    """Return a threshold or a leaf's value, as the 32-bit float that its digits stand for."""
    return float(np.float32(tree["split_conditions"][node]))
