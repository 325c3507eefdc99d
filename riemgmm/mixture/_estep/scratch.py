"""Work arrays that start on a cache line and are reused from block to block."""

import math
import threading
from typing import Any

import numpy as np

from riemgmm._arrays import Array

CACHE_LINE = 64
LARGEST_REUSED = 2**23

_local = threading.local()


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """A new, uninitialised array on a cache line; vector loads that straddle two are slow."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)


def scratch(name: str, shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    """An uninitialised array, valid until this thread next asks for `name`."""
    memory, last, key = _local.__dict__.get(name, (None, None, None))
    if key == (shape, dtype):
        return last  # type: ignore[no-any-return]
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size > LARGEST_REUSED:
        return aligned(shape, dtype)
    if memory is None or len(memory) < size:
        memory = aligned((size,), np.uint8)
    array: Array = np.ndarray(shape, dtype, memory)
    _local.__dict__[name] = memory, array, (shape, dtype)
    return array
