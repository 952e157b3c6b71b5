"""What text means: missing values, booleans, numbers and dates as people write them.

The readers take the distinct values of one column, and give NaN for those they cannot read.
"""

import unicodedata

import numpy as np
import pandas as pd

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "<na>", "nat", "\\n", "?"})
# These may be real categories, so they are missing only among numbers and dates.
NO_VALUE = frozenset(
    {"none", "nil", "missing", "unknown", "n.a.", "n.a", "-", "--", "\u2013", "\u2014", "."}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n"), 0.0),
}

_CURRENCY = "[$€£¥₹]|USD|EUR|GBP|CHF"
_GAP = "[ '\u00a0\u202f\u2019]"
_NUMERIC_DATE = r"(\d{1,2})[/-](\d{1,2})[/-](?:\d{4}|\d{2})(?:[ T,].*)?"
_DOTTED_DATE = r"(?:\d{1,2}\.\d{1,2}\.\d{4}|\d{2}\.\d{2}\.\d{2})(?:[ T,].*)?"
_YEAR_FIRST = r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}(?:[ T].*)?"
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
    valid = bare.str.match(rf"^[-+]?(?:{digits}|[Ii]nf|INF|[Ii]nfinity)$")
    plain = bare.where(valid).str.replace(mark, "", regex=True).str.replace(decimal, ".")
    read = plain.str.lstrip("+").astype("double[pyarrow]").to_numpy("float64", na_value=np.nan)
    scale = np.where(values.str.endswith("%"), 100, 1)
    return pd.Series(read / scale, index=values.index)


def look_like_dates(values: pd.Series) -> pd.Series:
    forms = (_YEAR_FIRST, _NUMERIC_DATE, _DOTTED_DATE, _NAMED_MONTH.removeprefix("(?i)"))
    return values.str.lower().str.match(f"^(?i:{'|'.join(forms)})$").astype(bool)


def day_first(values: pd.Series) -> set[bool]:
    """Return the orders of day and month that suit all values, where the order matters."""
    parts = values[values.str.match(f"^{_NUMERIC_DATE}$")].str.extract(_NUMERIC_DATE).astype(int)
    if (parts[0] == parts[1]).all():
        return {False}
    return {first for first in (True, False) if (parts[int(first)] <= 12).all()}


def dates(values: pd.Series, days_first: bool) -> pd.Series:
    """Read dates. Times with a zone become UTC."""
    text = values.astype(object)
    read = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    rest = read.isna() & look_like_dates(values)
    dotted = values.str.match(f"^{_DOTTED_DATE}$").astype(bool)
    swapped = dotted | (values.str.match(f"^{_NUMERIC_DATE}$").astype(bool) & days_first)
    for first in (True, False):
        if (rows := rest & (swapped == first)).any():
            read[rows] = pd.to_datetime(
                text[rows], format="mixed", dayfirst=first, errors="coerce", utc=True
            )
    return read.dt.tz_localize(None)
