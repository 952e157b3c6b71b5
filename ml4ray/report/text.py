"""Plain-text formatting shared by the progress display, the summary and the plan."""

import re
from collections.abc import Iterable, Sequence


def printable(text: object) -> str:
    """Spell out control characters, so that a name from the data cannot drive the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda m: repr(m[0])[1:-1], str(text))


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02d}:{rest:02d}" if hours else f"{minutes}:{rest:02d}"


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if 99_999 < abs(value) < 1e12 else f"{value:.5g}"


def table(rows: Iterable[Sequence[object]]) -> list[str]:
    """Return indented lines with the cells of each column lined up."""
    cells = [[printable(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [("  " + "  ".join(map(str.ljust, row, widths, strict=True))).rstrip() for row in cells]
