"""Flat space."""

import math

import numpy as np

from riemgmm._arrays import Array, Seed
from riemgmm.manifolds._manifold import DotProductManifold


class Euclidean(DotProductManifold[Array]):
    """Arrays of the given shape, with the dot product."""

    def __init__(self, *shape: int) -> None:
        self.tangent_shape = shape
        self.dim = math.prod(shape)

    def projection(self, point: Array, vector: Array) -> Array:
        return vector

    def retraction(self, point: Array, vector: Array) -> Array:
        moved: Array = point + vector
        return moved

    def random_point(self, rng: Seed = None) -> Array:
        return np.random.default_rng(rng).standard_normal(self.tangent_shape)

    def transport_stack(self, point_a: Array, point_b: Array, stack: Array) -> None:
        """Transport is the identity."""
