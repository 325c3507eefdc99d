"""The unit sphere."""

import math
from typing import Any

import numpy as np

from riemgmm._arrays import Array, Seed
from riemgmm._checks import whole_number
from riemgmm.manifolds._manifold import DotProductManifold, describe
from riemgmm.manifolds._validation import TOLERANCE, Copies, stack_shape, takes_lists


class Sphere(DotProductManifold[Array]):
    """Unit vectors u in Rⁿ, shape (n,), or k of them, shape (k, n). Tangents have uᵀv = 0.

    `transport` projects, which shortens a vector; `parallel_transport` is isometric.
    """

    transport_is_projection = True

    def __init__(self, n: int, k: Copies = None) -> None:
        self.n = whole_number("n", n)
        self.stack = stack_shape(k)
        self.tangent_shape = (*self.stack, self.n)
        self.dim = math.prod(self.stack) * (self.n - 1)

    def __repr__(self) -> str:
        return describe(self, self.n, self.stack)

    def as_point(self, point: Any) -> Array:
        vectors = super().as_point(point)
        lengths = _lengths(vectors)
        if (miss := np.abs(lengths - 1).max()) > TOLERANCE:
            raise ValueError(
                f"The point is not on {self!r}: its norm differs from 1 by {miss:.3g}. "
                "Divide it by its norm."
            )
        units: Array = vectors / lengths
        return units

    def projection(self, point: Array, vector: Array) -> Array:
        """z − (uᵀz)u."""
        tangent: Array = vector - _dots(vector, point) * point
        return tangent

    def retraction(self, point: Array, vector: Array) -> Array:
        """(u + v)/‖u + v‖, second order."""
        return _normalize(point + vector)

    def random_point(self, rng: Seed = None) -> Array:
        """Uniform on the sphere."""
        return _normalize(np.random.default_rng(rng).standard_normal(self.tangent_shape))

    def typical_length(self, point: Array) -> float:
        """That of a unit step on each sphere."""
        return math.sqrt(math.prod(self.stack))

    def transport_stack(self, point_a: Array, point_b: Array, stack: Array) -> None:
        stack -= np.vecdot(point_b, stack)[..., None] * point_b

    def euclidean_to_riemannian_hessian(
        self, point: Array, gradient: Array, hessian: Array, vector: Array
    ) -> Array:
        """P(ġ − (uᵀg)v)."""
        return self.projection(point, hessian - _dots(gradient, point) * vector)

    @takes_lists
    def exp(self, point: Array, vector: Array) -> Array:
        """cos‖v‖·u + sin‖v‖·v/‖v‖."""
        angle = _lengths(vector)
        return _normalize(np.cos(angle) * point + np.sinc(angle / np.pi) * vector)

    @takes_lists
    def log(self, point_a: Array, point_b: Array) -> Array:
        """θ·Py/‖Py‖, where θ is the angle from u to y. Antipodes have no log."""
        return log_from_chords(point_a, point_b - point_a, _midpoint_ray(point_a, point_b))

    @takes_lists
    def dist(self, point_a: Array, point_b: Array) -> float:
        """θ = 2 arctan(‖y − u‖/‖y + u‖), which keeps its digits near both 0 and π."""
        return float(np.linalg.norm(_angles(point_b - point_a, point_b + point_a)))

    @takes_lists
    def parallel_transport(self, point_a: Array, point_b: Array, vector: Array) -> Array:
        """v − 2(sᵀv)s/‖s‖², the reflection along s = u + y."""
        mirror = _normalize(_midpoint_ray(point_a, point_b))
        carried: Array = vector - 2 * _dots(vector, mirror) * mirror
        return carried


def log_from_chords(point: Array, difference: Array, total: Array) -> Array:
    """The log at u = `point` of the y with y − u = `difference` and y + u = `total`."""
    angles = _angles(difference, total)
    # Both chords project to Py, and the shorter does so without cancelling.
    chord = np.where(angles < np.pi / 2, difference, total)
    direction = chord - _dots(chord, point) * point
    lengths = _lengths(direction)
    tangent: Array = direction * (angles / np.where(lengths > 0, lengths, 1))
    return tangent


def _midpoint_ray(point_a: Array, point_b: Array) -> Array:
    total: Array = point_a + point_b
    if np.min(_lengths(total)) < 1e-15:
        raise ValueError(
            "The points are antipodal, so no one geodesic joins them. Move one of them slightly."
        )
    return total


def _angles(difference: Array, total: Array) -> Any:
    return 2 * np.arctan2(_lengths(difference), _lengths(total))


def _dots(vectors: Array, others: Array) -> Any:
    """Dot products along the last axis, shaped to broadcast against `vectors`."""
    # Arithmetic with a scalar is quicker than with an array of one entry.
    return vectors.dot(others) if vectors.ndim == 1 else np.vecdot(vectors, others)[..., None]


def _lengths(vectors: Array) -> Any:
    return _dots(vectors, vectors) ** 0.5


def _normalize(vectors: Array) -> Array:
    units: Array = vectors / _lengths(vectors)
    return units
