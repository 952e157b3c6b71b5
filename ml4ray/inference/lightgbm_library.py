"""Predicting through LightGBM's C interface.

Its Python package imports scikit-learn and SciPy, which takes longer than all the rest of loading
a run, and predicting needs none of it.
"""

import ctypes
import tempfile
import weakref
from ctypes import byref, c_char_p, c_int, c_int64, c_void_p
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

FLOAT64, COLUMN_MAJOR, NORMAL, ALL_ROUNDS = 1, 0, 0, -1
OPTIONS = b"num_threads=1 verbosity=-1"


class Booster:
    """A LightGBM model, from its text."""

    def __init__(self, text: str) -> None:
        library, self._handle, outputs = _library(), c_void_p(), c_int()
        self._predict = library.LGBM_BoosterPredictForMat
        _check(
            library.LGBM_BoosterLoadModelFromString(
                text.encode(), byref(c_int()), byref(self._handle)
            )
        )
        # At exit, a thread may still be predicting.
        weakref.finalize(self, library.LGBM_BoosterFree, self._handle).atexit = False
        _check(library.LGBM_BoosterGetNumClasses(self._handle, byref(outputs)))
        self._outputs = outputs.value

    def predict(self, columns: np.ndarray) -> np.ndarray:
        """Return a column per output, for a matrix with a row for each of the model's columns."""
        columns = np.ascontiguousarray(columns, np.float64)
        width, rows = columns.shape
        output = np.empty((rows, self._outputs))
        matrix = c_void_p(columns.ctypes.data), FLOAT64, rows, width, COLUMN_MAJOR
        result = byref(c_int64()), c_void_p(output.ctypes.data)
        _check(self._predict(self._handle, *matrix, NORMAL, 0, ALL_ROUNDS, OPTIONS, *result))
        return output


@cache
def _library() -> ctypes.CDLL:
    """Load a copy of the library, which nothing else in the process uses.

    LightGBM keeps one thread count for all its callers, and sizes its buffers by it. If another
    thread raises that count during one of our calls, the process crashes.
    """
    file = _library_file()
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            library = ctypes.CDLL(str(file.copy_into(folder)))
    except OSError:  # there is no temporary folder, or no code may run from it
        library = ctypes.CDLL(str(file))
    library.LGBM_GetLastError.restype = c_char_p
    return library


def _library_file() -> Path:
    spec = find_spec("lightgbm")
    if (
        spec
        and spec.origin
        and (files := list(Path(spec.origin).parent.glob("lib/lib_lightgbm.*")))
    ):
        return files[0]
    # It is no wheel, and only the package knows where its library is.
    from lightgbm.basic import _LIB

    return Path(_LIB._name)


def _check(status: int) -> None:
    if status:
        raise ValueError(f"LightGBM: {_library().LGBM_GetLastError().decode()}")
