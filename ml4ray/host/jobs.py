"""Whether this process is the driver of a `ray job submit`."""

import os


def in_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
