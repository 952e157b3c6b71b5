"""What ml4ray assumes of Ray's private names. If one of these fails, Ray has changed."""

import inspect
import os
import re
from pathlib import Path

import pytest
import ray
from ray._private import ray_constants, services, worker
from ray._private.node import Node

import ml4ray
from ml4ray.distributed import session
from ml4ray.internals import ray as ray_internals


def test_ray_reads_the_overridden_names_when_it_starts():
    assert "ray_constants.ENABLE_RAY_CLUSTER" in inspect.getsource(services.get_node_ip_address)
    assert "ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV" in inspect.getsource(worker)
    head = inspect.getsource(Node.start_head_processes)
    assert "self.start_monitor()" in head and "self.start_api_server(" in head


def test_the_guard_gives_loopback_and_is_undone_after_an_error(tmp_path):
    before = dict(os.environ), ray_constants.ENABLE_RAY_CLUSTER
    with pytest.raises(KeyError), session.private_ray(tmp_path):
        assert ray_constants.ENABLE_RAY_CLUSTER is False
        assert Path("~/ray_bootstrap_config.yaml").expanduser().parent == tmp_path
        assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
        os.environ["SET_BY_RAY"] = "1"
        raise KeyError
    assert (dict(os.environ), ray_constants.ENABLE_RAY_CLUSTER) == before


def test_the_stand_ins_take_the_arguments_of_rays_methods():
    methods = Node.start_api_server, Node.start_monitor
    positional = [inspect.getfullargspec(method).args for method in methods]
    assert positional == [["self"], ["self"]]
    with ray_internals.without_dashboard_and_autoscaler():
        assert Node.start_api_server(None, include_dashboard=False, raise_on_failure=False) is None
        assert Node.start_monitor(None) is None
    assert (Node.start_api_server, Node.start_monitor) == methods


def test_nothing_starts_if_the_guards_name_is_gone(tmp_path, monkeypatch):
    monkeypatch.delattr(ray_constants, "ENABLE_RAY_CLUSTER")
    with pytest.raises(AttributeError, match="ENABLE_RAY_CLUSTER"), session.private_ray(tmp_path):
        pytest.fail("the block ran unguarded")


def test_the_head_has_its_resource_and_workers_have_the_users_priority(cluster):
    assert ray.cluster_resources()[ray_internals.HEAD_RESOURCE] == 1
    assert ray.get(ray.remote(lambda: os.nice(0)).remote()) == os.nice(0)


def test_no_other_module_touches_rays_private_names_or_mocks():
    files = Path(ml4ray.__file__).parent.rglob("*.py")
    pattern = r"\bray\._|__internal_|unittest"
    users = [file for file in files if re.search(pattern, file.read_text())]
    assert users == [Path(ray_internals.__file__)]
