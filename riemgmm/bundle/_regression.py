"""Projection on the fibre, from a function's values at a rule's nodes."""

import math

import numpy as np

from riemgmm._arrays import Array, identity, symmetrize
from riemgmm.bundle._connections import polynomial
from riemgmm.bundle._quadratic import coefficient_count
from riemgmm.bundle._rules import Rule
from riemgmm.manifolds import Gaussians


class Nodes:
    """A rule's nodes `z` (N, d) and `weights` (N,). Values at them are arrays (..., N)."""

    def __init__(self, rule: Rule, d: int) -> None:
        self.z, self.weights = rule.nodes(d)
        self.is_random = rule.is_random

    def project(self, values: Array) -> Array:
        """ΠY = (E[Yz], E[Y(zzᵀ − I)]), as tangents (..., d+1, d+1), in O(Nd²)."""
        z, weighted = self.z, values * self.weights
        second = symmetrize((z.T * weighted[..., None, :]) @ z)
        total = weighted.sum(axis=-1)[..., None, None]
        return Gaussians.join(weighted @ z, second - total * identity(z.shape[1]))

    def regress(self, values: Array) -> tuple[Array, Array, Array]:
        """The least-squares fit Y = c + U + r: the means c (...), tangents U and residuals r.

        With an exact rule that is E[Y] and ΠY. With samples it has no error for a quadratic Y,
        where plain averages do. The Hermite basis is nearly orthonormal at the nodes, so
        conjugate gradients solve the normal equations in a few dozen products.
        """
        from scipy.sparse.linalg import LinearOperator, cg

        rough = values @ self.weights
        centred = values - rough[..., None]
        size = np.abs(centred).max() or 1.0
        moments = self._analyse(centred / size)

        def gram(flat: Array) -> Array:
            return self._analyse(self._synthesise(flat.reshape(moments.shape))).ravel()

        operator = LinearOperator((moments.size, moments.size), gram, dtype=float)
        solution = cg(operator, moments.ravel(), rtol=1e-14, maxiter=300)[0]
        fit = size * solution.reshape(moments.shape)
        residuals = centred - self._synthesise(fit)
        means = rough + fit[..., -1, -1] / math.sqrt(2)
        fit[..., -1, -1] = 0
        return means, fit, residuals

    def variance(self, residuals: Array) -> float:
        """The expected squared norm of the error in `regress`'s tangents, for independent nodes."""
        if not self.is_random:
            return 0.0
        count, d = self.z.shape
        leverage = (self.z**2).sum(axis=1) ** 2 + d
        spare = count - 2 * coefficient_count(d)
        return float((residuals**2 @ (self.weights * leverage)).sum() / spare)

    def _analyse(self, values: Array) -> Array:
        """ΠY with √2·E[Y] in its empty corner, where it has the scale of the other entries."""
        moments = self.project(values)
        moments[..., -1, -1] = math.sqrt(2) * (values @ self.weights)
        return moments

    def _synthesise(self, fit: Array) -> Array:
        return polynomial(fit, self.z) + fit[..., -1, -1:] / math.sqrt(2)
