"""Submanifolds of Gaussians: shared covariances, held parameters and constrained means."""

from typing import Any

import numpy as np

from riemgmm._arrays import Array, identity, invert_lower
from riemgmm.manifolds import Gaussian, Gaussians, Manifold
from riemgmm.mixture._model import Model


class Components(Gaussians):
    """A model's k × g Gaussian blocks, with the metric that they inherit.

    Its tangents have S equal along the shared axis, and m or S zero where a parameter is held.
    """

    def __init__(self, model: Model) -> None:
        g, e = model.kind.block_shape(model.d)
        super().__init__(e, (model.k, g))
        self.kind, self.held = model.kind, model.held
        self.is_whole = model.held is None and model.kind.shared_axis is None

    def as_point(self, point: Any) -> Gaussian:
        return Gaussian(*point)

    def restrict(self, point: Gaussian, vector: Array) -> Array:
        """Project a tangent of `Gaussians` on this submanifold."""
        if self.is_whole:
            return vector
        tangent = vector.copy()
        tangent[..., :-1, :-1] = self.kind.share(vector[..., :-1, :-1])
        if self.held is not None:
            tangent[self.held.covariances, :, :-1, :-1] = 0
            tangent[self.held.means, :, -1, :] = tangent[self.held.means, :, :, -1] = 0
        return tangent

    def projection(self, point: Gaussian, vector: Array) -> Array:
        return self.restrict(point, super().projection(point, vector))

    def retraction(self, point: Gaussian, vector: Array) -> Gaussian:
        """b = m and B = I + S + ½S²: a mean's step must not change a shared or held covariance."""
        m, S = self.split(vector)
        # Rounding in a solver's sums must not part the copies of a shared block.
        S = self.kind.share(S)
        return point.moved(m, identity(self.d) + S + 0.5 * (S @ S))


class ConstrainedComponents(Components):
    """Components whose means lie on `means`, a manifold of arrays with d entries."""

    def __init__(self, model: Model, means: Manifold[Array]) -> None:
        super().__init__(model)
        self.means = means
        self._last: tuple[Gaussian, Array] | None = None

    def _tangent_bases(self, point: Gaussian) -> Array:
        """Orthonormal bases (k, d, dim) of the whitened tangent spaces L⁻¹·T_μ."""
        if self._last is None or self._last[0] is not point:
            shape, d = self.means.tangent_shape, point.mean[0].size
            axes = identity(d).reshape(d, *shape)
            spans = np.array(
                [
                    [self.means.projection(x.reshape(shape), axis) for axis in axes]
                    for x in point.mean
                ]
            )
            tangents = np.linalg.svd(spans.reshape(-1, d, d).mT).U[..., : self.means.dim]
            whitened = invert_lower(point.cholesky) @ tangents.reshape(*point.mean.shape, -1)
            self._last = point, np.linalg.qr(whitened.reshape(tangents.shape)).Q
        return self._last[1]

    def restrict(self, point: Gaussian, vector: Array) -> Array:
        m, S = self.split(super().restrict(point, vector))
        bases = self._tangent_bases(point)
        return self.join((bases @ (bases.mT @ m.reshape(len(m), -1, 1))).reshape(m.shape), S)

    def retraction(self, point: Gaussian, vector: Array) -> Gaussian:
        shape = (-1, *self.means.tangent_shape)
        steps = (point.cholesky @ self.split(vector)[0][..., None]).reshape(shape)
        means = [
            self.means.retraction(mean, step) if step.any() else mean
            for mean, step in zip(point.mean.reshape(shape), steps, strict=True)
        ]
        factors = super().retraction(point, vector).cholesky
        return Gaussian(np.reshape(means, point.mean.shape), factors)

    def transport(self, point_a: Gaussian, point_b: Gaussian, vector: Array) -> Array:
        return self.restrict(point_b, vector)

    def transport_stack(self, point_a: Gaussian, point_b: Gaussian, stack: Array) -> None:
        Manifold.transport_stack(self, point_a, point_b, stack)
