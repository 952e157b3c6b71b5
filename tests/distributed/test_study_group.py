"""The actors and tasks on a real Ray, with toy fits."""

import os
import random
import signal
import time

import pytest
import ray
from ray.util import state
from toys import ToyEvaluator, drive, essence, plan, toy_score, until

from ml4ray import Cancelled, RunError
from ml4ray.distributed import study_group
from ml4ray.distributed.budget_actor import SearchLimits
from ml4ray.distributed.study_group import StudyGroup
from ml4ray.fits.records import FitResult
from ml4ray.scheduling.allocator import donations

pytestmark = pytest.mark.usefixtures("cluster")
PLANS = [plan("GBM:gbdt", folds=3, num_trials=16), plan("XGB:gbtree", bag=3, num_trials=16)]
PLAIN = {"accelerate": False, "patience_trials": None}


class Recorder:
    """Collects results, and does something once it has `after` of them."""

    def __init__(self, action=None, after=0):
        self.results, self.action, self.after = [], action, after

    def update(self, study, update):
        self.results += update.results

    def tick(self, cpus):
        if self.action and len(self.results) >= self.after:
            action, self.action = self.action, None
            action(self)
        return False


def search(plans, evaluator, recorder=None, history=(), **limits):
    recorder = recorder or Recorder()
    with StudyGroup([each.name for each in plans], SearchLimits(**limits)) as recorder.search:
        recorder.search.put(evaluator)
        return recorder.search.run(plans, history, recorder), recorder.results


def assert_undisturbed(outcomes):
    for each in PLANS:
        study = each.build()
        drive(study)
        assert essence(outcomes[each.name]) == essence(study.outcome())


def most_at_once(results):
    starts = [result.started + 0.005 for result in results]
    return max(sum(r.started <= t < r.started + r.seconds for r in results) for t in starts)


@pytest.mark.parametrize("cpus", [1, 2])
def test_any_number_of_cpus_gives_the_same_study(cpus):
    outcomes, results = search(PLANS, ToyEvaluator(), max_cpus=cpus)
    assert_undisturbed(outcomes)
    assert most_at_once(results) == cpus
    order = [r.key.trial for r in results if (r.study, r.key.stage) == ("XGB:gbtree", "trial")]
    fold_order = [r.key for r in results if r.study == "GBM:gbdt" and r.key.stage == "trial"]
    assert cpus == 1 or order != sorted(order) or fold_order != sorted(fold_order)


@pytest.mark.alone
def test_a_study_that_ends_early_donates_and_another_uses_it():
    plans = [plan("GBM:gbdt", num_trials=2, **PLAIN), plan("XGB:gbtree", num_trials=5000, **PLAIN)]
    evaluator = ToyEvaluator({"GBM:gbdt": 0.1, "XGB:gbtree": 0.1})
    outcomes, results = search(plans, evaluator, deadline=time.time() + 20)
    used = {
        each.name: sum(r.core_seconds for r in results if r.study == each.name) for each in plans
    }
    shares = donations(used)
    assert (
        shares["GBM:gbdt"][0] == pytest.approx(shares["XGB:gbtree"][1])
        and shares["GBM:gbdt"][0] > 1
    )
    assert most_at_once([r for r in results if r.study == "XGB:gbtree"]) == 2
    assert [outcome.stopped_by_budget for outcome in outcomes.values()] == [False, True]


@pytest.mark.alone
def test_fits_that_raise_crash_hang_or_run_out_of_memory_fail_alone():
    faults = {
        ("GBM:gbdt", n): fault for n, fault in enumerate(["raise", "crash", "hang", "memory"])
    }
    outcomes, _ = search([plan(num_trials=8, **PLAIN)], ToyEvaluator(faults=faults), fit_timeout=2)
    assert [trial.error for trial in outcomes["GBM:gbdt"].trials] == [
        "ValueError: no good",
        "It crashed its process 3 times.",
        "It hung for 2 s.",
        "It ran out of memory 3 times.",
        *[None] * 4,
    ]


def test_a_crash_among_short_fits_that_share_a_task_is_pinned_on_its_own_trial():
    wide = plan(num_trials=150, parallel_trials=150, startup_trials=150, **PLAIN)
    outcomes, _ = search([wide], ToyEvaluator({"GBM:gbdt": 0.002}, {("GBM:gbdt", 70): "crash"}))
    assert [trial.number for trial in outcomes["GBM:gbdt"].trials if trial.state != "complete"] == [
        70
    ]


def kill_worker(recorder):
    os.kill(recorder.results[-1].score.detail["pid"], signal.SIGKILL)


def kill_study(recorder):
    ray.kill(recorder.search._actors["GBM:gbdt"])


def kill_budget(recorder):
    ray.kill(recorder.search._actors[None])


@pytest.mark.parametrize("fault", [kill_worker, kill_study, kill_budget])
def test_a_killed_process_changes_nothing_and_repeats_no_finished_fit(fault):
    recorder = Recorder(fault, after=random.Random(fault.__name__).randint(3, 25))
    outcomes, results = search(
        PLANS, ToyEvaluator({"GBM:gbdt": 0.05, "XGB:gbtree": 0.05}), recorder
    )
    assert recorder.action is None
    assert_undisturbed(outcomes)
    finished = [(result.study, result.key) for result in results if result.score.status != "cut"]
    assert len(finished) == len(set(finished))


def test_a_lost_node_changes_nothing_and_one_that_joins_is_used(cluster):
    def replace_the_only_worker(recorder):
        cluster.remove_node(cluster.worker, allow_graceful=False)
        cluster.worker = cluster.add_private_node(num_cpus=2)

    recorder = Recorder(replace_the_only_worker, after=random.Random(0).randint(3, 10))
    outcomes, results = search(PLANS, ToyEvaluator({"GBM:gbdt": 0.1, "XGB:gbtree": 0.1}), recorder)
    assert_undisturbed(outcomes)
    assert len({result.node for result in results}) == 2


@pytest.mark.alone
def test_with_no_workers_fits_are_demand_for_the_autoscaler_and_then_an_error(cluster):
    class Watcher(Recorder):
        def tick(self, cpus):
            usage = ray._private.state.state._connect_and_get_accessor().get_all_resource_usage()
            load = ray._private.gcs_utils.ResourceUsageBatchData.FromString(usage)
            shapes = load.resource_load_by_shape.resource_demands
            if sum(shape.shape.get("CPU", 0) for shape in shapes) >= 1:
                raise Cancelled

    cluster.remove_node(cluster.worker)
    try:
        with pytest.raises(Cancelled):
            search(PLANS[:1], ToyEvaluator(), Watcher(), worker_wait=60)
        with pytest.raises(RunError, match="No node has offered Ray a CPU"):
            search(PLANS[:1], ToyEvaluator(), worker_wait=1)
    finally:
        cluster.worker = cluster.add_private_node(num_cpus=2)


def test_a_fit_that_wants_more_than_any_node_has_is_given_what_there_is():
    wide = plan(num_trials=2, rows=10**8, threaded=True, **PLAIN)
    _, results = search([wide], ToyEvaluator(), fit_memory=1e15)
    assert wide.fits.threads(10**8) == 8 and [result.threads for result in results] == [2, 2, 2]


def test_fits_of_one_and_of_two_threads_share_a_cap_of_two():
    specs = ("GBM:gbdt", "XGB:gbtree")
    plans = [plan(spec, rows=10**6, threaded=True, num_trials=6) for spec in specs]
    outcomes, results = search(plans, ToyEvaluator(), max_cpus=2)
    assert {(r.key.stage, r.threads) for r in results} - {("trial", 2)} == {
        ("trial", 1),
        ("portfolio", 2),
        ("confirm", 2),
        ("baseline", 2),
    }
    assert all(outcome.winner.value for outcome in outcomes.values())


@pytest.mark.alone
def test_a_lone_fit_is_lent_the_idle_core():
    lone = plan(
        num_trials=12, startup_trials=1, parallel_trials=1, rows=50_000, threaded=True, **PLAIN
    )
    # Were the defaults still waiting for a worker to start, no trial would be alone.
    (defaults,) = (fit for fit in lone.build().wanted() if fit.key.stage == "baseline")
    history = [FitResult(defaults.study, defaults.key, defaults.draws, toy_score(defaults))]
    outcomes, results = search([lone], ToyEvaluator(), history=history)
    trials = [result for result in results if result.key.stage == "trial"]
    assert lone.fits.threads(50_000) == 1 and trials[-1].threads == 2
    study = lone.build()
    drive(study)
    assert essence(outcomes[lone.name]) == essence(study.outcome())


def test_workers_with_other_packages_are_named(monkeypatch):
    monkeypatch.setattr(study_group, "package_versions", lambda: {"ml4ray": "0.0.1"})
    with pytest.raises(RunError, match=r"has ml4ray .*, and the driver has 0\.0\.1"):
        search(PLANS[:1], ToyEvaluator())


@pytest.mark.alone  # a study has half a second to report its cancelled fits
def test_work_is_named_in_the_dashboard_and_a_cancel_leaves_none(cluster):
    def alive():
        actors = state.list_actors(cluster.url, filters=[("state", "=", "ALIVE")], detail=True)
        tasks = state.list_tasks(
            cluster.url,
            filters=[("state", "=", "RUNNING"), ("node_id", "=", cluster.worker.node_id)],
        )
        return {actor.repr_name for actor in actors if "ml4ray" in actor.name} | {
            t.name for t in tasks if "GBM" in t.name
        }

    def cancel(recorder):
        until(lambda: {"StudyActor(GBM:gbdt)", "BudgetActor", "GBM:gbdt trial"} <= alive())
        raise Cancelled

    evaluator = ToyEvaluator(faults={("GBM:gbdt", 1): "hang"})
    with pytest.raises(Cancelled):
        search([plan(**PLAIN)], evaluator, Recorder(cancel, after=2))
    until(lambda: not alive() and ray.available_resources().get("CPU") == 2, 20)
    assert not ray.util.placement_group_table()
