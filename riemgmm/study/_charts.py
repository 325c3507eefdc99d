"""Each way to write the weights or the components, as a map to the form that the pass uses.

That form is a unit vector u and a stack of `Gaussians`, whose tangents W are called the frame.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from riemgmm._arrays import Array, cholesky, congruence, invert_lower, matvec, outer, symmetrize
from riemgmm.manifolds import (
    SPD,
    Euclidean,
    Gaussian,
    Gaussians,
    Manifold,
    Simplex,
    SPDBottomRight,
    Sphere,
)

# Derivatives divide by u. At this size they equal their limits at 0, and nothing underflows.
SMALLEST_ROOT = 1e-100


class SphereWeights:
    """w = u⊙u, for u on the sphere."""

    def __init__(self, k: int) -> None:
        self.manifold: Manifold[Array] = Sphere(k)

    def point(self, weights: Array) -> Array:
        """The point that stands for `weights` (k,)."""
        return np.sqrt(weights)

    def unit(self, point: Array) -> Array:
        """u, with no entry exactly zero."""
        unit: Array = np.copysign(np.maximum(abs(point), SMALLEST_ROOT), point)
        return unit

    def to_sphere(self, unit: Array, vector: Array) -> Array:
        """A tangent, as one of the sphere at u."""
        return vector

    def from_sphere(self, unit: Array, vector: Array) -> Array:
        """The inverse of `to_sphere`."""
        return vector


class SimplexWeights(SphereWeights):
    """w itself, on the simplex, which is isometric to the positive part of the sphere."""

    def __init__(self, k: int) -> None:
        self.manifold = Simplex(k)

    def point(self, weights: Array) -> Array:
        return weights

    def unit(self, point: Array) -> Array:
        return super().unit(Simplex.to_sphere(point))

    def to_sphere(self, unit: Array, vector: Array) -> Array:
        return Simplex.tangent_to_sphere(Simplex.from_sphere(unit), vector)

    def from_sphere(self, unit: Array, vector: Array) -> Array:
        return Simplex.tangent_from_sphere(unit, vector)


class Site(ABC):
    """k components at one point. Their tangents have one part for each factor of the product.

    The methods that are not abstract suit a metric that is isometric to the frame's.
    """

    gaussians: Gaussian

    @abstractmethod
    def to_frame(self, parts: Sequence[Array]) -> Array:
        """The same velocity as W, shape (k, d+1, d+1)."""

    @abstractmethod
    def from_frame(self, W: Array) -> list[Array]:
        """The inverse of `to_frame`."""

    def gradient_from_frame(self, W: Array) -> list[Array]:
        """The gradient in this metric of a function whose gradient in the frame is W."""
        return self.from_frame(W)

    def gradient_to_frame(self, parts: Sequence[Array]) -> Array:
        """The inverse of `gradient_from_frame`."""
        return self.to_frame(parts)

    def hessian_from_frame(self, product: Array, gradient: Array, W: Array) -> list[Array]:
        """Hess[W] in this metric, from that `product` and the `gradient` in the frame."""
        return self.from_frame(product)


class Components(ABC):
    """The `factors` of a product that hold k Gaussians."""

    factors: list[Manifold[Any]]

    @abstractmethod
    def points(self, gaussians: Gaussian) -> tuple[Any, ...]:
        """One point for each factor."""

    @abstractmethod
    def site(self, *points: Any) -> Site:
        """The components at `points`; raises `LinAlgError` outside the cone."""


class FisherRao(Components):
    """(μ, Σ) with the Fisher–Rao metric: the frame itself."""

    def __init__(self, d: int, k: int) -> None:
        self.factors = [Gaussians(d, k)]

    def points(self, gaussians: Gaussian) -> tuple[Any, ...]:
        return (gaussians,)

    def site(self, *points: Any) -> Site:
        return _FrameSite(*points)


class _FrameSite(Site):
    def __init__(self, gaussians: Gaussian) -> None:
        self.gaussians = gaussians

    def to_frame(self, parts: Sequence[Array]) -> Array:
        return parts[0]

    def from_frame(self, W: Array) -> list[Array]:
        return [W]


class BottomRight(Components):
    """X = φ(μ, Σ)."""

    def __init__(self, manifold: SPDBottomRight) -> None:
        self.manifold = manifold
        self.factors = [manifold]

    def points(self, gaussians: Gaussian) -> tuple[Any, ...]:
        return (self.manifold.from_gaussian(gaussians),)

    def site(self, *points: Any) -> Site:
        return _MatrixSite(self.manifold, *points)


class _MatrixSite(Site):
    def __init__(self, manifold: SPDBottomRight, matrices: Array) -> None:
        self.manifold, self.matrices = manifold, matrices
        self.gaussians = manifold.to_gaussian(matrices)

    def to_frame(self, parts: Sequence[Array]) -> Array:
        return self.manifold.tangent_to_gaussian(self.matrices, parts[0])

    def from_frame(self, W: Array) -> list[Array]:
        return [self.manifold.tangent_from_gaussian(self.matrices, W)]


class ProductMetric(Components):
    """(μ, Σ) with the metric aᵀb + tr(Σ⁻¹AΣ⁻¹B), which measures a mean in the data's units."""

    def __init__(self, d: int, k: int) -> None:
        self.factors = [Euclidean(d, k=k), SPD(d, k)]

    def points(self, gaussians: Gaussian) -> tuple[Any, ...]:
        return gaussians.mean, gaussians.covariance

    def site(self, *points: Any) -> Site:
        means, covariances = points
        return _ProductSite(Gaussian(means.copy(), cholesky(covariances)))


class _ProductSite(Site):
    def __init__(self, gaussians: Gaussian) -> None:
        self.gaussians = gaussians
        self.factor, self.whitener = gaussians.cholesky, invert_lower(gaussians.cholesky)

    def _whitened(self, for_mean: Array, parts: Sequence[Array]) -> Array:
        return Gaussians.join(matvec(for_mean, parts[0]), congruence(self.whitener, parts[1]))

    def _coloured(self, for_mean: Array, W: Array) -> list[Array]:
        m, S = Gaussians.split(W)
        return [matvec(for_mean, m), congruence(self.factor, S)]

    def to_frame(self, parts: Sequence[Array]) -> Array:
        return self._whitened(self.whitener, parts)

    def from_frame(self, W: Array) -> list[Array]:
        return self._coloured(self.factor, W)

    def gradient_to_frame(self, parts: Sequence[Array]) -> Array:
        return self._whitened(0.5 * self.factor.mT, parts)

    def gradient_from_frame(self, W: Array) -> list[Array]:
        return self._coloured(2 * self.whitener.mT, W)

    def hessian_from_frame(self, product: Array, gradient: Array, W: Array) -> list[Array]:
        """Take out (½(Sg − Gm), sym(mgᵀ)), the terms by which Fisher–Rao couples μ and Σ."""
        (m, S), (g, G) = Gaussians.split(W), Gaussians.split(gradient)
        coupling = Gaussians.join(0.5 * (matvec(S, g) - matvec(G, m)), symmetrize(outer(m, g)))
        return self.gradient_from_frame(product - coupling)
