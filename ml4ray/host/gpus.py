"""The GPUs that this process can use."""

import ctypes
import sys
from functools import cache


@cache
def gpu_count() -> int:
    """Ask NVIDIA's driver, which honours CUDA_VISIBLE_DEVICES as it is at the first call."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if failed else count.value


def usable_share(gpus: float) -> float:
    """Return a fit's share of a GPU, or 0 if there is none. Ray's GPUs are only numbers."""
    return gpus if gpus and gpu_count() else 0
