"""Gaussian distributions with the Fisher-Rao metric, in the Cholesky frame."""

import math
from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import (
    Array,
    Seed,
    cholesky,
    congruence,
    diagonals,
    identity,
    invert_lower,
    is_symmetric,
    matvec,
    outer,
    product,
    symmetrize,
)
from riemgmm._checks import whole_number
from riemgmm.manifolds._cone import random_covariance, widening
from riemgmm.manifolds._gaussian_geodesics import standard_exp, standard_log
from riemgmm.manifolds._manifold import DescentLine, DotProductManifold, describe
from riemgmm.manifolds._validation import Copies, finite_copy, parts_of, shaped_copy, stack_shape


class Gaussian(NamedTuple):
    """N(μ, LLᵀ): `mean` is (..., d), and `cholesky` is the lower triangle L, (..., d, d)."""

    mean: Array
    cholesky: Array

    @classmethod
    def from_covariance(cls, mean: Any, covariance: Any) -> "Gaussian":
        """N(μ, Σ), from μ (..., d) and a positive-definite Σ (..., d, d)."""
        mean, covariance = np.array(mean, dtype=float), np.asarray(covariance, dtype=float)
        if not mean.ndim or covariance.shape != (*mean.shape, mean.shape[-1]):
            raise ValueError(
                f"The mean has shape {mean.shape} and the covariance {covariance.shape}, but a "
                "Gaussian needs (..., d) and (..., d, d), even for d = 1."
            )
        if not (np.isfinite(mean).all() and np.isfinite(covariance).all()):
            raise ValueError("The mean or the covariance contains NaN or infinity.")
        if not is_symmetric(covariance):
            raise ValueError("The covariance is not symmetric. Use (C + C.T)/2.")
        return cls(mean, cholesky(covariance))

    @property
    def covariance(self) -> Array:
        """LLᵀ, shape (..., d, d)."""
        return symmetrize(self.cholesky @ self.cholesky.mT)

    def moved(self, shift: Array, spread: Array) -> "Gaussian":
        """N(μ + Lb, LBLᵀ), for a whitened mean b (..., d) and covariance B (..., d, d)."""
        return Gaussian(
            self.mean + matvec(self.cholesky, shift), product(self.cholesky, cholesky(spread))
        )


class Gaussians(DotProductManifold[Gaussian]):
    """Gaussians on R^d, or a stack of k of them. A point is a `Gaussian` (μ, L).

    The tangent μ̇ = Lm, Σ̇ = LSLᵀ is the array W = [[S, m], [mᵀ, 0]], shape (..., d+1, d+1).
    The metric tr(WW′) = tr(SS′) + 2mᵀm′ is twice the Fisher information. It is the same at every
    point, so keeping W unchanged is an isometric transport.

    Euclidean derivatives are pairs: by the mean (..., d), and by the covariance (..., d, d).
    """

    transport_is_isometric = True

    def __init__(self, d: int, k: Copies = None) -> None:
        self.d = d = whole_number("d", d)
        self.stack = stack_shape(k)
        self.tangent_shape = (*self.stack, d + 1, d + 1)
        self.dim = math.prod(self.stack) * d * (d + 3) // 2

    def __repr__(self) -> str:
        return describe(self, self.d, self.stack)

    @staticmethod
    def join(m: Array, S: Array) -> Array:
        """The tangent array of the whitened pair m (..., d), S (..., d, d)."""
        size = m.shape[-1] + 1
        vector = np.zeros((*m.shape[:-1], size, size))
        vector[..., :-1, :-1] = S
        vector[..., :-1, -1] = vector[..., -1, :-1] = m
        return vector

    @staticmethod
    def split(vector: Array) -> tuple[Array, Array]:
        """Views (m, S) of a tangent array."""
        return vector[..., -1, :-1], vector[..., :-1, :-1]

    def as_point(self, point: Any) -> Gaussian:
        mean, factor = parts_of(point, 2, "point (mean, Cholesky factor)", self)
        shape = (*self.stack, self.d)
        mean = finite_copy(mean, shape, "mean", self)
        factor = finite_copy(factor, (*shape, self.d), "Cholesky factor", self)
        if diagonals(factor).min() <= 0 or np.triu(factor, 1).any():
            raise ValueError(
                f"The point is not on {self!r}: its Cholesky factor must be lower triangular with "
                "a positive diagonal. Build it with Gaussian.from_covariance(mean, covariance)."
            )
        return Gaussian(mean, factor)

    def as_ambient(self, value: Any, what: str = "Euclidean gradient") -> tuple[Array, Array]:
        by_mean, by_covariance = parts_of(value, 2, f"{what} (by mean, by covariance)", self)
        shape = (*self.stack, self.d)
        return (
            shaped_copy(by_mean, shape, f"{what} by the mean", self),
            shaped_copy(by_covariance, (*shape, self.d), f"{what} by the covariance", self),
        )

    def coordinates(self, point: Gaussian) -> tuple[Array, Array]:
        """(μ, Σ)."""
        return point.mean, point.covariance

    def embedding(self, point: Gaussian, vector: Array) -> tuple[Array, Array]:
        """(μ̇, Σ̇) = (Lm, LSLᵀ)."""
        m, S = self.split(vector)
        return matvec(point.cholesky, m), congruence(point.cholesky, S)

    def projection(self, point: Gaussian, vector: Array) -> Array:
        tangent = symmetrize(vector)
        tangent[..., -1, -1] = 0
        return tangent

    def retraction(self, point: Gaussian, vector: Array) -> Gaussian:
        """Second order: read (b, B) off I + W + ½W² = [[B + cbbᵀ, cb], [cbᵀ, c]]."""
        moved = identity(self.d + 1) + vector + 0.5 * (vector @ vector)
        edge, block = self.split(moved)
        shift = edge / moved[..., -1, -1:]
        return point.moved(shift, block - shift[..., :, None] * edge[..., None, :])

    def away_from_edge(self, point: Gaussian, gradient: Array) -> DescentLine[Gaussian] | None:
        factor = point.cholesky
        step, slope = widening(factor, invert_lower(factor), self.split(gradient)[1])
        return lambda t: Gaussian(point.mean, cholesky(point.covariance + t * step)), slope

    def random_point(self, rng: Seed = None) -> Gaussian:
        """μ ~ N(0, I) and Σ = Q diag(1 + U) Qᵀ, with Q orthogonal and U uniform on (0, 1)."""
        rng = np.random.default_rng(rng)
        covariance = random_covariance(rng, self.stack, self.d)
        return Gaussian(rng.standard_normal((*self.stack, self.d)), cholesky(covariance))

    def transport(self, point_a: Gaussian, point_b: Gaussian, vector: Array) -> Array:
        """The identity: isometric, but not parallel."""
        return vector

    def transport_stack(self, point_a: Gaussian, point_b: Gaussian, stack: Array) -> None:
        """Transport is the identity."""

    def euclidean_to_riemannian_gradient(self, point: Gaussian, gradient: Any) -> Array:
        """(m, S) = (½Lᵀg, LᵀGL), from the pair (g, G) of derivatives in μ and Σ."""
        return self.projection(point, self.join(*_whiten_gradient(point, gradient)))

    def euclidean_to_riemannian_hessian(
        self, point: Gaussian, gradient: Any, hessian: Any, vector: Array
    ) -> Array:
        """(ġ + ½(Sg − Gm), Ġ + sym(SG + mgᵀ)), each Euclidean pair whitened as a gradient is."""
        m, S = self.split(vector)
        g, G = _whiten_gradient(point, gradient)
        g_dot, G_dot = _whiten_gradient(point, hessian)
        by_mean = g_dot + 0.5 * (matvec(S, g) - matvec(G, m))
        return self.projection(point, self.join(by_mean, G_dot + S @ G + outer(m, g)))

    def exp(self, point: Gaussian, vector: Array) -> Gaussian:
        """Eriksen's closed form. It overflows for steps longer than about 1000."""
        shift, factor = standard_exp(*self.split(vector))
        return Gaussian(point.mean + matvec(point.cholesky, shift), point.cholesky @ factor)

    def log(self, point_a: Gaussian, point_b: Gaussian) -> Array:
        """By shooting, as no closed form is known for d > 1. Each Gaussian costs O(d⁶).

        Far geodesics are not unique; this one is shorter than any near it. Beyond a distance of
        about 40, which is means 10⁵ deviations apart, it loses digits or raises `ValueError`.
        """
        whitener = invert_lower(point_a.cholesky)
        shifts = matvec(whitener, point_b.mean - point_a.mean)
        factors = whitener @ point_b.cholesky
        offsets = whitener @ (point_b.cholesky - point_a.cholesky)
        vector = self.zero_vector(point_a)
        for at in np.ndindex(self.stack):
            vector[at] = self.join(*standard_log(shifts[at], factors[at], offsets[at]))
        return vector

    def parallel_transport(self, point_a: Gaussian, point_b: Gaussian, vector: Array) -> Array:
        """For d = 1, a surface: the vector keeps its length and its angle with the geodesic."""
        if self.d > 1:
            raise NotImplementedError(
                "Parallel transport between Gaussians has a closed form only for d = 1; "
                "use transport, which is isometric."
            )
        leaving = _as_complex(self.log(point_a, point_b))
        arriving = -_as_complex(self.log(point_b, point_a))
        turn = np.divide(arriving, leaving, out=np.ones_like(leaving), where=leaving != 0)
        turned = _as_complex(vector) * turn / np.abs(turn)
        return self.join(turned.real / math.sqrt(2), turned.imag[..., None])


def _whiten_gradient(point: Gaussian, gradient: Any) -> tuple[Array, Array]:
    by_mean, by_covariance = gradient
    transposed = point.cholesky.mT
    return 0.5 * matvec(transposed, by_mean), congruence(transposed, by_covariance)


def _as_complex(vector: Array) -> Array:
    """√2·m + iS, shape (..., 1): an isometry from the tangents for d = 1 to the complex plane."""
    m, S = Gaussians.split(vector)
    numbers: Array = math.sqrt(2) * m + 1j * S[..., 0]
    return numbers
