"""`predict --address`, against what `predict` writes on one machine."""

from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import toys

from ml4ray import RunError, fit_pipeline
from ml4ray.data import pieces
from ml4ray.runs.store import Store
from ml4ray.serving.folders import write_folder

KEEP = "--keep=id", "--keep=price", "--keep=month", "--keep=a"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return fit_pipeline(toys.table(), "y", toys.config(), tmp_path_factory.mktemp("home") / "run")


@pytest.fixture
def predict(cli, cluster, run):
    def call(data, out, *options, **status):
        command = "predict", run.path, data, "--out", out, "--address", cluster.address
        return cli(*command, *options, **status)

    return call


@pytest.fixture
def folder(tmp_path):
    """Parquet files by month, with several row groups. One is empty, and one lacks a column."""
    table = pa.Table.from_pandas(toys.table(rows=300, seed=1)).replace_schema_metadata()
    table = table.append_column("id", pa.array([None, *range(2**62, 2**62 + 299)]))
    table = table.append_column("price", pa.array([Decimal("12345678901234567.89")] * 300))
    for month, part in enumerate([table[:200], table[:0], table[200:].drop_columns("d")]):
        (tmp_path / f"in/month={month}").mkdir(parents=True)
        pq.write_table(part, tmp_path / f"in/month={month}/0.parquet", row_group_size=70)
    return tmp_path / "in"


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("form", [(), ("--proba",), ("--explain",)])
def test_a_folder_gets_the_local_predictions_in_order(
    cli, predict, run, folder, tmp_path, monkeypatch, form
):
    monkeypatch.setattr(pieces, "PIECE_CELLS", 1)
    assert "Wrote 300 " in predict(folder, tmp_path / "out", *KEEP, *form)
    cli("predict", run.path, folder, "--out", tmp_path / "local.parquet", *KEEP, *form)
    found = pq.read_table(tmp_path / "out")
    assert found.drop_columns("row").equals(pq.read_table(tmp_path / "local.parquet"))
    assert found["row"].to_pylist() == list(range(300))
    assert pd.read_parquet(tmp_path / "out")["id"][:2].tolist() == [pd.NA, 2**62]
    assert len(names(tmp_path / "out")) == 6 and names(tmp_path / "out")[0] == "_SUCCESS"


def test_text_files_replace_earlier_predictions_unless_a_row_is_bad(predict, run, folder, tmp_path):
    table, out = toys.table(rows=60, seed=2).assign(row="007"), tmp_path / "out"
    (tmp_path / "text").mkdir()
    table[:30].to_csv(tmp_path / "text/0.csv", index=False)
    table[30:].to_csv(tmp_path / "text/1.csv.gz", index=False, sep=";")
    write_folder([b"earlier"] * 3, str(out))
    predict(tmp_path / "text", out, "--keep=row")
    found = pd.read_parquet(out)
    assert found.to_dict("list") == {
        "row_": list(range(60)),
        "row": ["007"] * 60,
        "y": run.predict(table).tolist(),
    }

    table.assign(a="many").to_csv(tmp_path / "text/2.csv", index=False)
    refusal = predict(tmp_path / "text", out, status=2)
    assert "text/2.csv: Column 'a' holds numbers, but row 1 has 'many'" in refusal
    assert pd.read_parquet(out).equals(found) and names(tmp_path) == ["in", "out", "text"]


def test_workers_need_no_run_folder(predict, run, folder, tmp_path, monkeypatch):
    from ml4ray.distributed import predicting

    def files_of_a_folder_that_then_goes(run):
        files = model_files(run)
        run.store.local.rename(tmp_path / "gone")
        return files

    model_files = predicting.model_files
    monkeypatch.setattr(predicting, "model_files", files_of_a_folder_that_then_goes)
    try:
        predict(folder, tmp_path / "out")
    finally:
        (tmp_path / "gone").rename(run.path)
    assert pd.read_parquet(tmp_path / "out")["y"].tolist() == run.predict(folder).tolist()


def test_no_rows_give_a_file_with_the_columns(predict, folder, tmp_path):
    predict(folder / "month=1", tmp_path / "out", "--proba")
    assert pq.read_table(tmp_path / "out").column_names == ["row", "fraud", "legit"]


@pytest.mark.parametrize(
    ("data", "out", "option", "cause"),
    [
        ("in", "out.csv", "--proba", "--out is a folder of Parquet files"),
        ("in", "in/out", "--proba", "would write into the input"),
        ("in/month=0", "in", "--proba", "would overwrite the input"),
        ("in/month=0", "in/month=1", "--proba", "'0.parquet', which `predict` did not write"),
        ("in/month=2", "out", "--proba", "lacks columns that the model uses: 'd'"),
        ("in", "out", "--keep=prize", "Did you mean 'price'?"),
        ("in", "out", "--interval=0.9", "Intervals are for a regression"),
        ("absent", "out", "--proba", "does not exist"),
    ],
)
def test_mistakes_are_refused_before_ray_is_reached(
    cli, run, folder, tmp_path, monkeypatch, data, out, option, cause
):
    monkeypatch.setattr("ml4ray.distributed.predicting.ray_session", None)
    command = "predict", run.path, tmp_path / data, "--out", tmp_path / out, option
    assert cause in cli(*command, "--address", "local", status=2)
    assert names(tmp_path) == ["in"]


def test_an_object_store_gets_the_marker_last_and_no_files_after_a_failure(s3, monkeypatch):
    out = f"{s3}/scored"
    write_folder([b"a", b"b"], out)
    write_folder([b"c"], out)
    assert Store(out).files() == ["_SUCCESS", "predictions-00000000.parquet"]

    def full(store, name, content):
        if store.local:
            return write(store, name, content)
        assert (name, store.files()) == ("_SUCCESS", ["predictions-00000000.parquet"])
        raise RunError("The bucket is full.")

    write = Store.write
    monkeypatch.setattr(Store, "write", full)
    with pytest.raises(RunError, match="full"):
        write_folder([b"d"], out)
    assert Store(out).files() == []
