"""Gaussians as positive-definite matrices whose bottom-right entry is 1."""

from typing import Any, Literal

import numpy as np

from riemgmm._arrays import Array, Seed, cholesky, congruence, outer, symmetrize
from riemgmm._checks import check_choice
from riemgmm.manifolds._cone import ConeManifold, cholesky_with_inverse
from riemgmm.manifolds._gaussians import Gaussian, Gaussians
from riemgmm.manifolds._manifold import DescentLine, describe
from riemgmm.manifolds._validation import TOLERANCE, Copies, takes_lists


class SPDBottomRight(ConeManifold):
    """X = [[Σ + μμᵀ, μ], [μᵀ, 1]], shape (d+1, d+1), or k of them, shape (k, d+1, d+1).

    Tangents are symmetric with a zero corner, and the metric is tr(X⁻¹UX⁻¹V). The map `phi` from
    (μ, Σ) is an isometry from `gaussians`, which supplies the geodesics: those of the whole cone
    leave this set. Forming Σ + μμᵀ loses digits when the mean is large; `Gaussians` does not.

    `retraction="paper"` and `transport="projection"` are the choices of Renard & Müller (2023).
    """

    def __init__(
        self,
        d: int,
        k: Copies = None,
        *,
        retraction: Literal["second-order", "paper"] = "second-order",
        transport: Literal["isometric", "projection"] = "isometric",
    ) -> None:
        check_choice("retraction", retraction, ("second-order", "paper"))
        check_choice("transport", transport, ("isometric", "projection"))
        self.gaussians = Gaussians(d, k)
        self.d, self.stack = self.gaussians.d, self.gaussians.stack
        self.tangent_shape = self.gaussians.tangent_shape
        self.dim = self.gaussians.dim
        self.retraction_is_first_order = retraction == "paper"
        self.transport_is_isometric = transport == "isometric"

    def __repr__(self) -> str:
        options = ["retraction='paper'"] if self.retraction_is_first_order else []
        options += [] if self.transport_is_isometric else ["transport='projection'"]
        return describe(self, self.d, self.stack, *options)

    @staticmethod
    def phi(mean: Array, covariance: Array) -> Array:
        """φ(μ, Σ) = [[Σ + μμᵀ, μ], [μᵀ, 1]], from μ (..., d) and Σ (..., d, d)."""
        mean = np.asarray(mean)
        point = Gaussians.join(mean, covariance + outer(mean, mean))
        point[..., -1, -1] = 1
        return point

    @staticmethod
    def phi_inverse(point: Array) -> tuple[Array, Array]:
        """(μ, Σ) = (b, C − bbᵀ), from [[C, b], [bᵀ, 1]]."""
        mean, second_moment = Gaussians.split(np.asarray(point))
        return mean.copy(), second_moment - outer(mean, mean)

    @staticmethod
    def phi_differential(mean: Array, mean_velocity: Array, covariance_velocity: Array) -> Array:
        """Dφ[a, A] = [[A + aμᵀ + μaᵀ, a], [aᵀ, 0]], at a Gaussian of the given mean."""
        mean_velocity = np.asarray(mean_velocity)
        cross = outer(mean_velocity, np.asarray(mean))
        return Gaussians.join(mean_velocity, covariance_velocity + (cross + cross.mT))

    def to_gaussian(self, point: Array) -> Gaussian:
        """The same point on `gaussians`."""
        mean, covariance = self.phi_inverse(point)
        return Gaussian(mean, cholesky(covariance))

    def from_gaussian(self, gaussian: Gaussian) -> Array:
        """The inverse of `to_gaussian`."""
        return self.phi(gaussian.mean, gaussian.covariance)

    def tangent_to_gaussian(self, point: Array, vector: Array) -> Array:
        """The same tangent on `gaussians`: W = A⁻¹VA⁻ᵀ, with A = [[L, μ], [0, 1]]."""
        return congruence(self._frame(point).whitener, vector)

    def tangent_from_gaussian(self, point: Array, vector: Array) -> Array:
        """V = AWAᵀ, the inverse of `tangent_to_gaussian` at the matrix `point`."""
        return congruence(self._frame(point).factor, vector)

    def _factorize(self, point: Array) -> tuple[Array, Array]:
        mean, covariance = self.phi_inverse(point)
        factor, whitener = cholesky_with_inverse(covariance)
        return _affine(factor, mean), _affine(whitener, -np.vecdot(whitener, mean[..., None, :]))

    def as_point(self, point: Any) -> Array:
        matrices = self.as_ambient(point, "point")
        if (np.abs(matrices[..., -1, -1] - 1) > TOLERANCE).any():
            raise ValueError(
                f"The point is not on {self!r}: its bottom-right entry is not 1. "
                "Build it with SPDBottomRight.phi(mean, covariance)."
            )
        return super().as_point(matrices / matrices[..., -1:, -1:])

    def projection(self, point: Array, vector: Array) -> Array:
        """Z − Z_br·xxᵀ, where Z is symmetrised and x is the last column of X."""
        column = point[..., -1]
        tangent: Array = symmetrize(vector) - vector[..., -1:, -1:] * outer(column, column)
        return tangent

    def retraction(self, point: Array, vector: Array) -> Array:
        """From X + V + ½VX⁻¹V = [[C, h], [hᵀ, c]], take φ(h/c, C − hhᵀ/c): second order.

        The paper's divides that matrix by c instead, which is first order.
        """
        moved = self._cone_retraction(point, vector)
        corner = moved[..., -1:, -1:]
        if self.retraction_is_first_order:
            rescaled: Array = moved / corner
            return rescaled
        edge, block = Gaussians.split(moved)
        return self.phi(edge / corner[..., 0], block - outer(edge, edge) / corner)

    def away_from_edge(self, point: Array, gradient: Array) -> DescentLine[Array] | None:
        whitened = self.tangent_to_gaussian(point, gradient)
        found = self.gaussians.away_from_edge(self.to_gaussian(point), whitened)
        return found and (lambda t: self.from_gaussian(found[0](t)), found[1])

    def random_point(self, rng: Seed = None) -> Array:
        return self.from_gaussian(self.gaussians.random_point(rng))

    def transport(self, point_a: Array, point_b: Array, vector: Array) -> Array:
        """That of `gaussians`, which is isometric, or else the projection."""
        if self.transport_is_isometric:
            return super().transport(point_a, point_b, vector)
        return self.projection(point_b, vector)

    def euclidean_to_riemannian_hessian(
        self, point: Array, gradient: Array, hessian: Array, vector: Array
    ) -> Array:
        """P(XĠX + sym(V(G − λE)X)), where λ = (XGX)_br and E marks the corner."""
        column = point[..., -1]
        constrained = gradient.astype(float)
        constrained[..., -1, -1] -= (gradient * outer(column, column)).sum((-2, -1))
        return self._cone_hessian(point, constrained, hessian, vector)

    @takes_lists
    def exp(self, point: Array, vector: Array) -> Array:
        whitened = self.tangent_to_gaussian(point, vector)
        return self.from_gaussian(self.gaussians.exp(self.to_gaussian(point), whitened))

    @takes_lists
    def log(self, point_a: Array, point_b: Array) -> Array:
        whitened = self.gaussians.log(self.to_gaussian(point_a), self.to_gaussian(point_b))
        return self.tangent_from_gaussian(point_a, whitened)

    @takes_lists
    def dist(self, point_a: Array, point_b: Array) -> float:
        return self.gaussians.dist(self.to_gaussian(point_a), self.to_gaussian(point_b))

    @takes_lists
    def parallel_transport(self, point_a: Array, point_b: Array, vector: Array) -> Array:
        """For d = 1 only, as on `Gaussians`."""
        ends = self.to_gaussian(point_a), self.to_gaussian(point_b)
        whitened = self.tangent_to_gaussian(point_a, vector)
        carried = self.gaussians.parallel_transport(*ends, whitened)
        return self.tangent_from_gaussian(point_b, carried)


def _affine(linear: Array, shift: Array) -> Array:
    """[[T, b], [0, 1]]."""
    matrix = Gaussians.join(shift, linear)
    matrix[..., -1, :-1] = 0
    matrix[..., -1, -1] = 1
    return matrix
