"""Connecting to a cluster, or starting a Ray that talks to this machine only."""

import atexit
import logging
import os
import secrets
import signal
import site
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import psutil
import ray
from ray.exceptions import AuthenticationError

from ml4ray.errors import RunError
from ml4ray.host.memory import total_memory
from ml4ray.host.scratch import Scratch
from ml4ray.internals import ray as ray_internals
from ml4ray.scheduling.capacity import Capacity

ON_HEAD = {ray_internals.HEAD_RESOURCE: 0.001}
NODE_GROUP_LABEL = "ray.io/node-group"  # the launcher and KubeRay give their nodes one
STORE_SHARE = 0.1  # of a limited memory, in which the driver and the fits need the rest
_kept = ExitStack()
atexit.register(_kept.close)


def keep_ray() -> None:
    """Connect if need be, and stay connected until the process ends or an address is asked for."""
    if not ray.is_initialized():
        _kept.close()
        _kept.enter_context(ray_session())


@contextmanager
def ray_session(
    address: str | None = None, *, cpus: int | None = None, dashboard: bool = False
) -> Iterator[str | None]:
    """Use the Ray that is connected, else the one at `address` or RAY_ADDRESS, else a new one.

    Yields the address of the dashboard, if one was started.
    """
    url = None
    if address:
        _kept.close()
    if ray.is_initialized():
        yield url
        return
    address = address or os.environ.get("RAY_ADDRESS")
    with ExitStack() as stack:
        if address and address != "local":
            stack.callback(ray.shutdown)
            try:
                _init(address=address)
            except (AuthenticationError, ConnectionError, ValueError) as error:
                raise RunError(f"Cannot reach a Ray cluster at {address}: {error}") from None
        else:
            # Short, because Ray puts sockets in it, and their paths are limited to 107 bytes.
            parent = "/tmp" if len(tempfile.gettempdir()) > 16 else None
            folder = stack.enter_context(Scratch(parent))
            stack.callback(ray_internals.forget_token)
            stack.callback(ray.shutdown)
            lean = nullcontext() if dashboard else ray_internals.without_dashboard_and_autoscaler()
            options = {"num_cpus": cpus, "include_dashboard": dashboard, "_temp_dir": str(folder)}
            with private_ray(folder, visited=dashboard), lean:
                url = _init(address="local", **options, **_memory_options())
        yield url


def _memory_options() -> dict[str, int]:
    """Size Ray for a control group. It sees only a container's, and not one of systemd or Slurm."""
    if (total := total_memory()) == psutil.virtual_memory().total:
        return {}
    store = int(STORE_SHARE * total)
    return {"object_store_memory": store, "_memory": total - store}


def private_environment(folder: Path) -> Mapping[str, str]:
    """Return the variables under which Ray's processes stay on loopback and ask nobody outside.

    A head asks the cloud metadata addresses where it is, usage statistics or not, unless its home
    folder holds a launcher file. So its home is `folder`, and the user's is left alone.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return {
        "HOME": str(folder),
        "USERPROFILE": str(folder),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
    }


@contextmanager
def private_ray(folder: Path, *, visited: bool = False) -> Iterator[None]:
    """Make the Ray processes that start inside this block private to the machine.

    Their workers keep the user's priority. At Ray's own, any busy process would starve them.
    They take the user's token. If there is none, they get one in `folder`, or in the user's home
    where they are to be `visited` by a browser or by `ray job submit`.
    """
    if visited:
        ray_internals.create_users_token()
    _lend_token(folder)
    before = dict(os.environ)
    try:
        os.environ.update({**private_environment(folder), ray_internals.WORKER_NICENESS: "0"})
        with ray_internals.loopback_only():
            yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _lend_token(home: Path) -> None:
    """Put a token where Ray's processes look for one, if no variable names another."""
    users, lent = Path("~/.ray/auth_token").expanduser(), home / ".ray/auth_token"
    if not lent.exists():
        lent.parent.mkdir(mode=0o700)
        lent.touch(mode=0o600)
        lent.write_text(users.read_text() if users.exists() else secrets.token_hex(32))


def _init(**options: Any) -> str | None:
    handler = signal.getsignal(signal.SIGTERM)
    with ray_internals.without_uv_hook(), warnings.catch_warnings(action="ignore"):
        context = ray.init(log_to_driver=False, logging_level=logging.CRITICAL, **options)
    if threading.current_thread() is threading.main_thread() and handler is not None:
        signal.signal(signal.SIGTERM, handler)
    return context.dashboard_url


def cluster_capacity() -> Capacity:
    """Return what the connected cluster offers now."""
    living = [node for node in ray.nodes() if node["Alive"]]
    offers = {node["NodeID"]: node["Resources"] for node in living}
    sizes = {n: (int(offer.get("CPU", 0)), offer.get("memory", 0)) for n, offer in offers.items()}
    elastic = any(NODE_GROUP_LABEL in node["Labels"] for node in living)
    nodes = {node: size for node, size in sizes.items() if size[0]}
    gpus = {node: count for node in nodes if (count := int(offers[node].get("GPU", 0)))}
    return Capacity(nodes, elastic, gpus)
