"""The features of free text as ONNX nodes. They need onnxruntime's own Tokenizer."""

import re
from collections.abc import Mapping

import numpy as np

from ml4ray.exports.onnx_graph import (
    DOUBLE,
    FLOAT,
    MICROSOFT,
    Value,
    number_of,
    with_spare_column,
)
from ml4ray.inference.text import COUNT_LIMIT, JOINT, LONGEST_PHRASE, SHARES, Phrases, Statistic

# The Tokenizer's \w and \s are ASCII alone, where Python's cover every script.
LETTER = r"\pL\pN_"
COUNTED = {
    "char_count": "(?s).",
    "word_count": r"[^\s\pZ\x0b\x1c-\x1f\x{85}]+",
    **{kind: pattern.pattern for kind, pattern in SHARES.items()},
    "special_ratio": f"[^{LETTER} ]",
}


def statistic_bins(statistic: Statistic, texts: Value) -> Value:
    """Return what `Statistic.bins` does, as a column."""
    value = _count(texts, COUNTED.get(statistic.kind) or re.escape(statistic.symbol))
    if statistic.kind.endswith("ratio"):
        among = "[^ ]" if statistic.kind in SHARES else COUNTED["char_count"]
        value = (value / _count(texts, among).op("Max", 1.0)).cast(FLOAT).cast(DOUBLE)
    return (value > statistic.edges).cast(DOUBLE).op("ReduceSum", [1])


def phrase_counts(phrases: Phrases, typed: Mapping[str, Value]) -> Value:
    """Return what `Phrases.count` does, with a column per feature."""
    text, *others = (typed[name] for name in phrases.columns)
    for other in others:
        text = text.op("StringConcat", JOINT).op("StringConcat", other)
    text = text.op("StringNormalizer", case_change_action="LOWER", locale="C.UTF-8")
    known = sorted((phrase.split(" ") for phrase in phrases.vocabulary), key=len)
    pool = [word for phrase in known for word in phrase]
    numbers = {word: number for number, word in enumerate(dict.fromkeys(pool))}
    longest = min(LONGEST_PHRASE, len(known[-1]))
    counts = number_of(_tokens(text, f"[{LETTER}]{{2,}}"), numbers, -1).op(
        "TfIdfVectorizer",
        mode="TF",
        min_gram_length=1,
        max_gram_length=longest,
        max_skip_count=0,
        pool_int64s=[numbers[word] for word in pool],
        ngram_counts=[sum(len(p) for p in known if len(p) <= size) for size in range(longest)],
        ngram_indexes=[phrases.vocabulary[" ".join(phrase)] for phrase in known],
    )
    counts = counts.cast(DOUBLE).op("Mod", np.float64(COUNT_LIMIT), fmod=1)
    return text.graph.side_by_side([counts, (counts > 0.0).cast(DOUBLE).op("ReduceSum", [1])])


def _tokens(texts: Value, pattern: str) -> Value:
    """Return a row of each text's matches, filled up with ""."""
    options = {"mark": 0, "mincharnum": 1, "pad_value": "", "domain": MICROSOFT}
    return with_spare_column(texts.op("Tokenizer", tokenexp=pattern, **options))


def _count(texts: Value, pattern: str) -> Value:
    return _tokens(texts, pattern).op("Equal", "").op("Not").cast(DOUBLE).op("ReduceSum", [1])
