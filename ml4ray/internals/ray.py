"""Every use of Ray's private names."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from ray._private import ray_constants, utils
from ray._private.authentication.authentication_token_setup import AuthenticationTokenLoader
from ray._private.node import Node

HEAD_RESOURCE = "node:__internal_head__"
WORKER_NICENESS = ray_constants.RAY_WORKER_NICENESS  # a variable: what workers add to their own


def loopback_only() -> AbstractContextManager[None]:
    """Make the nodes that start in the block take the loopback address.

    Ray reads its variable for this when it is imported, which may have been long before.
    """
    return _overridden(ray_constants, "ENABLE_RAY_CLUSTER", False)


def create_users_token() -> None:
    """Write a token to ~/.ray/auth_token, as Ray does, unless the user has one."""
    AuthenticationTokenLoader.instance().create_token_if_missing()


def forget_token() -> None:
    """Make this process look for its token afresh, as it otherwise keeps the first for good."""
    AuthenticationTokenLoader.instance().reset_cache()


def without_uv_hook() -> AbstractContextManager[None]:
    """Keep Ray, under `uv run`, from uploading the current folder and starting workers with uv."""
    return _overridden(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)


@contextmanager
def without_dashboard_and_autoscaler() -> Iterator[None]:
    """Start a head without these or the log monitor, which cost seconds and would sit idle.

    Its agent is the minimal one, which Ray starts where the dashboard's packages are missing.
    """
    with (
        _overridden(Node, "start_api_server", lambda self, **options: None),
        _overridden(Node, "start_monitor", lambda self: None),
        _overridden(Node, "start_log_monitor", lambda self: None),
        _overridden(utils, "get_dashboard_dependency_error", ImportError),
    ):
        yield


@contextmanager
def _overridden(owner: object, name: str, value: object) -> Iterator[None]:
    """Set an attribute for the block. If Ray no longer has it, fail before anything starts."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
