"""Checks of what a caller hands to a manifold or a solver."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from riemgmm._arrays import Array
from riemgmm._checks import whole_number

Copies: TypeAlias = int | tuple[int, ...] | None
Method = TypeVar("Method", bound=Callable[..., Any])

# A point this near the manifold is put on it: single precision is near enough.
TOLERANCE = 1e-6


def stack_shape(k: Copies) -> tuple[int, ...]:
    """The leading axes that hold `k` copies of a manifold."""
    if k is None:
        return ()
    return tuple([whole_number("k", size) for size in (k if isinstance(k, tuple) else (k,))])


def shaped_copy(value: Any, shape: tuple[int, ...], what: str, owner: object) -> Array:
    """A new float array of `shape`. Errors call the value `what`, and name the manifold `owner`."""
    try:
        array = np.asarray(value).astype(float, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The {what} is not an array of real numbers; {owner!r} needs one of shape {shape}."
        ) from error
    if array.shape != shape:
        raise ValueError(f"The {what} has shape {array.shape}, but {owner!r} needs shape {shape}.")
    return array


def finite_copy(value: Any, shape: tuple[int, ...], what: str, owner: object) -> Array:
    """`shaped_copy`, which also refuses NaN and infinity."""
    array = shaped_copy(value, shape, what, owner)
    if not np.isfinite(array).all():
        raise ValueError(f"The {what} contains NaN or infinity; {owner!r} needs finite values.")
    return array


def parts_of(value: Any, count: int, what: str, owner: object) -> tuple[Any, ...]:
    """`value` as a tuple of `count` parts."""
    parts = tuple(value) if np.iterable(value) else (value,)
    if len(parts) != count:
        raise ValueError(
            f"The {what} has {len(parts)} part(s), but {owner!r} needs a sequence of {count}."
        )
    return parts


def takes_lists(method: Method) -> Method:
    """Let a method of arrays take lists and any real type."""

    @wraps(method)
    def converting(self: object, *values: Any, **named: Any) -> Any:
        arrays = {name: np.asarray(value, dtype=float) for name, value in named.items()}
        return method(self, *[np.asarray(value, dtype=float) for value in values], **arrays)

    return cast(Method, converting)
