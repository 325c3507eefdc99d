"""Types whose volume and shape are not shared alike, and that need no eigenvectors.

A whitened tangent's trace moves the volume and the rest moves the shape, and the two parts are
orthogonal. So one rule serves: keep a Variable part, and average an Equal one over the components.
"""

import numpy as np

from riemgmm._arrays import (
    Array,
    cholesky,
    clear_of_rounding,
    diagonals,
    identity,
    invert_lower,
    product,
)
from riemgmm.mixture._covariance.structure import CovarianceType, Tangents, stretch

# Rounds of the M-step that alternates between Variable volumes and an Equal shape.
ROUNDS = 3


class Proportional(CovarianceType):
    """VEI and VEE, whose covariances are proportional, and EVI and EVV, which have one volume."""

    is_curved = True

    def tangents(self, factors: Array) -> Tangents:
        return _ProportionalTangents(self, factors)

    def nearest(self, roots: Array, weights: Array, factors: Array) -> Array:
        return fit_volumes_and_shapes(self, roots, weights, volumes_of(factors))


class _ProportionalTangents(Tangents):
    def project(self, S: Array, weights: Array | None = None) -> Array:
        volume, shape = split_tangent(self.kind, S, weights)
        tangent: Array = volume * identity(S.shape[-1]) + shape
        return tangent

    def retract(self, S: Array) -> Array:
        volume, shape = split_tangent(self.kind, S, None)
        root = stretch(shape)
        return product(self.factors, root * np.sqrt(np.exp(volume) / volumes_of(root)))


def split_tangent(kind: CovarianceType, S: Array, weights: Array | None) -> tuple[Array, Array]:
    """The parts of S (k, g, e, e) that move the volume and the shape, as `kind` allows them."""
    volume = diagonals(S).mean((-2, -1))[..., None, None, None]
    shape = S - volume * identity(S.shape[-1])
    return pooled(kind.volume, volume, weights), pooled(kind.shape, shape, weights)


def pooled(letter: str, values: Array, weights: Array | None) -> Array:
    """`values` (..., k, g, e, e) if they are Variable, and else their weighted mean over k."""
    if letter == "V":
        return values
    weights = np.ones(values.shape[-4]) if weights is None else weights
    shares = (weights / weights.sum(-1, keepdims=True))[..., None, None, None]
    mean: Array = (shares * values).sum(-4, keepdims=True)
    return mean


def volumes_of(factors: Array) -> Array:
    """λ = det(LLᵀ)^(1/d), shape (..., k, 1, 1, 1)."""
    volumes: Array = np.exp(2 * np.log(diagonals(factors)).mean((-2, -1)))[..., None, None, None]
    return volumes


def fit_volumes_and_shapes(
    kind: CovarianceType, roots: Array, weights: Array, volumes: Array
) -> Array:
    """Factors of λ_j·A_j that fit the covariances C_j with these `roots`, from the `volumes` λ.

    A ∝ C/λ and λ = tr(A⁻¹C)/d, each averaged if it is Equal (Celeux and Govaert, 1995).
    """
    if kind.shape == "V":
        volumes = volumes_of(roots)
        fitted: Array = roots * np.sqrt(pooled(kind.volume, volumes, weights) / volumes)
        return fitted
    covariances, d = product(roots, roots.mT), roots.shape[-3] * roots.shape[-1]
    if kind.volume == "E":
        return cholesky(pooled("E", covariances, weights)) + np.zeros_like(roots)
    for _ in range(ROUNDS):
        shape = cholesky(clear_of_rounding(pooled("E", covariances / volumes, weights)))
        volumes = (product(invert_lower(shape), roots) ** 2).sum((-3, -2, -1), keepdims=True) / d
    proportional: Array = shape * np.sqrt(volumes)
    return proportional
