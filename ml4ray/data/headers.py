"""Where a text file's rows start, what separates their values, and what the columns are called."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import accumulate, islice
from mmap import mmap

from ml4ray.config.schema import Data
from ml4ray.data.quotes import Field, Syntax
from ml4ray.data.spellings import MISSING, folded_name
from ml4ray.errors import InputError, listed

HEADER_WITHIN_LINES = 50
UNNAMED = "Unnamed: "
# The first does not occur in text, so it reads a file as a single column.
_DELIMITERS = ("\x1f", ",", "\t", ";", "|", " ")
_NUMBER = re.compile(rb"\s*[-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?\s*")
_ATTRIBUTE = re.compile(rb"""(?im)^\s*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(\{?)""")


@dataclass(frozen=True)
class Header:
    cells: list[str]
    syntax: Syntax
    end: int  # the offset of the first row
    text: Collection[int] = ()  # the columns that the file marks as text, by quoting them
    nominal: Collection[int] = ()  # those that it declares as categories

    @property
    def names(self) -> list[str]:
        width = max((i + 1 for i, cell in enumerate(self.cells) if cell), default=0)
        return [cell or f"{UNNAMED}{i}" for i, cell in enumerate(self.cells[:width])]


def find_header(
    text: mmap, path: str, options: Data, expected: Collection[str], *, tabs: bool
) -> Header:
    """Find the line and the separator that give the most `expected` names."""
    lines = list(islice(iter(text.readline, b""), HEADER_WITHIN_LINES))
    if not any(line.strip() for line in lines):
        raise InputError(f"{path} is empty.")
    folded = [folded_name(line.decode()).replace('"', "") for line in lines]
    wanted = {folded_name(name).replace('"', "") for name in expected}

    def search(delimiter: str) -> tuple[tuple[float, ...], int, Syntax]:
        def likeness(line: str) -> tuple[int, int]:
            cells = set(map(str.strip, line.split(delimiter))) - {""}
            # A lone cell is a title. The first of equals wins: a class may bear the label's name.
            return len(cells & wanted), min(len(cells), 2)

        (names, _), at = max(((likeness(x), i) for i, x in enumerate(folded)), key=lambda x: x[0])
        syntax = Syntax(delimiter.encode(), quoted=options.quoted)
        width = len(syntax.fields(lines[at]))
        widths = [len(syntax.fields(line, width)) for line in lines[at : at + 10] if line.strip()]
        splits = width > 1 and sum(n > 1 for n in widths) > max(len(widths) / 2, at > 0)
        even = widths.count(width) / max(1, len(widths))
        if delimiter == " " and even < 0.9:
            return (-1,), at, syntax
        hinted = tabs and delimiter == "\t"
        return (names, splits, splits and hinted, delimiter != " ", even, width), at, syntax

    given = options.delimiter and options.delimiter.replace("\\t", "\t")
    rank, at, syntax = max(map(search, [given] if given else _DELIMITERS), key=lambda x: x[0])
    start = [0, *accumulate(map(len, lines))][at]
    fields, end, _ = syntax.split(text, start)
    if syntax.delimiter == b" ":
        fields, end = syntax.fields(lines[at]), start + len(lines[at])
    cells = [field.value.decode().strip() for field in fields]
    numbers = sum(bool(_NUMBER.fullmatch(field.value)) for field in fields)
    if wanted and not rank[0] and numbers * 3 >= len(cells):
        raise InputError(
            f"{path} seems to have no header: it starts with {listed(cells, 4)}, and no line "
            f"names {listed(expected, 4)}. Add a first line of column names."
        )
    rows = [syntax.fields(line, len(cells)) for line in lines[at + 1 :] if syntax.quote in line]
    return Header(cells, syntax, end, _quoted_columns(rows, len(cells), syntax))


def _quoted_columns(rows: list[list[Field]], width: int, syntax: Syntax) -> set[int]:
    """Return the columns that are quoted without need, in a file that leaves its numbers bare."""
    rows = [row for row in rows if len(row) == width]
    if not any(not quoted and _NUMBER.fullmatch(value) for row in rows for value, quoted in row):
        return set()
    needs_quotes = re.compile(b"%b|%b|^$" % (re.escape(syntax.delimiter), syntax.quote))
    return {
        position
        for position, column in enumerate(zip(*rows, strict=True))
        if any(quoted and not needs_quotes.search(value) for value, quoted in column)
        and all(quoted or value.decode().lower() in MISSING for value, quoted in column)
    }


def arff_header(text: mmap, path: str) -> Header:
    """Read the declarations of an ARFF file, whose rows are then those of a CSV file."""
    data = re.search(rb"(?im)^\s*@data\s*\n(?:\s*%.*\n)*", text)
    attributes = _ATTRIBUTE.findall(text[: data.start()]) if data else []
    if not data or not attributes:
        raise InputError(f"{path} is no ARFF file: it lacks @attribute or @data lines.")
    top = text[: data.end() + 2**16]
    if top[data.end() :].lstrip().startswith(b"{"):
        raise InputError(f"{path} is a sparse ARFF file. Save it as dense ARFF, CSV or Parquet.")
    quote = re.search(rb"""(?m)^[^%\n]*?(?:^|[,{])\s*(['"])""", top)
    return Header(
        [name.decode().strip("'\"") for name, _ in attributes],
        Syntax(b",", quote[1] if quote else b"'", quoted=True, comment=b"%"),
        data.end(),
        nominal={position for position, (_, brace) in enumerate(attributes) if brace},
    )
