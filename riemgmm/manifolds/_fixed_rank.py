"""Matrices of a fixed rank, held as their thin factors."""

import math
from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import Array, Seed, cholesky, invert_lower
from riemgmm._checks import whole_number
from riemgmm.manifolds._frames import nearest_orthonormal
from riemgmm.manifolds._manifold import DotProductManifold, describe
from riemgmm.manifolds._validation import (
    Copies,
    finite_copy,
    parts_of,
    shaped_copy,
    stack_shape,
    takes_lists,
)


class FixedRankPSD(DotProductManifold[Array]):
    """Semidefinite n × n matrices YYᵀ of the given rank, held as Y: (n, rank), or (k, n, rank).

    A cost must depend on YYᵀ alone, and its derivatives are by Y. At a tangent V, YᵀV is symmetric.
    The metric is the dot product, which makes `dist` the Bures-Wasserstein distance.
    """

    transport_is_projection = True

    def __init__(self, n: int, rank: int, k: Copies = None) -> None:
        self.n = whole_number("n", n)
        self.rank, self.stack = _as_rank(rank, self.n), stack_shape(k)
        self.tangent_shape = (*self.stack, self.n, self.rank)
        self.dim = math.prod(self.stack) * self.rank * (2 * self.n - self.rank + 1) // 2
        self._last: tuple[bytes, Array, Array] | None = None

    def __repr__(self) -> str:
        return describe(self, f"{self.n}, {self.rank}", self.stack)

    def as_point(self, point: Any) -> Array:
        return _full_rank(super().as_point(point), self)

    def projection(self, point: Array, vector: Array) -> Array:
        """Z − YΩ, where the skew Ω solves YᵀYΩ + ΩYᵀY = YᵀZ − ZᵀY."""
        key, last = point.tobytes(), self._last
        if last is None or last[0] != key:
            values, axes = np.linalg.eigh(point.mT @ point)
            # The rank may fall on the way to an optimum, and leave eigenvalues that are rounding.
            values = np.maximum(values, 1e-15 * values[..., -1:])
            self._last = last = key, axes, values[..., None] + values[..., None, :]
        _, axes, sums = last
        overlap = axes.mT @ (point.mT @ vector) @ axes
        tangent: Array = vector - point @ (axes @ ((overlap - overlap.mT) / sums) @ axes.mT)
        return tangent

    def retraction(self, point: Array, vector: Array) -> Array:
        """Y + V, the geodesic."""
        moved: Array = point + vector
        return moved

    def random_point(self, rng: Seed = None) -> Array:
        """Standard normal entries."""
        return np.random.default_rng(rng).standard_normal(self.tangent_shape)

    def typical_length(self, point: Array) -> float:
        return 0.3 * float(np.linalg.norm(point))

    def transport_stack(self, point_a: Array, point_b: Array, stack: Array) -> None:
        stack[...] = self.projection(point_b, stack)

    def euclidean_to_riemannian_hessian(
        self, point: Array, gradient: Array, hessian: Array, vector: Array
    ) -> Array:
        """P(Ġ)."""
        return self.projection(point, hessian)

    @takes_lists
    def exp(self, point: Array, vector: Array) -> Array:
        return self.retraction(point, vector)

    @takes_lists
    def log(self, point_a: Array, point_b: Array) -> Array:
        """ZQ − Y, where the orthogonal Q brings Z nearest to Y."""
        if np.array_equal(point_a, point_b):
            return self.zero_vector(point_a)
        tangent: Array = point_b @ nearest_orthonormal(point_b.mT @ point_a) - point_a
        return tangent


class Factors(NamedTuple):
    """The matrix LRᵀ: `left` is L, (m, rank), and `right` is R, (n, rank)."""

    left: Array
    right: Array

    @property
    def matrix(self) -> Array:
        """LRᵀ, shape (m, n)."""
        return self.left @ self.right.T


class _Bases(NamedTuple):
    """Orthonormal U = L·`to_left` and V = R·`to_right`, and the core S of LRᵀ = USVᵀ."""

    left: Array
    right: Array
    to_left: Array
    to_right: Array
    core: Array


class FixedRank(DotProductManifold[Factors]):
    """m × n matrices of the given rank, with the dot product of matrices as the metric.

    A point is a pair of `Factors` (L, R), and no m × n array is formed. A cost must depend on LRᵀ
    alone, and its Euclidean derivatives and directions are pairs, by L and by R.

    With U and V orthonormal bases of L and R, the tangent AVᵀ + UBᵀ is the array [A; B], shape
    (m + n, rank), where UᵀA = 0.
    """

    transport_is_projection = True

    def __init__(self, m: int, n: int, rank: int) -> None:
        self.m, self.n = whole_number("m", m), whole_number("n", n)
        self.rank = _as_rank(rank, min(self.m, self.n))
        self.tangent_shape = (self.m + self.n, self.rank)
        self.dim = (self.m + self.n - self.rank) * self.rank
        self._known: tuple[tuple[bytes, _Bases], ...] = ()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.m}, {self.n}, {self.rank})"

    def _bases(self, point: Factors) -> _Bases:
        """Found by the point's contents, which makes it safe to change a point in place."""
        left, right = point
        key = left.tobytes() + right.tobytes()
        for known, bases in self._known:
            if known == key:
                return bases
        roots = cholesky(np.array([left.T @ left, right.T @ right]))
        to_left, to_right = invert_lower(roots).mT
        bases = _Bases(left @ to_left, right @ to_right, to_left, to_right, roots[0].T @ roots[1])
        self._known = ((key, bases), *self._known[:1])
        return bases

    def _pair(self, value: Any, what: str, copy: Any) -> list[Array]:
        parts = parts_of(value, 2, f"{what} (left, right)", self)
        sides = zip(parts, (self.m, self.n), ("left", "right"), strict=True)
        return [copy(part, (size, self.rank), f"{side} {what}", self) for part, size, side in sides]

    def as_point(self, point: Any) -> Factors:
        return Factors(*[_full_rank(f, self) for f in self._pair(point, "factor", finite_copy)])

    def as_ambient(self, value: Any, what: str = "Euclidean gradient") -> tuple[Array, ...]:
        return tuple(self._pair(value, what, shaped_copy))

    def coordinates(self, point: Factors) -> tuple[Array, ...]:
        return tuple(point)

    def embedding(self, point: Factors, vector: Array) -> tuple[Array, Array]:
        """(L̇, Ṙ), with L̇Rᵀ = AVᵀ and LṘᵀ = UBᵀ."""
        bases = self._bases(point)
        return vector[: self.m] @ bases.to_right.T, vector[self.m :] @ bases.to_left.T

    def projection(self, point: Factors, vector: Array) -> Array:
        """[A − UUᵀA; B]."""
        basis, tangent = self._bases(point).left, vector.copy()
        tangent[..., : self.m, :] -= basis @ (basis.T @ vector[..., : self.m, :])
        return tangent

    def retraction(self, point: Factors, vector: Array) -> Factors:
        """(U + A(S + BᵀV)⁻¹)(SVᵀ + Bᵀ), the orthographic retraction, second order."""
        bases, A, B = self._bases(point), vector[: self.m], vector[self.m :]
        inverse = np.linalg.inv(bases.to_left @ (bases.core + B.T @ bases.right))
        return Factors(point[0] + A @ inverse, point[1] + B @ bases.to_left.T)

    def random_point(self, rng: Seed = None) -> Factors:
        """The product of two standard normal factors."""
        factors = np.random.default_rng(rng).standard_normal(self.tangent_shape)
        return Factors(factors[: self.m], factors[self.m :])

    def typical_length(self, point: Factors) -> float:
        return 0.3 * float(np.linalg.norm(self._bases(point).core))

    def transport_stack(self, point_a: Factors, point_b: Factors, stack: Array) -> None:
        stack[...] = self.projection(point_b, stack)

    def euclidean_to_riemannian_gradient(self, point: Factors, gradient: Any) -> Array:
        """P[GV; GᵀU], from the partial derivatives (GR, GᵀL)."""
        return self.projection(point, np.concatenate(self._in_bases(point, gradient)))

    def euclidean_to_riemannian_hessian(
        self, point: Factors, gradient: Any, hessian: Any, vector: Array
    ) -> Array:
        """The derivative of the partials, less [ΓVᵀBS⁻ᵀ; VΓᵀAS⁻¹] with Γ = GV, projected."""
        bases, A, B = self._bases(point), vector[: self.m], vector[self.m :]
        by_left, by_right = self._in_bases(point, hessian)
        slope, inverse = gradient[0] @ bases.to_right, bases.to_right.T @ bases.to_left
        by_left -= slope @ (bases.right.T @ B @ inverse.T)
        by_right -= bases.right @ (slope.T @ A @ inverse)
        return self.projection(point, np.concatenate([by_left, by_right]))

    def _in_bases(self, point: Factors, partials: Any) -> tuple[Array, Array]:
        bases = self._bases(point)
        return partials[0] @ bases.to_right, partials[1] @ bases.to_left


def _as_rank(rank: int, most: int) -> int:
    if (rank := whole_number("rank", rank)) > most:
        raise ValueError(f"A matrix of this size has rank at most {most}; got rank {rank}.")
    return rank


def _full_rank(factors: Array, owner: object) -> Array:
    if (np.linalg.matrix_rank(factors) < factors.shape[-1]).any():
        raise ValueError(
            f"The point is not on {owner!r}: the columns of a factor are linearly dependent. "
            "Add a little noise, or start from random_point."
        )
    return factors
