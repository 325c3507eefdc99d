"""Symmetric positive-definite matrices with the affine-invariant metric."""

import numpy as np

from riemgmm._arrays import Array, Seed, congruence, from_spectrum, symmetrize
from riemgmm._checks import whole_number
from riemgmm.manifolds._cone import (
    ConeManifold,
    cholesky_with_inverse,
    random_covariance,
    symmetric_dim,
    widening,
)
from riemgmm.manifolds._manifold import DescentLine, describe
from riemgmm.manifolds._validation import Copies, stack_shape, takes_lists


class SPD(ConeManifold):
    """Positive-definite X = LLᵀ, shape (d, d), or k of them, shape (k, d, d).

    Tangents are symmetric, and the metric is tr(X⁻¹UX⁻¹V). Inversion and every congruence
    X ↦ TXTᵀ are isometries. Singular matrices are infinitely far away.
    """

    def __init__(self, d: int, k: Copies = None) -> None:
        self.d = whole_number("d", d)
        self.stack = stack_shape(k)
        self.tangent_shape = (*self.stack, self.d, self.d)
        self.dim = symmetric_dim(self.stack, self.d)

    def __repr__(self) -> str:
        return describe(self, self.d, self.stack)

    def _factorize(self, point: Array) -> tuple[Array, Array]:
        return cholesky_with_inverse(point)

    def projection(self, point: Array, vector: Array) -> Array:
        """(Z + Zᵀ)/2."""
        return symmetrize(vector)

    def retraction(self, point: Array, vector: Array) -> Array:
        """X + V + ½VX⁻¹V, second order."""
        return self._cone_retraction(point, vector)

    def away_from_edge(self, point: Array, gradient: Array) -> DescentLine[Array]:
        factor, whitener, _ = self._frame(point)
        step, slope = widening(factor, whitener, congruence(whitener, gradient))
        return lambda t: point + t * step, slope

    def random_point(self, rng: Seed = None) -> Array:
        """Random eigenvectors, and eigenvalues uniform on (1, 2)."""
        return random_covariance(np.random.default_rng(rng), self.stack, self.d)

    def euclidean_to_riemannian_hessian(
        self, point: Array, gradient: Array, hessian: Array, vector: Array
    ) -> Array:
        """XĠX + sym(VGX)."""
        return self._cone_hessian(point, gradient, hessian, vector)

    @takes_lists
    def exp(self, point: Array, vector: Array) -> Array:
        """L expm(L⁻¹VL⁻ᵀ) Lᵀ."""
        frame = self._frame(point)
        values, vectors = np.linalg.eigh(congruence(frame.whitener, vector))
        return from_spectrum(frame.factor @ vectors, np.exp(values))

    @takes_lists
    def log(self, point_a: Array, point_b: Array) -> Array:
        """L logm(L⁻¹YL⁻ᵀ) Lᵀ."""
        logs, vectors = self._log_spectrum(point_a, point_b)
        return from_spectrum(self._frame(point_a).factor @ vectors, logs)

    @takes_lists
    def dist(self, point_a: Array, point_b: Array) -> float:
        """‖logm(L⁻¹YL⁻ᵀ)‖, in the Frobenius norm."""
        return float(np.linalg.norm(self._log_spectrum(point_a, point_b)[0]))

    @takes_lists
    def parallel_transport(self, point_a: Array, point_b: Array, vector: Array) -> Array:
        """CVCᵀ with C = L (L⁻¹YL⁻ᵀ)^½ L⁻¹."""
        frame = self._frame(point_a)
        logs, vectors = self._log_spectrum(point_a, point_b)
        root = from_spectrum(vectors, np.exp(logs / 2))
        return congruence(frame.factor @ root, congruence(frame.whitener, vector))

    def _log_spectrum(self, point_a: Array, point_b: Array) -> tuple[Array, Array]:
        """The logs of the eigenvalues of L⁻¹YL⁻ᵀ, (..., d), and its eigenvectors, (..., d, d)."""
        whitener = self._frame(point_a).whitener
        offset = congruence(whitener, point_b - point_a)
        # Near points keep their digits in the difference, and far ones in the factors.
        if np.abs(offset).sum(-1).max() < 0.5:
            values, vectors = np.linalg.eigh(offset)
            return np.log1p(values), vectors
        start, end = self._frame(point_a), self._frame(point_b)
        vectors, roots, _ = np.linalg.svd(whitener @ end.factor)
        if (roots[..., 0] > 1e3 * roots[..., -1]).any():
            # An SVD resolves only its large values, so take the small ones from the inverse.
            inverted = 1 / np.linalg.svdvals(end.whitener @ start.factor)[..., ::-1]
            roots = np.where(roots**2 > roots[..., :1] * inverted[..., -1:], roots, inverted)
        return 2 * np.log(roots), vectors
