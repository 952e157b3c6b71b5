"""A whole run as an ONNX model: from its raw columns, through its blend, to its decision."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import pandas as pd
from onnx import helper

from ml4ray.data.columns import Schema
from ml4ray.data.target import Target
from ml4ray.exports.onnx_features import features, typed_inputs
from ml4ray.exports.onnx_graph import DOUBLE, STRING, Graph, Unconvertible, Value
from ml4ray.exports.onnx_lightgbm import lightgbm_output
from ml4ray.exports.onnx_linear import linear_output
from ml4ray.exports.onnx_xgboost import xgboost_output
from ml4ray.features.units import Unit
from ml4ray.inference.boosters import LightGbmTrees, XgboostTrees
from ml4ray.inference.linear import LinearTerms
from ml4ray.inference.model import Member, Model
from ml4ray.scoring.losses import Loss
from ml4ray.scoring.rule import LEAST_PROBABILITY, Rule

CONVERTERS: dict[type, Any] = {
    LightGbmTrees: lightgbm_output,
    XgboostTrees: xgboost_output,
    LinearTerms: linear_output,
}


def unconvertible(model: Model) -> list[str]:
    """Name the members of a family that has no ONNX form."""
    return [m.name for m in model.members if not (m.fits and type(m.fits[0]) in CONVERTERS)]


def onnx_model(model: Model, schema: Schema, target: Target, rule: Rule) -> onnx.ModelProto:
    """Return a model with the output `prediction` and, for classes, `probabilities`."""
    graph = Graph()
    typed = typed_inputs(graph, schema)
    matrix = features(graph, model.encoder, typed)
    shares = [_member(member, matrix, model.floor) * member.weight for member in model.members]
    output, notes = graph.op("Sum", *shares), {"label": target.name}
    if model.classes is None:
        output = _restored(output if model.quantiles else output.columns(0), model.unit or Unit())
        graph.output("prediction", output, DOUBLE, len(target.quantiles))
        if target.quantiles:
            notes["quantiles"] = json.dumps(target.quantiles)
        return graph.model(notes)

    if target.task == "binary":
        output = graph.side_by_side([output.op("Neg") + 1.0, output])
    logarithms = output.op("Max", LEAST_PROBABILITY).op("Log")
    proba = (logarithms / float(model.temperature or 1)).op("Softmax").columns(model.classes)
    labels = target.decode(np.arange(len(target.classes)))
    kind = STRING if labels.dtype == object else helper.np_dtype_to_tensor_dtype(labels.dtype)
    graph.output("prediction", _decided(proba, rule, typed).picks(labels), kind)
    order = pd.Index(target.classes).argsort()
    graph.output("probabilities", proba.columns(order), DOUBLE, len(order))
    return graph.model(notes | {"classes": json.dumps(labels[order].tolist())})


def _member(member: Member, matrix: Value, floor: float) -> Value:
    try:
        outputs = [CONVERTERS[type(fit)](fit, matrix) for fit in member.fits]
    except Unconvertible as part:
        raise Unconvertible(f"{member.name}, which uses {part}") from None
    if floor:
        outputs = [output.op("Clip", floor, 1 - floor) for output in outputs]
    if member.loss:
        outputs = [_decoded(output, member.loss) for output in outputs]
    return matrix.graph.op("Sum", *outputs) / float(len(outputs))


def _decoded(output: Value, loss: Loss) -> Value:
    """As `Loss.decode`."""
    if loss.levels:
        return output.op("TopK", [len(loss.levels)], largest=0, outputs=2)
    if loss.own_unit == loss.label_unit:
        return output
    y = _restored(output, loss.own_unit)
    y = y.op("Exp") - 1.0 if loss.kind == "log" else y
    return (y - float(loss.label_unit.origin)) / float(loss.label_unit.scale)


def _restored(standard: Value, unit: Unit) -> Value:
    return (standard * float(unit.scale) + float(unit.origin)).op("Max", float(unit.floor))


def _decided(proba: Value, rule: Rule, typed: Mapping[str, Value]) -> Value:
    """As `Rule.decide`."""
    if rule.cut is not None:
        return (proba.columns(1) > float(rule.cut)).where(1, 0)
    logarithms = proba.op("Max", LEAST_PROBABILITY).op("Log")
    logits = logarithms * float(rule.slope) + np.asarray(rule.offsets or 0, float)
    if rule.costs is None:
        return logits.op("ArgMax", axis=1, keepdims=0)
    adjusted = logits.op("Softmax")
    costs = np.array(rule.costs, object)
    names = np.vectorize(lambda cost: isinstance(cost, str))(costs)
    expected = adjusted.op("MatMul", np.where(names, 0, costs).astype(float))
    for name in sorted(set(costs[names])):
        paid = adjusted.op("MatMul", (costs == name).astype(float))
        expected = expected + paid * typed[name].as_column()
    return expected.op("ArgMin", axis=1, keepdims=0)
