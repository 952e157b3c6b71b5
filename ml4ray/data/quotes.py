"""The records of a text file, rewritten with standard quoting so that a parser loses none.

A quote opens a value only if a later one closes it at the end of a field. Any other quote is an
ordinary character, as in `"Great" film`. Each record is judged by its own lines.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from mmap import mmap
from typing import BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ml4ray.errors import InputError

BLOCK_BYTES = 2**20
# A quoted value may hold line breaks and separators. When its lines also look like whole rows,
# the number of separators that fall into place says whether that is chance.
CHANCE_SEPARATORS = 4
CERTAIN_SEPARATORS = 20

Text = bytes | mmap


class Field(NamedTuple):
    value: bytes
    quoted: bool = False


class Record(NamedTuple):
    fields: list[Field]
    end: int  # where the next record starts
    strays: int  # how many fields hold a quote that quotes nothing


@dataclass(frozen=True)
class Syntax:
    """How a file separates and quotes its values. Every text given to it ends in a line break."""

    delimiter: bytes
    quote: bytes = b'"'
    quoted: bool | None = None  # data.quoted
    comment: bytes | None = None

    def split(self, text: Text, at: int = 0, *, backslash: bool = False) -> Record:
        """Read the record at `at`, in which quotes are escaped by doubling or by a backslash."""
        end = text.find(b"\n", at)
        if self.quoted is False or self.quote not in text[at:end]:
            return Record([*map(Field, text[at:end].split(self.delimiter))], end + 1, 0)
        fields, strays = [], 0
        for match in self._fields[backslash].finditer(text, at):
            inside, bare, after = match.groups()
            value = bare if inside is None else inside
            if inside is None:
                escaped = value.count(b"\\" + self.quote) if backslash else 0
                strays += value.count(self.quote) > escaped
            if backslash:
                value = re.sub(rb"\\([\\%b])" % self.quote, rb"\1", value)
            elif inside is not None:
                value = value.replace(self.quote * 2, self.quote)
            fields.append(Field(value, inside is not None))
            if after == b"\n":
                break
        return Record(fields, match.end(), strays)

    def fields(self, line: bytes, width: int | None = None) -> list[Field]:
        """Split one line. Runs of spaces align columns, unless single ones give `width` fields."""
        fields = self.split(line).fields
        aligned = self.delimiter == b" " and len(fields) != width
        return [field for field in fields if field.value or field.quoted] if aligned else fields

    def join(self, fields: list[Field]) -> bytes:
        quote = self.quote
        cells = (
            quote + value.replace(quote, quote * 2) + quote if quoted or quote in value else value
            for value, quoted in fields
        )
        return (self.delimiter.join(cells) or quote * 2) + b"\n"

    @cached_property
    def _fields(self) -> list[re.Pattern[bytes]]:
        parts = {
            b"q": self.quote,
            b"end": re.escape(self.delimiter) + rb"|\n",
            b"pad": b"" if self.delimiter == b" " else b" *+",
        }
        doubled, backslashed = rb"(?:[^%(q)b]++|%(q)b%(q)b)*+", rb"(?:[^%(q)b\\]++|\\.)*+"
        form = rb"(?:%%(pad)b%%(q)b(%b)%%(q)b%%(pad)b|([^\n]*?))(%%(end)b)"
        return [re.compile(form % inside % parts, re.DOTALL) for inside in (doubled, backslashed)]

    @cached_property
    def standard(self) -> str:
        """A pattern for lines whose quotes need no second look."""
        quote, delimiter = self.quote.decode(), re.escape(self.delimiter.decode())
        inside = rf"[^{quote}\n\t]*"
        quoted = f"{quote}{inside}(?:{quote}{quote}{inside})*{quote}"
        pad = "" if self.delimiter == b" " else " *"
        field = rf"(?:{quoted}|{pad}(?:[^{quote} {delimiter}\n][^{delimiter}\n]*)?)"
        return rf"\A(?:{field}[{delimiter}\n])*"


@dataclass(frozen=True)
class Rewriter:
    """Copies the records of one file, which has `width` columns."""

    path: str
    text: Text
    syntax: Syntax
    width: int

    def write(self, at: int, target: BinaryIO) -> int:
        """Write the records from `at` on, and return a bound on the bytes of the longest."""
        longest, standard = 0, re.compile(self.syntax.standard.encode())
        while at < len(self.text):
            end = self.text.find(b"\n", at + BLOCK_BYTES) + 1 or len(self.text)
            block = self.text[at:end]
            if self._is_plain(block) and (self.syntax.quote not in block or self._matches(block)):
                longest, at = max(longest, target.write(block)), end
            while at < end:
                line = self.text[at : self.text.find(b"\n", at) + 1]
                if self._is_plain(line) and standard.fullmatch(line):
                    at += len(line)
                else:
                    line, at = self._rewritten(line, at)
                longest = max(longest, target.write(line))
        return longest

    def _matches(self, block: bytes) -> bool:
        lines = pa.scalar(block, pa.large_binary())
        return pc.match_substring_regex(lines, self.syntax.standard + r"\z").as_py()

    def _is_plain(self, lines: bytes) -> bool:
        """Whether the lines are free of all that needs rewriting, except misplaced quotes."""
        # The search for a single byte is many times quicker, and mostly settles it.
        found = (mark[:1] in lines and mark in lines for mark in self._oddities)
        return not (lines[:1] in b" \n" or any(found))

    @cached_property
    def _oddities(self) -> list[bytes]:
        syntax = self.syntax
        judged = syntax.quoted is not False and len(syntax.delimiter) == 1
        return [
            b"\\" + syntax.quote if judged else syntax.quote,
            b" \n",
            *([b"\n\n"] if self.width == 1 else []),
            *([b"  ", b"\n "] if syntax.delimiter == b" " else []),
            *([syntax.comment] if syntax.comment else []),
        ]

    def _rewritten(self, line: bytes, at: int) -> tuple[bytes, int]:
        syntax, end = self.syntax, at + len(line)
        blank = line.isspace() and syntax.delimiter not in line
        # With a single column, an empty line is how a missing value is written.
        if (blank and self.width > 1) or (syntax.comment and line.startswith(syntax.comment)):
            return b"", end
        fields = syntax.fields(line, self.width)
        if syntax.quote in line and syntax.quoted is not False:
            fields, end, strays = self._record(line, at, fields)
            if strays and any(field.value.strip() for field in fields[self.width :]):
                raise InputError(
                    f"Line {self._number(at)} of {self.path} has a quote that is not closed, and "
                    "more fields than the header. Close the quote at the end of its value."
                )
        return syntax.join(fields), end

    def _record(self, line: bytes, at: int, alone: list[Field]) -> Record:
        """Choose among the readings of a record that has quotes."""
        syntax, end = self.syntax, at + len(line)
        readings = [syntax.split(self.text, at)]
        if self.text.find(b"\\" + syntax.quote, at, readings[0].end) >= 0 or readings[0].strays:
            readings.append(syntax.split(self.text, at, backslash=True))
        if not syntax.quoted:
            bare = [*map(Field, line[:-1].split(syntax.delimiter))]
            readings += [Record(fields, end, self.width) for fields in (alone, bare)]
        fitting = [record for record in readings if self._fits(record.fields)]
        best = min(fitting or readings[:1], key=lambda record: (record.strays, record.end))
        if best.end > end and not syntax.quoted and self._are_rows(at, best.end):
            return Record(alone, end, 1)
        return best

    def _fits(self, fields: list[Field]) -> bool:
        return len(fields) == self.width or fields[self.width :] == [Field(b"")]

    def _are_rows(self, start: int, end: int) -> bool:
        """Whether the lines that two quotes enclose are rows, and not one value."""
        lines = [line for line in self.text[start:end].splitlines(keepends=True) if line.strip()]
        rows = sum(self._fits(self.syntax.fields(line, self.width)) for line in lines)
        separators = (rows - 1) * (self.width - 1)
        if rows < 0.9 * len(lines) or separators < 1:
            return False
        if self.syntax.delimiter == b"\t" or separators >= CERTAIN_SEPARATORS:
            return True
        if separators < CHANCE_SEPARATORS:
            return False
        raise InputError(
            f"Lines {self._number(start)} to {self._number(end - 1)} of {self.path} may be one "
            f"quoted value, or {len(lines)} rows with two stray quotes. Set data.quoted to true "
            "for one value, or to false if the file quotes nothing."
        )

    def _number(self, at: int) -> int:
        return self.text[:at].count(b"\n") + 1
