"""Gaussian distributions with the Fisher-Rao metric, in the Cholesky frame."""

import math
from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import Array, Seed, cholesky, identity, symmetrize
from riemgmm.manifolds._manifold import DotProductManifold, stack_shape


class Gaussian(NamedTuple):
    """N(μ, LLᵀ): `mean` is (..., d), and `cholesky` is the lower triangle L, (..., d, d)."""

    mean: Array
    cholesky: Array

    @property
    def covariance(self) -> Array:
        """LLᵀ, shape (..., d, d)."""
        return symmetrize(self.cholesky @ self.cholesky.mT)

    def moved(self, shift: Array, spread: Array) -> "Gaussian":
        """N(μ + Lb, LBLᵀ), for a whitened mean b (..., d) and covariance B (..., d, d)."""
        mean = self.mean + (self.cholesky @ shift[..., None])[..., 0]
        return Gaussian(mean, self.cholesky @ cholesky(spread))


class Gaussians(DotProductManifold[Gaussian]):
    """Gaussians on R^d, or a stack of k of them. A point is a `Gaussian` (μ, L).

    The tangent μ̇ = Lm, Σ̇ = LSLᵀ is the array W = [[S, m], [mᵀ, 0]], shape (..., d+1, d+1).
    The metric tr(WW′) = tr(SS′) + 2mᵀm′ is twice the Fisher information. It is the same at every
    point, so keeping W unchanged is an isometric transport.
    """

    def __init__(self, d: int, k: int | tuple[int, ...] | None = None) -> None:
        self.d = d
        self.stack = stack_shape(k)
        self.tangent_shape = (*self.stack, d + 1, d + 1)
        self.dim = math.prod(self.stack) * d * (d + 3) // 2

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
        mean, factor = point
        return Gaussian(np.array(mean, dtype=float), np.array(factor, dtype=float))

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

    def random_point(self, rng: Seed = None) -> Gaussian:
        """μ ~ N(0, I) and Σ = Q diag(1 + U) Qᵀ, with Q orthogonal and U uniform on (0, 1)."""
        rng = np.random.default_rng(rng)
        shape = (*self.stack, self.d)
        rotation = np.linalg.qr(rng.standard_normal((*shape, self.d))).Q
        covariance = (rotation * (1 + rng.random(shape))[..., None, :]) @ rotation.mT
        return Gaussian(rng.standard_normal(shape), cholesky(covariance))

    def transport(self, point_a: Gaussian, point_b: Gaussian, vector: Array) -> Array:
        """The identity: isometric, but not parallel."""
        return vector

    def transport_stack(self, point_a: Gaussian, point_b: Gaussian, stack: Array) -> None:
        """Transport is the identity."""

    def euclidean_to_riemannian_gradient(self, point: Gaussian, gradient: Any) -> Array:
        """(m, S) = (½Lᵀg, LᵀGL), from the pair (g, G) of derivatives in μ and Σ."""
        by_mean, by_covariance = gradient
        factor = point.cholesky
        m = 0.5 * (factor.mT @ by_mean[..., None])[..., 0]
        return self.join(m, symmetrize(factor.mT @ by_covariance @ factor))
