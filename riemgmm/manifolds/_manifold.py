"""What a solver needs to know about a manifold."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from riemgmm._arrays import Array, Seed

Point = TypeVar("Point")


class Manifold(ABC, Generic[Point]):
    """A Riemannian manifold. A point is any object; a tangent vector is one NumPy array.

    A subclass sets `dim` and writes `inner_product`, `projection`, `retraction` and
    `random_point`. The other defaults suit a submanifold of a Euclidean space whose points are
    arrays; with another metric, also write `euclidean_to_riemannian_gradient`.
    """

    dim: int

    @abstractmethod
    def inner_product(self, point: Point, vector_a: Array, vector_b: Array) -> float:
        """The metric ⟨a, b⟩ at `point`."""

    @abstractmethod
    def projection(self, point: Point, vector: Array) -> Array:
        """The tangent vector nearest to an ambient `vector` of a tangent's shape."""

    @abstractmethod
    def retraction(self, point: Point, vector: Array) -> Point:
        """The end of a curve that leaves `point` with velocity `vector`."""

    @abstractmethod
    def random_point(self, rng: Seed = None) -> Point:
        """A random point."""

    def as_point(self, point: Any) -> Point:
        """A caller's `point` in this manifold's own form; `ValueError` if it is not on it."""
        converted: Point = np.array(point, dtype=float)  # type: ignore[assignment]
        return converted

    @cached_property
    def tangent_shape(self) -> tuple[int, ...]:
        """The shape of a tangent vector; unless a subclass sets it, that of a point."""
        return np.shape(self.random_point(0))  # type: ignore[arg-type]

    def zero_vector(self, point: Point) -> Array:
        """The zero tangent vector."""
        return np.zeros(self.tangent_shape)

    def norm(self, point: Point, vector: Array) -> float:
        """√⟨v, v⟩."""
        return math.sqrt(max(self.inner_product(point, vector, vector), 0.0))

    def random_tangent_vector(self, point: Point, rng: Seed = None) -> Array:
        """A random tangent vector of norm 1."""
        ambient = np.random.default_rng(rng).standard_normal(self.tangent_shape)
        vector = self.projection(point, ambient)
        return vector / self.norm(point, vector)

    def transport(self, point_a: Point, point_b: Point, vector: Array) -> Array:
        """Carry a tangent vector from `point_a` to `point_b`; by default, project it."""
        return self.projection(point_b, vector)

    def euclidean_to_riemannian_gradient(self, point: Point, gradient: Any) -> Array:
        """The Riemannian gradient, from the array of partial derivatives."""
        return self.projection(point, gradient)

    def inner_products(self, point: Point, stack: Array, vector: Array) -> Array:
        """⟨stack[i], vector⟩ for each i, shape (m,). Override to make L-BFGS faster."""
        return np.array([self.inner_product(point, each, vector) for each in stack])

    def transport_stack(self, point_a: Point, point_b: Point, stack: Array) -> None:
        """Transport each stack[i] in place. Override to make L-BFGS faster."""
        for each in stack:
            each[...] = self.transport(point_a, point_b, each)


class DotProductManifold(Manifold[Point]):
    """A manifold whose metric is the dot product of its tangent arrays."""

    def inner_product(self, point: Point, vector_a: Array, vector_b: Array) -> float:
        return float(np.vdot(vector_a, vector_b))

    def inner_products(self, point: Point, stack: Array, vector: Array) -> Array:
        products: Array = stack.reshape(len(stack), -1) @ vector.ravel()
        return products


def stack_shape(k: int | tuple[int, ...] | None) -> tuple[int, ...]:
    """The leading axes that hold `k` copies of a manifold."""
    if k is None:
        return ()
    return k if isinstance(k, tuple) else (k,)
