"""How GPUs are shared out, on a clock of our own and without Ray."""

import heapq
import math
import random
from dataclasses import replace

import pytest
import toys
from hypothesis import given, settings
from hypothesis import strategies as st

from ml4ray.fits.records import FitKey, FitRequest, FitResult
from ml4ray.scheduling.allocator import CoreAllocator, Demand, Grant
from ml4ray.scheduling.capacity import Capacity
from ml4ray.scheduling.dispatcher import Dispatcher
from ml4ray.scheduling.reservations import Reservations
from ml4ray.search.candidates import FitPlan
from ml4ray.search.study import WrapUp

GIB = 2**30


def on_gpu(spec="XGB:gbtree", **options):
    plan = toys.plan(spec, **options)
    return replace(plan, fits=replace(plan.fits, gpu=True))


def node(cpus, gpus, elastic=False):
    return Capacity({"node": (cpus, math.inf)}, elastic, {"node": gpus} if gpus else {})


def allocator_of(cpus, gpus, **options):
    allocator = CoreAllocator(lambda: 0, **options)
    allocator.resize(cpus, gpus)
    return allocator


def wanting(share, count, **demand):
    return Demand(waiting=(1,) * count, gpus_waiting=(share,) * count, **demand)


def search(studies, capacity, rng):
    """Run the studies, losing a tenth of the tasks. Return the most GPUs that were ever in use."""
    now, running, most = 0.0, [], 0
    allocator = allocator_of(capacity.cpus, capacity.gpus)
    dispatchers = {name: Dispatcher(study, lambda: now) for name, study in studies.items()}
    while True:
        for name, dispatcher in [*dispatchers.items()] * 3:
            allocator.declare(name, dispatcher.demand())
            dispatcher.accept(allocator.grant(name), capacity)
            for batch in dispatcher.dispatch():
                heapq.heappush(running, (now + rng.random(), name, batch))
        most = max(most, sum(batch[0].gpus for *_, batch in running))
        if not running:
            return most
        now, name, batch = heapq.heappop(running)
        died = rng.random() < 0.1
        results = [FitResult(f.study, f.key, f.draws, toys.toy_score(f), 0, 1) for f in batch]
        dispatchers[name].finish(batch, [] if died else results, died=died)


@settings(max_examples=5)
@given(st.integers(1, 32), st.integers(1, 4), st.integers(0, 99))
def test_gpus_are_never_overbooked_and_their_number_changes_no_outcome(cpus, gpus, seed):
    small = {"folds": 3, "num_trials": 8}
    plans = [toys.plan(**small), on_gpu(**small), on_gpu("CAT:symmetric", rows=10**7, **small)]
    studies = {plan.name: plan.build() for plan in plans}
    assert 0 < search(studies, node(cpus, gpus), random.Random(seed)) <= gpus
    for plan in plans:
        toys.drive(alone := plan.build())
        assert toys.essence(studies[plan.name].outcome()) == toys.essence(alone.outcome())


def test_a_study_that_waits_for_a_gpu_holds_up_none_on_cpus():
    studies = {"gpu": on_gpu(num_trials=4).build(), "cpu": toys.plan(num_trials=4).build()}
    assert search(studies, node(2, 0), random.Random(0)) == 0
    assert [study.finished for study in studies.values()] == [False, True]


@pytest.mark.parametrize(
    ("rows", "gpu", "share", "threads"),
    [
        (10**3, True, 0.25, 1),
        (10**6, True, 0.25, 1),
        (2 * 10**6, True, 0.5, 2),
        (10**8, True, 1, 4),
        (10**8, False, 0, 8),
    ],
)
def test_a_fits_share_follows_from_the_table(rows, gpu, share, threads):
    fit = FitRequest("a", FitKey("given", 0, 0), {}, {})
    fit = FitPlan("a", rows, 50, threaded=True, gpu=gpu).sized(fit)
    assert (fit.gpus, fit.threads, fit.useful_threads) == (share, threads, threads)


def test_the_cores_that_gpu_fits_leave_go_to_the_others():
    allocator = allocator_of(16, 1, max_cpus=16)
    allocator.declare("gpu", wanting(0.25, 20))
    allocator.declare("cpu", Demand(waiting=(1,) * 20))
    held = allocator.gpus_held("gpu"), allocator.held("gpu"), allocator.held("cpu")
    assert held == (1, 4, 12)


def test_a_gpu_goes_to_the_study_with_the_fewest_gpu_seconds_and_is_saved_up_for_it():
    allocator = allocator_of(16, 1)
    allocator.declare("small", Demand(taken=4, gpus_taken=1))
    allocator.declare("whole", wanting(1, 1, gpu_seconds=10, used=1000))
    for ended in (1, 2, 3, 4):
        counts = {"taken": 4, "returned": ended, "gpus_taken": 1, "gpus_returned": ended / 4}
        allocator.declare("small", wanting(0.25, 9, gpu_seconds=20, **counts))
        assert allocator.gpus_held("small") == 1 - ended / 4
    assert allocator.gpus_held("whole") == 1


def test_a_fit_whose_task_died_is_given_a_whole_gpu():
    dispatcher = Dispatcher(on_gpu().build(), lambda: 0)
    dispatcher.accept(Grant(1, cpus=4, gpus=0.25, cluster_gpus=1), node(4, 1))
    (batch,) = dispatcher.dispatch()
    dispatcher.finish(batch, [], died=True)
    dispatcher.accept(Grant(2, cpus=4, gpus=1.25, cluster_gpus=1), node(4, 1))
    assert dispatcher.dispatch() == [[replace(batch[0], gpus=1)]]


def test_a_gpu_fit_asks_for_no_more_than_a_node_with_a_gpu_has():
    capacity = Capacity({"large": (64, 256 * GIB), "gpu": (2, 8 * GIB)}, node_gpus={"gpu": 1})
    dispatcher = Dispatcher(on_gpu(rows=10**8, threaded=True).build(), lambda: 0)
    dispatcher.accept(Grant(66, cpus=66, gpus=1, cluster_gpus=1), capacity)
    ((fit,),) = dispatcher.dispatch()
    assert (fit.threads, Reservations(100 * GIB).memory(fit, capacity)) == (2, 8 * GIB)


def test_a_candidates_time_is_split_by_the_fits_that_the_gpus_hold_at_once():
    def first_fit(gpus):
        dispatcher = Dispatcher(on_gpu(bag=8).build(), lambda: 0, deadline=100)
        dispatcher.accept(Grant(1, cpus=64, gpus=0.25, cluster_gpus=gpus), node(64, gpus))
        return dispatcher.dispatch()[0][0]

    assert first_fit(1).share == first_fit(2).share / 2


@pytest.mark.parametrize(("elastic", "cap", "some"), [(True, None, 4), (True, 4, 1), (False, 4, 0)])
def test_an_autoscaler_is_asked_for_gpus_and_not_for_cores_that_are_no_use(elastic, cap, some):
    allocator = allocator_of(8, 0, max_cpus=cap)
    plan = on_gpu(num_trials=12, parallel_trials=12, startup_trials=12, accelerate=False)
    dispatcher = Dispatcher(plan.build(), lambda: 0)
    dispatcher.accept(Grant(0, cpus=8), node(8, 0, elastic))
    assert dispatcher.dispatch() == []
    allocator.declare("a", dispatcher.demand())
    # Twelve trials and the defaults, at four to a GPU.
    assert (allocator.missing_gpus(), allocator.missing_cores()) == (some, 0)


@pytest.mark.parametrize(("gpus", "reserve"), [(1, 60), (2, 30)])
def test_time_is_reserved_for_refits_that_must_share_the_gpus(gpus, reserve):
    allocator = allocator_of(64, gpus, deadline=1000)
    for study in "ab":
        allocator.declare(study, Demand(wrap_up=WrapUp(0, 30, refit_gpu_seconds=30)))
    assert allocator.grant("a").reserve == reserve
