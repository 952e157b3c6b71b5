"""This machine's memory or, in a container, the container's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
AUTOGLUON_LIMIT = "AG_MEMORY_LIMIT_IN_GB"


class _Version(NamedTuple):
    """Where one version of Linux's control groups keeps its figures."""

    controller: str
    limit: str
    held: tuple[str, ...]  # the lines of memory.stat that the kernel cannot reclaim


_VERSIONS = (
    _Version("", "memory.max", ("anon", "shmem")),
    _Version("memory", "memory.limit_in_bytes", ("total_rss", "total_shmem")),
)


class _Limit(NamedTuple):
    total: int
    held: int  # by all the processes that share the limit


def total_memory() -> int:
    """Return the bytes that this process's machine or container has."""
    return min((limit.total for limit in _limits()), default=psutil.virtual_memory().total)


def free_memory() -> int:
    """Return the bytes that this process could still take."""
    own = psutil.Process().memory_info().rss
    left = (limit.total - max(limit.held, own) for limit in _limits())
    return max(0, min([psutil.virtual_memory().available, *left]))


@contextmanager
def within_container_memory() -> Iterator[None]:
    """Give AutoGluon the container's limit for the block. By itself it sees only the machine's.

    It takes its own size off that limit, so what the other processes hold is taken off here.
    """
    if AUTOGLUON_LIMIT in os.environ or not any(_limits()):
        yield
        return
    room = psutil.Process().memory_info().rss + free_memory()
    os.environ[AUTOGLUON_LIMIT] = str(room / 2**30)
    try:
        yield
    finally:
        os.environ.pop(AUTOGLUON_LIMIT, None)


def _limits() -> Iterator[_Limit]:
    """Yield the limits on this process that are below the machine's memory."""
    physical = psutil.virtual_memory().total
    for version in _VERSIONS:
        for folder in _groups(version.controller):
            total, held = physical, 0
            with suppress(OSError, ValueError):  # the file says "max" where there is no limit
                total = int((folder / version.limit).read_text())
                lines = map(str.split, (folder / "memory.stat").read_text().splitlines())
                held = sum(int(size) for name, size in lines if name in version.held)
            if total < physical:
                yield _Limit(total, held)


def _groups(controller: str) -> list[Path]:
    """Return the folders of this process's group and those above it. A container sees the top."""
    own = Path()
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = Path(path.lstrip("/"))
    return [CGROUPS / controller / group for group in (own, *own.parents)]
