"""The inputs of a search that must match for a later command to continue it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ml4ray.host.versions import scoring_libraries, scoring_versions

# Raise this with any change that makes a search draw other trials or score them otherwise.
SEARCH_VERSION = 3


def digest(value: Any) -> str:
    """Fingerprint plain values, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:16]


def digest_arrays(*arrays: pd.DataFrame | np.ndarray | None) -> str:
    state = hashlib.sha256()
    for array in (array for array in arrays if array is not None):
        for name, column in pd.DataFrame(array, copy=False).items():
            plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu"
            values = column if plain else pd.util.hash_pandas_object(column, index=False)
            state.update(f"{name}:{len(column)}".encode())
            state.update(np.ascontiguousarray(values).data)
    return state.hexdigest()[:16]


@dataclass(frozen=True)
class Fingerprint:
    """The values that must match for a command to continue an earlier one's search.

    A key that starts with "the " holds a digest, and messages name it up to its " / ".
    """

    fixed: dict[str, Any]  # must be the same
    growing: dict[str, float | None]  # may grow; None is no limit
    # The keys of `fixed` that are at their defaults. A release that lacks such a key asks the same.
    at_default: frozenset[str] = frozenset()
    libraries: frozenset[str] = field(default_factory=scoring_libraries)  # that score the trials

    def to_dict(self) -> dict[str, Any]:
        """Return the plain values that question.json keeps."""
        return {
            "search_version": SEARCH_VERSION,
            "libraries": scoring_versions(self.libraries),
            "fixed": json.loads(json.dumps(self.fixed)),
            "growing": self.growing,
            "at_default": sorted(self.at_default),
        }

    def differences(self, earlier: Mapping[str, Any]) -> list[str]:
        """Name what keeps this from continuing the run whose `to_dict` was `earlier`."""
        own = self.to_dict()
        now, then = own["fixed"], earlier["fixed"]
        ignored = (self.at_default - then.keys()) | (set(earlier["at_default"]) - now.keys())
        found = [
            _changed(key, then.get(key), now.get(key))
            for key in now | then
            if then.get(key) != now.get(key) and key not in ignored
        ]
        for name, version in own["libraries"].items():
            if (used := earlier["libraries"].get(name, version)) != version:
                found.append(f"{name} was {used} and is now {version}, which may score differently")
        for key, value in self.growing.items():
            before = earlier["growing"].get(key, value)
            if (np.inf if value is None else value) < (np.inf if before is None else before):
                found.append(f"{key} may grow, but fell from {before or 'no limit'} to {value}")
        return list(dict.fromkeys(found))


def _changed(key: str, before: Any, after: Any) -> str:
    if key.startswith("the "):
        return f"{key.partition(' / ')[0]} changed"
    return f"{key} was {before!r} and is now {after!r}"
