"""Products of manifolds."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from riemgmm._arrays import Array, Seed
from riemgmm.manifolds._manifold import DescentLine, DotProductManifold, Manifold
from riemgmm.manifolds._validation import parts_of

Points: TypeAlias = tuple[Any, ...]


class Product(Manifold[Points]):
    """A point is a tuple with one point per factor; a tangent vector is one flat array.

    `split` and `join` convert between that array and the factors' own tangent vectors.
    """

    def __init__(self, factors: Sequence[Manifold[Any]]) -> None:
        self.factors = tuple(factors) if isinstance(factors, Iterable) else ()
        if not self.factors or not all(isinstance(each, Manifold) for each in self.factors):
            raise ValueError(f"Product needs a list of one or more manifolds, not {factors!r}.")
        self.transport_is_isometric = all(f.transport_is_isometric for f in self.factors)
        self.retraction_is_first_order = any(f.retraction_is_first_order for f in self.factors)
        self.transport_is_projection = all(f.transport_is_projection for f in self.factors)
        self.dim = sum(factor.dim for factor in self.factors)
        self._is_dot_product = all(isinstance(each, DotProductManifold) for each in self.factors)
        self._layout: list[tuple[slice, tuple[int, ...]]] = []
        stop = 0
        for factor in self.factors:
            start, stop = stop, stop + math.prod(factor.tangent_shape)
            self._layout.append((slice(start, stop), factor.tangent_shape))
        self.tangent_shape = (stop,)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self.factors)})"

    def split(self, vector: Array) -> list[Array]:
        """Each factor's part of a flat vector, or of a stack of them, as a view."""
        if vector.ndim == 1:
            return [vector[span].reshape(shape) for span, shape in self._layout]
        stack = vector.shape[:-1]
        return [vector[..., span].reshape(stack + shape) for span, shape in self._layout]

    @staticmethod
    def join(parts: Sequence[Array]) -> Array:
        """The flat vector made of one tangent vector per factor."""
        return np.concatenate(parts, axis=None)

    def _each(self, *sequences: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
        """Each factor, with its item from every sequence."""
        return zip(self.factors, *sequences, strict=True)

    def _given(self, value: Any, what: str) -> Iterator[tuple[Any, ...]]:
        """Each factor, with its part of a caller's `value`."""
        return self._each(parts_of(value, len(self.factors), what, self))

    def as_point(self, point: Any) -> Points:
        return tuple([f.as_point(x) for f, x in self._given(point, "point")])

    def as_tangent(self, vector: Any, what: str = "tangent vector") -> Array:
        """From one tangent vector per factor, or from the flat array."""
        if isinstance(vector, np.ndarray) and vector.ndim == 1:
            return super().as_tangent(vector, what)
        return self.join([f.as_tangent(v, what) for f, v in self._given(vector, what)])

    def as_ambient(self, value: Any, what: str = "Euclidean gradient") -> Points:
        return tuple([f.as_ambient(g, what) for f, g in self._given(value, what)])

    def unpack(self, vector: Array) -> Points:
        return tuple([f.unpack(v) for f, v in self._each(self.split(vector))])

    def coordinates(self, point: Points) -> Points:
        return tuple([f.coordinates(x) for f, x in self._each(point)])

    def embedding(self, point: Points, vector: Array) -> Points:
        return tuple([f.embedding(x, v) for f, x, v in self._each(point, self.split(vector))])

    def typical_length(self, point: Points) -> float:
        return float(max(f.typical_length(x) for f, x in self._each(point)))

    def extent(self, point: Points) -> float:
        return float(max(f.extent(x) for f, x in self._each(point)))

    def away_from_edge(self, point: Points, gradient: Array) -> DescentLine[Points] | None:
        """Only the factor with the steepest line moves."""
        lines = [f.away_from_edge(x, g) for f, x, g in self._each(point, self.split(gradient))]
        slopes = [line[1] if line else 0.0 for line in lines]
        i = int(np.argmin(slopes))
        return lines[i] and (lambda t: (*point[:i], lines[i][0](t), *point[i + 1 :]), slopes[i])

    def inner_product(self, point: Points, vector_a: Array, vector_b: Array) -> float:
        if self._is_dot_product:
            return float(vector_a.dot(vector_b))
        parts = zip(self.factors, point, self.split(vector_a), self.split(vector_b), strict=True)
        return sum(f.inner_product(x, a, b) for f, x, a, b in parts)

    def inner_products(self, point: Points, stack: Array, vector: Array) -> Array:
        if self._is_dot_product:
            products: Array = stack @ vector
            return products
        parts = zip(self.factors, point, self.split(stack), self.split(vector), strict=True)
        return sum((f.inner_products(x, s, v) for f, x, s, v in parts), np.zeros(len(stack)))

    def projection(self, point: Points, vector: Array) -> Array:
        parts = zip(self.factors, point, self.split(vector), strict=True)
        return self.join([f.projection(x, v) for f, x, v in parts])

    def retraction(self, point: Points, vector: Array) -> Points:
        parts = zip(self.factors, point, self.split(vector), strict=True)
        return tuple([f.retraction(x, v) for f, x, v in parts])

    def second_order_retraction(self, point: Points, vector: Array) -> Points:
        parts = self._each(point, self.split(vector))
        return tuple([f.second_order_retraction(x, v) for f, x, v in parts])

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

    def euclidean_to_riemannian_hessian(
        self, point: Points, gradient: Any, hessian: Any, vector: Array
    ) -> Array:
        """By factor, with each part of `hessian` taken along the whole of `vector`."""
        parts = self._each(point, gradient, hessian, self.split(vector))
        return self.join([f.euclidean_to_riemannian_hessian(*each) for f, *each in parts])

    def exp(self, point: Points, vector: Array) -> Points:
        return tuple([f.exp(x, v) for f, x, v in self._each(point, self.split(vector))])

    def log(self, point_a: Points, point_b: Points) -> Array:
        return self.join([f.log(a, b) for f, a, b in self._each(point_a, point_b)])

    def dist(self, point_a: Points, point_b: Points) -> float:
        return math.hypot(*[f.dist(a, b) for f, a, b in self._each(point_a, point_b)])

    def parallel_transport(self, point_a: Points, point_b: Points, vector: Array) -> Array:
        parts = self._each(point_a, point_b, self.split(vector))
        return self.join([f.parallel_transport(a, b, v) for f, a, b, v in parts])
