"""Checks on what callers pass in."""

from typing import Any

import numpy as np

from riemgmm._arrays import Array


def as_start(x0: Any) -> Array:
    """A copy of `x0` as a finite vector (d,)."""
    start = np.atleast_1d(as_reals(x0, "x0"))
    if start.ndim != 1 or not start.size:
        raise ValueError(f"x0 has shape {start.shape}; pass a flat vector of at least one number")
    if not np.isfinite(start).all():
        raise ValueError("x0 holds NaN or infinity; pass a finite starting point")
    return start


def as_deviations(sigma0: Any, d: int) -> Array:
    """`sigma0` as one positive standard deviation for each variable, (d,)."""
    deviations = as_reals(sigma0, "sigma0")
    if deviations.shape not in ((), (d,)):
        raise ValueError(
            f"sigma0 has shape {deviations.shape}; pass one number, or {d}: one for each variable"
        )
    if not np.all((deviations > 0) & np.isfinite(deviations)):
        raise ValueError("sigma0 must be positive and finite; use the likely distance from x0")
    return np.full(d, deviations)


def as_reals(values: Any, name: str) -> Array:
    """A float64 copy of `values`, which NumPy alone would also make of None or of text."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "biuf":
            return array.astype(float)
        if array.dtype.kind == "O":
            return np.array([float(each) for each in array.flat]).reshape(array.shape)
    except (TypeError, ValueError):
        pass
    raise TypeError(f"{name} must be real numbers in a regular array, not {values!r:.60}")


def as_value(value: Any, name: str) -> float:
    """What the function called `name` returned at one point, as a float."""
    if isinstance(value, float):
        return value
    array = as_reals(value, f"the value of {name}")
    if array.size != 1:
        raise ValueError(f"{name} returned shape {array.shape}; return one number for one point")
    return float(array.item())
