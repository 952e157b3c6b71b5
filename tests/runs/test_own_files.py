"""A run replaces and removes only the files that ml4ray wrote."""

import copy
import shutil
import tempfile
from pathlib import Path

import pandas as pd
import pytest
import toys
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_bundles import NEW, OLD, publish

from ml4ray import InputError, RunError, fit_pipeline, load
from ml4ray.host.scratch import Scratch
from ml4ray.pipeline import refit
from ml4ray.runs import layout
from ml4ray.runs.store import Store

MINE = [
    *("stop", "notes.txt", "lease/20240131.json", "log/mine.jsonl", "log/2024/000001-a.jsonl"),
    *("staging/leaderboard.csv", "staging/run.json", "predictor/models/mine/model.pkl"),
    *("predictor/optuna/mine.db", "predictor/models/LightGBM_BAG_L1/S1F1/plot.png"),
]


def put(store, names):
    for name in names:
        store.write(name, f"my {name}".encode())


def intact(store, names):
    return all(store.read(name) == f"my {name}".encode() for name in names)


FOLDERS = ["", "log/", "log/{id}/", "log/{id}/staged/x/", "staging/", "staging/predictor/"]
FOLDERS += ["lease/", "predictor/", "predictor/models/Old/", "predictor/models/New/a/b/"]
NAMES = ["stop.txt", "a.jsonl", "12345678.json", "coefficients.csv", "data.pkl", "config.yaml"]


@settings(max_examples=40)
@given(st.sets(st.tuples(st.sampled_from(FOLDERS), st.sampled_from(NAMES)), max_size=8))
def test_no_file_of_the_users_is_changed_by_an_overwrite(places):
    with tempfile.TemporaryDirectory() as path:
        store, first = Store(path), publish(path, OLD, 1)
        mine = {place.format(id=first) + name for place, name in places}
        put(store, mine)
        if "coefficients.csv" in mine:
            with pytest.raises(InputError, match=r"'coefficients\.csv', which ml4ray did not"):
                publish(path, NEW, 2)
            assert [store.read(name) for name in OLD] == [b"1"] * 3
        else:
            second = publish(path, NEW, 2)
            rest = {name for name in store.files() if not name.startswith(f"log/{second}/")}
            assert rest == {"run.json", "question.json", *NEW, *mine}
            assert [store.read(name) for name in NEW] == [b"2"] * 3
        assert intact(store, mine)


def test_the_users_files_survive_on_s3(s3):
    store = Store(f"{s3}/own")
    publish(store.location, OLD, 1)
    put(store, MINE)
    second = publish(store.location, NEW, 2)
    rest = {name for name in store.files() if not name.startswith(f"log/{second}/")}
    assert rest == {"run.json", "question.json", *NEW, *MINE} and intact(store, MINE)
    assert "Old" not in store.names("predictor/models")


@pytest.mark.parametrize("earlier", [False, True])
def test_what_an_interrupted_publication_left_is_still_ours(tmp_path, monkeypatch, earlier):
    if earlier:
        publish(tmp_path, OLD, 1)
    write = Store.write

    def all_but_the_last(store, name, content):
        if name == "run.json":
            raise RunError("lost")
        write(store, name, content)

    with monkeypatch.context() as patch, pytest.raises(RunError):
        patch.setattr(Store, "write", all_but_the_last)
        publish(tmp_path, NEW, 2)
    assert (layout.published(Store(tmp_path)) is not None) == earlier
    third = publish(tmp_path, OLD, 3)
    rest = {name for name in Store(tmp_path).files() if not name.startswith(f"log/{third}/0")}
    assert rest == {"run.json", "question.json", *OLD}


def test_a_folder_of_format_1_loses_its_model_and_keeps_the_users_files(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format_1.tar.xz"), tmp_path, filter="data")
    store = Store(tmp_path)
    put(store, MINE)
    with pytest.raises(InputError, match=r"older release .* with that release.* --overwrite"):
        fit_pipeline(toys.table(), "y", toys.config("tuned_ensemble"), tmp_path)
    run = fit_pipeline(toys.table(), "y", toys.config(), tmp_path, overwrite=True)
    rest = {name for name in store.files() if not name.startswith(f"log/{run.record['id']}/")}
    assert rest == {"run.json", "question.json", *run.record["files"], *MINE}
    assert intact(store, MINE)


def test_a_model_that_format_1_left_staged_opens_and_is_replaced(tmp_path):
    staging, store = tmp_path / "staging", Store(tmp_path)
    shutil.unpack_archive(Path(__file__).with_name("format_1.tar.xz"), staging, filter="data")
    for name in ("question.json", "log"):
        (staging / name).rename(tmp_path / name)
    put(store, ["staging/notes.txt"])
    assert (load(tmp_path).predict(toys.table()) == toys.table()["y"]).mean() > 0.8
    publish(tmp_path, NEW, 2)
    assert store.files("staging") == ["staging/notes.txt"]


def test_only_abandoned_scratch_folders_are_swept(tmp_path):
    for name in ("ml4ray-tmp0123abcd", "ml4ray-tmp_results"):
        (tmp_path / name).mkdir()
    Scratch(str(tmp_path)).close()
    assert [path.name for path in tmp_path.iterdir()] == ["ml4ray-tmp_results"]


def test_a_file_in_the_way_is_named_before_any_work(tmp_path):
    publish(tmp_path, OLD, 1)
    store, events = Store(tmp_path), []
    put(store, ["config.yaml"])
    with pytest.raises(InputError, match=r"'config\.yaml', which ml4ray did not write"):
        fit_pipeline(
            toys.table(), "y", toys.config(), tmp_path, overwrite=True, on_event=events.append
        )
    assert intact(store, ["config.yaml"]) and not events


def test_a_run_is_not_written_over_what_it_reads(tmp_path):
    table, config = toys.table(), toys.config()
    (tmp_path / "parts").mkdir()
    table.to_parquet(tmp_path / "parts/0.parquet")
    (tmp_path / "link").symlink_to("parts")
    with pytest.raises(InputError, match="inside the input"):
        fit_pipeline(tmp_path / "parts", "y", config, tmp_path / "link/run")
    run = fit_pipeline(table, "y", config, tmp_path / "run")
    with pytest.raises(InputError, match=r"is the leaderboard\.csv of the run"):
        fit_pipeline(tmp_path / "run/leaderboard.csv", "model", config, run.path, overwrite=True)
    with pytest.raises(InputError, match="is being refitted"):
        refit(run, table, f"file://{tmp_path}/parts/../run")
    assert load(run.path).record == run.record
    assert Store(tmp_path / "parts").files() == ["0.parquet"]


def test_tables_and_configs_in_memory_are_not_changed():
    table = toys.table().assign(w=2.0, e=float("inf")).rename(columns={"a": " a "})
    table.index = table.index[::-1] * 2
    config = toys.config("untuned_single", "engine.sample_weight=w", "eval_metric=f1")
    values = {"roster": config.roster, "engine": config.engine, "eval_metric": "f1"}
    before = table.copy(), copy.deepcopy(values)
    run = fit_pipeline(table, "y", values, test=table)
    run.evaluate(table), run.predict_proba(table), list(run.stream(table, keep=["colour"]))
    pd.testing.assert_frame_equal(table, before[0])
    assert values == before[1]
