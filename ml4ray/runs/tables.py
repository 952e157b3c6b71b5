"""CSV reports that a spreadsheet opens without running anything in them."""

from pathlib import Path
from typing import Any

import pandas as pd


def write_report_csv(table: pd.DataFrame, path: Path) -> None:
    table.map(_inert).rename(columns=_inert).to_csv(path, index=False)


def _inert(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell
