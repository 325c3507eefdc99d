"""Submanifolds of Gaussians: shared covariances, fixed parameters and constrained means."""

from typing import Any

import numpy as np

from riemgmm._arrays import Array, from_spectrum, identity, invert_lower, matvec, outer
from riemgmm.manifolds import DotProductManifold, Gaussian, Gaussians, Manifold
from riemgmm.mixture._covariance.structure import Tangents
from riemgmm.mixture._local.mean_manifold import move
from riemgmm.mixture._model.model import Model


class Components(Gaussians):
    """A model's k × g Gaussian blocks, with the metric that they inherit.

    Its tangents have the S that the covariance type allows, and m or S zero where a parameter is
    fixed.
    """

    def __init__(self, model: Model) -> None:
        g, e = model.kind.block_shape(model.d)
        super().__init__(e, (model.k, g))
        self.kind, self.fixed = model.kind, model.fixed
        free = model.kind.n_parameters(model.k, model.d) + model.k * model.d
        self.is_whole = model.fixed is None and free == self.dim
        self.is_curved = model.kind.is_curved and free < self.dim
        self.transport_is_projection, self.transport_is_isometric = (
            self.is_curved,
            not self.is_curved,
        )
        self._known: tuple[Tangents, ...] = ()

    def as_point(self, point: Any) -> Gaussian:
        return Gaussian(*point)

    def tangents(self, point: Gaussian) -> Tangents:
        """Those of the covariances. A solver asks much about the same two points."""
        for known in self._known:
            if known.factors is point.cholesky:
                return known
        self._known = (self.kind.tangents(point.cholesky), *self._known[:1])
        return self._known[0]

    def restrict(self, point: Gaussian, vector: Array) -> Array:
        """Project a tangent of `Gaussians` on this submanifold."""
        if self.is_whole:
            return vector
        tangent = vector.copy()
        tangent[..., :-1, :-1] = self.tangents(point).project(vector[..., :-1, :-1])
        if self.fixed is not None:
            tangent[self.fixed.covariances, :, :-1, :-1] = 0
            tangent[self.fixed.means, :, -1, :] = tangent[self.fixed.means, :, :, -1] = 0
        return tangent

    def projection(self, point: Gaussian, vector: Array) -> Array:
        return self.restrict(point, super().projection(point, vector))

    def retraction(self, point: Gaussian, vector: Array) -> Gaussian:
        """The mean moves by Lm. Its step must not change a shared or fixed covariance."""
        m, S = self.split(vector)
        return Gaussian(point.mean + matvec(point.cholesky, m), self.tangents(point).retract(S))

    def second_order_retraction(self, point: Gaussian, vector: Array) -> Gaussian:
        """`retraction`, less the tangent part of its acceleration beyond a geodesic's."""
        (m, S), whitener = self.split(vector), invert_lower(point.cholesky)
        ahead, behind = (whitener @ self.tangents(point).retract(sign * S) for sign in (1, -1))
        bend = ahead @ ahead.mT + behind @ behind.mT - 2 * identity(self.d)
        excess = self.join(-matvec(S, m), bend - S @ S + outer(m, m))
        return self.retraction(point, vector - 0.5 * self.projection(point, excess))

    def transport(self, point_a: Gaussian, point_b: Gaussian, vector: Array) -> Array:
        return self.restrict(point_b, vector) if self.is_curved else vector

    def transport_stack(self, point_a: Gaussian, point_b: Gaussian, stack: Array) -> None:
        if self.is_curved:
            Manifold.transport_stack(self, point_a, point_b, stack)

    def bending(self, point: Gaussian, vector: Array, normal: Array) -> Array:
        """What the `normal` part G of a gradient adds to the Hessian's product, before `restrict`.

        That is ½Gm for the means, and the projection's own derivative along S applied to G. The
        frame L(I + tS/2) is parallel to first order, so a central difference gives ten digits.
        """
        (m, S), (_, G) = self.split(vector), self.split(normal)
        change = np.zeros_like(G)
        if self.is_curved and (size := float(abs(S).max())):
            for t in 1e-5 / size, -1e-5 / size:
                frames = point.cholesky @ (identity(self.d) + 0.5 * t * S)
                change += self.kind.tangents(frames).project(G) / (2 * t)
        return self.join(0.5 * matvec(G, m), change)


class ConstrainedComponents(Components):
    """Components whose means lie on `means`, a manifold of arrays with d entries.

    A tangent's m lies in the whitened tangent space L⁻¹·T_μ, and moves the mean by LAm. The damping
    A is the identity, unless the metric of `means` is far longer than the Euclidean one. That
    happens near an edge, such as the simplex's, where undamped steps would only hit it and stall.
    """

    def __init__(self, model: Model, means: Manifold[Array]) -> None:
        super().__init__(model)
        self.means = means
        self.transport_is_isometric = self.transport_is_projection = False
        self._last: tuple[Gaussian, Array, Array] | None = None

    def _operators(self, point: Gaussian) -> tuple[Array, Array]:
        """The projector P on each whitened tangent space, and AP, both (k, d, d)."""
        if self._last is None or self._last[0] is not point:
            bases = self._tangent_bases(point)
            projectors = damped = bases @ bases.mT
            if self.means.dim and not isinstance(self.means, DotProductManifold):
                excess, axes = np.linalg.eigh(self._excess_metric(point, bases))
                damped = from_spectrum(bases @ axes, (1 + np.maximum(excess, 0)) ** -0.5)
            self._last = point, projectors, damped
        return self._last[1:]

    def _each_mean(self, point: Gaussian) -> Array:
        return point.mean.reshape(-1, *self.means.tangent_shape)

    def _tangent_bases(self, point: Gaussian) -> Array:
        """Orthonormal bases (k, d, dim) of the whitened tangent spaces."""
        d = point.mean[0].size
        axes = identity(d).reshape(d, *self.means.tangent_shape)
        spans = [[self.means.projection(x, axis) for axis in axes] for x in self._each_mean(point)]
        tangents = np.linalg.svd(np.reshape(spans, (-1, d, d)).mT).U[..., : self.means.dim]
        whitened = invert_lower(point.cholesky) @ tangents.reshape(*point.mean.shape, -1)
        bases: Array = np.linalg.qr(whitened.reshape(tangents.shape)).Q
        return bases

    def _excess_metric(self, point: Gaussian, bases: Array) -> Array:
        """In `bases`, the metric of `means` less twice the Euclidean one: (k, dim, dim)."""
        steps = (point.cholesky @ bases.reshape(*point.mean.shape, -1)).reshape(bases.shape).mT
        stacks = steps.reshape(*steps.shape[:2], *self.means.tangent_shape)
        own = [
            [self.means.inner_products(mean, stack, step) for step in stack]
            for mean, stack in zip(self._each_mean(point), stacks, strict=True)
        ]
        excess: Array = np.array(own) - 2 * steps @ steps.mT
        return excess

    def _on_means(self, operators: Array, vector: Array) -> Array:
        m, S = self.split(vector)
        return self.join((operators @ m.reshape(len(m), -1, 1)).reshape(m.shape), S)

    def restrict(self, point: Gaussian, vector: Array) -> Array:
        """The gradient on this submanifold, from that on `Gaussians`."""
        return self._on_means(self._operators(point)[1], super().restrict(point, vector))

    def projection(self, point: Gaussian, vector: Array) -> Array:
        tangent = super().restrict(point, Gaussians.projection(self, point, vector))
        return self._on_means(self._operators(point)[0], tangent)

    def retraction(self, point: Gaussian, vector: Array) -> Gaussian:
        m, _ = self.split(self._on_means(self._operators(point)[1], vector))
        starts = self._each_mean(point)
        steps = (point.cholesky @ m[..., None]).reshape(starts.shape)
        means = [move(self.means, *each) for each in zip(starts, steps, strict=True)]
        factors = super().retraction(point, vector).cholesky
        return Gaussian(np.reshape(means, point.mean.shape), factors)

    def transport(self, point_a: Gaussian, point_b: Gaussian, vector: Array) -> Array:
        vector = Components.restrict(self, point_b, vector) if self.is_curved else vector
        return self._on_means(self._operators(point_b)[0], vector)

    def transport_stack(self, point_a: Gaussian, point_b: Gaussian, stack: Array) -> None:
        super().transport_stack(point_a, point_b, stack)
        m, _ = self.split(stack)
        carried = self._operators(point_b)[0] @ m.reshape(*m.shape[:2], -1, 1)
        stack[..., -1, :-1] = stack[..., :-1, -1] = carried.reshape(m.shape)
