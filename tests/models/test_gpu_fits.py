"""What a GPU changes in a spec and in a fit, as far as that shows without one."""

import numpy as np
import pytest
import toys

from ml4ray import InputError, fit_pipeline
from ml4ray.automl import placement
from ml4ray.automl.fingerprint import fingerprint_of
from ml4ray.automl.preparing import fold_fitter, generate_features
from ml4ray.automl.problem import Problem
from ml4ray.config.specs import cpu_reasons, roster
from ml4ray.fits.records import FitKey, FitRequest
from ml4ray.host.gpus import gpu_count
from ml4ray.models import catboost, catboost_stages
from ml4ray.models import fold_fitter as fitting
from ml4ray.models.xgboost import XGBoost

pytestmark = pytest.mark.filterwarnings("ignore")
CUDA = "execution.device=cuda"
without_gpu = pytest.mark.skipif(bool(gpu_count()), reason="this machine has a GPU")


def problem_of(name, *settings, task="binary"):
    config = toys.config("tuned_single", f"roster.models=['{name}']", *settings)
    return Problem.of(toys.table(task), "y", config)


def fitter_of(problem):
    return fold_fitter(problem, generate_features(problem))


def request(name, params, gpus=0):
    return FitRequest(name, FitKey("given", 0, 0), {}, params, gpus=gpus)


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("execution.seed=0", None),
        ("roster.monotone_constraints.a=1", "it has no monotone constraints on a GPU"),
        ("problem_type=quantile", "it has no quantiles on a GPU"),
        ("hpo.spaces.CAT.fixed.rsm.value=0.5", "it has no rsm on a GPU"),
        ("hpo.spaces.CAT.cuda=false", "it has no GPU mode"),
    ],
)
def test_catboost_uses_a_gpu_where_it_can_and_else_keeps_its_whole_space(setting, reason):
    settings = "roster.models=[GBM, XGB, CAT]", setting
    config = toys.config("tuned_single", CUDA, *settings)
    specs, usual = roster(config), roster(toys.config("tuned_single", *settings))
    assert [spec.on_gpu for spec in specs] == [False, True, reason is None]
    assert cpu_reasons(config).get("CAT:symmetric") == reason
    assert not any(spec.on_gpu for spec in usual)
    assert specs[2] == usual[2] if reason else "rsm" not in specs[2].parameters


def test_catboost_on_a_gpu_draws_no_mvs_for_many_classes():
    def drawn(task):
        space = problem_of("CAT", CUDA, task=task).spaces["CAT:symmetric"]
        return {point["bootstrap_type"] for point in space.starting_points(12)}

    assert "MVS" in drawn("binary") - drawn("multiclass")


def test_a_search_is_not_continued_on_another_device_but_is_from_before_there_was_one():
    cpu, cuda = (fingerprint_of(problem_of("XGB", *device)) for device in ((), (CUDA,)))
    assert cuda.differences(cpu.to_dict()) == ["execution.device was 'cpu' and is now 'cuda'"]
    older = cpu.to_dict()
    del older["fixed"]["execution.device"]
    assert cpu.differences(older) == [] and cuda.differences(older)


@without_gpu
@pytest.mark.parametrize(
    ("address", "message"),
    [(None, "finds no GPU on this machine"), ("auto", "head fits 'XGB:gbtree' itself")],
)
def test_fits_that_could_reach_no_gpu_are_refused_at_once(address, message, tmp_path, monkeypatch):
    monkeypatch.setattr(placement, "_is_connected", lambda: False)
    config = toys.config("untuned_single", "roster.models=[XGB]", CUDA, "execution.final_fit=head")
    with pytest.raises(InputError, match=message):
        fit_pipeline(toys.table(), "y", config, tmp_path / "run", address=address)
    assert not list(tmp_path.glob("run/*"))


@without_gpu
@pytest.mark.parametrize(
    ("name", "word"), [("XGB:gbtree", "XGBoost"), ("CAT:symmetric", "CatBoost")]
)
def test_a_library_that_cannot_use_its_gpu_trains_on_cpus_and_says_so(name, word, monkeypatch):
    monkeypatch.setattr(fitting, "usable_share", lambda gpus: gpus)
    fitter = fitter_of(problem_of(name, CUDA))
    plain, denied = (fitter.evaluate(request(name, {"learning_rate": 0.5}, g), 60) for g in (0, 1))
    assert denied.value == plain.value and "no_gpu" not in plain.detail
    assert denied.detail["no_gpu"].startswith(word)


def test_a_full_gpu_is_a_lack_of_memory_and_so_is_tried_again(monkeypatch):
    def full(*_, **__):
        raise RuntimeError("Memory allocation error on worker 0: cudaErrorMemoryAllocation")

    monkeypatch.setattr(fitting, "usable_share", lambda gpus: gpus)
    monkeypatch.setattr(XGBoost, "_fit", full)
    with pytest.raises(MemoryError):
        fitter_of(problem_of("XGB", CUDA)).evaluate(request("XGB:gbtree", {}, 0.25), 60)


def test_catboost_trains_trees_in_stages_that_it_cannot_drop_afterwards(monkeypatch):
    fitter = fitter_of(problem_of("CAT"))
    params = {"iterations": 800, "learning_rate": 0.015, "depth": 2, "grow_policy": "Depthwise"}
    whole, fold = fitter.fit(request("CAT:symmetric", params | {"ag.early_stop": 800}))
    monkeypatch.setattr(catboost, "MANY_ROUNDS", 0)
    monkeypatch.setattr(catboost, "can_shrink", lambda _: True)  # on CPUs, only those are staged
    monkeypatch.setattr(catboost_stages, "CALLBACK_ROUNDS", catboost_stages.FIRST_STAGE)
    staged, _ = fitter.fit(request("CAT:symmetric", params | {"ag.early_stop": 800}))
    assert staged.model.tree_count_ == whole.model.tree_count_ < 800
    assert np.array_equal(staged.predict_proba(fold.val.X), whole.predict_proba(fold.val.X))


@pytest.mark.parametrize(("task", "early_stop"), [("binary", 20), ("regression", None)])
def test_catboost_in_stages_is_the_model_that_a_callback_gives(task, early_stop, monkeypatch):
    fitter = fitter_of(problem_of("CAT", task=task))
    params = {"iterations": 500, "learning_rate": 0.01, "depth": 2, "ag.early_stop": early_stop}
    whole, fold = fitter.fit(request("CAT:symmetric", params))
    monkeypatch.setattr(catboost, "MANY_ROUNDS", 0)
    monkeypatch.setattr(catboost_stages, "CALLBACK_ROUNDS", catboost_stages.FIRST_STAGE)
    staged, _ = fitter.fit(request("CAT:symmetric", params))
    assert staged.model.tree_count_ == whole.model.tree_count_ > catboost_stages.FIRST_STAGE
    assert np.array_equal(staged.predict_proba(fold.val.X), whole.predict_proba(fold.val.X))
