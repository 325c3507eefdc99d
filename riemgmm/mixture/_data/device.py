"""Arrays of other libraries, by the Array API standard: where they are, and how to move values.

Whatever NumPy can read is left to it, as its kernels are the quicker on a host and serve every
model. Only the rest is *on a device*, and only that needs array-api-compat.
"""

import sys
from collections.abc import Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from riemgmm._arrays import Array

DeviceArray: TypeAlias = Any

TYPES = "float32", "float64", "int64"
DLPACK_HOST = 1
# The largest array of a block, of which a pass holds about four. A host wants it in its cache.
ACCELERATOR_BYTES, HOST_BYTES = 2**28, 2**23
# A product in float32 loses the small terms of a longer sum. Blocks are whole runs.
RUN = 1024
# Large enough for a library to use the units that multiply in reduced precision.
PROBE_SIZE = 128


def _is_tensor(X: Any) -> bool:
    return "torch" in sys.modules and isinstance(X, sys.modules["torch"].Tensor)


def _is_foreign(X: Any) -> bool:
    """Whether X is an array of the standard, or of PyTorch or CuPy, and not NumPy's."""
    if isinstance(X, np.ndarray) or not hasattr(kind := type(X), "__dlpack__"):
        return False
    marks = "__array_namespace__", "__cuda_array_interface__"
    return _is_tensor(X) or any(hasattr(kind, mark) for mark in marks)


def detached(X: Any) -> Any:
    """X, with no gradient to track."""
    return X.detach() if _is_tensor(X) else X


def is_on_device(X: Any) -> bool:
    """Whether X is such an array that NumPy cannot read."""
    if not _is_foreign(X):
        return False
    try:
        np.asarray(detached(X)[:0, ...] if X.ndim else detached(X))
    except (TypeError, ValueError, RuntimeError):
        return True
    return False


def refuse(what: str) -> NoReturn:
    """Raise for a model, an option or a method that only NumPy's kernels serve."""
    raise ValueError(
        f"Rows on a device cannot be used with {what}. Pass them as a NumPy array, "
        "as by X.detach().cpu().double().numpy() in PyTorch or X.get() in CuPy."
    )


def require_host(X: Any, *features: str) -> None:
    """Refuse these `features`, if there are any and X is on a device."""
    if features and is_on_device(X):
        refuse(" or ".join(features))


def to_host(values: Any) -> Any:
    """Another library's array as NumPy's, and anything else as it is. It is for small `values`."""
    if not is_on_device(values):
        return np.asarray(detached(values)) if _is_foreign(values) else values
    device, values = Device(values), detached(values)
    if device.xp.isdtype(values.dtype, "real floating") and values.dtype != device.xp.float64:
        values = device.cast(values, np.float32)  # NumPy lacks some, such as bfloat16.
    return device.get(values)


def namespace(X: Any) -> Any:
    """The library of X, which is NumPy for anything but such an array."""
    if not _is_foreign(X):
        return np
    if _is_tensor(X):
        return sys.modules["torch"]
    return X.__array_namespace__() if hasattr(X, "__array_namespace__") else Device(X).xp


def in_kind_of(X: Any, values: Array) -> Any:
    """Results for rows that NumPy has read, as X's kind of array if that can hold float64."""
    if (xp := namespace(X)) is np or not (_is_tensor(X) or has_float64(xp, X.device)):
        return values
    return xp.asarray(values, device=X.device)


def has_float64(xp: Any, place: Any) -> bool:
    """Whether the library `xp` offers it there."""
    info = getattr(xp, "__array_namespace_info__", None)
    return info is not None and "float64" in info().dtypes(device=place, kind="real floating")


class Device:
    """The namespace `xp` and the `place` of an array.

    Code on a device avoids `.mT`, which CuPy lacks before version 14.
    """

    def __init__(self, X: DeviceArray) -> None:
        try:
            import array_api_compat as compat
        except ImportError:
            raise ImportError(
                "Arrays on a device need array-api-compat. Install riemgmm's extra 'gpu', "
                "or run: pip install array-api-compat"
            ) from None
        if _is_tensor(X) and X.layout != sys.modules["torch"].strided:
            raise ValueError("The tensor is sparse. Pass a dense one, such as X.to_dense().")
        self.xp, self.place = compat.array_namespace(X), compat.device(X)
        self._moves = compat.to_device if _is_tensor(X) or compat.is_cupy_array(X) else None
        self._types = {np.dtype(name): getattr(self.xp, name) for name in TYPES}
        self._is_host = X.__dlpack_device__()[0] == DLPACK_HOST

    def put(self, values: Any, dtype: Any = np.float64) -> DeviceArray:
        """A copy of host `values` on the device."""
        return self.xp.asarray(np.array(values, dtype, order="C"), device=self.place)

    def cast(self, array: DeviceArray, dtype: Any = np.float64) -> DeviceArray:
        """`array` in the type that NumPy calls `dtype`; itself if it has that."""
        return self.xp.astype(array, self._types[np.dtype(dtype)], copy=False)

    def get(self, array: DeviceArray) -> Array:
        """`array` on the host."""
        if self._moves is not None:
            return np.from_dlpack(self._moves(array, "cpu"))
        return np.from_dlpack(array) if self._is_host else np.from_dlpack(array, device="cpu")

    def get_all(self, arrays: Sequence[DeviceArray]) -> list[Array]:
        """Several arrays as float64, in one transfer."""
        flat = [self.xp.reshape(self.cast(each), (-1,)) for each in arrays]
        ends = np.cumsum([each.shape[0] for each in flat])
        parts = np.split(self.get(self.xp.concat(flat)), ends[:-1])
        return [part.reshape(tuple(each.shape)) for part, each in zip(parts, arrays, strict=True)]

    def spans(self, n: int, row_bytes: int) -> list[slice]:
        """n rows, cut into blocks whose largest array has this many bytes for each."""
        most = (HOST_BYTES if self._is_host else ACCELERATOR_BYTES) // row_bytes
        size = most // RUN * RUN or max(most, 1)
        return [slice(start, min(start + size, n)) for start in range(0, n, size)]

    def multiplies_in_float32(self) -> bool:
        """Whether a product keeps all 24 bits just now, as it does not under TF32 or autocast."""
        xp, last_bit = self.xp, 1 + 2.0**-23
        identity = xp.eye(PROBE_SIZE, dtype=xp.float32, device=self.place)
        product = (identity * last_bit) @ identity
        return product.dtype == xp.float32 and float(self.get(product[0, :1])[0]) == last_bit
