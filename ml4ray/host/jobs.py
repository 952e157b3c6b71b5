"""What is different in the driver of a `ray job submit`."""

import json
import os
import threading

JOB_CONFIG, THREADS = "RAY_JOB_CONFIG_JSON_ENV_VAR", "OMP_NUM_THREADS"
_uncapped = threading.Event()


def in_ray_job() -> bool:
    return JOB_CONFIG in os.environ


def use_all_cores() -> None:
    """Lift the cap of one OpenMP thread that a job inherits from Ray, unless the job asked for it.

    A library that was imported under the cap gives it to every new thread. So each thread that
    fits a model calls this too.
    """
    if in_ray_job() and os.environ.get(THREADS) == "1" and THREADS not in _jobs_own_variables():
        os.environ.pop(THREADS, None)
        _uncapped.set()
    if _uncapped.is_set():
        from threadpoolctl import threadpool_limits

        threadpool_limits(os.process_cpu_count(), "openmp")


def _jobs_own_variables() -> dict[str, str]:
    config = json.loads(os.environ[JOB_CONFIG] or "{}")
    return config.get("runtime_env", {}).get("env_vars", {})
