"""What a run asks, in a form that tells whether a later command asks the same."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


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
class Question:
    fixed: dict[str, Any]  # must be the same for a search to be continued
    growing: dict[str, float | None]  # may grow; None is no limit

    def differences(self, earlier: Mapping[str, Any]) -> list[str]:
        """Name what keeps this from continuing the run that asked `earlier`."""
        now, then = json.loads(json.dumps(self.fixed)), earlier["fixed"]
        found = [
            _changed(key, then.get(key), now.get(key))
            for key in now | then
            if then.get(key) != now.get(key)
        ]
        for key, value in self.growing.items():
            before = earlier["growing"].get(key, value)
            if (np.inf if value is None else value) < (np.inf if before is None else before):
                found.append(f"{key} may grow, but fell from {before or 'no limit'} to {value}")
        return found


def _changed(key: str, before: Any, after: Any) -> str:
    opaque = key.startswith("the ")
    return f"{key} changed" if opaque else f"{key} was {before!r} and is now {after!r}"
