"""Codes that are written as numbers, such as 007 or version 1.10, and must not be merged."""

import re
from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from ml4ray.data.cells import Distinct

MAX_CODES = 1000
MIN_ROWS_PER_CODE = 5
_NUMERAL = re.compile(r"-?\d+(?:\.\d+)?", re.ASCII)


def respelt(values: pa.Array, *, signed: bool) -> pa.Array:
    """Write 7, 7.0 and 007 alike, as the same file read by another program would have them."""
    if not signed:
        return pc.replace_substring_regex(values, r"^0*(\d+)(?:\.0+)?$", r"\1")
    # pandas prints midnight only where other rows have a time of day.
    forms = r"^(-?)0*(\d+)(?:\.0+)?$|^(\d{4}-\d\d-\d\d) 00:00:00$"
    if not pc.match_substring(values, "0").true_count:
        return values
    return pc.replace_substring_regex(values, forms, r"\1\2\3")


def are_padded(values: Distinct) -> bool:
    return bool(pc.match_substring_regex(values.values, r"^0\d+$").true_count)


def distinct_spellings(values: Distinct) -> list[str]:
    """Return the zero-padded values that another value equals but for its padding."""
    if not pc.starts_with(values.values, "0").true_count:
        return []
    whole = values.values.filter(pc.utf8_is_digit(values.values)).to_pylist()
    alike = defaultdict(list)
    for value in whole:
        alike[value.lstrip("0")].append(value)
    return [value for group in alike.values() if len(group) > 1 for value in group]


def would_merge(values: Distinct, rows: int) -> bool:
    """Whether few values that repeat would become fewer as floats. 7 and 7.0 do not count."""
    if len(values) > min(MAX_CODES, max(20, rows / MIN_ROWS_PER_CODE)):
        return False
    numerals = filter(_NUMERAL.fullmatch, values.values.to_pylist())
    spelt = {re.sub(r"\.0+$", "", value) for value in numerals} - {"-0"}
    return len(set(map(float, spelt))) < len(spelt)
