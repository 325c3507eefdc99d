"""The unit sphere."""

import math

import numpy as np

from riemgmm._arrays import Array, Seed
from riemgmm.manifolds._manifold import DotProductManifold, stack_shape


class Sphere(DotProductManifold[Array]):
    """Unit vectors u in Rⁿ, shape (n,), or k of them, shape (k, n). Tangents have uᵀv = 0."""

    def __init__(self, n: int, k: int | None = None) -> None:
        self.tangent_shape = (*stack_shape(k), n)
        self.dim = math.prod(stack_shape(k)) * (n - 1)

    def projection(self, point: Array, vector: Array) -> Array:
        """z − (uᵀz)u."""
        tangent: Array = vector - np.vecdot(point, vector)[..., None] * point
        return tangent

    def retraction(self, point: Array, vector: Array) -> Array:
        """(u + v)/‖u + v‖, second order."""
        return _normalize(point + vector)

    def random_point(self, rng: Seed = None) -> Array:
        return _normalize(np.random.default_rng(rng).standard_normal(self.tangent_shape))

    def transport_stack(self, point_a: Array, point_b: Array, stack: Array) -> None:
        stack -= np.vecdot(point_b, stack)[..., None] * point_b


def _normalize(vectors: Array) -> Array:
    units: Array = vectors / np.sqrt(np.vecdot(vectors, vectors))[..., None]
    return units
