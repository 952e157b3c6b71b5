"""Tuned runs of real models on a real Ray, through the Python API."""

import json
import os
import threading
import urllib.request
from pathlib import Path

import optuna
import pandas as pd
import pytest
import toys
from autogluon.tabular.models import LGBModel
from sklearn.metrics import average_precision_score

from ml4ray import Cancelled, InputError, fit_pipeline, load
from ml4ray.automl.preparing import fold_fitter, generate_features
from ml4ray.automl.problem import Problem
from ml4ray.runs.fingerprint import digest
from ml4ray.runs.folder import request_stop
from ml4ray.runs.store import Store

pytestmark = pytest.mark.usefixtures("cluster")


def study_of(run, name="hpo_gbm_gbdt"):
    return optuna.load_study(
        study_name=name, storage=f"sqlite:///{run.path}/predictor/optuna/{name}.db"
    )


def test_a_run_holds_its_files_its_report_and_its_studies(tuned):
    files = {
        "config.yaml",
        "run.json",
        "leaderboard.csv",
        "ensemble_composition.json",
        "report.html",
    }
    assert files <= {path.name for path in Path(tuned.path).iterdir()}
    assert tuned.held_out["value"] < tuned.held_out["constant"] and tuned.test["rows"] == 400
    assert tuned.record["best_model"].endswith("_FULL") and tuned.positive_class == "fraud"
    for family in tuned.search["families"]:
        assert family["best_params_digest"] == digest(tuned.winners[family["spec"]])
        assert family["best_value"] >= family["default_value"]
        study = study_of(tuned, "hpo_" + family["spec"].lower().replace(":", "_"))
        assert len(study.trials) == 12
        assert family["best_trial"] is None or study.best_value == family["best_value"]


def test_events_give_every_stage_and_trial(tuned):
    stages = [
        e.data["name"] for e in tuned.events if e.kind == "stage" and e.data["status"] == "finished"
    ]
    assert stages == [
        *("prepare", "hyperparameter_search", "full_fits"),
        *("ag_fit", "evaluate", "refit", "publish"),
    ]
    assert sum(event.kind == "optuna_trial" for event in tuned.events) == 36


@pytest.mark.alone
def test_the_search_is_exported_as_ray_metrics(tuned, cluster):
    url = urllib.request.Request(
        f"http://127.0.0.1:{cluster.head_node.metrics_export_port}/metrics",
        headers={"Authorization": f"Bearer {os.environ['RAY_AUTH_TOKEN']}"},
    )
    board = json.loads((Path(__file__).parents[2] / "cluster/grafana-dashboard.json").read_text())
    names = [
        f"ray_ml4ray_{name}"
        for name in (
            "trials",
            "best_score",
            "budget_used_core_seconds",
            "budget_donated_core_seconds",
            "busy_cores",
        )
    ]
    assert all(name in json.dumps(board) for name in names)

    def scraped(event):
        if event.kind == "progress":
            pages.append(urllib.request.urlopen(url).read().decode())
            if all(f"{name}{{" in pages[-1] for name in names) and 'spec="GBM:gbdt"' in pages[-1]:
                raise Cancelled

    pages = []
    config = toys.config(
        "tuned_single", "hpo.num_trials=5000", "hpo.patience_trials=null", "engine.time_limit=90"
    )
    with pytest.raises(Cancelled):
        fit_pipeline(toys.table(), "y", config, on_event=scraped)


def test_one_cpu_of_an_embedded_ray_gives_the_same_trials_and_winners(tuned, tmp_path):
    toys.table(rows=600).to_parquet(tmp_path / "t.parquet")
    toys.ml4ray(
        *("fit", tmp_path / "t.parquet", "--label", "y", "--out", tmp_path / "run"),
        *("--set", "hpo.num_trials=12", "--set", "execution.max_cpus=1"),
        *("--set", "engine.num_bag_folds=3"),
    )
    alone = load(tmp_path / "run")
    assert alone.winners == tuned.winners and alone.held_out == tuned.held_out
    for name in ("hpo_gbm_gbdt", "hpo_xgb_gbtree", "hpo_cat_symmetric"):
        ours, theirs = (
            [(t.params, t.value) for t in study_of(run, name).trials] for run in (alone, tuned)
        )
        assert ours == theirs


def test_without_acceleration_at_width_one_it_is_a_plain_optuna_study(tmp_path):
    settings = [
        "hpo.accelerate=false",
        "hpo.parallel_trials=1",
        "hpo.num_trials=16",
        "execution.seed=7",
    ]
    config = toys.config("tuned_single", *settings, "hpo.spaces.GBM.model=toy_models:ChecksThreads")
    run = fit_pipeline(toys.table(), "y", config)

    problem = Problem.of(toys.table(), "y", config)
    evaluator = fold_fitter(problem, generate_features(problem))
    X, y, (train, val) = evaluator.rows.X, pd.Series(evaluator.rows.y), evaluator.folds[0]

    def objective(trial):
        params = problem.spaces["GBM:gbdt"].suggest(trial)
        weights = None
        if params.pop("ag.balance_classes", False):
            weights = (0.5 / y[train].map(y[train].value_counts(normalize=True))).to_numpy()
        model = LGBModel(
            path=str(tmp_path),
            problem_type="binary",
            eval_metric="log_loss",
            hyperparameters=params,
        )
        model.fit(
            X=X.iloc[train],
            y=y[train],
            X_val=X.iloc[val],
            y_val=y[val],
            sample_weight=weights,
            num_cpus=1,
            num_gpus=0,
        )
        return model.score(X.iloc[val], y[val])

    sampler = optuna.samplers.TPESampler(seed=7, multivariate=True, group=True)
    plain = optuna.create_study(direction="maximize", sampler=sampler)
    plain.optimize(objective, 16)
    assert [t.params for t in study_of(run).trials] == [t.params for t in plain.trials]
    assert study_of(run).best_value == pytest.approx(plain.best_value)


@pytest.mark.alone
def test_a_fit_that_never_returns_does_not_hold_the_search_past_half_the_limit():
    config = toys.config(
        "tuned_single", "engine.time_limit=24", "hpo.spaces.GBM.model=toy_models:HangsInTrials"
    )
    config.hpo.portfolio = 0
    events = []
    run = fit_pipeline(toys.table(), "y", config, on_event=events.append)
    (ended,) = (
        e.seconds
        for e in events
        if e.data.get("name") == "full_fits" and e.data["status"] == "started"
    )
    assert 11 < ended < 12 + 4 and run.search["families"][0]["stopped_by_budget"]
    assert run.record["seconds"] < 24


def test_failed_trials_unsearched_specs_and_a_perfect_score_are_reported():
    table = toys.table().assign(leak=lambda t: t["y"] == "fraud")
    settings = [
        "roster.models=[GBM, XGB, 'GBM:extra']",
        "hpo.spaces.GBM.model=toy_models:FailsInTrials",
    ]
    run = fit_pipeline(table, "y", toys.config("tuned_single", "eval_metric=roc_auc", *settings))
    failed, perfect, unsearched = run.search["families"]
    assert (failed["trials_failed"], failed["best_value"], run.winners["GBM:gbdt"]) == (
        4,
        None,
        {"seed": 0},
    )
    assert (perfect["stop_reason"], perfect["stopped_by_budget"]) == ("optimum", False)
    assert (unsearched["has_space"], unsearched["trials_requested"]) == (False, 0)
    said = " ".join(run.warnings)
    assert "4 of 4 search trials failed. It falls back" in said and "scored perfectly" in said


@pytest.mark.parametrize("positive", ["fraud", "legit"])
def test_the_search_and_the_predictor_agree_on_class_one(positive):
    settings = [
        f"positive_class={positive}",
        "eval_metric=average_precision",
        "engine.refit_full=false",
        "engine.calibrate=false",
    ]
    table, config = toys.table(), toys.config("tuned_single", "hpo.num_trials=2", *settings)
    run = fit_pipeline(table, "y", config)
    val = table.iloc[Problem.of(table, "y", config).folds.search[0].val]
    score = average_precision_score(val["y"] == positive, run.predict_proba(val)[positive])
    assert run.search["families"][0]["best_value"] == pytest.approx(score)
    assert run.predictor.positive_class == positive


@pytest.mark.parametrize(
    ("setting", "balances"),
    [
        ("eval_metric=log_loss", False),
        ("eval_metric=f1", False),
        ("eval_metric=roc_auc", True),
        ("hpo.accelerate=false", True),
    ],
)
def test_what_acceleration_adds_and_leaves_out(setting, balances):
    problem = Problem.of(toys.table(), "y", toys.config("tuned_single", setting))
    facts = problem.spaces["GBM:gbdt"].facts
    assert facts.may_balance == balances
    assert facts.may_pair == facts.may_cross == problem.config.hpo.accelerate


def test_a_cancelled_run_continues_and_later_commands_reuse_its_search(tmp_path):
    def fit(*settings, **options):
        config = toys.config(
            "tuned_single", "hpo.num_trials=40", "hpo.patience_trials=null", *settings
        )
        return fit_pipeline(toys.table(), "y", config, tmp_path, **options)

    cancel = threading.Event()
    with pytest.raises(Cancelled):
        fit(cancel=cancel, on_event=lambda event: event.kind == "optuna_trial" and cancel.set())
    fits = 40 + 2 + 1 + 1 + 1  # screens, the portfolio, the finalist, the defaults and the refit
    assert 0 < len(toys.logged_fits(tmp_path)) < fits
    first = fit(overwrite=True)  # as a retried job would
    assert len(toys.logged_fits(tmp_path)) == fits

    assert fit().record == first.record
    bagged = fit("engine.num_bag_folds=2")
    assert bagged.record["stages"]["hyperparameter_search"]["reason"] == "finished_earlier"
    assert bagged.search == first.search and "BAG" in bagged.record["best_model"]

    for setting, difference in [
        ("execution.seed=1", "execution.seed was 0 and is now 1"),
        ("hpo.num_trials=9", "may grow, but fell from 40 to 9"),
        ("hpo.spaces.GBM.parameters.max_bin.value=9", "the space of GBM:gbdt changed"),
    ]:
        with pytest.raises(InputError, match=difference):
            fit(setting)
    assert len(study_of(fit("hpo.num_trials=44")).trials) == 44
    assert sum(result["stage"] == "trial" for result in toys.logged_fits(tmp_path)) == 44


def test_a_users_numpy_metric_tunes_every_booster():
    config = toys.config("tuned_single", "roster.models=[GBM, XGB, CAT]", "hpo.num_trials=2")
    config.eval_metric = lambda y, predicted: abs(y - predicted).mean()
    run = fit_pipeline(toys.table("regression"), "y", config)
    assert all(-2 < family["best_value"] < 0 for family in run.search["families"])


def test_a_stop_request_ships_the_best_so_far(tmp_path):
    def stop(event):
        if event.kind == "optuna_trial":
            request_stop(Store(tmp_path))

    config = toys.config("tuned_single", "hpo.num_trials=5000", "hpo.patience_trials=null")
    (family,) = fit_pipeline(toys.table(), "y", config, tmp_path, on_event=stop).search["families"]
    assert family["stopped_by_budget"] and family["trials_completed"] > 0
