"""The sums from which the gradient and the EM step follow."""

from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._factor.analysers import Basis


class FactorMoments(NamedTuple):
    """Sums over rows of r times an expectation given the row, with f̃ = (f, 1).

    They are views of one `packed` array (..., q + 2, d + q + 1), so that blocks add at once.
    """

    packed: Array

    @classmethod
    def zeros(cls, k: int, d: int, q: int) -> "FactorMoments":
        """Of no rows."""
        return cls(np.zeros((k, q + 2, d + q + 1)))

    @property
    def _d(self) -> int:
        return int(self.packed.shape[-1] - self.packed.shape[-2] + 1)

    @property
    def cross(self) -> Array:
        """f̃εᵀ, shape (..., q + 1, d)."""
        return self.packed[..., :-1, : self._d]

    @property
    def excess(self) -> Array:
        """ε⊙ε − 1, shape (..., d)."""
        return self.packed[..., -1, : self._d]

    @property
    def factors(self) -> Array:
        """f̃f̃ᵀ, shape (..., q + 1, q + 1)."""
        return self.packed[..., :-1, self._d :]

    @property
    def counts(self) -> Array:
        """N = Σr, shape (...)."""
        return self.packed[..., -2, -1]


def of_uncertainty(basis: Basis) -> Array:
    """What the posterior covariance adds for one row, packed, for a stack of bases."""
    U, V, _ = basis
    moments = FactorMoments.zeros(*U.shape)
    moments.cross[:, :-1] = -V @ U.mT
    moments.excess[:] = np.vecdot(U, U) - 1
    moments.factors[:, :-1, :-1] = V @ V.mT
    return moments.packed


def of_scatter(basis: Basis, variances: Array) -> Array:
    """What jitter z ~ N(0, D) adds to a row, packed, for the diagonals (k, d) of D."""
    U, V, _ = basis
    moments, scaled = FactorMoments.zeros(*U.shape), U * variances[..., None]
    inner = U.mT @ scaled
    reflected = U @ inner
    moments.cross[:, :-1] = V @ (scaled - reflected).mT
    moments.excess[:] = variances + np.vecdot(reflected - 2 * scaled, U)
    moments.factors[:, :-1, :-1] = V @ inner @ V.mT
    return moments.packed
