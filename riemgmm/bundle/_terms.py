"""A function written as a sum of terms in a few variables each."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from riemgmm._arrays import Array
from riemgmm.bundle._inputs import as_reals, as_value

Function: TypeAlias = Callable[[Array], Any]


class SumOfTerms:
    """F(x) = Σ f(x[variables]), over the given pairs (f, variables).

    Each f is vectorised, from rows (N, k) to (N,). Its `variables` are k distinct indices, or an
    array (t, k) that applies f to t such sets. An expectation of F then needs a rule only on
    each k-dimensional marginal, however large d is.
    """

    def __init__(self, *terms: tuple[Function, Any]) -> None:
        if not terms or not all(isinstance(term, tuple) and len(term) == 2 for term in terms):
            raise ValueError("pass one or more pairs: SumOfTerms((f, variables), (g, variables))")
        self.terms = [(function, _as_variables(variables)) for function, variables in terms]

    def __call__(self, x: Any) -> float:
        """F at one point (d,)."""
        x = as_reals(x, "x")
        return float(sum(values_at(f, x[variables], True).sum() for f, variables in self.terms))


def values_at(function: Function, points: Array, vectorized: bool) -> Array:
    """The function's values (N,) at rows (N, k), in one call if it is `vectorized`."""
    if not vectorized:
        return np.array([as_value(function(point), "the function") for point in points])
    values = as_reals(function(points), "the function's values")
    if values.shape != points.shape[:1]:
        raise ValueError(
            f"the function returned shape {values.shape} for points of shape {points.shape}; a "
            "vectorised function must return one value for each row"
        )
    return values


def _as_variables(variables: Any) -> Array:
    indices = np.atleast_2d(np.array(variables))
    if indices.ndim != 2 or indices.dtype.kind not in "iu" or not indices.size:
        raise ValueError(f"variables must be integers of shape (k,) or (t, k), not {variables!r}")
    if indices.min() < 0 or not np.diff(np.sort(indices)).all():
        raise ValueError("the variables of one term must be distinct, and counted from 0")
    return indices
