"""Probability vectors with the Fisher metric."""

from typing import Any

import numpy as np

from riemgmm._arrays import Array, Seed
from riemgmm.manifolds._manifold import DescentLine, Manifold, describe, dot_each
from riemgmm.manifolds._sphere import Sphere, log_from_chords
from riemgmm.manifolds._validation import TOLERANCE, Copies, takes_lists


class Simplex(Manifold[Array]):
    """Positive w with Σw = 1, shape (n,), or k of them, shape (k, n). Tangents have Σa = 0.

    The metric is ⟨a, b⟩ = ¼Σ ab/w. With that ¼, ψ(u) = u² is an isometry from the positive part
    of `sphere`, with differential 2uv. The boundary is thus at a finite distance: a geodesic
    reaches it, and `exp` bounces off it.
    """

    transport_is_isometric = True

    def __init__(self, n: int, k: Copies = None) -> None:
        self.sphere = Sphere(n, k)
        self.tangent_shape = self.sphere.tangent_shape
        self.dim = self.sphere.dim

    def __repr__(self) -> str:
        return describe(self, self.sphere.n, self.sphere.stack)

    @staticmethod
    def from_sphere(unit: Array) -> Array:
        """ψ(u) = u²."""
        return np.square(unit)

    @staticmethod
    def to_sphere(point: Array) -> Array:
        """ψ⁻¹(w) = √w."""
        return np.sqrt(point)

    @staticmethod
    def tangent_from_sphere(unit: Array, vector: Array) -> Array:
        """Dψ[v] = 2uv."""
        tangent: Array = 2 * unit * vector
        return tangent

    @staticmethod
    def tangent_to_sphere(point: Array, vector: Array) -> Array:
        """Dψ⁻¹[a] = a/(2√w)."""
        tangent: Array = vector / (2 * np.sqrt(point))
        return tangent

    def as_point(self, point: Any) -> Array:
        weights = super().as_point(point)
        if weights.min() <= 0 or np.abs(_totals(weights) - 1).max() > TOLERANCE:
            raise ValueError(
                f"The point is not on {self!r}: its entries must be positive and sum to 1. "
                "Raise any zeros a little, and divide by the sum."
            )
        return _normalize(weights)

    def inner_product(self, point: Array, vector_a: Array, vector_b: Array) -> float:
        return 0.25 * float(np.vdot(vector_a, vector_b / point))

    def inner_products(self, point: Array, stack: Array, vector: Array) -> Array:
        return dot_each(stack, 0.25 * vector / point)

    def projection(self, point: Array, vector: Array) -> Array:
        """z − (Σz)w."""
        tangent: Array = vector - _totals(vector) * point
        return tangent

    def retraction(self, point: Array, vector: Array) -> Array:
        """w·h(s)², normalised, with s = a/2w: second order, and never on the boundary.

        h = 1 + s is the sphere's own step. For s < 0 it gives way to 1/(1 − s + s²).
        """
        s = np.clip(0.5 * vector / point, -1e50, 1e150)
        moved = _normalize(point * np.where(s < 0, 1 / (1 - s + s * s), 1 + s) ** 2)
        # The floor keeps 1/w² finite.
        return np.maximum(moved, 1e-150)

    def away_from_edge(self, point: Array, gradient: Array) -> DescentLine[Array] | None:
        """Add weight in proportion to how far each partial derivative is below their mean."""
        partials = 0.25 * gradient / point
        pull = np.maximum(-partials, 0)
        if not pull.any():
            return None
        pull /= _totals(pull).max()
        return lambda t: _normalize(point + t * pull), float(np.vdot(partials, pull))

    def random_point(self, rng: Seed = None) -> Array:
        """Uniform on the simplex."""
        return _normalize(np.random.default_rng(rng).standard_exponential(self.tangent_shape))

    def transport(self, point_a: Array, point_b: Array, vector: Array) -> Array:
        """The parallel transport."""
        return self.parallel_transport(point_a, point_b, vector)

    def transport_stack(self, point_a: Array, point_b: Array, stack: Array) -> None:
        stack[...] = self.transport(point_a, point_b, stack)

    def euclidean_to_riemannian_gradient(self, point: Array, gradient: Array) -> Array:
        """4wc, where c = g − wᵀg."""
        return self.projection(point, 4 * point * gradient)

    def euclidean_to_riemannian_hessian(
        self, point: Array, gradient: Array, hessian: Array, vector: Array
    ) -> Array:
        """P(4wġ + 2ac)."""
        centred = gradient - _totals(point * gradient)
        return self.projection(point, 4 * point * hessian + 2 * vector * centred)

    @takes_lists
    def dist(self, point_a: Array, point_b: Array) -> float:
        return super().dist(point_a, point_b)

    @takes_lists
    def exp(self, point: Array, vector: Array) -> Array:
        velocity = self.tangent_to_sphere(point, vector)
        return self.from_sphere(self.sphere.exp(self.to_sphere(point), velocity))

    @takes_lists
    def log(self, point_a: Array, point_b: Array) -> Array:
        unit = self.to_sphere(point_a)
        total = unit + self.to_sphere(point_b)
        # Subtracting the roots of near points would lose digits.
        difference = (point_b - point_a) / total
        return self.tangent_from_sphere(unit, log_from_chords(unit, difference, total))

    @takes_lists
    def parallel_transport(self, point_a: Array, point_b: Array, vector: Array) -> Array:
        start, end = self.to_sphere(point_a), self.to_sphere(point_b)
        velocity = self.tangent_to_sphere(point_a, vector)
        return self.tangent_from_sphere(end, self.sphere.parallel_transport(start, end, velocity))


def _totals(vectors: Array) -> Array:
    totals: Array = vectors.sum(-1, keepdims=True)
    return totals


def _normalize(weights: Array) -> Array:
    shares: Array = weights / _totals(weights)
    return shares
