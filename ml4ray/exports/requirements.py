"""What it takes to run ml4ray elsewhere: its own code, and its libraries at their versions here."""

import shutil
from collections.abc import Iterable
from importlib import import_module, metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ml4ray.errors import InputError

# In a checkout, the last two are outside the first.
_PACKAGES = ("ml4ray", "ml4ray.configs", "ml4ray.spaces")
_STAND_INS = {"xgboost": "xgboost-cpu"}


def copy_package(folder: Path) -> Path:
    """Copy ml4ray, which no index has, into `folder`, and return the copy."""
    for name in _PACKAGES:
        source, target = import_module(name).__path__[0], folder / name.replace(".", "/")
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(source, target, ignore=skipped, dirs_exist_ok=True)
    return folder / "ml4ray"


def pinned(requirements: Iterable[str]) -> tuple[list[str], list[str]]:
    """Return `name==version` for these and all that they need, and the names left out.

    Those left out are ml4ray and what was installed from a folder or a URL. An index would answer
    such a name with a stranger's package.
    """
    if not _installed("ml4ray"):
        raise InputError("ml4ray is not installed, so its requirements are unknown. Install it.")
    pins, private, seen = {}, set(), set()
    waiting = list(map(Requirement, requirements))
    while waiting:
        wanted = waiting.pop()
        if not (found := _installed(canonicalize_name(wanted.name))):
            continue
        name = canonicalize_name(found.name)
        if name == "ml4ray" or found.read_text("direct_url.json"):
            private.add(str(name))
        else:
            pins[name] = Version(found.version).public  # an index has no torch 2.9+cpu
        for extra in {"", *wanted.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                needs = map(Requirement, found.requires or ())
                waiting += [r for r in needs if not r.marker or r.marker.evaluate({"extra": extra})]
    return [f"{name}=={version}" for name, version in sorted(pins.items())], sorted(private)


def _installed(name: str) -> metadata.Distribution | None:
    try:
        return metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return _installed(_STAND_INS[name]) if name in _STAND_INS else None
