"""Checks of what a caller hands to a manifold or a solver."""

import operator
from collections.abc import Callable, Collection
from functools import wraps
from numbers import Integral
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from riemgmm._arrays import Array

Copies: TypeAlias = int | tuple[int, ...] | None
Method = TypeVar("Method", bound=Callable[..., Any])

# A point this near the manifold is put on it: single precision is near enough.
TOLERANCE = 1e-6


def positive_size(name: str, size: int) -> int:
    """`size` as an int of at least 1."""
    if not isinstance(size, int | Integral) or size < 1:
        raise ValueError(f"{name} must be a positive integer, not {size!r}.")
    return int(size)


def as_count(value: Any, name: str, least: int = 1) -> int:
    """`value` as an integer of at least `least`; whole floats such as 1e4 pass."""
    try:
        count = int(value) if isinstance(value, float) and value.is_integer() else value
        if operator.index(count) >= least:
            return int(count)
    except TypeError:
        pass
    raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")


def stack_shape(k: Copies) -> tuple[int, ...]:
    """The leading axes that hold `k` copies of a manifold."""
    if k is None:
        return ()
    return tuple([positive_size("k", size) for size in (k if isinstance(k, tuple) else (k,))])


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    """Raise unless the option `name` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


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
