"""A mixture's parameters in the form that the pass and the solvers use."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm.manifolds import Gaussian

SMALLEST_WEIGHT = 1e-300


class Parameters(NamedTuple):
    """Weights (..., k), means (..., k, g, e) and Cholesky factors (..., k, g, e, e).

    A leading axis holds several mixtures that share one pass. Student-t components have their
    `degrees` (..., k). The weights are shares of what a `background` leaves; its own weight is
    repeated for each component, (..., k), so that components can be taken and put like any other.
    """

    weights: Array
    means: Array
    factors: Array
    degrees: Array | None = None
    background: Array | None = None

    @property
    def shares(self) -> Array:
        """Each component's share of all the rows, (..., k)."""
        return self.weights if self.background is None else self.weights * (1 - self.background)

    @property
    def gaussians(self) -> Gaussian:
        """The components, as a point of `Gaussians`."""
        return Gaussian(self.means, self.factors)

    def take(self, index: Any) -> "Parameters":
        """Index the first axis: mixtures of a stack, or components of one mixture."""
        return Parameters._make([None if part is None else part[index] for part in self])

    def put(self, index: Any, values: "Parameters") -> None:
        """Write `values` where `take(index)` reads, in a writable copy."""
        for part, value in zip(self, values, strict=True):
            if part is not None and value is not None:
                part[index] = value

    def copy(self) -> "Parameters":
        """A writable copy."""
        return Parameters._make([None if part is None else part.copy() for part in self])

    @staticmethod
    def stack(mixtures: Sequence["Parameters"]) -> "Parameters":
        """Several mixtures of one shape, along a new leading axis."""
        fields = zip(*mixtures, strict=True)
        return Parameters._make([None if each[0] is None else np.stack(each) for each in fields])
