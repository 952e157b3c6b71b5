"""A few made-up rows and the model's output on them, stored to check a loaded model against."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ml4ray.runs.layout import PROBE

ROWS = 64
SAMPLE_ROWS = 1000  # that the columns' distributions are taken from
COMMON_WORDS = 50
TOLERANCE = 1e-4  # of the range of the stored outputs

Output = Callable[[pd.DataFrame], np.ndarray]


def write_probe(bundle: Path, X: pd.DataFrame, label: str, output: Output) -> None:
    """Store rows made up after the typed rows `X`, and their `output` in the column `label`."""
    rows = pa.Table.from_pandas(synthetic_rows(X), preserve_index=False)
    values = output(rows.to_pandas()).reshape(ROWS, -1)
    stored = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    pq.write_table(rows.append_column(label, stored), bundle / PROBE, write_statistics=False)


def agrees(probe: bytes, output: Output) -> bool:
    """Return whether a model gives a probe's rows the stored output, but for rounding."""
    table = pq.ParquetFile(pa.BufferReader(probe)).read(use_threads=False)
    last = table.num_columns - 1
    stored = np.stack(table.column(last).to_numpy())
    found = output(table.remove_column(last).to_pandas()).reshape(len(stored), -1)
    allowed = TOLERANCE * np.ptp(np.nan_to_num(stored)) + 4 * np.spacing(np.abs(stored))
    close = np.isclose(found, stored, rtol=0, atol=np.nan_to_num(allowed), equal_nan=True)
    return bool(close.all())


def synthetic_rows(X: pd.DataFrame) -> pd.DataFrame:
    """Draw each column on its own from its distribution, so as to copy no row of `X`."""
    rng = np.random.default_rng(0)
    sample = X.iloc[rng.choice(len(X), min(len(X), SAMPLE_ROWS), replace=False)]
    return pd.DataFrame({name: _drawn(column, rng) for name, column in sample.items()})


def _drawn(column: pd.Series, rng: np.random.Generator) -> np.ndarray | pd.Categorical:
    """Draw levels that recur, texts of common words, or numbers and times between quantiles."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        recurring = codes[np.bincount(codes + 1)[codes + 1] > 1]
        drawn = rng.choice(recurring if len(recurring) else codes, ROWS)
        return pd.Categorical.from_codes(drawn, dtype=column.dtype).remove_unused_categories()
    values = column.to_numpy()
    missing = pd.isna(values)
    known, gaps = values[~missing], rng.choice(missing, ROWS)
    if not len(known):
        return np.resize(values, ROWS)
    if values.dtype.kind == "O":
        counts = Counter(word for text in known for word in set(re.findall(r"\w+", text[:500])))
        common = sorted(counts, key=lambda word: (-counts[word], word))[:COMMON_WORDS]
        words = [word for word in common if counts[word] > 1] or ["text"]
        texts = [" ".join(rng.choice(words, rng.integers(3, 12))) for _ in range(ROWS)]
        return np.where(gaps, np.nan, np.array(texts, dtype=object))
    places = rng.uniform(0.01, 0.99, ROWS) * (len(known) - 1)
    between = np.interp(places, np.arange(len(known)), np.sort(known).astype("float64"))
    return np.where(gaps, values[missing.argmax()], between.astype(values.dtype))
