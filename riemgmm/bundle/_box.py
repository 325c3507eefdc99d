"""Bounds on the variables of a black box."""

import math
from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm.bundle._inputs import as_reals


class Box(NamedTuple):
    """`lower` ≤ x ≤ `upper`, each (d,) and infinite where there is no bound."""

    lower: Array
    upper: Array

    @classmethod
    def of(cls, bounds: Any, d: int) -> "Box":
        """From None, SciPy's `Bounds`, or a pair (low, high) for each variable."""
        if bounds is None:
            return cls(np.full(d, -math.inf), np.full(d, math.inf))
        if hasattr(bounds, "lb"):
            pairs = np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub))
            bounds = pairs.repeat(d, axis=0) if len(pairs) == 1 else pairs
        pairs = np.array(bounds, dtype=object)
        if pairs.shape != (d, 2):
            raise ValueError(
                f"bounds has shape {pairs.shape}; pass a pair (low, high) for each of the {d} "
                "variables, with None for no bound"
            )
        missing = np.vectorize(lambda bound: bound is None)(pairs)
        lower, upper = as_reals(np.where(missing, [-math.inf, math.inf], pairs), "bounds").T
        if not np.all((lower <= upper) & (lower < math.inf) & (upper > -math.inf)):
            raise ValueError("a lower bound is above its upper bound, or is NaN; pass (low, high)")
        return cls(lower, upper)

    def holds(self, points: Array) -> bool:
        """Whether all the points (..., d) are inside."""
        return bool(np.all((self.lower <= points) & (points <= self.upper)))

    def clip(self, points: Array) -> Array:
        """The nearest points inside."""
        return np.minimum(np.maximum(points, self.lower), self.upper)

    def reflect(self, points: Array) -> Array:
        """Mirror points at the bounds that they cross, which keeps their distance from them."""
        inside = self.clip(points)
        return self.clip(inside + (inside - points))
