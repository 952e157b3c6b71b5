import shutil

import pytest

from ml4ray import InputError
from ml4ray.tuning import run_study


def parabola(trial):
    return -((trial.suggest_float("x", -5, 5) - 1) ** 2)


def run(folder, objective=parabola, **options):
    return run_study(
        objective,
        **{"direction": "maximize", "n_trials": 5, "seed": 1, "storage_dir": folder} | options,
    )


def test_resuming_adds_new_trials_and_keeps_the_best_of_all(tmp_path):
    first = run(tmp_path)
    second = run(tmp_path, lambda trial: parabola(trial) - 100, resume=True)
    assert (second.n_trials, second.best_params) == (10, first.best_params)
    assert len({trial.params["x"] for trial in second.study.trials}) == 10


def test_failures_are_counted_for_this_call_only(tmp_path):
    with pytest.warns(UserWarning, match="5 of 5 trials failed"):
        failed = run(tmp_path, lambda trial: 1 / 0)
    assert (failed.n_failed, failed.best_value) == (5, None)
    assert run(tmp_path, resume=True).n_failed == 0


def test_an_unusable_file_is_set_aside(tmp_path):
    (tmp_path / "study.db").write_bytes(b"half a database")
    with pytest.warns(UserWarning, match="starts afresh"):
        assert run(tmp_path, resume=True).n_trials == 5
    assert [file.read_bytes() for file in tmp_path.glob("*.old")] == [b"half a database"]


def test_early_stops_and_the_seed():
    assert run(None, lambda trial: 1.0, optimum=1).n_trials == 1
    assert run(None, lambda trial: 1.0, patience=2).n_trials == 3
    with pytest.raises(InputError, match="seed"):
        run(None, seed=None)


def test_a_runs_own_study_can_be_continued(tuned, tmp_path):
    folder = shutil.copytree(f"{tuned.path}/predictor/optuna", tmp_path / "optuna")
    result = run(
        folder, lambda t: -t.suggest_int("max_depth", 2, 10), study_name="hpo_gbm_gbdt", resume=True
    )
    assert (
        result.n_trials == 17 and "num_leaves" not in result.best_params and result.best_value > -1
    )
