"""A run's raw columns as the inputs of an ONNX graph, and its `Encoder` as nodes."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from ml4ray.config.schema import Data
from ml4ray.data.columns import Column, Reader, Schema
from ml4ray.data.spellings import YEARS
from ml4ray.exports.onnx_graph import (
    DOUBLE,
    FLOAT,
    INT64,
    STRING,
    Graph,
    Value,
    number_of,
    with_spare_column,
)
from ml4ray.exports.onnx_text import phrase_counts, statistic_bins
from ml4ray.features.units import LARGEST
from ml4ray.inference.encoder import THURSDAY, Encoder

MEANINGS = {
    "number": "a number",
    "boolean": "1 or 0",
    "date": "seconds since 1970 in UTC",
    "clock": "seconds since midnight",
    "category": "a level",
    "text": "a text",
}
WORDS = ("category", "text")
DAY = 86_400.0
# In seconds. `predict` reads a date outside this range, such as 9999-12-31, as missing.
FIRST_DATE, END_DATE = np.array([f"{YEARS[0]}", f"{YEARS[1] + 1}"], "datetime64[s]").astype(float)


def typed_inputs(graph: Graph, schema: Schema) -> dict[str, Value]:
    """Add an input for each column, and return each as `Schema.apply` would read it."""
    options, typed = Data(missing_values=list(schema.missing_values)), {}
    codes = pd.to_numeric(options.missing_values, errors="coerce").astype(float)
    for column in schema.columns:
        kind = STRING if column.kind in WORDS else DOUBLE
        raw = graph.input(column.name, kind, MEANINGS[column.kind])
        if column.kind in WORDS:
            typed[column.name] = _level(raw, column, Reader(options, schema.decimal).missing)
            continue
        absent = raw.op("IsInf")
        if column.kind == "date":
            absent = (raw < FIRST_DATE).op("Or", raw.op("GreaterOrEqual", END_DATE))
        for code in codes[np.isfinite(codes)] if column.kind in ("number", "boolean") else ():
            absent = absent.op("Or", raw.op("Equal", code))
        typed[column.name] = absent.where(np.nan, raw)
    return typed


def feed(X: pd.DataFrame, schema: Schema) -> dict[str, np.ndarray]:
    """Return typed rows as the graph's inputs."""
    arrays = {}
    for column in schema.columns:
        values = X[column.name]
        if column.kind == "date":
            values = (values - pd.Timestamp(0)).dt.total_seconds()
        is_word = column.kind in WORDS
        arrays[column.name] = values.to_numpy(*(object, False, "") if is_word else (float,))
    return arrays


def features(graph: Graph, encoder: Encoder, typed: Mapping[str, Value]) -> Value:
    """Return the encoder's matrix, with a column per feature."""
    numbers, blocks = [], []
    for name, wanted in encoder.dates.items():
        numbers.append(_date_parts(typed[name]).columns(wanted))
    numbers += [typed[name].as_column() for name in encoder.numbers]
    if numbers:
        values = (graph.side_by_side(numbers) - encoder.origins.T) / encoder.scales.T
        values = values.op("IsNaN").where(encoder.fillers.T, values.op("Clip", -LARGEST, LARGEST))
        blocks.append(values.cast(FLOAT).cast(DOUBLE) if encoder.single_precision else values)
    for name, levels in encoder.levels.items():
        codes = number_of(typed[name], levels or {"": -1}, -1).cast(DOUBLE)
        blocks.append((codes < 0.0).where(np.nan, codes).as_column())
    blocks += [statistic_bins(each, typed[each.column]) for each in encoder.statistics]
    if encoder.phrases:
        blocks.append(phrase_counts(encoder.phrases, typed))
    return graph.side_by_side(blocks)


def _level(raw: Value, column: Column, missing: Iterable[str]) -> Value:
    """Trim a level, respell it as `codes.respelt` does, and write a missing one as ""."""
    trimmed = _first_part(raw, maxsplit=0)
    sign = "-?" if column.signed else ""
    whole = trimmed.op("RegexFullMatch", pattern=rf"{sign}0*\d{{1,18}}(\.0+)?")
    digits = _first_part(whole.where(trimmed, "0"), delimiter=".")
    level = whole.where(digits.cast(INT64).cast(STRING), trimmed)
    if column.signed:
        midnight = trimmed.op("RegexFullMatch", pattern=r"\d{4}-\d\d-\d\d 00:00:00")
        level = midnight.where(_first_part(trimmed, maxsplit=1), level)
    absent = trimmed.op(
        "RegexFullMatch", pattern=f"(?i){'|'.join(map(re.escape, sorted(missing)))}"
    )
    level = absent.where("", level)
    if not column.verbatim:
        return level
    return (number_of(trimmed, dict.fromkeys(column.verbatim, 1), 0) > 0).where(trimmed, level)


def _first_part(texts: Value, **splitting: str | int) -> Value:
    return with_spare_column(texts.op("StringSplit", outputs=2, **splitting)).columns(0)


def _date_parts(seconds: Value) -> Value:
    """Return a column for each of DATE_PARTS. The calendar repeats after 400 years."""
    missing = seconds.op("IsNaN")
    known = missing.where(0.0, seconds)
    whole_days = (known / DAY).op("Floor")
    days = whole_days.cast(INT64)
    starts = np.arange("1970", "2370", dtype="datetime64[M]").astype("datetime64[D]").view(np.int64)
    length = 146_097  # in days
    day = days.op("Mod", length)
    # A month's mean length places a day in its month or, at worst, in a neighbour.
    month = ((day * len(starts)) / length + 1).op("Min", len(starts) - 1)
    for _ in range(2):
        month = month - (month.picks(starts) > day).cast(INT64)
    calendar = [
        (days - day) / length * 400 + month / 12 + 1970,
        month.op("Mod", 12) + 1,
        day - month.picks(starts) + 1,
        (days + THURSDAY).op("Mod", 7),
    ]
    parts = [known, *(part.cast(DOUBLE) for part in calendar), (known - whole_days * DAY) / 3600.0]
    matrix = seconds.graph.side_by_side([part.as_column() for part in parts])
    return missing.as_column().where(np.nan, matrix)
