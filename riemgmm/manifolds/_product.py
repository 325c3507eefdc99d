"""Products of manifolds."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from riemgmm._arrays import Array, Seed
from riemgmm.manifolds._manifold import DotProductManifold, Manifold

Points: TypeAlias = tuple[Any, ...]


class Product(Manifold[Points]):
    """A point is a tuple with one point per factor; a tangent vector is one flat array.

    `split` and `join` convert between that array and the factors' own tangent vectors.
    """

    def __init__(self, factors: Sequence[Manifold[Any]]) -> None:
        self.factors = tuple(factors)
        self.dim = sum(factor.dim for factor in self.factors)
        self._is_dot_product = all(isinstance(each, DotProductManifold) for each in self.factors)
        self._layout: list[tuple[slice, tuple[int, ...]]] = []
        stop = 0
        for factor in self.factors:
            start, stop = stop, stop + math.prod(factor.tangent_shape)
            self._layout.append((slice(start, stop), factor.tangent_shape))
        self.tangent_shape = (stop,)

    def split(self, vector: Array) -> list[Array]:
        """Each factor's part of a flat vector, or of a stack of them, as a view."""
        stack = vector.shape[:-1]
        return [vector[..., span].reshape(stack + shape) for span, shape in self._layout]

    @staticmethod
    def join(parts: Sequence[Array]) -> Array:
        """The flat vector made of one tangent vector per factor."""
        return np.concatenate(parts, axis=None)

    def as_point(self, point: Any) -> Points:
        return tuple(f.as_point(x) for f, x in zip(self.factors, point, strict=True))

    def inner_product(self, point: Points, vector_a: Array, vector_b: Array) -> float:
        if self._is_dot_product:
            return float(vector_a.dot(vector_b))
        parts = zip(self.factors, point, self.split(vector_a), self.split(vector_b), strict=True)
        return sum(f.inner_product(x, a, b) for f, x, a, b in parts)

    def inner_products(self, point: Points, stack: Array, vector: Array) -> Array:
        if self._is_dot_product:
            products: Array = stack.dot(vector)
            return products
        parts = zip(self.factors, point, self.split(stack), self.split(vector), strict=True)
        return sum((f.inner_products(x, s, v) for f, x, s, v in parts), np.zeros(len(stack)))

    def projection(self, point: Points, vector: Array) -> Array:
        parts = zip(self.factors, point, self.split(vector), strict=True)
        return self.join([f.projection(x, v) for f, x, v in parts])

    def retraction(self, point: Points, vector: Array) -> Points:
        parts = zip(self.factors, point, self.split(vector), strict=True)
        return tuple([f.retraction(x, v) for f, x, v in parts])

    def random_point(self, rng: Seed = None) -> Points:
        rng = np.random.default_rng(rng)
        return tuple(factor.random_point(rng) for factor in self.factors)

    def transport(self, point_a: Points, point_b: Points, vector: Array) -> Array:
        parts = zip(self.factors, point_a, point_b, self.split(vector), strict=True)
        return self.join([f.transport(a, b, v) for f, a, b, v in parts])

    def transport_stack(self, point_a: Points, point_b: Points, stack: Array) -> None:
        for f, a, b, part in zip(self.factors, point_a, point_b, self.split(stack), strict=True):
            f.transport_stack(a, b, part)

    def euclidean_to_riemannian_gradient(self, point: Points, gradient: Any) -> Array:
        """From a sequence with one Euclidean gradient per factor."""
        parts = zip(self.factors, point, gradient, strict=True)
        return self.join([f.euclidean_to_riemannian_gradient(x, g) for f, x, g in parts])
