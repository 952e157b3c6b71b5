import gzip
from decimal import Decimal

import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
import toys

from ml4ray import InputError
from ml4ray.data import reading
from ml4ray.data.dataset import load_dataset
from ml4ray.data.leaks import suspected_leaks

CLEAN = toys.table(rows=120).assign(
    amount=lambda t: (t["a"] * 900 + 5000).round(2),
    member=lambda t: t["b"] > 0,
    day=pd.date_range("2024-01-01", periods=120, freq="3D"),
)
TEXT = CLEAN.to_csv(index=False)


def load(source, *settings, label="y"):
    return load_dataset(source, label, toys.config("untuned_single", *settings))


def assert_clean(dataset):
    expected = load(CLEAN)
    pd.testing.assert_frame_equal(dataset.rows.X, expected.rows.X, check_like=True)
    assert dataset.target == expected.target and (dataset.rows.y == expected.rows.y).all()


def spelt(**columns):
    return CLEAN.assign(**{name: CLEAN[name].map(spell) for name, spell in columns.items()})


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        CLEAN.to_csv(index=False, sep="\t"),
        CLEAN.to_csv(index=False, sep=";", decimal=","),
        CLEAN.to_csv(index=False, quoting=1),
        CLEAN.to_csv(),
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\n\n"),
        TEXT + ",,,,,,,,\n , ,,,,,,,\n",
        "Monthly export\n\n" + TEXT,
        "Monthly export,,,,,,,,\nby the bank,,,,,,,,\n,,,,,,,,\n" + TEXT,
        TEXT.replace(",", " , "),
        TEXT.replace(",y,", ",Y,", 1),
        TEXT.replace("\n", ",\n"),
        TEXT + TEXT.splitlines()[0],
        *(CLEAN.to_csv(index=False, na_rep=word) for word in ("NA", "#N/A", "null", "-", "None")),
        spelt(member=lambda yes: "Yes" if yes else "no"),
        spelt(amount="${:,.2f}".format),
        spelt(day=lambda day: day.strftime("%d/%m/%Y")),
        spelt(day=lambda day: day.strftime("%m/%d/%y")),
        spelt(day=lambda day: day.strftime("%d.%m.%Y")),
        spelt(day=lambda day: day.strftime("%d-%b-%Y")),
        spelt(day=lambda day: day.strftime("%Y-%m-%dT01:00:00+01:00")),
    ],
    ids=lambda _: "",
)
def test_a_file_as_people_save_it_reads_as_the_clean_table(csv, content):
    assert_clean(load(csv(content)))


def test_every_container_reads_as_the_clean_table(tmp_path):
    CLEAN.to_parquet(tmp_path / "t.parquet")
    CLEAN.to_feather(tmp_path / "t.feather")
    (tmp_path / "t[1].csv.gz").write_bytes(gzip.compress(TEXT.encode()))
    for source in (*tmp_path.iterdir(), pa.table(CLEAN), polars.from_pandas(CLEAN)):
        assert_clean(load(source))


def test_an_accent_saved_in_two_ways_is_one_category():
    dataset = load(CLEAN.assign(colour=["Z\u00fcrich", "Zu\u0308rich", "Oslo"] * 40))
    assert list(dataset.rows.X["colour"].cat.categories) == ["Oslo", "Z\u00fcrich"]


def test_a_class_with_the_labels_name_is_no_header(csv):
    table = CLEAN.rename(columns={"y": "fraud"})
    dataset = load(csv(table.to_csv(index=False, sep=";", decimal=",")), label="fraud")
    assert (len(dataset.rows), dataset.schema.names[0]) == (120, "a")


def test_an_empty_row_keeps_its_place_and_a_blank_line_is_no_row(csv, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_CELLS", 8)
    batches = reading.read_batches(csv("a,b\n1,2\n,\n,\n\n3,4\n,\n \n"), toys.config().data, ["a"])
    assert list(pd.concat(batches)["a"].fillna("")) == ["1", "", "", "3", ""]


def test_a_named_index_in_a_file_is_a_column(tmp_path):
    CLEAN.set_index("day").to_parquet(tmp_path / "t.parquet")
    assert_clean(load(tmp_path / "t.parquet"))


def test_a_partitioned_folder_keeps_its_partition_column(tmp_path):
    CLEAN.to_parquet(tmp_path, partition_cols=["colour"])
    (tmp_path / "_SUCCESS").touch()
    assert sorted(load(tmp_path).rows.X["colour"]) == sorted(CLEAN["colour"])


def test_nullable_arrow_decimal_and_date_types_are_used_as_plain_ones():
    exotic = CLEAN.assign(
        a=CLEAN["a"].astype("double[pyarrow]"),
        d=CLEAN["d"].astype("Float64"),
        amount=CLEAN["amount"].map(lambda value: Decimal(str(value))),
        member=CLEAN["member"].astype("int8[pyarrow]"),
        colour=CLEAN["colour"].astype("string"),
        day=CLEAN["day"].dt.date,
    )
    assert_clean(load(exotic.set_axis([7] * len(CLEAN))))


@pytest.mark.parametrize(
    ("content", "encoding", "message", "mend"),
    [
        (spelt(colour="{}é".format), "cp1252", "data.encoding", "data.encoding=cp1252"),
        (
            spelt(amount="{:,.0f}".format).assign(a=1, b=1, c=1, d=1),
            "utf-8",
            "data.decimal",
            "data.decimal=.",
        ),
        (
            spelt(day=lambda day: f"0{day.day % 9 + 1}/03/2024"),
            "utf-8",
            "data.day_first",
            "data.day_first=true",
        ),
        (
            CLEAN.assign(amount=["tbd", *CLEAN["amount"][1:]]),
            "utf-8",
            "row 1 has 'tbd'",
            "data.missing_values=tbd",
        ),
    ],
    ids=["encoding", "comma", "date", "stray"],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(csv, content, encoding, message, mend):
    file = csv(content, encoding=encoding)
    with pytest.raises(InputError, match=message):
        load(file)
    kinds = {column.name: column.kind for column in load(file, mend).schema.columns}
    assert (kinds["amount"], kinds["day"], kinds["colour"]) == ("number", "date", "category")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (TEXT.splitlines()[0], "0 rows"),
        (TEXT.replace("a,b,", "a,a,", 1), "More than one column"),
        (TEXT + TEXT.splitlines()[1] + ",surplus\n", "more fields than its header"),
        (CLEAN.assign(y=np.nan), "0 rows have a label"),
        (CLEAN.assign(y=[f"id{i}" for i in range(120)]), "120 classes"),
        (CLEAN.assign(y=["Yes", "yes", "no"] * 40), "look like one"),
    ],
    ids=lambda _: "",
)
def test_unusable_files(csv, content, message):
    with pytest.raises(InputError, match=message):
        load(csv(content))


def test_tables_past_the_limits_are_refused_before_they_are_read(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="the limit is 20,000"):
        load(pd.DataFrame(np.zeros((1, 20_001))))
    CLEAN.to_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(reading, "BYTES_PER_CELL", 10**12)
    with pytest.raises(InputError, match="Use a larger head"):
        load(tmp_path / "t.parquet")


def test_all_that_is_dropped_or_retyped_is_reported():
    table = CLEAN.assign(
        same=1, key=[f"k{i}" for i in range(120)], flag=["y", "n"] * 60, fee=["$1", "$2"] * 60
    )
    table.loc[:2, "y"], table.loc[5, "a"] = None, np.inf
    dataset = load(table, "data.exclude=c")
    said = " ".join(dataset.notes + dataset.warnings)
    for part in (
        "binary",
        "'fraud'",
        "'same'",
        "'key'",
        "'flag'",
        "'fee'",
        "1 infinite",
        "3 rows have no",
    ):
        assert part in said
    assert not {"same", "key", "c"} & set(dataset.rows.X) and len(dataset.rows) == 117


@pytest.mark.parametrize(
    ("labels", "setting", "classes"),
    [
        (["no", "no", "yes"], "positive_class=null", ("no", "yes")),
        (["no", "no", "yes"], "positive_class=no", ("yes", "no")),  # YAML reads this as False
        ([1, 1, 0], "positive_class=null", (1, 0)),
        ([True, False, False], "positive_class=null", (False, True)),
        ([3.0, 1.0, 2.0], "positive_class=null", (1, 2, 3)),
        (["None", "Mild", "Bad"], "positive_class=null", ("Bad", "Mild", "None")),
        ([3, 1, 2], "problem_type=regression", ()),
    ],
)
def test_the_label_space(labels, setting, classes):
    assert load(CLEAN.assign(y=labels * 40), setting).target.classes == classes


def test_prediction_rows_keep_their_values_whatever_training_saw():
    dataset = load(CLEAN.assign(count=range(120), code=[7, 8] * 60), "data.categorical=code")
    new = CLEAN.head(3).assign(count=[np.nan, 2.7, np.inf], code=["007", "8.0", "9"])
    typed = dataset.schema.apply(new)
    np.testing.assert_array_equal(typed["count"], [np.nan, 2.7, np.nan])
    assert list(typed["code"]) == ["7", "8", "9"]


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_leaks_are_suspected_and_honest_columns_are_not(task):
    table, rows = toys.table(task), np.arange(400)
    assert suspected_leaks(load(table), rows) == []
    giveaway, identifier = suspected_leaks(load(table.assign(copy=table["y"], id=rows)), rows)
    assert "'copy'" in giveaway and "'id'" in identifier
