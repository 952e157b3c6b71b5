"""A few rows are typed cell by cell exactly as whole columns are, or are left to that way."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ml4ray.config.schema import Data
from ml4ray.data.columns import Column, Schema
from ml4ray.data.few_rows import MAX_ROWS, FewRowsReader
from ml4ray.data.reading import read_batches

NULLS = [None, np.nan, pd.NA, pd.NaT, "", "NA", "none", "-", "-999", -999, "?"]
NUMBERS = [0, 7, -7.0, -0.0, 1.5, np.inf, 2**70, True, np.float32(0.1), np.int64(3), np.True_]
SPELT = ["1.234", "1,5", "007", "-7.0", "7", " 7", "yes", "N", "5%", "x", " x ", "e\u0301", "x\x1f"]
DATES = [
    *("2021-03-04", "2021-03-04 00:00:00", "2021-03-04T23:59", "2021-03-04T05:06:07.25+02:00"),
    *("2021-03-04T05:06Z", "2021-02-30", "2021-03-04T24:00", "1500-01-01", "13/04/2021"),
    *(dt.date(2021, 3, 4), dt.datetime(1960, 3, 4, 5), pd.Timestamp("2021-03-04 05:06", tz="CET")),
    dt.datetime(2021, 3, 4, tzinfo=dt.timezone(dt.timedelta(hours=-3))),
]
VALUES = {
    "number": NUMBERS + SPELT,
    "boolean": NUMBERS + SPELT,
    "category": NUMBERS + SPELT + DATES,
    "text": NUMBERS + SPELT,
    "date": [*DATES, 5, "x"],
    "clock": ["8:15", "23:59:59", "99:00", "8:15 PM", 30, dt.time(8, 15)],
}


def schemas(kind):
    yield Schema((Column("x", kind, signed=True),), None, ())
    yield Schema((Column("x", kind, verbatim=("007", "NA")),), ",", ("-999", "n"))


def read_alike(schema, data):
    """Return whether the rows were read cell by cell, and if so check their values."""
    if (few := FewRowsReader(schema).read(data)) is None:
        return False
    options = Data(missing_values=list(schema.missing_values))
    (batch,) = read_batches(data, options, schema.names)
    for name, whole in schema.apply(batch, options).items():
        found, expected = ([None if pd.isna(v) else v for v in c] for c in (few[name], whole))
        assert found == expected, data
    assert few.index.equals(batch.index)
    return True


@pytest.mark.parametrize("kind", VALUES)
def test_each_value_is_read_as_in_a_whole_column(kind):
    rows = [{"x": value} for value in NULLS + VALUES[kind]]
    tables = [*rows, *(pd.DataFrame([row]) for row in rows)]
    read = [read_alike(schema, data) for schema in schemas(kind) for data in tables]
    assert 0.5 < np.mean(read) < 1


@settings(max_examples=150)
@given(st.data(), st.sampled_from(list(VALUES)))
def test_values_are_read_alike_beside_others(data, kind):
    value = st.sampled_from(NULLS + VALUES[kind]) | st.text("0-1.: aN", max_size=4)
    rows = data.draw(st.lists(st.fixed_dictionaries({"x": value}), min_size=1, max_size=3))
    read_alike(data.draw(st.sampled_from(list(schemas(kind)))), rows)


def test_names_are_matched_as_in_any_table_and_the_rest_is_left_to_the_whole_reader():
    schema = Schema((Column("age", "number"), Column("town", "category")), None, ())
    assert read_alike(schema, [{" Town": "Ely", "AGE": 4, "id": [1]}, {"age": 5, "town": 7}])
    assert read_alike(schema, pd.DataFrame({"town": pd.Categorical([7]), "age": 1}, index=["me"]))
    row = {"age": 4, "town": "Ely"}
    others = [{"age": 4}, row | {" age": 5}, {"age": [4], "town": ["Ely"]}, [], [4], "rows.csv"]
    assert not any(read_alike(schema, data) for data in [*others, [row] * (MAX_ROWS + 1)])
