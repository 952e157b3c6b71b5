"""What text means: missing values, booleans, numbers, dates and times as people write them.

The readers take the distinct values of one column, and give NaN for those they cannot read.
"""

import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "<na>", "nat", "\\n", "?"})
# What pandas prints for a missing value, also where it turns a column into text.
PRINTED_NULLS = frozenset({"nan", "<na>", "nat"})
# These may be real categories, so they are missing only among numbers and dates.
NO_VALUE = frozenset(
    {"none", "nil", "missing", "unknown", "n.a.", "n.a", "-", "--", "\u2013", "\u2014", "."}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n"), 0.0),
}
YEARS = (1678, 2261)  # the first and the last that nanoseconds can count

_CURRENCY = "[$€£¥₹]|USD|EUR|GBP|CHF"
_GAP = "[ '\u00a0\u202f\u2019]"
_NUMERIC_DATE = r"(?P<first>\d{1,2})[/-](?P<second>\d{1,2})[/-](?:\d{4}|\d{2})(?:[ T,].*)?"
_DOTTED_DATE = r"(?:\d{1,2}\.\d{1,2}\.\d{4}|\d{2}\.\d{2}\.\d{2})(?:[ T,].*)?"
_YEAR_FIRST = r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}(?:[ T].*)?"
_YEAR_MONTH = r"(?:1[7-9]|2[01])\d\d[-/](?:0[1-9]|1[0-2])"
_ZONE = r"(?:z|utc|[+-]\d\d(?::?\d\d)?)"
_END_OF_DAY = r"[ T]24:00\b"
_CLOCK = (
    r"^(?P<hours>\d{1,3})(?::(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-6]\d(?:\.\d+)?))?)?"
    rf"[ \x{{a0}}\x{{202f}}]?(?:(?P<half>[ap])\.?m\.?)? ?{_ZONE}?$"
)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NAMED_MONTH = (
    rf"(?i)(?:[a-z]+day, )?(?:\d{{1,2}}[ -]{_MONTH}[ ,-]+\d{{2,4}}|{_MONTH}\.? \d{{1,2}},? \d{{4}})"
    r"(?:[ ,].*)?"
)


def folded_name(name: object) -> str:
    """Return what two spellings of one name have in common."""
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()


def booleans(values: pd.Series) -> pd.Series:
    return values.str.lower().map(BOOLEANS).astype("float64")


def are_booleans(values: Iterable[str]) -> bool:
    """Whether all are words for yes or no. Letters of two pairs, such as F and N, are codes."""
    words = {value.lower() for value in values}
    return words <= BOOLEANS.keys() and not ({"f", "n"} <= words or {"t", "y"} <= words)


def may_be_measures(values: pa.Array) -> pa.Array:
    """Rule out quickly most of the text that is no number, date or time."""
    words = "usd|eur|gbp|chf|jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec|inf|[a-z]+day"
    return pc.match_substring_regex(pc.ascii_lower(values), f"^(?:[^a-z]|{words})")


def numbers(values: pd.Series, decimal: str) -> pd.Series:
    """Read numbers with the given decimal mark, and thousands marks, a currency or a percent."""
    thousands = "," if decimal == "." else "."
    bare = (
        values.str.replace(f"\\s*(?:{_CURRENCY}|%$)\\s*", "", regex=True)
        .str.strip()
        .str.replace("\u2212", "-")
        .str.replace(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", regex=True)
    )
    mark = f"(?:[{thousands}]|{_GAP})"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{mark}\d{{2}})*(?:{mark}\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"
    valid = bare.str.match(rf"^[-+]?(?:{digits}|(?i:inf|infinity))$")
    plain = bare.where(valid).str.replace(mark, "", regex=True).str.replace(decimal, ".")
    read = plain.str.lstrip("+").astype("double[pyarrow]").to_numpy("float64", na_value=np.nan)
    scale = np.where(values.str.endswith("%"), 100, 1)
    return pd.Series(read / scale, index=values.index)


def look_like_dates(values: pd.Series) -> pd.Series:
    named = _NAMED_MONTH.removeprefix("(?i)")
    forms = (_YEAR_FIRST, _YEAR_MONTH, _NUMERIC_DATE, _DOTTED_DATE, named)
    return values.str.lower().str.match(f"^(?i:{'|'.join(forms)})$").astype(bool)


def date_orders(values: pd.Series) -> np.ndarray:
    """Say for each date what comes first: "day", "month", "either", or "" if that is no issue."""
    parts = _groups(values, f"^{_NUMERIC_DATE}$")
    first, second = (_as_floats(parts[name]) for name in ("first", "second"))
    cases = [np.isnan(first) | (first == second), first > 12, second > 12]
    return np.select(cases, ["", "day", "month"], "either")


def dates(values: pd.Series, days_first: np.ndarray) -> pd.Series:
    """Read dates, each in its own order. Times with a zone become UTC."""
    ends_day = values.str.contains(_END_OF_DAY).to_numpy(bool)
    if ends_day.any():
        starts = values.str.replace(_END_OF_DAY, " 00:00", regex=True)
        return dates(starts, days_first) + pd.to_timedelta(ends_day.astype(int), unit="D")
    text = values.astype(object)
    read = pd.Series(pd.NaT, index=values.index, dtype="datetime64[ns, UTC]")
    # pandas would give a time without a zone the offset of the one before it.
    zoned = values.str.lower().str.contains(rf":\d\d(?:\.\d+)? ?{_ZONE}$").to_numpy(bool)
    for rows in (zoned, ~zoned):
        read[rows] = pd.to_datetime(text[rows], format="ISO8601", errors="coerce", utc=True)
    if not (rest := read.isna().to_numpy()).any():
        return read.dt.tz_localize(None)
    swapped = values.str.match(f"^{_DOTTED_DATE}$").to_numpy(bool) | days_first
    for first in (True, False):
        if (rows := rest & (swapped == first)).any():
            read[rows] = pd.to_datetime(
                text[rows], format="mixed", dayfirst=first, errors="coerce", utc=True
            )
    return read.dt.tz_localize(None)


def are_placeholders(dates: pd.Series) -> pd.Series:
    """Whether dates stand for none, as 0000-00-00, 1/0/1900 and 9999-12-31 do."""
    years = _as_floats(_groups(dates, r"(?P<year>\d{4})")["year"])
    zeros = dates.str.contains(r"^(?:\d+[-/.]){0,2}0+(?:[-/. T]|$)").astype(bool)
    return zeros | (years < YEARS[0]) | (years > YEARS[1])


def clock_seconds(values: pd.Series) -> pd.Series:
    """Read times such as 08:15:07 and 8:15 PM as seconds since midnight, in their own zone."""
    parts = _groups(values.str.lower(), _CLOCK)
    hours, minutes, seconds = (_as_floats(parts[name]) for name in ("hours", "minutes", "seconds"))
    am, pm = (pc.equal(parts["half"], half).fill_null(False).to_numpy(False) for half in "ap")
    valid = np.where(am | pm, hours <= 12, ~np.isnan(minutes))
    hours = np.where(am | pm, hours % 12 + 12 * pm, hours)
    total = 3600 * hours + 60 * np.nan_to_num(minutes) + np.nan_to_num(seconds)
    return pd.Series(np.where(valid, total, np.nan), index=values.index)


def _groups(values: pd.Series, pattern: str) -> dict[str, pa.Array]:
    text = pa.chunked_array(pa.array(values.array)).combine_chunks()
    found = pc.extract_regex(text, pattern)
    return {field.name: part for field, part in zip(found.type, found.flatten(), strict=True)}


def _as_floats(digits: pa.Array) -> np.ndarray:
    given = pc.if_else(pc.equal(digits, ""), pa.scalar(None, digits.type), digits)
    return given.cast("float64").to_numpy(zero_copy_only=False)
