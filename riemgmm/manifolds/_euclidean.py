"""Flat space."""

import math

import numpy as np

from riemgmm._arrays import Array, Seed
from riemgmm._checks import whole_number
from riemgmm.manifolds._manifold import DotProductManifold
from riemgmm.manifolds._validation import Copies, stack_shape, takes_lists


class Euclidean(DotProductManifold[Array]):
    """Arrays of the given shape, or a stack of k of them, with the dot product."""

    transport_is_isometric = transport_is_projection = True

    def __init__(self, *shape: int, k: Copies = None) -> None:
        sizes = [whole_number("Each size of a Euclidean space", size) for size in shape]
        self.tangent_shape = (*stack_shape(k), *sizes)
        self.dim = math.prod(self.tangent_shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(str, self.tangent_shape))})"

    def projection(self, point: Array, vector: Array) -> Array:
        return vector

    def retraction(self, point: Array, vector: Array) -> Array:
        moved: Array = np.add(point, vector)
        return moved

    def random_point(self, rng: Seed = None) -> Array:
        return np.random.default_rng(rng).standard_normal(self.tangent_shape)

    def typical_length(self, point: Array) -> float:
        """It grows with the entries, or rounding would swallow a step from a large point."""
        return max(1.0, 0.1 * float(np.abs(point).max()))

    def extent(self, point: Array) -> float:
        return float(np.abs(point).max()) or 1.0

    def transport_stack(self, point_a: Array, point_b: Array, stack: Array) -> None:
        """Transport is the identity."""

    def euclidean_to_riemannian_hessian(
        self, point: Array, gradient: Array, hessian: Array, vector: Array
    ) -> Array:
        return hessian

    @takes_lists
    def exp(self, point: Array, vector: Array) -> Array:
        return self.retraction(point, vector)

    @takes_lists
    def log(self, point_a: Array, point_b: Array) -> Array:
        difference: Array = point_b - point_a
        return difference

    @takes_lists
    def parallel_transport(self, point_a: Array, point_b: Array, vector: Array) -> Array:
        return vector
