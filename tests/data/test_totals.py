import numpy as np
import pandas as pd
import pytest
import toys

from ml4ray.config.schema import Data
from ml4ray.data.dataset import load_dataset
from ml4ray.data.labelled import open_labelled

TABLE = toys.table("regression", rows=60).assign(units=np.arange(60) % 7)
SUMS = TABLE.sum(numeric_only=True).round(3).to_dict()


def load(source):
    return load_dataset(source, "y", toys.config())


def closed_by(row, table=TABLE):
    return pd.DataFrame([*table.to_dict("records"), row])


@pytest.mark.parametrize(
    "row",
    [
        SUMS,
        SUMS | {"colour": "All shops"},
        SUMS | {"units": "Grand total:"},
        {"colour": "TOTAL", "y": SUMS["y"], "units": 3},
        {"y": SUMS["y"]},
        SUMS | {"y": None},
    ],
)
def test_a_closing_row_of_sums_is_left_out_with_a_note(csv, row):
    text = closed_by(row).to_csv(index=False)
    for source in (closed_by(row), csv(text + ",,,,,,\n")):
        dataset = load(source)
        pd.testing.assert_frame_equal(dataset.rows.X, load(TABLE).rows.X)
        assert "Row 61 holds the totals" in " ".join(dataset.notes)


def test_a_total_is_no_class():
    table = TABLE.assign(y=[0, 1] * 30)
    assert load(closed_by(SUMS | {"y": 30}, table)).target.task == "binary"


@pytest.mark.parametrize(
    "table",
    [
        closed_by(TABLE.iloc[0].to_dict() | {"colour": "Total"}),
        closed_by(TABLE.iloc[0].to_dict() | {"y": SUMS["y"]}),
        closed_by({"a": 0, "y": 0}, pd.DataFrame({"a": [1, -1] * 30, "y": [2, -2] * 30})),
        closed_by({"a": 2, "y": 2}, pd.DataFrame({"a": [1, 1] + [0] * 58, "y": [0] * 58 + [1, 1]})),
        pd.DataFrame({"a": 2.0 ** np.arange(61), "y": 3 * 2.0 ** np.arange(61)}),
    ],
    ids=["a name", "one sum", "zeros", "sparse", "doubling"],
)
def test_a_real_last_row_stays(table):
    assert len(open_labelled(table, Data(), "y").table) == 61
