import heapq
import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml4ray.fits.records import FitKey, FitRequest
from ml4ray.scheduling.allocator import CoreAllocator, Demand, donations
from ml4ray.scheduling.deadlines import fit_deadline, search_deadline
from ml4ray.search.study import WrapUp

jobs = st.lists(st.tuples(st.floats(0.1, 5), st.integers(1, 2)), max_size=25)
studies = st.dictionaries(st.sampled_from("abcd"), jobs, min_size=1)


def simulate(work, cpus, max_cpus=None, deadline=math.inf, forget_at=None):
    """Run (seconds, cores) fits on a fake clock. Return (study, start, end, cores) of each."""
    now, ran, running = 0.0, [], []
    queues = {name: list(fits) for name, fits in work.items()}
    taken, returned, used = (dict.fromkeys(work, 0) for _ in range(3))

    def declare(name):
        waiting = tuple(cores for _, cores in queues[name])
        allocator.declare(
            name, Demand("", taken[name], returned[name], waiting, used=used[name], typical=1)
        )

    def new_allocator():
        return CoreAllocator(lambda: now, deadline, max_cpus)

    allocator = new_allocator()
    for step in itertools.count():
        if step in (0, forget_at):
            allocator = new_allocator()
            for name in work:
                allocator.declare(name, Demand("", taken[name], returned[name]))
            allocator.resize(cpus)
        for name in work:
            declare(name)
        for name, queue in queues.items():
            while queue and allocator.grant(name).cores - taken[name] >= queue[0][1]:
                seconds, cores = queue.pop(0)
                taken[name] += cores
                ran.append((name, now, now + seconds, cores))
                heapq.heappush(running, (now + seconds, name, cores, seconds))
            declare(name)
        if not running:
            return ran
        now, name, cores, seconds = heapq.heappop(running)
        returned[name] += cores
        used[name] += seconds * cores
    raise AssertionError


def in_use(ran, moment):
    return sum(cores for _, start, end, cores in ran if start <= moment < end)


@given(studies, st.integers(2, 8), st.integers(2, 6), st.integers(1, 20))
def test_all_fits_run_within_the_cap_even_if_the_allocator_is_replaced(work, cpus, cap, forget_at):
    ran = simulate(work, cpus, cap, forget_at=forget_at)
    assert len(ran) == sum(map(len, work.values()))
    assert all(in_use(ran, start) <= cap for _, start, _, _ in ran)


@given(studies, st.integers(1, 8))
def test_no_core_idles_while_a_fit_waits(work, cpus):
    ran = simulate(work, cpus)
    last_start = max((start for _, start, _, _ in ran), default=0)
    assert all(in_use(ran, end) >= cpus for _, _, end, _ in ran if end < last_start)


@given(studies, st.floats(0.5, 20))
def test_nothing_starts_after_the_deadline(work, deadline):
    assert all(start < deadline for _, start, _, _ in simulate(work, 2, deadline=deadline))


@given(st.floats(0.1, 2), st.floats(0.1, 2))
def test_hungry_studies_get_equal_slices_and_what_a_third_leaves(short, long):
    work = {"a": [(short, 1)] * 1200, "b": [(long, 1)] * 1200, "c": [(1, 1)]}
    ran = simulate({name: fits[: int(70 / fits[0][0])] for name, fits in work.items()}, 2, 2, 40)
    used = {name: sum(end - start for n, start, end, _ in ran if n == name) for name in work}
    assert abs(used["a"] - used["b"]) <= 3 * max(short, long)
    shares = donations(used)
    assert shares["c"][0] == pytest.approx(shares["a"][1] + shares["b"][1]) and shares["c"][0] > 20


@pytest.mark.parametrize(
    ("cpus", "taken", "cap", "now", "missing"),
    [
        (0, 0, None, 0, 40),
        (0, 0, 6, 0, 6),
        (8, 10, None, 0, 40),  # the two fits in Ray's queue are demand already
        (8, 10, 16, 0, 6),
        (32, 0, None, 0, 8),
        (64, 0, None, 0, 0),
        (0, 0, None, 9, 0),
    ],
)
def test_missing_cores_are_those_that_could_be_used_in_time(cpus, taken, cap, now, missing):
    allocator = CoreAllocator(lambda: now, 9, cap)
    allocator.resize(cpus)
    allocator.declare("a", Demand(taken=taken, backlog=30))
    allocator.declare("b", Demand(backlog=10))
    assert allocator.missing_cores() == missing


def test_nothing_is_granted_while_a_fit_waits_for_a_node_to_itself():
    allocator = CoreAllocator(lambda: 0)
    allocator.resize(8)
    allocator.declare("large", Demand(taken=1, clearing=True))
    allocator.declare("small", Demand(waiting=(1,) * 4))
    assert allocator.held("small") == 0
    allocator.declare("large", Demand(taken=1))
    assert allocator.held("small") == 4


@pytest.mark.parametrize(("cpus", "threads"), [(2, 1), (12, 2), (23, 2), (24, 4), (256, 8)])
def test_idle_cores_become_threads(cpus, threads):
    allocator = CoreAllocator(lambda: 0)
    allocator.resize(cpus)
    allocator.declare("a", Demand(open_work=40))
    allocator.declare("b", Demand(open_work=20))
    fit = FitRequest("b", FitKey("confirm", 0, 0), {}, {}, useful_threads=8, work=10)
    assert allocator.grant("b").threads(fit, 20) == threads


@pytest.mark.parametrize(("committed", "cores"), [(0, 0), (3, 3)])
def test_a_study_gets_more_than_its_slice_only_to_finish_a_candidate(committed, cores):
    allocator = CoreAllocator(lambda: 0, max_cpus=10)
    allocator.resize(10)
    allocator.declare("hog", Demand(taken=10))
    allocator.declare("new", Demand(waiting=(1,) * 20, typical=1))
    allocator.declare("old", Demand(waiting=(1,) * 20, committed=committed, used=100))
    allocator.declare("hog", Demand(taken=10, returned=10))
    assert (allocator.held("old"), allocator.held("new")) == (cores, 10 - cores)


@pytest.mark.parametrize(("cpus", "reserve"), [(2, 3 + 30), (64, 3 + 10)])
def test_time_is_reserved_for_the_head_and_the_refits(cpus, reserve):
    allocator = CoreAllocator(lambda: 0, deadline=100)
    allocator.resize(cpus)
    allocator.declare("a", Demand(wrap_up=WrapUp(1, 40)))
    allocator.declare("b", Demand(wrap_up=WrapUp(2, 20)))
    assert allocator.grant("a").reserve == reserve


@given(st.floats(10, 1e6))
def test_the_trials_end_at_half_the_limit_and_the_other_fits_near_its_end(limit):
    assert search_deadline(limit) == limit / 2
    assert 0.75 * limit < fit_deadline(limit, 10**4, 100) < limit - 1
    assert limit / 2 < fit_deadline(limit, 10**6, 1) <= fit_deadline(limit, 10**4, 100)
