"""The features that AutoGluon makes of free text, worked out with plain Python."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

WORD = re.compile(r"\b\w\w+\b")
LONGEST_PHRASE = 3  # in words
COUNT_LIMIT = 256  # AutoGluon keeps a phrase's count in one byte
JOINT = ". "  # between a row's texts, whose phrases are counted together
# Each is a share of the characters that are no spaces.
SHARES = {
    "capital_ratio": re.compile("[A-Z]"),
    "lower_ratio": re.compile("[a-z]"),
    "digit_ratio": re.compile("[0-9]"),
    "special_ratio": re.compile(r"[^\w]"),
}

Texts = Mapping[str, Sequence[str]]  # by column, with "" for a missing text


class Statistic(NamedTuple):
    """A count or a share of a text's characters. The feature is the number of its bin."""

    column: str
    kind: str  # char_count, word_count, symbol_count, symbol_ratio or one of SHARES
    symbol: str
    edges: np.ndarray

    def bins(self, texts: Sequence[str]) -> np.ndarray:
        return np.searchsorted(self.edges, np.array(list(map(self._of, texts)), np.float32))

    def _of(self, text: str) -> float:
        if self.kind == "char_count":
            return len(text)
        if self.kind == "word_count":
            return len(text.split())
        if self.kind in SHARES:
            text = text.replace(" ", "")
            return len(SHARES[self.kind].findall(text)) / (len(text) or 1)
        count = text.count(self.symbol)
        return count if self.kind == "symbol_count" else count / (len(text) or 1)


@dataclass(frozen=True)
class Phrases:
    """A feature for each known phrase, which counts it, and a last one for how many occur."""

    columns: tuple[str, ...]
    vocabulary: dict[str, int]

    def count(self, texts: Texts, out: np.ndarray) -> None:
        out[:] = 0
        for row, parts in enumerate(zip(*(texts[name] for name in self.columns), strict=True)):
            words = WORD.findall(JOINT.join(parts).lower())
            found = Counter(
                self.vocabulary.get(" ".join(words[at : at + size]))
                for size in range(1, LONGEST_PHRASE + 1)
                for at in range(len(words) - size + 1)
            )
            counts = {at: n % COUNT_LIMIT for at, n in found.items() if at is not None}
            out[list(counts), row] = list(counts.values())
            out[-1, row] = sum(map(bool, counts.values()))
