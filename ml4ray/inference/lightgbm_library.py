"""Predicting through LightGBM's C interface.

Its Python package imports scikit-learn and SciPy, which takes longer than all the rest of loading
a run, and predicting needs none of it.
"""

import ctypes
import weakref
from ctypes import byref, c_char_p, c_int, c_int64, c_void_p
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

FLOAT64, COLUMN_MAJOR, NORMAL, ALL_ROUNDS = 1, 0, 0, -1
# LightGBM keeps one thread count for the whole process, and sizes its buffers by it. Calls that
# run side by side must therefore all ask for the same.
OPTIONS = b"num_threads=1 verbosity=-1"


class Booster:
    """A LightGBM model, from its text."""

    def __init__(self, text: str) -> None:
        library, self._handle, outputs = _library(), c_void_p(), c_int()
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
        _check(
            _library().LGBM_BoosterPredictForMat(
                self._handle, *matrix, NORMAL, 0, ALL_ROUNDS, OPTIONS, *result
            )
        )
        return output


@cache
def _library() -> ctypes.CDLL:
    spec = find_spec("lightgbm")
    folder = Path(spec.origin).parent / "lib" if spec and spec.origin else None
    if folder and (file := next(folder.glob("lib_lightgbm.*"), None)):
        library = ctypes.CDLL(str(file))
    else:  # it is no wheel, and only the package knows where its library is
        from lightgbm.basic import _LIB as library
    library.LGBM_GetLastError.restype = c_char_p
    return library


def _check(status: int) -> None:
    if status:
        raise ValueError(f"LightGBM: {_library().LGBM_GetLastError().decode()}")
