import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sklearn.ensemble  # noqa: F401  (it loads OpenMP)
from threadpoolctl import ThreadpoolController, threadpool_limits

from ml4ray.host import jobs

ASKED = json.dumps({"runtime_env": {"env_vars": {jobs.THREADS: "1"}}})


def openmp_threads_after_a_cap():
    threadpool_limits(1, "openmp")
    jobs.use_all_cores()
    pools = ThreadpoolController().select(user_api="openmp").info()
    return {pool["num_threads"] for pool in pools}


@pytest.mark.parametrize(
    ("job", "variable", "left", "threads"),
    [("{}", "1", None, 6), (ASKED, "1", "1", 1), ("{}", "4", "4", 1), (None, "1", "1", 1)],
)
def test_only_the_cap_that_a_job_inherits_is_lifted(monkeypatch, job, variable, left, threads):
    monkeypatch.setattr(jobs, "_uncapped", threading.Event())
    monkeypatch.setattr(os, "process_cpu_count", lambda: 6)
    monkeypatch.setenv(jobs.THREADS, variable)
    monkeypatch.delenv(jobs.JOB_CONFIG, raising=False)
    if job:
        monkeypatch.setenv(jobs.JOB_CONFIG, job)
    for _ in range(2):  # OpenMP's limit is each thread's own, and the second finds no variable
        with ThreadPoolExecutor(1) as thread:
            assert thread.submit(openmp_threads_after_a_cap).result() == {threads}
    assert os.environ.get(jobs.THREADS) == left
