"""Gaussians with a choice of curve, and their exponential subfamilies."""

from typing import Any

import numpy as np

from riemgmm._arrays import Array, outer, symmetrize
from riemgmm.bundle._connections import Connection, geodesic, mixture_share
from riemgmm.manifolds import Gaussian, Gaussians, Manifold
from riemgmm.manifolds._manifold import DescentLine

MAX_BASIS_ENTRIES = 2**25


class ExponentialFamily(Gaussians):
    """`Gaussians(d)` whose retraction is the e-, m- or Riemannian geodesic named by `curve`.

    `free`, a symmetric boolean (d, d), marks the entries of the precision Σ⁻¹ that may change.
    The others keep their starting values, and the mean is always free. So a diagonal start and
    a pattern give a graphical model, `np.eye(d)` independent variables, and False a fixed
    covariance. Such a subfamily is flat in θ, and contains the e-geodesics only.
    """

    def __init__(self, d: int, curve: Connection = "e", free: Any = True) -> None:
        super().__init__(d)
        mixture_share(curve, "curve")
        self.curve = curve
        self.retraction_is_first_order = curve != "riemannian"
        self._pairs = np.nonzero(np.triu(_as_pattern(free, d)))
        count = len(self._pairs[0])
        self.is_full = d + count == self.dim
        self.dim = d + count
        self.transport_is_isometric = self.is_full
        self._cached: tuple[bytes, Array] = (b"", np.empty(0))
        if self.is_full:
            return
        if curve != "e":
            raise ValueError(f"the {curve} geodesic leaves a subfamily; pass curve='e'")
        if count * d * d > MAX_BASIS_ENTRIES:
            raise ValueError(
                f"{count} free entries at d = {d} are too many to project on; free at most "
                f"{MAX_BASIS_ENTRIES // d**2}, or all of them"
            )

    def retraction(self, point: Gaussian, vector: Array) -> Gaussian:
        return geodesic(point, vector, self.curve)

    def away_from_edge(self, point: Gaussian, gradient: Array) -> DescentLine[Gaussian] | None:
        """A straight line in Σ leaves a subfamily."""
        return super().away_from_edge(point, gradient) if self.is_full else None

    def exp(self, point: Gaussian, vector: Array) -> Gaussian:
        self._require_full("exp")
        return super().exp(point, vector)

    def log(self, point_a: Gaussian, point_b: Gaussian) -> Array:
        self._require_full("log")
        return super().log(point_a, point_b)

    def projection(self, point: Gaussian, vector: Array) -> Array:
        """Keep m, and project S on the span of sym(LᵢLⱼᵀ), over rows of L with (i, j) free."""
        tangent = super().projection(point, vector)
        if self.is_full:
            return tangent
        (m, S), basis = self.split(tangent), self._basis(point.cholesky)
        return self.join(m, symmetrize((basis @ (S.ravel() @ basis)).reshape(S.shape)))

    def transport(self, point_a: Gaussian, point_b: Gaussian, vector: Array) -> Array:
        """Keep the whitened vector, as far as it stays tangent."""
        return self.projection(point_b, vector)

    def transport_stack(self, point_a: Gaussian, point_b: Gaussian, stack: Array) -> None:
        if not self.is_full:
            Manifold.transport_stack(self, point_a, point_b, stack)

    def _basis(self, factor: Array) -> Array:
        """Orthonormal columns (d², free entries). A solver projects often at the same point."""
        key, basis = self._cached
        if key != factor.tobytes():
            spanning = symmetrize(outer(factor[self._pairs[0]], factor[self._pairs[1]]))
            basis = np.linalg.qr(spanning.reshape(-1, self.d**2).T).Q
            self._cached = factor.tobytes(), basis
        return basis

    def _require_full(self, name: str) -> None:
        if not self.is_full:
            raise NotImplementedError(f"a subfamily has no closed form for {name}; use retraction")


def _as_pattern(free: Any, d: int) -> Array:
    pattern = np.asarray(free, dtype=bool)
    if pattern.shape not in ((), (d, d)) or np.any(pattern != pattern.T):
        raise ValueError(f"free must be True, False or a symmetric boolean array ({d}, {d})")
    return np.broadcast_to(pattern, (d, d))
