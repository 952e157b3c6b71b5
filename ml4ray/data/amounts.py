"""The columns of amounts that `decision.costs` names."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ml4ray.data.columns import Reader, finite
from ml4ray.data.labelled import complete


def read_amounts(
    table: pd.DataFrame, names: Iterable[str], reader: Reader
) -> dict[str, np.ndarray]:
    """Return each column as numbers. Raises InputError for a gap, as that row has no cost."""
    numbers = {name: finite(reader.numbers(name, table[name])[1])[0] for name in names}
    return {
        name: complete(values, name, "a cost in decision.costs").to_numpy("float64")
        for name, values in numbers.items()
    }
