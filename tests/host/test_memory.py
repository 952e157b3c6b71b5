"""Limits are read from folders that are laid out as the kernel's control groups are."""

import os

import psutil
import pytest
from autogluon.common.utils.resource_utils import ResourceManager

from ml4ray.automl.fitting import steady_fits
from ml4ray.distributed import session
from ml4ray.host import memory

GIB = 2**30
V1, V2 = "4:memory:/pod/box\n1:cpu,cpuacct:/\n0::/", "0::/pod/box"


@pytest.fixture
def groups(tmp_path, monkeypatch):
    """Make a machine of 256 GiB, with a process of 1 GiB in the groups that a test describes."""
    machine = psutil.virtual_memory()._replace(total=256 * GIB, available=200 * GIB)
    own = psutil.Process().memory_info()._replace(rss=GIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: own)
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.delenv(memory.AUTOGLUON_LIMIT, raising=False)

    def lay_out(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return lay_out


@pytest.mark.parametrize(
    ("files", "total"),
    [
        ({}, 256),
        ({"membership": "0::/", "memory.max": "max"}, 256),
        ({"membership": "0::/", "memory.max": 8 * GIB}, 8),
        ({"membership": V2, "pod/box/memory.max": "max", "pod/memory.max": 8 * GIB}, 8),
        ({"membership": V2, "pod/box/memory.max": 4 * GIB, "pod/memory.max": 8 * GIB}, 4),
        ({"membership": V1, "memory/memory.limit_in_bytes": 2**63 - 4096}, 256),
        ({"membership": V1, "memory/memory.limit_in_bytes": 8 * GIB}, 8),
        ({"membership": V1, "memory/pod/box/memory.limit_in_bytes": 8 * GIB}, 8),
    ],
)
def test_the_tightest_limit_is_the_total(groups, files, total):
    groups(files)
    assert memory.total_memory() == total * GIB
    # Ray sizes itself for a whole machine, and must be told of any tighter limit.
    assert sum(session._memory_options().values()) == (total * GIB if total < 256 else 0)
    assert memory.free_memory() == min(total - 1, 200) * GIB


@pytest.mark.parametrize(
    ("limit", "stat", "lines"),
    [
        ("memory.max", "memory.stat", ("anon", "shmem", "file")),
        (
            "memory/memory.limit_in_bytes",
            "memory/memory.stat",
            ("total_rss", "total_shmem", "cache"),
        ),
    ],
)
def test_the_final_fit_sees_what_the_containers_processes_leave(groups, limit, stat, lines):
    groups({limit: 8 * GIB, stat: "\n".join(f"{name} {3 * GIB}" for name in lines)})
    with steady_fits(journal=None):
        assert ResourceManager.get_available_virtual_mem() == 2 * GIB
    assert ResourceManager.get_available_virtual_mem() == 200 * GIB


def test_autogluon_is_left_alone_with_no_limit_or_with_the_users_own(groups, monkeypatch):
    with memory.within_container_memory():
        assert memory.AUTOGLUON_LIMIT not in os.environ
    groups({"memory.max": 8 * GIB})
    monkeypatch.setenv(memory.AUTOGLUON_LIMIT, "3")
    with memory.within_container_memory():
        assert ResourceManager.get_memory_size() == 3 * GIB
    assert os.environ[memory.AUTOGLUON_LIMIT] == "3"
