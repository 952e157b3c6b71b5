"""Every row of a file or a folder is read once, with its own values."""

import csv as dialects
import gzip
import io
import json

import hypothesis
import hypothesis.strategies as st
import pandas as pd
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import toys

from ml4ray import InputError
from ml4ray.config.schema import Data
from ml4ray.data import quotes, reading
from ml4ray.data.dataset import load_dataset
from ml4ray.data.reading import read_batches, read_whole


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


def read(source, *expected, **options):
    """Return the rows, having checked that small batches give the same."""
    whole = read_whole(source, Data(**options), expected).frame
    batches = list(read_batches(source, Data(**options), expected, rows=3))
    assert [row for batch in batches for row in cells(batch)] == cells(whole)
    assert max(map(len, batches)) <= 3
    return cells(whole)


@pytest.mark.parametrize("separator", ",\t;")
@pytest.mark.parametrize(
    "odd",
    [
        {12: '"never closed'},
        {29: '"cut off'},
        {3: '"one stray', 25: 'and 5"'},
        {3: '"Jaws" again', 4: 'a 7" single'},
    ],
    ids=["open", "last", "pair", "inside"],
)
def test_a_quote_that_quotes_nothing_is_a_character(csv, monkeypatch, separator, odd):
    monkeypatch.setattr(quotes, "BLOCK_BYTES", 64)
    rows = [[str(n), odd.get(n, "fine"), "z"] for n in range(30)]
    text = "\n".join(map(separator.join, [["id", "title", "z"], *rows]))
    assert read(csv(text), "id") == rows


@pytest.mark.parametrize(
    ("body", "rows"),
    [
        ('1,"open\n2,"x, y"\n', [["1", '"open'], ["2", "x, y"]]),
        ('1,"a \\"b\\", c"\n2,"5\\""\n3,d\n', [["1", 'a "b", c'], ["2", '5"'], ["3", "d"]]),
        ('1,"5\\", wide"\n2,6\\" wide\n', [["1", '5", wide'], ["2", '6" wide']]),
        ('1,"C:\\temp\\"\n2,"a ""b"""\n', [["1", "C:\\temp\\"], ["2", 'a "b"']]),
        ('1,"Dear all,\n\n \nhello"\n2,x\n', [["1", "Dear all,\n\n \nhello"], ["2", "x"]]),
        ('1,   "x, y"  \n', [["1", "x, y"]]),
        ("", []),
    ],
)
def test_quoted_values(csv, body, rows):
    assert read(csv("id,note\n" + body), "id") == rows


def test_quotes_that_may_enclose_rows_or_a_value_need_a_setting(csv):
    file = csv('id,note\n1,"a\n2,b\n3,c\n4,d\n5,e"\n')
    with pytest.raises(InputError, match=r"Lines 2 to 6 .* data\.quoted"):
        read(file, "id")
    assert read(file, "id", quoted=True) == [["1", "a\n2,b\n3,c\n4,d\n5,e"]]
    assert [note for _, note in read(file, "id", quoted=False)] == ['"a', "b", "c", "d", 'e"']


def test_an_open_quote_that_hides_a_separator_is_refused_with_its_line(csv):
    with pytest.raises(InputError, match=r"Line 3 .* quote"):
        read(csv('id,note\n1,a\n2,"b, c\n3,d\n'), "id")


def test_two_stray_quotes_in_a_line_of_a_tsv_do_not_join_its_fields(csv):
    assert read(csv('a\tb\tc\n"x\t1\t2"\n', "t.tsv"), "a") == [['"x', "1", '2"']]


@pytest.mark.parametrize(
    ("name", "text", "rows"),
    [
        ("t.tsv", "at (x, y, z)\tn\n1, 2, 3\t4\n", [["1, 2, 3", "4"]]),
        ("t.txt", "at (x, y, z)\tn\n1, 2, 3\t4\n", [["1, 2, 3", "4"]]),
        ("t.txt", 'm n o\n1 "a b" 2\n3  4\n', [["1", "a b", "2"], ["3", None, "4"]]),
        ("t.dat", "  m    n\n  1    2\n 30   40\n", [["1", "2"], ["30", "40"]]),
        ("t.csv", "Report on n\nm,n\n1,2\n", [["1", "2"]]),
        ("t.csv", 'n\n1,5\n\n""\nn\nan n\n\n', [["1,5"], [None], [None], ["n"], ["an n"], [None]]),
        ("t.csv", 'n,"two\nlines"\n1,2\n', [["1", "2"]]),
    ],
)
def test_the_header_decides_the_separator(csv, name, text, rows):
    assert read(csv(text, name), "n") == rows


def test_a_line_may_be_of_any_length(csv):
    long = "é" * 5_000_000
    assert read(csv(f"id,note\n1,{long}\n2,b\n"), "id") == [["1", long], ["2", "b"]]


def test_a_missing_header_is_named(csv):
    with pytest.raises(InputError, match="seems to have no header"):
        read(csv("5.1,3.5,setosa\n4.9,3.0,setosa\n"), "species")


def test_arff_keeps_its_nominal_columns(csv):
    head = "% made up\n@RELATION r\n@attribute 'the size' real\n@attribute zone {1,2}\n"
    head += "@attribute y {'it\\'s, ok',no}\n\n@data\n"
    file = csv(head + "1.5, 1, 'it\\'s, ok'\n% a remark\n?,2,no\n" * 15, "t.arff")
    dataset = load_dataset(file, "y", toys.config())
    assert cells(dataset.rows.X) == [[1.5, "1"], [None, "2"]] * 15
    assert set(dataset.target.classes) == {"it's, ok", "no"}


@pytest.mark.parametrize("name", ["t.jsonl", "t.ndjson.gz", "t.json"])
def test_json_keeps_its_types_and_its_late_keys(tmp_path, name):
    rows = [{"n": 1, "day": "2024-01-05T10:00:00Z", "code": "007"}, {}, {"n": 2.5, "late": True}]
    text = json.dumps(rows) if name == "t.json" else "\n".join(map(json.dumps, rows))
    (tmp_path / name).write_bytes((gzip.compress if ".gz" in name else bytes)(text.encode()))
    assert read(tmp_path / name) == [
        [1, "2024-01-05T10:00:00Z", "007", None],
        [None] * 4,
        [2.5, None, None, True],
    ]


def test_json_keys_that_differ_only_in_case_are_refused(csv):
    assert read(csv('[{"a": 1}, {"a_1": 2}]', "t.json")) == [[1, None], [None, 2]]
    with pytest.raises(InputError, match="only in case: 'A'"):
        read(csv('{"a": 1}\n{"A": 2}\n', "t.jsonl"))


@pytest.mark.parametrize(
    ("first", "second", "rows"),
    [
        ({"a": [1]}, {"b": ["x"], "a": [2]}, [[1, None], [2, "x"]]),
        ({"a": [1]}, {"A": [2]}, [[1], [2]]),
        ({"a": [1], "A": [3]}, {"A": [2]}, [[1, 3], [None, 2]]),
        ({"a": [1]}, {"a": [2.5]}, [[1], [2.5]]),
        ({"a": [None]}, {"a": ["x"]}, [[None], ["x"]]),
        ({"a": [1]}, {"a": ["x"]}, [["1"], ["x"]]),
        ({"a": pa.array(["x"]).dictionary_encode()}, {"a": ["z"]}, [["x"], ["z"]]),
    ],
)
def test_parquet_parts_that_differ(tmp_path, first, second, rows):
    for number, columns in enumerate((first, second)):
        pq.write_table(pa.table(columns), tmp_path / f"{number}.parquet")
    assert read(tmp_path) == rows


def test_a_folder_of_csv_parts(tmp_path, csv):
    for folder in ("shop=007", "shop=7"):
        (tmp_path / folder).mkdir()
    csv("a,b\n1,2\n", "shop=007/part-0.csv")
    csv("b,A,c\n4,3,5\n", "shop=7/part-0.csv")
    for name in ("_SUCCESS", "shop=7/.part-0.csv.crc", "README.md"):
        csv("no table", name)
    assert read(tmp_path, "a") == [["1", "2", None, "007"], ["3", "4", "5", "7"]]
    pq.write_table(pa.table({"a": [1]}), tmp_path / "more.parquet")
    with pytest.raises(InputError, match="different formats"):
        read(tmp_path, "a")


def test_dicts_are_tables():
    assert read({"a": 1, "b": "x"}) == [[1, "x"]]
    assert read({"a": [1, 2], "b": ["x", None]}) == [[1, "x"], [2, None]]
    assert read([{"a": 2**60 + 1}, {"b": "x"}, {}]) == [[2**60 + 1, None], [None, "x"], [None] * 2]
    assert read([{"a": 1}, {"A": 2}], "a") == [[1], [2]]
    with pytest.raises(InputError, match="list of dicts"):
        read([1, 2])


def test_exact_columns_keep_their_types(tmp_path):
    table = pa.table({"id": [2**60 + 1, None, 2**60 + 2], "n": [1, None, 3], "s": ["a", "b", None]})
    pq.write_table(table, tmp_path / "t.parquet")
    for source in (table, tmp_path / "t.parquet", polars.from_arrow(table)):
        (batch,) = read_batches(source, Data(exclude=["id"]), ["n"], exact=["id", "n", "s"])
        assert pa.Table.from_pandas(batch).to_pydict() == table.to_pydict()
        assert batch["n"].dtype == "int64[pyarrow]"


def test_batches_of_a_frame_keep_its_index():
    frame = pd.DataFrame({"a": range(5)}, index=list("vwxyz"))
    batches = read_batches(frame, Data(), ["a"], rows=2)
    assert ["".join(batch.index) for batch in batches] == ["vw", "xy", "z"]


def test_excluded_columns_do_not_count_towards_the_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_COLUMNS", 2)
    frame = pd.DataFrame({"a": [1], "blob": [b"\xff"], "b": [2]})
    frame.to_parquet(tmp_path / "t.parquet")
    for source in (frame, tmp_path / "t.parquet"):
        assert read(source, exclude=["blob"]) == [[1, 2]]


@hypothesis.settings(max_examples=40)
@hypothesis.given(
    st.lists(st.lists(st.text('a7 ,;"\\\né', max_size=6), min_size=3, max_size=3), max_size=6),
    st.sampled_from(",\t;"),
    st.sampled_from([dialects.QUOTE_MINIMAL, dialects.QUOTE_ALL]),
)
def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path_factory, rows, separator, quoting):
    text = io.StringIO()
    dialects.writer(text, delimiter=separator, quoting=quoting).writerows([list("xyz"), *rows])
    file = tmp_path_factory.getbasetemp() / "written.csv"
    file.write_text(text.getvalue(), encoding="utf-8")
    assert cells(read_whole(file, Data(), "xyz").frame.fillna("")) == rows


@pytest.mark.parametrize("text", ["{}", "[]", "[1, 2]"])
def test_json_without_rows_is_refused_plainly(csv, text):
    with pytest.raises(InputError, match="holds no rows"):
        read_whole(csv(text, "table.json"), Data(), [])
