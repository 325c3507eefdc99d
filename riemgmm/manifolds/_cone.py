"""What the cone of positive-definite matrices shares with its submanifolds."""

import math
from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import (
    Array,
    Seed,
    cholesky,
    congruence,
    from_spectrum,
    invert_lower,
    is_symmetric,
    squared_norms,
    symmetrize,
)
from riemgmm.manifolds._manifold import Manifold, dot_each


class Frame(NamedTuple):
    """A factor A of X = AAᵀ, with A⁻¹ and X⁻¹."""

    factor: Array
    whitener: Array
    inverse: Array


class ConeManifold(Manifold[Array]):
    """Positive-definite matrices X with the metric tr(X⁻¹UX⁻¹V).

    A solver asks much about the same two points, so the latest frames are kept. They are found by
    the point's contents, which makes it safe to change a point in place.
    """

    transport_is_isometric = True
    _frames: tuple[tuple[bytes, Frame], ...] = ()

    @abstractmethod
    def _factorize(self, point: Array) -> tuple[Array, Array]:
        """A and A⁻¹, where A is a smooth function of X with AAᵀ = X."""

    def _frame(self, point: Array) -> Frame:
        key = point.tobytes()
        for known, frame in self._frames:
            if known == key and frame.factor.shape == point.shape:
                return frame
        factor, whitener = self._factorize(point)
        frame = Frame(factor, whitener, whitener.mT @ whitener)
        self._frames = ((key, frame), *self._frames[:2])
        return frame

    def as_point(self, point: Any) -> Array:
        matrices = super().as_point(point)
        if not is_symmetric(matrices):
            raise ValueError(f"The point is not on {self!r}: it is not symmetric. Use (X + X.T)/2.")
        matrices = symmetrize(matrices)
        try:
            self._frame(matrices)
        except np.linalg.LinAlgError:
            raise ValueError(
                f"The point is not on {self!r}: it is not positive definite. "
                "Make every eigenvalue positive, say by raising the diagonal."
            ) from None
        return matrices

    def inner_product(self, point: Array, vector_a: Array, vector_b: Array) -> float:
        inverse = self._frame(point).inverse
        left = inverse @ vector_a
        return float(np.vdot(left, left.mT if vector_b is vector_a else vector_b @ inverse))

    def inner_products(self, point: Array, stack: Array, vector: Array) -> Array:
        inverse = self._frame(point).inverse
        return dot_each(stack, inverse @ vector @ inverse)

    def random_tangent_vector(self, point: Array, rng: Seed = None) -> Array:
        """Of norm 1, and uniform in the metric however eccentric the point."""
        noise = np.random.default_rng(rng).standard_normal(self.tangent_shape)
        vector = self.projection(point, congruence(self._frame(point).factor, noise))
        return vector / self.norm(point, vector)

    def transport(self, point_a: Array, point_b: Array, vector: Array) -> Array:
        """CVCᵀ with C = A_b A_a⁻¹, which keeps the whitened vector: isometric, but not parallel."""
        carrier = self._frame(point_b).factor @ self._frame(point_a).whitener
        return congruence(carrier, vector)

    def transport_stack(self, point_a: Array, point_b: Array, stack: Array) -> None:
        stack[...] = self.transport(point_a, point_b, stack)

    def euclidean_to_riemannian_gradient(self, point: Array, gradient: Array) -> Array:
        """P(XGX)."""
        return self.projection(point, point @ gradient @ point)

    def _cone_retraction(self, point: Array, vector: Array) -> Array:
        """X + V + ½VX⁻¹V, which is at least X/2 for every V."""
        half = self._frame(point).whitener @ vector
        return symmetrize(point + vector + 0.5 * (half.mT @ half))

    def _cone_hessian(self, point: Array, gradient: Array, hessian: Array, vector: Array) -> Array:
        """P(XĠX + VGX)."""
        return self.projection(point, (point @ hessian + vector @ symmetrize(gradient)) @ point)


def cholesky_with_inverse(matrices: Array) -> tuple[Array, Array]:
    """L and L⁻¹ of (..., d, d)."""
    factor = cholesky(matrices)
    return factor, invert_lower(factor)


def widening(factor: Array, whitener: Array, gradient: Array) -> tuple[Array, float]:
    """The semidefinite step from X = LLᵀ against the partial derivatives G, and its slope.

    `gradient` is the whitened LᵀGL. The step is minus G's negative part, scaled to X's size.
    """
    values, vectors = np.linalg.eigh(congruence(whitener.mT, gradient))
    pull = np.maximum(-values, 0)
    pull *= squared_norms(factor)[..., None] / (factor.shape[-1] * (pull.max() or 1.0))
    return from_spectrum(vectors, pull), float(np.vdot(values, pull))


def random_covariance(rng: np.random.Generator, stack: tuple[int, ...], d: int) -> Array:
    """Q diag(1 + U) Qᵀ, with Q orthogonal and U uniform on (0, 1): shape (*stack, d, d)."""
    rotation = np.linalg.qr(rng.standard_normal((*stack, d, d))).Q
    return from_spectrum(rotation, 1 + rng.random((*stack, d)))


def symmetric_dim(stack: tuple[int, ...], size: int) -> int:
    """The number of free entries in a stack of symmetric matrices."""
    return math.prod(stack) * size * (size + 1) // 2
