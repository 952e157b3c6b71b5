import errno
import os
import shutil
import time
from pathlib import Path

import pandas as pd
import pytest
import toys

from ml4ray import InputError, RunError, fit_pipeline, load
from ml4ray.pipeline import refit
from ml4ray.runs import folder, layout, lease
from ml4ray.runs.fingerprint import Fingerprint
from ml4ray.runs.log import LogWriter, read_log
from ml4ray.runs.store import Store

FINGERPRINT = Fingerprint({"seed": 0}, {})


@pytest.fixture(params=["local", "s3"])
def store(request, tmp_path):
    return Store(
        tmp_path if request.param == "local" else f"{request.getfixturevalue('s3')}/{tmp_path.name}"
    )


def test_two_live_runs_cannot_share_a_folder(store):
    with folder.lock(store, FINGERPRINT, overwrite=False) as first:
        with (
            pytest.raises(InputError, match="in use by a live run"),
            folder.lock(store, FINGERPRINT, overwrite=True),
        ):
            pass
        assert lease.is_held(store)
    with folder.lock(store, FINGERPRINT, overwrite=False) as second:
        assert second.id == first.id


@pytest.mark.alone
def test_a_lease_on_another_machine_is_honoured_until_it_expires(store, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.2)
    monkeypatch.setattr(lease, "_alive", lambda holder: None)
    with (
        folder.lock(store, FINGERPRINT, overwrite=False),
        pytest.raises(InputError, match="in use"),
        folder.lock(store, FINGERPRINT, overwrite=False),
    ):
        pass

    expires = time.time() + 1
    holder = {"host": "far", "machine": "far", "pid": 1, "born": 0, "expires": expires}
    store.write_json("lease/0123abcd.json", holder)
    with folder.lock(store, FINGERPRINT, overwrite=False) as locked:
        assert time.time() >= expires
        (own,) = lease.lease_files(store)
        lease._remove(store, own)  # as a rival would, had this run stalled
        toys.until(lambda: locked.lease.lost)
        with pytest.raises(RunError, match="took over"):
            locked.publish(Path())


def test_a_users_own_lease_folder_is_not_taken_for_ours(store):
    store.write("lease/flat.pdf", b"terms")
    with pytest.raises(InputError, match="not an ml4ray run"):
        folder.open_for_writing(store.location)


def test_a_torn_record_or_a_full_disk_loses_nothing_written_before(tmp_path, monkeypatch):
    store = Store(tmp_path)
    log = LogWriter(store, "log", "a")
    for number in range(3):
        log.append({"n": number})
    log.flush()
    (segment,) = (tmp_path / "log").iterdir()
    segment.write_bytes(segment.read_bytes()[:-4])

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    later = LogWriter(store, "log", "b")
    later.append({"n": 3})
    with monkeypatch.context() as patch, pytest.raises(RunError, match="No space left"):
        patch.setattr(os, "fsync", full)
        later.flush()
    later.flush()
    assert read_log(store, "log") == [{"n": 0}, {"n": 1}, {"n": 3}]


def test_an_overwrite_interrupted_at_any_write_leaves_a_whole_model(tmp_path, monkeypatch):
    tables = {task: toys.table(task, 150) for task in ("binary", "regression")}
    old = fit_pipeline(tables["binary"], "y", toys.config(), tmp_path / "run")
    (tmp_path / "run/notes.txt").write_text("mine")
    seen = []

    def observed(change):
        def wrapper(*arguments):
            change(*arguments)
            run = load(old.path)
            seen.append(run.problem_type)
            assert run.predictor.problem_type == run.problem_type and len(run.leaderboard)

        return wrapper

    for name in ("write", "upload", "remove_all"):
        monkeypatch.setattr(Store, name, observed(getattr(Store, name)))
    monkeypatch.setattr(lease, "RENEW_SECONDS", 600)
    fit_pipeline(tables["regression"], "y", toys.config(), old.path, overwrite=True)
    assert seen == sorted(seen) and set(seen) == {"binary", "regression"}
    assert (tmp_path / "run/notes.txt").read_text() == "mine"
    assert not list(tmp_path.glob("run/log/*/staged"))


def test_data_and_run_on_s3_round_trip_and_hold_no_credentials(s3, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = toys.table()
    table.to_parquet(tmp_path / "parts", partition_cols=["colour"])
    Store(s3).upload(tmp_path / "parts", "parts")
    Store(s3).write("new.csv", table.to_csv(index=False).encode())
    run = fit_pipeline(f"{s3}/parts", "y", toys.config(), f"{s3}/runs/a")
    toys.ml4ray("predict", run.path, f"{s3}/new.csv", "--out", f"{s3}/out.csv")
    assert Store(s3).read("out.csv").decode().count("\n") == 401
    assert (load(run.path).predict(table) == table["y"]).mean() > 0.8
    Store(run.path).download("", tmp_path / "copy")
    assert {path.name for path in tmp_path.iterdir()} == {"parts", "copy"}
    files = [path for path in (tmp_path / "copy").rglob("*") if path.is_file()]
    assert len(files) > 10 and not any(b"test-secret" in file.read_bytes() for file in files)
    with pytest.raises(InputError, match="must not hold credentials"):
        load("s3://key:secret@bucket/run")


def test_a_moved_run_still_predicts(tuned, tmp_path):
    shutil.copytree(tuned.path, tmp_path / "moved")
    hidden = Path(tuned.path).rename(tuned.path + ".hidden")
    try:
        moved = load(tmp_path / "moved").predict_proba(toys.table())
    finally:
        hidden.rename(tuned.path)
    pd.testing.assert_frame_equal(moved, tuned.predict_proba(toys.table()))


def test_a_run_without_a_path_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    run = fit_pipeline(toys.table(), "y", toys.config())
    assert len(run.predict(toys.table())) == 400
    del run
    assert not list(tmp_path.iterdir())


def test_a_later_format_is_refused(tmp_path):
    Store(tmp_path).write_json("run.json", {"format_version": layout.FORMAT + 1, "id": "a"})
    with pytest.raises(InputError, match="Upgrade ml4ray"):
        load(tmp_path)


def test_a_refit_keeps_the_winners_and_the_positive_class(tuned):
    table = toys.table(rows=900, seed=2)
    mostly_fraud = pd.concat([table[table["y"] == "fraud"], table[table["y"] == "legit"].head(100)])
    again = refit(tuned, mostly_fraud)
    assert (again.winners, again.positive_class, again.search["provider"]) == (
        tuned.winners,
        "fraud",
        "none",
    )
    bag = again.predictor._trainer.load_model("LightGBM_BAG_L1")
    fitted = bag.load_child(bag.models[0]).params
    members = tuned.record["members"]["GBM:gbdt"]
    own = [{name: v for name, v in each.items() if not name.startswith("ag.")} for each in members]
    assert any(each.items() <= fitted.items() for each in own)
