"""The row of sums with which a report closes its table."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from numbers import Number
from typing import Literal

import numpy as np
import pandas as pd

from ml4ray.data.columns import Reader
from ml4ray.errors import InputError

COLUMNS_CHECKED = 20
_TITLE = re.compile(
    r"(?i)\W*(?:\w+[ -]?)?(?:totals?|totale|totaal|sum|summe|somme|suma|gesamt)\b.*"
)
_FIGURE = re.compile(r"(?i)\W*(?:usd|eur|gbp|chf)?\W*\d[\d\W]*(?:e[-+]?\d+|usd|eur|gbp|chf)?\W*")

# A "sum" cannot be chance. A "possible sum" can, as when 0 is the sum of zeros.
Verdict = Literal["sum", "possible sum", "mean", "other"]


def is_blank(cell: object) -> bool:
    return not cell.strip() if isinstance(cell, str) else pd.isna(cell) is True


def is_total(table: pd.DataFrame, row: int, reader: Reader) -> bool:
    """Whether the row at this position holds the sums of the rows above it.

    A title such as "Total" needs one sum to bear it out. With no title, most of the row's numbers
    must be sums: two of them at least, unless the row holds nothing else.
    """
    whole_row = {name: column.iat[row] for name, column in table.items()}
    cells = {name: cell for name, cell in whole_row.items() if not is_blank(cell)}
    titled = any(
        isinstance(cell, str) and _TITLE.fullmatch(cell) and not table[name][:row].eq(cell).any()
        for name, cell in cells.items()
    )
    figures = [
        name
        for name, cell in cells.items()
        if isinstance(cell, Number) or (isinstance(cell, str) and _FIGURE.fullmatch(cell))
    ]
    verdicts: list[Verdict] = []
    for verdict in islice(_verdicts(table, figures, row, reader), COLUMNS_CHECKED):
        verdicts.append(verdict)
        if not titled and verdicts.count("other") > verdicts.count("sum") + 1:
            return False
    sums, others = verdicts.count("sum"), verdicts.count("other")
    if titled:
        return bool(sums) or verdicts.count("possible sum") > max(1, others)
    return sums > max(1, others) or sums == len(cells) == 1


def _verdicts(table: pd.DataFrame, names: list[str], row: int, reader: Reader) -> Iterator[Verdict]:
    for name in names:
        with suppress(InputError):
            values = reader.numbers(name, table[name].iloc[: row + 1])[1].to_numpy()
            above = values[:-1][np.isfinite(values[:-1])]
            if above.any() and np.isfinite(values[-1]):
                yield _verdict(above, values[-1])


def _verdict(above: np.ndarray, last: float) -> Verdict:
    total, sizes = above.sum(), np.abs(above)
    if not np.isclose(last, total, rtol=1e-3, atol=0):
        return "mean" if np.isclose(last, above.mean(), rtol=1e-2, atol=0) else "other"
    # In a series that doubles, every value is the sum of those before it.
    spread = np.count_nonzero(above) >= 5 and sizes.max() < 0.45 * sizes.sum()
    telling = abs(total) > 2 * sizes.max() or len(np.unique(above[:1000] % 1)) > 10
    return "sum" if spread and telling else "possible sum"
