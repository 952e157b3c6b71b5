"""What `predict` and `export` write, and what they must not write over."""

import csv
import os
import resource
import warnings
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss

from ml4ray import fit_pipeline
from ml4ray.runs.overlap import is_within
from ml4ray.runs.tables import inert, write_report_csv

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r-x", "-1+cmd|' /C x'!A0", "-5\n=1"]
PLAIN = ["-5", "+1.5", "-1e3", "-", "--", "+", "-.5", "-1,200.50", "+3%", "a=b", "007", "'=1", ""]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A run whose classes are a formula and a number, beside its tables and links to them."""
    home = tmp_path_factory.mktemp("home")
    table = toys.table().replace({"y": {"fraud": "=1+1", "legit": "-5"}})
    table["count"] = (table["a"] * 10).round().astype("Int64").mask(table["b"] > 1)
    (home / "parts").mkdir()
    for name in ("train.csv", "test.csv", "new.csv"):
        table.to_csv(home / name, index=False)
    table.to_parquet(home / "parts/0.parquet")
    fit_pipeline(home / "train.csv", "y", toys.config(), home / "run", test=home / "test.csv")
    (home / "link").symlink_to(home)
    (home / "soft.csv").symlink_to("new.csv")
    (home / "soft.ipynb").symlink_to("train.csv")
    os.link(home / "new.csv", home / "hard.csv")
    os.link(home / "parts/0.parquet", home / "part.parquet")
    return home


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("data", "out", "cause"),
    [
        ("new.csv", "link/new.csv", "overwrite the input"),
        ("new.csv", "soft.csv", "overwrite the input"),
        ("soft.csv", "new.csv", "overwrite the input"),
        ("new.csv", "hard.csv", "overwrite the input"),
        ("new.csv", "absent/../new.csv", "overwrite the input"),
        ("new.csv", "file://{home}/parts/../new.csv", "overwrite the input"),
        ("parts", "link/parts/out.parquet", "write into the input"),
        ("parts", "part.parquet", "write into the input"),
        ("new.csv", "link/train.csv", "overwrite the run's training data"),
        ("new.csv", "test.csv", "overwrite the run's test data"),
        ("new.csv", "link/run/leaderboard.csv", "the run's own leaderboard.csv"),
    ],
)
def test_predictions_go_over_no_input(cli, home, monkeypatch, data, out, cause):
    monkeypatch.chdir(home)
    before = contents(home)
    assert cause in cli("predict", "run", data, "--out", out.format(home=home), status=2)
    assert contents(home) == before


def test_a_notebook_goes_over_no_input(cli, home):
    refusal = cli("export", home / "run", "--notebook", home / "soft.ipynb", status=2)
    assert "--notebook would overwrite the run's training data" in refusal


def test_uris_overlap_by_whole_names():
    assert is_within("s3://bucket/a/b.csv", "s3://bucket/a/?region=eu-west-1")
    assert not is_within("s3://bucket/ab.csv", "s3://bucket/a")
    assert not is_within("s3://bucket/a", "/bucket/a")


def test_only_what_a_spreadsheet_would_run_is_marked(tmp_path):
    assert inert(pa.array([*FORMULAS, *PLAIN, None])).to_pylist() == [
        *(f"'{text}" for text in FORMULAS),
        *PLAIN,
        None,
    ]
    write_report_csv(pd.DataFrame({"=a": ["@b", -1, "-2"]}), tmp_path / "report.csv")
    assert (tmp_path / "report.csv").read_text().split() == ["'=a", "'@b", "-1", "-2"]


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from("=+-@"))
def test_a_number_is_never_marked_and_a_sum_always(number, start):
    texts = [repr(number), f"{number:+e}", f"{start}{number}+1"]
    assert inert(pa.array(texts)).to_pylist() == [*texts[:2], f"'{texts[2]}"]


def test_kept_columns_are_exact_and_text_files_hold_no_formula(cli, home, tmp_path):
    kept = {
        "id": pa.array([2**62 + 1, 2**62 + 2, None]),
        "price": pa.array([Decimal("-0.10"), Decimal("12345678901234567.89"), None]),
        "at": pa.array([datetime(2024, 1, 2, 3, 4, 5, 6, UTC), None, None]),
        "=code": pa.array(["007", "@x", "-1e3"]),
        "kind": pa.array(["+a", None, "NA"]).dictionary_encode(),
    }
    table = pq.read_table(home / "parts").slice(0, 3).replace_schema_metadata()
    for name, column in kept.items():
        table = table.append_column(name, column)
    pq.write_table(table, tmp_path / "in.parquet")
    command = ["predict", home / "run", tmp_path / "in.parquet", "--proba"]
    command += [part for name in kept for part in ("--keep", name)]
    for name in ("out.parquet", "out.tsv"):
        cli(*command, "--out", tmp_path / name)

    exact = pq.read_table(tmp_path / "out.parquet")
    assert exact.column_names == [*kept, "-5", "=1+1"]
    assert exact.select(list(kept)).equals(pa.table(kept))
    assert pd.read_parquet(tmp_path / "out.parquet")["id"].tolist() == [2**62 + 1, 2**62 + 2, pd.NA]
    with (tmp_path / "out.tsv").open() as file:
        header, *rows = csv.reader(file, delimiter="\t")
    assert header == ["id", "price", "at", "'=code", "kind", "-5", "'=1+1"]
    assert [row[:5] for row in rows] == [
        [str(2**62 + 1), "-0.10", "2024-01-02 03:04:05.000006Z", "007", "'+a"],
        [str(2**62 + 2), "12345678901234567.89", "", "'@x", ""],
        ["", "", "", "-1e3", "NA"],
    ]


@pytest.mark.parametrize("data", ["new.csv", "parts"])
def test_keeping_features_changes_no_probability(cli, home, tmp_path, data):
    command = ["predict", home / "run", home / data, "--proba", "--out"]
    cli(*command, tmp_path / "plain.csv")
    cli(*command, tmp_path / "kept.csv", *("--keep=a", "--keep=d", "--keep=colour", "--keep=count"))
    proba = pd.read_csv(tmp_path / "plain.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "kept.csv").iloc[:, 4:], proba)
    with warnings.catch_warnings(action="error"):
        assert log_loss(pd.read_csv(home / "new.csv")["y"], proba) < 0.4


def test_labels_are_marked_in_csv_and_exact_in_parquet(cli, home, tmp_path):
    for name in ("out.csv", "out.parquet"):
        cli("predict", home / "run", home / "new.csv", "--out", tmp_path / name)
    assert set(pd.read_csv(tmp_path / "out.csv")["y"]) == {"'=1+1", "-5"}
    assert set(pd.read_parquet(tmp_path / "out.parquet")["y"]) == {"=1+1", "-5"}


def test_a_kept_list_needs_parquet(cli, home, tmp_path):
    table = pd.read_csv(home / "new.csv").assign(tags=[[1, 2]] * 400)
    table.to_parquet(tmp_path / "in.parquet")
    command = ["predict", home / "run", tmp_path / "in.parquet", "--keep", "tags", "--out"]
    assert "'tags' holds list" in cli(*command, tmp_path / "out.csv", status=2)
    cli(*command, tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["tags"].to_pylist() == [[1, 2]] * 400


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_storage_that_fills_up_gets_one_line_and_keeps_the_old_file(home, tmp_path, name):
    out = tmp_path / name
    out.write_text("old")
    printed = toys.ml4ray(
        *("predict", home / "run", home / "parts", "--proba", "--out", out),
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert printed == f"ml4ray: Cannot write {out}: File too large.\n"
    assert contents(tmp_path) == {Path(out): b"old"}
