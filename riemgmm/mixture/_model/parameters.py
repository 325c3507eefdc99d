"""A mixture's parameters in the form that the pass and the solvers use."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm.manifolds import Gaussian

SMALLEST_WEIGHT = 1e-300


class Parameters(NamedTuple):
    """Weights (..., k), means (..., k, g, e) and Cholesky factors (..., k, g, e, e).

    A leading axis holds several mixtures that share one pass.
    """

    weights: Array
    means: Array
    factors: Array

    @property
    def gaussians(self) -> Gaussian:
        """The components, as a point of `Gaussians`."""
        return Gaussian(self.means, self.factors)

    def take(self, index: Any) -> "Parameters":
        """Index the first axis: mixtures of a stack, or components of one mixture."""
        return Parameters(self.weights[index], self.means[index], self.factors[index])

    def put(self, index: Any, values: "Parameters") -> None:
        """Write `values` where `take(index)` reads, in a writable copy."""
        for part, value in zip(self, values, strict=True):
            part[index] = value

    def copy(self) -> "Parameters":
        """A writable copy."""
        return Parameters(self.weights.copy(), self.means.copy(), self.factors.copy())

    @staticmethod
    def stack(mixtures: Sequence["Parameters"]) -> "Parameters":
        """Several mixtures of one shape, along a new leading axis."""
        return Parameters(*(np.stack(parts) for parts in zip(*mixtures, strict=True)))
