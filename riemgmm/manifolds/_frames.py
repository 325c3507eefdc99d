"""Matrices with orthonormal columns: as frames, as subspaces and as rotations."""

import math
from typing import Any

import numpy as np

from riemgmm._arrays import Array, Seed, identity, squared_norms, symmetrize
from riemgmm._checks import whole_number
from riemgmm.manifolds._manifold import DotProductManifold, describe
from riemgmm.manifolds._validation import TOLERANCE, Copies, stack_shape, takes_lists


class _Frames(DotProductManifold[Array]):
    """Points X (..., n, p) with XᵀX = I."""

    transport_is_projection = True

    def __init__(self, n: int, p: int, k: Copies = None) -> None:
        self.n, self.p = whole_number("n", n), whole_number("p", p)
        if self.p > self.n:
            raise ValueError(f"There are no {p} orthonormal columns of length {n}; p must be ≤ n.")
        self.stack = stack_shape(k)
        self.tangent_shape = (*self.stack, self.n, self.p)

    def __repr__(self) -> str:
        return describe(self, f"{self.n}, {self.p}", self.stack)

    def as_point(self, point: Any) -> Array:
        frames = super().as_point(point)
        if (miss := np.abs(frames.mT @ frames - identity(self.p)).max()) > 10 * TOLERANCE:
            raise ValueError(
                f"The point is not on {self!r}: XᵀX differs from I by {miss:.3g}. "
                "Make its columns orthonormal, say with numpy.linalg.qr."
            )
        return nearest_orthonormal(frames)

    def retraction(self, point: Array, vector: Array) -> Array:
        """The polar factor of X + V, second order."""
        return nearest_orthonormal(point + vector)

    def random_point(self, rng: Seed = None) -> Array:
        """Uniform."""
        return nearest_orthonormal(np.random.default_rng(rng).standard_normal(self.tangent_shape))

    def typical_length(self, point: Array) -> float:
        """That of a step that turns every column by about a radian."""
        return math.sqrt(point.size / self.n)

    def transport_stack(self, point_a: Array, point_b: Array, stack: Array) -> None:
        stack[...] = self.transport(point_a, point_b, stack)

    def euclidean_to_riemannian_hessian(
        self, point: Array, gradient: Array, hessian: Array, vector: Array
    ) -> Array:
        """P(Ġ − V·sym(XᵀG))."""
        return self.projection(point, hessian - vector @ symmetrize(point.mT @ gradient))


class Stiefel(_Frames):
    """Matrices X with orthonormal columns, shape (n, p), or k of them, shape (k, n, p).

    At a tangent V, XᵀV is skew. The metric is the dot product, for which `log` has no closed form.
    """

    def __init__(self, n: int, p: int, k: Copies = None) -> None:
        super().__init__(n, p, k)
        self.dim = math.prod(self.stack) * (self.n * self.p - self.p * (self.p + 1) // 2)

    def projection(self, point: Array, vector: Array) -> Array:
        """Z − X·sym(XᵀZ)."""
        tangent: Array = vector - point @ symmetrize(point.mT @ vector)
        return tangent

    @takes_lists
    def exp(self, point: Array, vector: Array) -> Array:
        """[X V]·expm([[A, −VᵀV], [I, A]])·[I; 0]·expm(−A), with A = XᵀV (Edelman et al., 1998)."""
        from scipy.linalg import expm

        turn = point.mT @ vector
        ones = np.broadcast_to(identity(self.p), turn.shape)
        flow = expm(np.block([[turn, -vector.mT @ vector], [ones, turn]]))[..., : self.p]
        return nearest_orthonormal(np.concatenate([point, vector], -1) @ flow @ expm(-turn))


class Grassmann(_Frames):
    """Subspaces of dimension p in Rⁿ, each held as an orthonormal basis X: (n, p), or (k, n, p).

    A cost must depend on the span alone: f(XQ) = f(X) for orthogonal Q. Tangents have XᵀV = 0.
    """

    def __init__(self, n: int, p: int, k: Copies = None) -> None:
        super().__init__(n, p, k)
        self.dim = math.prod(self.stack) * self.p * (self.n - self.p)

    def projection(self, point: Array, vector: Array) -> Array:
        """Z − XXᵀZ."""
        tangent: Array = vector - point @ (point.mT @ vector)
        return tangent

    @takes_lists
    def exp(self, point: Array, vector: Array) -> Array:
        """(XW·cos Θ + U·sin Θ)Wᵀ, where V = UΘWᵀ."""
        left, angles, right = np.linalg.svd(vector, full_matrices=False)
        angles = angles[..., None, :]
        moved: Array = (point @ right.mT * np.cos(angles) + left * np.sin(angles)) @ right
        return moved

    @takes_lists
    def log(self, point_a: Array, point_b: Array) -> Array:
        """Turn each principal vector of one subspace through its angle, towards the other's."""
        axes, cosines, partners = np.linalg.svd(point_a.mT @ point_b)
        normals = self.projection(point_a, (point_b - point_a) @ partners.mT)
        angles = np.arctan2(np.linalg.norm(normals, axis=-2), cosines)
        tangent: Array = normals / np.sinc(angles / np.pi)[..., None, :] @ axes.mT
        return tangent


class SpecialOrthogonal(_Frames):
    """Rotations R, shape (n, n), or k of them, shape (k, n, n).

    The tangent Ṙ = RΩ is held as the skew matrix Ω, so keeping Ω is an isometric transport.
    Euclidean derivatives and directions are by R itself.
    """

    transport_is_isometric = True

    def __init__(self, n: int, k: Copies = None) -> None:
        super().__init__(n, n, k)
        self.dim = math.prod(self.stack) * self.n * (self.n - 1) // 2

    def __repr__(self) -> str:
        return describe(self, self.n, self.stack)

    def as_point(self, point: Any) -> Array:
        rotations = super().as_point(point)
        if (np.linalg.det(rotations) < 0).any():
            raise ValueError(
                f"The point is not on {self!r}: its determinant is −1. Negate one of its columns."
            )
        return rotations

    def embedding(self, point: Array, vector: Array) -> Array:
        """RΩ."""
        return point @ vector

    def projection(self, point: Array, vector: Array) -> Array:
        """(Z − Zᵀ)/2."""
        skew: Array = 0.5 * (vector - vector.mT)
        return skew

    def retraction(self, point: Array, vector: Array) -> Array:
        """R(I − Ω/2)⁻¹(I + Ω/2), Cayley's transform, second order."""
        return point @ cayley(vector)

    def random_point(self, rng: Seed = None) -> Array:
        """Uniform."""
        rotations = super().random_point(rng)
        rotations[..., 0] *= np.sign(np.linalg.det(rotations))[..., None]
        return rotations

    def transport(self, point_a: Array, point_b: Array, vector: Array) -> Array:
        """The identity: isometric, but not parallel."""
        return vector

    def transport_stack(self, point_a: Array, point_b: Array, stack: Array) -> None:
        """Transport is the identity."""

    def euclidean_to_riemannian_gradient(self, point: Array, gradient: Array) -> Array:
        """skew(RᵀG)."""
        return self.projection(point, point.mT @ gradient)

    def euclidean_to_riemannian_hessian(
        self, point: Array, gradient: Array, hessian: Array, vector: Array
    ) -> Array:
        """skew(RᵀĠ − Ω·sym(RᵀG))."""
        return self.projection(point, point.mT @ hessian - vector @ symmetrize(point.mT @ gradient))

    @takes_lists
    def exp(self, point: Array, vector: Array) -> Array:
        """R·expm(Ω)."""
        from scipy.linalg import expm

        rotations: Array = point @ expm(vector)
        return rotations

    @takes_lists
    def log(self, point_a: Array, point_b: Array) -> Array:
        """logm(RᵀS). A half turn has two logs, and gets one of them."""
        turns = identity(self.n) + point_a.mT @ (point_b - point_a)
        vector = self.zero_vector(point_a)
        for at in np.ndindex(self.stack):
            vector[at] = _rotation_log(turns[at])
        return self.projection(point_a, vector)

    @takes_lists
    def parallel_transport(self, point_a: Array, point_b: Array, vector: Array) -> Array:
        """HᵀΩH, where H is half of the turn from R to S."""
        half = self.exp(identity(self.n), 0.5 * self.log(point_a, point_b))
        carried: Array = half.mT @ vector @ half
        return carried


def nearest_orthonormal(matrices: Array) -> Array:
    """The polar factors of (..., n, p)."""
    left, _, right = np.linalg.svd(matrices, full_matrices=False)
    polar: Array = left @ right
    return polar


def cayley(skew: Array) -> Array:
    """The rotations (I − Ω/2)⁻¹(I + Ω/2), for skew Ω (..., n, n)."""
    ones = identity(skew.shape[-1])
    rotations: Array
    if skew.shape[-1] > 3:
        rotations = 2 * np.linalg.inv(ones - 0.5 * skew) - ones
    else:  # Here Ω³ = −θ²Ω, which saves a factorisation for each matrix.
        square = skew @ skew
        rotations = ones + (skew + 0.5 * square) / (1 + squared_norms(skew)[..., None, None] / 8)
    return rotations


def _rotation_log(rotation: Array) -> Array:
    """Read the angle of each plane off the real Schur form."""
    from scipy.linalg import schur

    blocks, axes = schur(rotation)
    angles, in_plane = np.zeros_like(rotation), np.zeros(len(rotation), bool)
    for i in np.flatnonzero(blocks.diagonal(-1)):
        sine = 0.5 * (blocks[i + 1, i] - blocks[i, i + 1])
        angles[i + 1, i], in_plane[i : i + 2] = math.atan2(sine, blocks[i, i]), True
    reversed_axes = np.flatnonzero((blocks.diagonal() < 0) & ~in_plane)
    angles[reversed_axes[1::2], reversed_axes[::2]] = math.pi
    log: Array = axes @ (angles - angles.T) @ axes.T
    return log
