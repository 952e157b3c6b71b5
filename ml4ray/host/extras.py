"""Optional packages."""

from importlib.util import find_spec

from ml4ray.errors import InputError


def require_extra(extra: str, module: str, user: str) -> None:
    """Raise an InputError that names the extra, unless its `module` is installed."""
    if find_spec(module) is None:
        raise InputError(
            f"{user} needs the extra {extra!r}: uv pip install '.[{extra}]' in ml4ray's folder."
        )
