"""What a solver needs to know about a manifold."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar, cast

import numpy as np

from riemgmm._arrays import Array, Seed
from riemgmm._caching import cached_property
from riemgmm.manifolds._validation import TOLERANCE, finite_copy, shaped_copy

Point = TypeVar("Point")
# A curve for t ≥ 0, and the slope of a cost along it at t = 0.
DescentLine: TypeAlias = tuple[Callable[[float], Point], float]


class Manifold(ABC, Generic[Point]):
    """A Riemannian manifold. A point is any object; a tangent vector is one NumPy array.

    A subclass sets `dim` and writes `inner_product`, `projection`, `retraction` and
    `random_point`. The other defaults suit a submanifold of a Euclidean space whose points are
    arrays; with another metric, also write the two `euclidean_to_riemannian_` methods.
    """

    dim: int
    transport_is_isometric: bool = False
    # With the dot product as its metric too, L-BFGS projects its direction and not its memory.
    transport_is_projection: bool = False
    # Such a retraction strays from `exp` by O(t²); see `second_order_retraction`.
    retraction_is_first_order: bool = False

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

    def __repr__(self) -> str:
        return f"{type(self).__name__}(dim={self.dim})"

    @cached_property
    def tangent_shape(self) -> tuple[int, ...]:
        """The shape of a tangent vector; unless a subclass sets it, that of a point."""
        return np.asarray(self.random_point(0)).shape

    def zero_vector(self, point: Point) -> Array:
        """The zero tangent vector."""
        return np.zeros(self.tangent_shape)

    def norm(self, point: Point, vector: Array) -> float:
        """√⟨v, v⟩."""
        return math.sqrt(abs(self.inner_product(point, vector, vector)))

    def random_tangent_vector(self, point: Point, rng: Seed = None) -> Array:
        """A random tangent vector of norm 1; zero if the manifold has no dimensions."""
        if not self.dim:
            return self.zero_vector(point)
        # The first draw of a seed may be the point itself, whose tangent part is only rounding.
        _, ambient = np.random.default_rng(rng).standard_normal((2, *self.tangent_shape))
        vector = self.projection(point, ambient)
        return vector / self.norm(point, vector)

    def typical_length(self, point: Point) -> float:
        """The length of a sizeable step from `point`. First steps and differences scale with it."""
        return 1.0

    def extent(self, point: Point) -> float:
        """The size of `point` in the metric, to which its rounding error is relative."""
        return self.typical_length(point)

    def away_from_edge(self, point: Point, gradient: Array) -> DescentLine[Point] | None:
        """A straight line downhill, on a manifold whose metric hides the gradient near an edge."""
        return None

    def transport(self, point_a: Point, point_b: Point, vector: Array) -> Array:
        """Carry a tangent vector from `point_a` to `point_b`; by default, project it."""
        return self.projection(point_b, vector)

    def inner_products(self, point: Point, stack: Array, vector: Array) -> Array:
        """⟨stack[i], vector⟩ for each i, shape (m,). Override to make L-BFGS faster."""
        return np.array([self.inner_product(point, each, vector) for each in stack])

    def transport_stack(self, point_a: Point, point_b: Point, stack: Array) -> None:
        """Transport each stack[i] in place. Override to make L-BFGS faster."""
        for each in stack:
            each[...] = self.transport(point_a, point_b, each)

    def euclidean_to_riemannian_gradient(self, point: Point, gradient: Any) -> Array:
        """The Riemannian gradient, from the array of partial derivatives."""
        return self.projection(point, gradient)

    def euclidean_to_riemannian_hessian(
        self, point: Point, gradient: Any, hessian: Any, vector: Array
    ) -> Array:
        """Hess[v], from the Euclidean `gradient` g and its derivative `hessian` ġ along `vector`.

        On a submanifold this is P(ġ + Ṗg). The default takes Ṗ by a central difference, which
        costs no evaluation and is good to about ten digits.
        """
        convert, length = self.euclidean_to_riemannian_gradient, self.norm(point, vector)
        if not length:
            return self.zero_vector(point)
        t = 1e-5 / length
        ahead, behind = (convert(self.retraction(point, s * vector), gradient) for s in (t, -t))
        return self.projection(point, convert(point, hessian) + (ahead - behind) / (2 * t))

    def second_order_retraction(self, point: Point, vector: Array) -> Point:
        """A retraction with no acceleration at `point`, along which a Hessian can be checked."""
        hessian = type(self).euclidean_to_riemannian_hessian
        if hessian is Manifold.euclidean_to_riemannian_hessian and isinstance(point, np.ndarray):
            # On a submanifold, the acceleration is the tangent part of a second difference.
            ahead, behind = (np.asarray(self.retraction(point, s * vector)) for s in (1, -1))
            bend = self.projection(point, ahead + behind - 2 * point)
            return self.retraction(point, vector - 0.5 * bend)
        return (self.exp if self.retraction_is_first_order else self.retraction)(point, vector)

    # Geodesics. No solver needs them.

    def exp(self, point: Point, vector: Array) -> Point:
        """The end of the geodesic that leaves `point` with velocity `vector`."""
        raise NotImplementedError(f"{self!r} has no exp; use its retraction.")

    def log(self, point_a: Point, point_b: Point) -> Array:
        """The shortest tangent v at `point_a` with exp(point_a, v) = `point_b`."""
        raise NotImplementedError(f"{self!r} has no log, and so no dist; a subclass can add it.")

    def dist(self, point_a: Point, point_b: Point) -> float:
        """The length of the shortest geodesic between two points."""
        return self.norm(point_a, self.log(point_a, point_b))

    def parallel_transport(self, point_a: Point, point_b: Point, vector: Array) -> Array:
        """Carry a tangent vector along the shortest geodesic without turning it."""
        raise NotImplementedError(f"{self!r} has no parallel transport; use its transport.")

    # Between a caller's values and the manifold's own. The `as_` methods check and copy.

    def as_point(self, point: Any) -> Point:
        """A caller's `point` in this manifold's own form; `ValueError` if it is not on it."""
        array = finite_copy(point, self.tangent_shape, "point", self)
        if type(self).as_point is Manifold.as_point:
            # With no test of its own, a manifold's points are those that a zero step leaves alone.
            with np.errstate(all="ignore"):
                landing = np.asarray(self.retraction(cast(Point, array), np.zeros_like(array)))
            if not (miss := np.abs(landing - array).max()) <= TOLERANCE * np.abs(array).max():
                raise ValueError(
                    f"The point is not on {self!r}: retracting a zero step moves it by {miss:.3g}. "
                    "Start from such a point as random_point returns."
                )
        return cast(Point, array)

    def as_tangent(self, vector: Any, what: str = "tangent vector") -> Array:
        """A caller's tangent vector as one array: the inverse of `unpack`."""
        return shaped_copy(vector, self.tangent_shape, what, self)

    def as_ambient(self, value: Any, what: str = "Euclidean gradient") -> Any:
        """A caller's partial derivatives, which have the form of `coordinates`."""
        return shaped_copy(value, self.tangent_shape, what, self)

    def unpack(self, vector: Array) -> Any:
        """A tangent vector in the form that a caller's functions take."""
        return vector

    def coordinates(self, point: Point) -> Any:
        """The variables to which Euclidean derivatives refer."""
        return point

    def embedding(self, point: Point, vector: Array) -> Any:
        """The velocity of `coordinates` along a tangent vector."""
        return vector


class DotProductManifold(Manifold[Point]):
    """A manifold whose metric is the dot product of its tangent arrays."""

    def inner_product(self, point: Point, vector_a: Array, vector_b: Array) -> float:
        return float(np.vdot(vector_a, vector_b))

    def inner_products(self, point: Point, stack: Array, vector: Array) -> Array:
        return dot_each(stack, vector)


def dot_each(stack: Array, vector: Array) -> Array:
    """The dot product of each stack[i] with an array of its shape: (m, ...), (...) → (m,)."""
    products: Array = stack.reshape(len(stack), -1) @ vector.ravel()
    return products


def flatten(nested: Any) -> Array:
    """The numbers in an array, or in nested sequences of arrays, as one vector."""
    if isinstance(nested, tuple | list):
        return np.concatenate([flatten(part) for part in nested])
    return np.ravel(nested)


def describe(manifold: object, size: int | str, stack: tuple[int, ...], *options: str) -> str:
    """The call that builds a manifold of one `size`, stacked along the axes `stack`."""
    copies = [f"k={stack[0] if len(stack) == 1 else stack}"] if stack else []
    return f"{type(manifold).__name__}({', '.join([str(size), *copies, *options])})"
