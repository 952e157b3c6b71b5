"""This machine's memory or, in a container, the container's."""

from contextlib import suppress
from pathlib import Path

import psutil


def total_memory() -> int:
    """Return the bytes that this process's machine or container has."""
    physical = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # the file says "max" where there is no limit
        return min(int(Path("/sys/fs/cgroup/memory.max").read_text()), physical)
    return physical


def free_memory() -> int:
    unclaimed = total_memory() - psutil.Process().memory_info().rss
    return min(unclaimed, psutil.virtual_memory().available)
