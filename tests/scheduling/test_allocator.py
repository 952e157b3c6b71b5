import heapq
import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml4ray.fits.records import FitKey, FitRequest
from ml4ray.scheduling.allocator import CoreAllocator, Demand, donations
from ml4ray.scheduling.deadlines import fit_floor, search_deadline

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


def test_a_cluster_with_no_cpus_is_shown_the_demand():
    allocator = CoreAllocator(lambda: 0)
    allocator.declare("a", Demand(waiting=(1,) * 10))
    assert allocator.grant("a").cores == 10


@pytest.mark.parametrize(("cpus", "threads"), [(2, 1), (12, 2), (23, 2), (24, 4), (256, 8)])
def test_idle_cores_become_threads(cpus, threads):
    allocator = CoreAllocator(lambda: 0)
    allocator.resize(cpus)
    allocator.declare("a", Demand(open_work=40))
    allocator.declare("b", Demand(open_work=20))
    fit = FitRequest("b", FitKey("confirm", 0, 0), {}, {}, useful_threads=8, work=10)
    assert allocator.grant("b").threads(fit, 20) == threads


@pytest.mark.parametrize(("now", "slow_cores"), [(49, 9), (51, 2)])
def test_a_staged_study_goes_first_only_while_no_slice_can_be_used_up(now, slow_cores):
    clock = [0]
    allocator = CoreAllocator(lambda: clock[0], deadline=150, max_cpus=10)
    clock[0] = now
    allocator.resize(10)
    allocator.declare("hog", Demand(taken=10))
    for name, typical in (("quick", 1), ("slow", 4)):
        allocator.declare(name, Demand(waiting=(1,) * 20, typical=typical, staged=name == "slow"))
    allocator.declare("hog", Demand(taken=10, returned=10))
    assert (allocator.held("slow"), allocator.held("quick")) == (slow_cores, 10 - slow_cores)


def test_the_search_closes_in_time_for_its_finalists():
    now = 0
    allocator = CoreAllocator(lambda: now, deadline=100)
    allocator.resize(2)
    allocator.declare("a", Demand(closing=(10, 10, 10, 10)))
    phases = []
    for now in (70, 75, 100):  # noqa: B007
        phases.append(allocator.phase)
    assert phases == ["open", "closing", "over"]


@given(st.floats(0.1, 1e6))
def test_the_search_takes_at_most_half_and_leaves_the_floor(limit):
    assert search_deadline(limit) <= limit / 2
    assert limit - search_deadline(limit) >= fit_floor(limit) == min(limit, max(limit / 4, 10))
    assert limit < 30 or search_deadline(limit) == limit / 2
