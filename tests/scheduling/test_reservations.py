import pytest
from ray.exceptions import OutOfMemoryError, WorkerCrashedError

from ml4ray import RunError
from ml4ray.distributed.task_pool import RunningTask, TaskPool, memory_kill
from ml4ray.fits.records import FitKey, FitRequest
from ml4ray.scheduling.capacity import Capacity
from ml4ray.scheduling.reservations import MAX_EVICTIONS, MemoryKill, Reservations

GIB = 2**30
FIT = FitRequest("study", FitKey("trial", 0, 0), {}, {})
NODES = Capacity({"small": (2, 8 * GIB), "large": (8, 22 * GIB)})


def killed(*workers):
    """The lines of Ray's report that hold the figures."""
    selected = "".join(
        f"Selected to kill: (Task: pid=1, actual memory used={size:.2f}GB, worker ID=5d)\n"
        for size in workers
    )
    return OutOfMemoryError(
        "Memory on the node (IP: 127.0.0.1, ID: 4d) was 30.50GB used / 32.00GB limit (0.953)\n"
        f"Considered workers: [\n{selected}(Task: pid=2, actual memory used=29.00GB)\n]"
    )


def verdicts(errors):
    """Return a pool, and what it makes of each death of one fit, with the pause that follows."""
    pool, found = TaskPool(None, "actor", GIB, 60, None), []
    for error in errors:
        task = RunningTask([FIT], None, GIB)
        found.append((pool._verdict(task, error).status, task.pause))
    return pool, found


def test_the_figures_are_read_from_rays_report():
    assert memory_kill(killed(0.25, 2)) == MemoryKill(2 * GIB, 30.5 * GIB)
    assert memory_kill(OutOfMemoryError("other words")) is memory_kill(WorkerCrashedError()) is None


def test_a_small_fit_on_a_full_node_waits_longer_each_time_and_never_fails():
    pool, found = verdicts([killed(0.25)] * MAX_EVICTIONS)
    assert {status for status, _ in found} == {"cut"} and pool.error is None
    assert [pause for _, pause in found[:8]] == [1, 2, 4, 8, 16, 32, 60, 60]


def test_a_node_that_stays_full_stops_the_run_and_fails_no_trial():
    pool, found = verdicts([killed(0.25)] * (MAX_EVICTIONS + 1))
    assert found[-1][0] == "cut" and isinstance(pool.error, RunError)
    assert "only 0.2 of the 30.5 GiB" in str(pool.error)


@pytest.mark.parametrize("own", [killed(28), OutOfMemoryError("other words")])
def test_only_a_fits_own_deaths_count_against_it(own):
    _, found = verdicts([own, killed(1), own, killed(1), own])
    assert [status for status, _ in found] == [*["cut"] * 4, "failed"]


def test_the_second_attempt_reserves_double_and_the_last_the_largest_node():
    reservations, attempts = Reservations(GIB), []
    for _ in range(3):
        memory, alone = reservations.memory(FIT, NODES), reservations.runs_alone(FIT.key)
        attempts.append((memory / GIB, alone, reservations.crashed(FIT.key)))
    assert attempts == [(1, False, False), (2, False, False), (22, True, True)]


def test_an_evicted_fit_reserves_twice_what_it_had_reached():
    reservations = Reservations(GIB)
    reservations.evicted(FIT.key, MemoryKill(4 * GIB, 30 * GIB))
    assert reservations.memory(FIT, NODES) == 8 * GIB
