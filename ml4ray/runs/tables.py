"""Text files that a spreadsheet opens without running anything in them."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_FORMULA_START = r"^\s*[=+\-@]"
# A sign with nothing to work on, a row of dashes, or a signed number such as -1,200.50 or +3%.
_NO_FORMULA = r"^\s*([=+@]|-+|[+-][$€£]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?%?)\s*$"


def inert(texts: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Return the texts with an apostrophe before each that a spreadsheet would run as a formula."""
    runs = pc.and_not(
        pc.match_substring_regex(texts, _FORMULA_START),
        pc.match_substring_regex(texts, _NO_FORMULA),
    )
    return pc.if_else(runs, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


def write_report_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a small table, whose columns may mix text with other values."""
    cells = [*table.columns, *table.to_numpy(object).ravel()]
    texts = list({cell for cell in cells if isinstance(cell, str)})
    written = dict(zip(texts, inert(pa.array(texts, pa.string())).to_pylist(), strict=True))

    def replaced(cell: Any) -> Any:
        return written[cell] if isinstance(cell, str) else cell

    table.map(replaced).rename(columns=replaced).to_csv(path, index=False)
