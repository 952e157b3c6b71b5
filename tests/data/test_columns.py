"""A value is read by itself and the training table, whatever rows are around it."""

import datetime
import json
import pickle
from dataclasses import asdict
from decimal import Decimal

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import toys

from ml4ray import InputError
from ml4ray.config.schema import Data
from ml4ray.data.columns import Column, Schema
from ml4ray.data.dataset import load_dataset
from ml4ray.data.reading import read_batches


def trained(values, *settings):
    table = toys.table(rows=60).assign(x=pd.Series(np.resize(np.array(values, dtype=object), 60)))
    return load_dataset(table, "y", toys.config("untuned_single", *settings))


def typed(schema, values, **options):
    column = schema.only(["x"]).apply(pd.DataFrame({"x": values}), Data(**options))["x"]
    return column.astype(object).where(column.notna(), None).tolist()


def days(*texts):
    return list(map(pd.Timestamp, texts))


@pytest.mark.parametrize("wrong", ["2023-02-29", "2024-13-45", "31/04/2024", "2024-03-04 25:10"])
def test_a_date_that_no_calendar_has_is_refused(wrong):
    with pytest.raises(InputError, match=f"holds dates, but row 2 has '{wrong}'"):
        trained(["2024-01-05", wrong])
    schema = trained(["2024-01-05", "2024-02-06"]).schema
    with pytest.raises(InputError, match="row 2"):
        typed(schema, ["2024-01-05", wrong])
    assert typed(schema, [wrong], missing_values=[wrong]) == [None]


def test_placeholder_dates_are_missing_and_a_day_ends_at_24():
    schema = trained(["2024-01-05", "2024-02-06"]).schema
    unknown = ["0000-00-00", "0000-00-00 00:00:00", "00/00/0000", "9999-12-31", "2024-00-00"]
    ends = ["2024-02-29T24:00", "2024-12-31 24:00:00", "2024-01-05 10:24:00"]
    meant = days("2024-03-01", "2025-01-01", "2024-01-05 10:24")
    assert typed(schema, unknown + ends) == [None] * len(unknown) + meant


@pytest.mark.parametrize("others", [[], ["13/11/2024"], ["11/13/2024"]])
def test_a_date_of_either_order_is_refused_unless_the_order_is_established(others):
    schema = trained(["2024-01-05", "2024-02-06"]).schema
    with pytest.raises(InputError, match=r"'01/11/2024' in row 1.*data\.day_first"):
        typed(schema, ["01/11/2024", *others])
    assert typed(schema, others) == days("2024-11-13") * len(others)
    assert typed(schema, ["01/11/2024"], day_first=True) == days("2024-11-01")


@pytest.mark.parametrize(
    ("seen", "setting", "meant", "contrary"),
    [
        ("13/01/2024", "null", "2024-11-01", "11/13/2024"),
        ("01/13/2024", "null", "2024-01-11", "13/11/2024"),
        ("2024-01-13", "false", "2024-01-11", "13/11/2024"),
    ],
)
def test_training_establishes_the_order_of_dates(seen, setting, meant, contrary):
    schema = trained([seen, "2024-02-06"], f"data.day_first={setting}").schema
    assert typed(schema, ["01/11/2024"]) == days(meant)
    with pytest.raises(InputError, match=f"does not in '{contrary}'"):
        typed(schema, ["01/11/2024", contrary])


def test_a_time_without_a_zone_does_not_take_its_neighbours():
    schema = trained(["1999-01", "1999-02"]).schema
    given = ["2024-03-01T12:00:00+05:00", "2024-03-01 12:00:30", "2024-03"]
    assert typed(schema, given) == days("2024-03-01 07:00", "2024-03-01 12:00:30", "2024-03-01")
    assert typed(schema, pd.period_range("2024-03", periods=1, freq="M")) == days("2024-03-01")


@pytest.mark.parametrize(
    ("seen", "given", "meant"),
    [
        ([1.5, 2], ["1,25", "3.5", "1.000,5"], [1.25, 3.5, 1000.5]),
        ([1.5, 2], ["1.234"], [1.234]),
        (["1.5", "2"], ["1,234"], [1234]),
        (["1,5", "2"], ["1,234", "1.234"], [1.234, 1234]),
        (["1,5", "2"], [1.234, Decimal("2.345"), "3,5", None], [1.234, 2.345, 3.5, None]),
        ([1.5, 2], ["1,234"], None),
        ([1.5, 2], ["1.234", "2,5"], None),
        (["1.5", "2"], ["1,234", "2,5"], None),
        (["1,5", "2"], ["1.234", "2.5"], None),
    ],
)
def test_the_decimal_mark(seen, given, meant):
    schema = trained(seen).schema
    if meant is None:
        with pytest.raises(InputError, match=r"data\.decimal"):
            typed(schema, given)
        assert typed(schema, given[:1], decimal=",") in ([1.234], [1234])
    else:
        assert typed(schema, given) == meant


@pytest.mark.parametrize(
    "seen",
    [
        [datetime.time(8, 15, 7), datetime.time(20, 15), datetime.time(0, 5)],
        ["08:15:07", "20:15", "0:05"],
        ["8:15:07 am", "8:15\u202fPM", "12:05 A.M."],
    ],
)
def test_clock_times_are_seconds_since_midnight(seen):
    dataset = trained(seen)
    assert list(dataset.rows.X["x"][:3]) == [29707, 72900, 300]
    assert typed(dataset.schema, ["12 pm", "00:00:01.5", None]) == [43200, 1.5, None]
    with pytest.raises(InputError, match="holds clock times, but row 2 has 'noon'"):
        typed(dataset.schema, ["12:00", "noon"])


@pytest.mark.parametrize(
    "seen",
    [
        ["007", "7", "8"],
        ["1.1", "1.10", "1.2"],
        ["NA", "ZA", None],
        ["F", "N", "T"],
        ["1234567890123456789", "1234567890123456790", "5"],
    ],
)
def test_distinct_texts_stay_distinct(seen):
    dataset = trained(seen)
    stored = Schema.from_dict(json.loads(json.dumps(asdict(dataset.schema))))
    assert stored == dataset.schema
    assert typed(stored, dataset.rows.X["x"][:3]) == typed(stored, seen) == seen


def test_a_gap_in_another_row_does_not_change_a_code():
    schema = trained([-1, 2], "data.categorical=x").schema
    assert typed(schema, [-1, None]) == ["-1", None] and typed(schema, [-1]) == ["-1"]


def test_bytes_are_categories_and_lists_are_dropped_with_a_note():
    assert typed(trained([b"\xff", b"ok"]).schema, [b"\xff", "ok"]) == ["\\xff", "ok"]
    table = pa.table(toys.table(rows=60).assign(tags=[[1], [2, 3]] * 30, who=[{"a": 1}] * 60))
    notes = load_dataset(table, "y", toys.config()).notes
    assert any("lists or records: 'tags', 'who'" in note for note in notes)


def test_a_column_stored_without_the_optional_fields_keeps_its_levels_and_guesses_no_order():
    column = Column.__new__(Column)
    column.__dict__.update(name="x", kind="category", day_first=False)
    schema = pickle.loads(pickle.dumps(Schema((column,), ".", ())))
    assert typed(schema, ["007", "-1.0", "NA"]) == ["7", "-1.0", None]
    with pytest.raises(InputError, match=r"data\.day_first"):
        typed(Schema((Column("x", "date", False),), ".", ()), ["01/02/2024"])
    told = Schema((Column("x", "date", False),), ".", ()).month_first()
    assert typed(told, ["01/02/2024"]) == days("2024-01-02")
    assert typed(Schema((Column("x", "date", True),), ".", ()), ["01/02/2024"]) == days("2024-02")


def test_exact_columns_are_typed_as_the_others():
    table = toys.table(rows=60).assign(
        flag=[True, False, None] * 20,
        code=pd.array([-1, 2, None] * 20),
        at=[datetime.time(1), datetime.time(2)] * 30,
        when=pd.date_range("2024-01-01", periods=60, freq="7h", tz="Europe/Oslo"),
        shop=pd.Categorical(["a", "b"] * 30),
    )
    dataset = load_dataset(
        table, "y", toys.config("untuned_single", "data.categorical=[flag,code]")
    )
    names = dataset.schema.names
    (batch,) = read_batches(pa.table(table), Data(), names, exact=names)
    pd.testing.assert_frame_equal(dataset.schema.apply(batch), dataset.rows.X)


SPELLINGS = {
    "number": ["1.5", "1,5", "1.234", "1,234", "1.234,5", "7", "$3", "NA", "", "1e3", " 2 "],
    "date": ["01/11/2024", "13/11/2024", "11/13/2024", "2024-11-02", "2024-11-02T03:00+02:00", ""],
    "boolean": ["yes", "F", "1", "0", "maybe", ""],
    "category": ["7", "007", "7.0", "-7.0", "NA", "a", ""],
    "clock": ["8:15", "8:15 pm", ""],
}


@hypothesis.settings(max_examples=40)
@hypothesis.given(st.data(), st.sampled_from([None, ".", ","]), st.sampled_from([None, 0, 1]))
def test_each_row_is_read_once_and_as_it_would_be_alone(tmp_path_factory, data, decimal, order):
    columns = (Column(kind, kind, order == 1, order == 0, signed=True) for kind in SPELLINGS)
    schema = Schema(tuple(columns), decimal, ())
    row = st.tuples(*map(st.sampled_from, SPELLINGS.values()))
    rows = data.draw(st.lists(row, min_size=1, max_size=4))
    file = tmp_path_factory.getbasetemp() / "rows.csv"
    pd.DataFrame(rows, columns=schema.names).to_csv(file, index=False)
    (table,) = read_batches(file, Data(), schema.names)
    assert len(table) == len(rows)
    for name in schema.names:
        one = schema.only([name])
        try:
            together = one.apply(table)[name]
        except InputError as error:
            assert "data.decimal" in str(error) or "data.day_first" in str(error)
            continue
        alone = [one.apply(table[n : n + 1])[name][0] for n in range(len(rows))]
        assert list(map(str, together)) == list(map(str, alone))
