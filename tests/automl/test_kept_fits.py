"""Fits that the workers keep, and that the head adopts: real models on a real Ray."""

import json
import math
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toys
from toy_models import Spy

from ml4ray import Cancelled, fit_pipeline
from ml4ray.automl import cluster as cluster_module
from ml4ray.automl import members
from ml4ray.distributed.fit_task import run_fit
from ml4ray.errors import NoWorkers
from ml4ray.pipeline import refit

pytestmark = pytest.mark.usefixtures("cluster")
SPY = "hpo.spaces.GBM.model=toy_models:Spy"
NEW = toys.table(seed=1)


def fit(*settings, table=None, preset="tuned_ensemble", **options):
    config = toys.config(preset, "engine.num_bag_folds=3", *settings)
    return fit_pipeline(toys.table() if table is None else table, "y", config, **options)


def repeats(path):
    """How many of a run's logged fits an earlier one had already made."""
    made = Counter((r["study"], r["stage"], r["trial"], r["fold"]) for r in toys.logged_fits(path))
    return made.total() - len(made)


def stop_at(stage):
    cancel = threading.Event()
    return {"cancel": cancel, "on_event": lambda e: e.data.get("name") == stage and cancel.set()}


@pytest.fixture(scope="module")
def undisturbed(cluster):
    return fit()


def test_two_workers_make_every_fit_once_and_the_head_trains_nothing(cluster):
    second = cluster.add_private_node(num_cpus=1)
    try:
        Spy.fits.clear()
        run = fit(SPY, "hpo.num_trials=150", "hpo.patience_trials=null", "hpo.finalists=4")
    finally:
        cluster.remove_node(second)
    fits = toys.logged_fits(run.path)
    assert not Spy.fits and not repeats(run.path) and len({fit["node"] for fit in fits}) == 2
    assert sum(fit["stage"] == "refit" for fit in fits) == len(run.record["members"]["GBM:gbdt"])


@pytest.mark.parametrize(("task", "bag"), [("multiclass", 3), ("regression", 0)])
def test_adopted_fits_predict_as_those_that_the_head_makes(task, bag):
    rng = np.random.default_rng(0)
    table = toys.table(task, 600).assign(w=rng.integers(1, 4, 600), shop=rng.integers(0, 70, 600))
    table["shop"] = "shop " + table["shop"].astype(str)
    settings = [
        *("roster.models=[GBM, XGB, CAT, MLP, RF]", "engine.sample_weight=w"),
        *(f"engine.num_bag_folds={bag}", "hpo.provider=none", "split.out_of_fold=false"),
        "hpo.spaces.GBM.fixed={target_means: {value: true}, crosses: {value: 2}}",
        "hpo.spaces.CAT.fixed.iterations.value=30",
        "hpo.spaces.RF.fixed.n_estimators.value=10",
        "hpo.spaces.MLP.fixed.min_steps.value=50",
    ]
    there = fit(*settings, table=table, address="auto")
    here = fit(*settings, "execution.final_fit=head", table=table, address="auto")
    assert toys.logged_fits(there.path) and not toys.logged_fits(here.path)
    assert there.predictor.model_names() == here.predictor.model_names()
    ours, theirs = (
        (run.predictor.predict_proba_multi if run.classes else run.predictor.predict_multi)(table)
        for run in (there, here)
    )
    for model, output in ours.items():
        np.testing.assert_allclose(output, theirs[model], atol=1e-4, err_msg=model)


def test_only_the_blends_members_are_published(tuned):
    folder, members = Path(tuned.path), sum(map(len, tuned.record["members"].values()))
    candidates = sum(family["candidates"] for family in tuned.search["families"])
    models = [path.name for path in (folder / "predictor/models").iterdir() if path.is_dir()]
    assert 1 < members < candidates and len(models) == 2 * (members + 1)  # and their refits
    assert not list(folder.glob("log/*/kept/*"))


@pytest.mark.parametrize("stage", ["full_fits", "ag_fit"])
def test_a_cancelled_run_repeats_no_fit_and_ships_the_same_model(stage, undisturbed, tmp_path):
    with pytest.raises(Cancelled):
        fit(path=tmp_path, **stop_at(stage))
    assert list(tmp_path.glob("log/*/kept/*"))
    run = fit(path=tmp_path)
    assert not repeats(tmp_path) and run.held_out == undisturbed.held_out
    pd.testing.assert_frame_equal(run.predict_proba(NEW), undisturbed.predict_proba(NEW))


@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_bytes(b"half a model")])
def test_a_kept_model_that_is_lost_or_damaged_is_fitted_again(harm, undisturbed, tmp_path):
    with pytest.raises(Cancelled):
        fit(path=tmp_path, **stop_at("ag_fit"))
    # Only a candidate's models are needed again, and the store holds other trials' too.
    (outcome,) = tmp_path.glob("log/*/outcome.json")
    candidates = json.loads(outcome.read_text())["outcomes"]["GBM:gbdt"]["candidates"]
    for name in candidates[0]["kept"][:2]:
        harm(outcome.parent / "kept" / name)
    run = fit(path=tmp_path)
    assert repeats(tmp_path) == 2
    pd.testing.assert_frame_equal(run.predict_proba(NEW), undisturbed.predict_proba(NEW))


def test_with_no_workers_left_the_head_makes_the_refits(cluster, undisturbed, monkeypatch):
    def lose_the_worker(problem, *arguments):
        cluster.remove_node(cluster.worker)
        return refits(problem, *arguments)

    refits = members._refit
    monkeypatch.setattr(members, "_refit", lose_the_worker)
    monkeypatch.setattr(cluster_module, "HEAD_WAIT_SECONDS", 1)
    try:
        run = fit()
    finally:
        cluster.worker = cluster.add_private_node(num_cpus=2)
    assert "refit" not in {fit["stage"] for fit in toys.logged_fits(run.path)}
    pd.testing.assert_frame_equal(run.predict_proba(NEW), undisturbed.predict_proba(NEW))


def test_a_search_continues_on_a_bag_whose_folds_it_had_only_scored(tmp_path):
    fit(preset="reliable_tuned_ensemble", path=tmp_path)
    wider = fit("engine.num_bag_folds=5", preset="reliable_tuned_ensemble", path=tmp_path)
    fresh = fit("engine.num_bag_folds=5", preset="reliable_tuned_ensemble")
    pd.testing.assert_frame_equal(wider.predict_proba(NEW), fresh.predict_proba(NEW))


def test_with_no_time_for_ray_an_earlier_winner_still_ships(tmp_path, monkeypatch):
    settings = "hpo.num_trials=20", "hpo.portfolio=0", "engine.weighted_ensemble=false"
    first = fit(*settings, path=tmp_path).winners
    monkeypatch.setattr(cluster_module.Cluster, "has_time", False)
    again = fit(*settings, "engine.calibrate=false", path=tmp_path)
    assert again.winners == first and again.search["families"][0]["best_trial"] is not None


def test_logged_refits_ship_with_no_time_for_ray(undisturbed, tmp_path, monkeypatch):
    with pytest.raises(Cancelled):
        fit(SPY, path=tmp_path, **stop_at("ag_fit"))
    monkeypatch.setattr(cluster_module.Cluster, "has_time", False)
    Spy.fits.clear()
    run = fit(SPY, path=tmp_path)
    assert not Spy.fits
    pd.testing.assert_frame_equal(run.predict_proba(NEW), undisturbed.predict_proba(NEW))


def test_fits_that_a_limit_shortened_are_made_again_without_it(tmp_path):
    slow = "hpo.spaces.GBM.model=toy_models:Hurried"
    with pytest.raises(Cancelled):
        fit(slow, "engine.time_limit=600", path=tmp_path, **stop_at("full_fits"))
    assert "short" in {each["status"] for each in toys.logged_fits(tmp_path)}
    run, fresh = (
        fit(slow, "engine.time_limit=null", path=tmp_path),
        fit(slow, "engine.time_limit=null"),
    )
    assert not run.warnings
    pd.testing.assert_frame_equal(run.predict_proba(NEW), fresh.predict_proba(NEW))


def test_an_untuned_run_that_loses_its_workers_keeps_every_spec(tmp_path, monkeypatch):
    def lost(self, names, prepare, *_, **__):
        """Log the first spec's fits, as if the workers had vanished after them."""
        (plan, *_), fitter = prepare()
        fits = list(plan.build().wanted())
        self._journal.record([run_fit(fitter, each, math.inf, "gone") for each in fits])
        raise NoWorkers

    monkeypatch.setattr(cluster_module.Cluster, "run", lost)
    settings = "roster.models=[GBM, XGB]", "hpo.provider=none", "engine.refit_full=false"
    run = fit(*settings, address="auto")
    assert all(run.record["members"].values()) and not run.warnings


def test_a_refit_on_the_same_rows_rebuilds_the_whole_blend(tuned):
    again = refit(tuned, toys.table(rows=600))
    assert again.record["members"] == tuned.record["members"] and again.winners == tuned.winners
    np.testing.assert_allclose(again.predict_proba(NEW), tuned.predict_proba(NEW), atol=0.02)


@pytest.mark.parametrize(
    ("setting", "refitted"),
    [
        ("split.out_of_fold=true", False),
        ("split.out_of_fold=false", True),
        ("deployment.max_inference_seconds_per_row=1", True),
    ],
)
def test_a_large_tables_bags_ship_if_they_have_seen_every_row(setting, refitted):
    run = fit(setting, "hpo.provider=none", table=toys.table(rows=5000))
    assert run.record["best_model"].endswith("_FULL") == refitted and not run.warnings


def test_best_blends_a_bag_of_networks_with_refitted_boosters():
    table = toys.table("regression", 600)
    run = fit("roster.models=[GBM, MLP]", "hpo.portfolio=1", table=table, preset="best")
    assert all(run.record["members"].values())
    refitted = {fit["study"] for fit in toys.logged_fits(run.path) if fit["stage"] == "refit"}
    assert refitted == {"GBM:gbdt"} and not run.warnings
    assert json.loads(Path(run.path, "run.json").read_text())["split"]["holdout_rows"] == 0


@pytest.mark.parametrize("setting", ["engine.num_stack_levels=1", "hpo.accelerate=false"])
def test_the_head_trains_no_first_level_again(setting):
    Spy.fits.clear()
    run = fit(SPY, setting, "engine.refit_full=false")
    stacked = [name for name in run.predictor.model_names() if "BAG_L2" in name]
    assert len(Spy.fits) >= 3 * len(stacked) and ("stack" in setting) == bool(Spy.fits)
    assert len(Spy.fits) <= 3 * run.search["families"][0]["candidates"] and not repeats(run.path)


@pytest.mark.parametrize(("bag", "time_column"), [(0, "day"), (3, "null")])
def test_the_head_repeats_no_refit_of_a_run_with_a_holdout(bag, time_column):
    table = toys.table(rows=600).assign(day=pd.date_range("2020", periods=600))
    Spy.fits.clear()
    split = f"split.time_column={time_column}", "split.out_of_fold=false"
    run = fit(SPY, f"engine.num_bag_folds={bag}", *split, table=table)
    assert run.record["best_model"].endswith("_FULL") and not Spy.fits
