"""Dispatchers and an allocator together, on a clock of their own and without Ray."""

import heapq
import math
import random

import pytest
import toys
from hypothesis import given, settings
from hypothesis import strategies as st

from ml4ray.fits.records import FitResult
from ml4ray.scheduling.allocator import CoreAllocator, Grant
from ml4ray.scheduling.capacity import Capacity
from ml4ray.scheduling.dispatcher import GRACE_SECONDS, MAX_BATCH, Dispatcher
from ml4ray.search.enumeration import ListStrategy
from ml4ray.search.study import Scoreboard, Study


def node(cpus):
    return Capacity({"node": (cpus, math.inf)})


def results(batch, seconds=1.0):
    return [FitResult(f.study, f.key, f.draws, toys.toy_score(f), 0, seconds) for f in batch]


def grid(count):
    return Study(ListStrategy([{}] * count), Scoreboard("grid", 1))


def granted(dispatcher, cores, cpus):
    """Raise the cores ever granted to `cores`, and return the batches that then start."""
    dispatcher.accept(Grant(cores, cpus=cpus), node(cpus))
    return dispatcher.dispatch()


def search(studies, cpus, cap, rng):
    """Run the studies, losing a tenth of the tasks. Return the most cores that were held."""
    now, running, most = 0.0, [], 0
    allocator = CoreAllocator(lambda: now, max_cpus=cap)
    allocator.resize(cpus)
    dispatchers = {name: Dispatcher(s, lambda: now, max_cpus=cap) for name, s in studies.items()}
    while True:
        for name, dispatcher in [*dispatchers.items()] * 3:
            allocator.declare(name, dispatcher.demand())
            dispatcher.accept(allocator.grant(name), node(cpus))
            for batch in dispatcher.dispatch():
                heapq.heappush(running, (now + rng.random(), name, batch))
        most = max(most, sum(batch[0].threads for *_, batch in running))
        if not running:
            return most
        now, name, batch = heapq.heappop(running)
        died = rng.random() < 0.1
        dispatchers[name].finish(batch, [] if died else results(batch), died=died)


@settings(max_examples=8)
@given(st.integers(1, 32), st.integers(1, 32), st.integers(0, 99))
def test_the_outcome_is_that_of_one_fit_at_a_time_and_the_cap_holds(cpus, cap, seed):
    plans = [toys.plan(spec, folds=3, num_trials=12) for spec in toys.BOOSTERS[:2]]
    studies = {plan.name: plan.build() for plan in plans}
    assert 0 < search(studies, cpus, cap, random.Random(seed)) <= cap
    for plan in plans:
        toys.drive(alone := plan.build())
        assert toys.essence(studies[plan.name].outcome()) == toys.essence(alone.outcome())


def test_only_granted_cores_are_used_and_spare_ones_go_back():
    dispatcher = Dispatcher(grid(3), lambda: 0)
    assert granted(dispatcher, 0, 8) == [] and dispatcher.demand().waiting == (1, 1, 1)
    assert [fit.key.trial for (fit,) in granted(dispatcher, 2, 8)] == [0, 1]
    assert granted(dispatcher, 1, 8) == []  # a late answer
    assert [fit.key.trial for (fit,) in granted(dispatcher, 7, 8)] == [2]
    demand = dispatcher.demand()
    assert (demand.taken - demand.returned, demand.open_fits, demand.waiting) == (3, 3, ())


def test_short_fits_share_a_task_until_it_dies():
    dispatcher = Dispatcher(grid(1000), lambda: 0)
    (first,) = granted(dispatcher, 1, 1)
    dispatcher.finish(first, results(first, seconds=0.001))
    (shared,) = granted(dispatcher, 2, 1)
    assert (len(first), len(shared)) == (1, MAX_BATCH)
    dispatcher.finish(shared, [], died=True)
    assert granted(dispatcher, 4, 1) == [[fit] for fit in shared[:2]]


def test_a_long_fit_has_a_task_of_its_own():
    dispatcher = Dispatcher(grid(1000), lambda: 0, history=[])
    (first,) = granted(dispatcher, 1, 1)
    dispatcher.finish(first, results(first, seconds=1))
    assert list(map(len, granted(dispatcher, 3, 1))) == [1, 1]


def test_nothing_starts_after_the_deadline_and_a_running_fit_gets_its_grace():
    now = 0
    busy, idle = (Dispatcher(grid(5), lambda: now, deadline=10) for _ in range(2))
    assert len(granted(busy, 1, 4)) == 1
    now = 10
    assert granted(busy, 4, 4) == [] and (busy.overdue, idle.overdue) == (False, True)
    now += GRACE_SECONDS
    assert busy.overdue


def timed_search(plans, limit, cpus, wanted_seconds):
    """Run studies whose fits stop when told to, and queue for a core as they do in Ray."""
    now, queue, running = 0.0, [], []
    allocator = CoreAllocator(lambda: now, limit)
    allocator.resize(cpus)
    studies = {plan.name: plan.build() for plan in plans}
    dispatchers = {
        name: Dispatcher(study, lambda: now, limit, trials_end=limit / 2, rank=rank)
        for rank, (name, study) in enumerate(studies.items())
    }
    while True:
        for name, dispatcher in [*dispatchers.items()] * 3:
            allocator.declare(name, dispatcher.demand())
            dispatcher.accept(allocator.grant(name), node(cpus))
            queue += dispatcher.dispatch()
        while queue and len(running) < cpus:
            (fit,) = queue.pop(0)
            left = dispatchers[fit.study].seconds_left
            seconds = max(0.3, min(wanted_seconds[fit.study], fit.seconds, fit.share * left))
            heapq.heappush(running, (now + seconds, fit.study, fit.key, seconds, fit))
        if not running or running[0][0] > limit:
            return now, {name: s.close() or s.outcome() for name, s in studies.items()}
        now, name, _, seconds, fit = heapq.heappop(running)
        dispatchers[name].finish([fit], results([fit], seconds))


@pytest.mark.parametrize("cpus", [1, 2, 3, 16])
@pytest.mark.parametrize("slow", toys.BOOSTERS)
def test_a_spec_whose_fits_never_end_starves_neither_itself_nor_the_others(slow, cpus):
    plans = [toys.plan(spec, bag=5) for spec in toys.BOOSTERS]
    seconds = dict.fromkeys(toys.BOOSTERS, 0.5) | {slow: math.inf}
    ended, outcomes = timed_search(plans, 60, cpus, seconds)
    assert all(outcome.candidates for outcome in outcomes.values()) and ended > 0.9 * 60
