"""Types that share one of shape and orientation, and not the other.

In the frame L = D·diag(a)^½ of the eigenvectors, with Ḋ = DΩ, a whitened tangent has (log a)˙ on
its diagonal, which follows the rule for volume and shape. Off it is Ω_pq·(√(a_q/a_p) − √(a_p/a_q)).
"""

from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import Array, diagonals, identity
from riemgmm.manifolds._frames import cayley
from riemgmm.mixture._covariance.curved import (
    Proportional,
    fit_volumes_and_shapes,
    pooled,
    split_tangent,
    volumes_of,
)
from riemgmm.mixture._covariance.structure import CovarianceType, Tangents, stretch

# Turns of the common axes in one M-step.
TURNS = 2


class OwnAxes(Proportional):
    """EEV and VEV. The Equal shape pairs the eigenvalues in sorted order."""

    def tangents(self, factors: Array) -> Tangents:
        return _OwnTangents(self, factors)

    def nearest(self, roots: Array, weights: Array, factors: Array) -> Array:
        # Unlike eigenvalues of the covariances, singular values keep half the digits of small ones.
        axes, deviations, _ = np.linalg.svd(roots)
        return _factors(axes, _fit(self, deviations**2, weights, volumes_of(factors)))


class CommonAxes(Proportional):
    """EVE and VVE: Flury's common principal components."""

    def tangents(self, factors: Array) -> Tangents:
        return _CommonTangents(self, factors)

    def nearest(self, roots: Array, weights: Array, factors: Array) -> Array:
        """From the better of the present axes and the pooled ones, turn every plane at once."""
        covariances = roots @ roots.mT
        average = np.linalg.eigh(pooled("E", covariances / volumes_of(roots), weights))[1]
        present = self._along(_common_axes(factors), roots, weights)
        best = present.or_better(self._along(average, roots, weights))
        shares = np.ones(best.misfit.shape)
        for _ in range(TURNS):
            trial = self._along(best.axes @ cayley(shares * best.turn(weights)), roots, weights)
            shares, best = (
                np.where(trial.misfit < best.misfit, shares, shares / 3),
                best.or_better(trial),
            )
        return _factors(best.axes, best.variances)

    def _along(self, axes: Array, roots: Array, weights: Array) -> "_Alignment":
        turned = axes.mT @ roots
        spreads = np.vecdot(turned, turned)
        variances = _fit(self, spreads, weights, np.ones(1))
        misfits = (np.log(variances) + spreads / variances).sum(-1)[..., None, None]
        return _Alignment(axes, turned, variances, pooled("E", misfits, weights))


class _Alignment(NamedTuple):
    """Common `axes`, the sample's roots in them, the best `variances`, and −2 log-likelihood."""

    axes: Array
    roots: Array
    variances: Array
    misfit: Array

    def or_better(self, other: "_Alignment") -> "_Alignment":
        """For each mixture of a stack, the one that fits better."""
        wins = other.misfit < self.misfit
        masks = wins, wins, wins[..., 0], wins
        return _Alignment(*map(np.where, masks, other, self))

    def turn(self, weights: Array) -> Array:
        """The skew matrix of the angles that would be best if each plane turned alone."""
        covariances = self.roots @ self.roots.mT
        contrasts = _differences(1 / self.variances)
        sines = pooled("E", contrasts * covariances, weights)
        cosines = pooled("E", contrasts * _differences(diagonals(covariances)), weights)
        angles: Array = 0.5 * np.arctan2(sines, 0.5 * np.abs(cosines))
        return angles


class _EigenTangents(Tangents):
    """Keeps `frames` Q, such that QᵀSQ is a tangent S in the frame of the eigenvectors."""

    frames: Array

    def _diagonal(self, turned: Array, weights: Array | None) -> Array:
        """The allowed (log a)˙, shape (k, 1, d)."""
        volume, shape = split_tangent(self.kind, _as_blocks(diagonals(turned)), weights)
        return _as_spectra(volume + shape)

    def _off_diagonal(self, turned: Array, weights: Array | None) -> Array:
        raise NotImplementedError

    def project(self, S: Array, weights: Array | None = None) -> Array:
        turned, on_diagonal = self.frames.mT @ S @ self.frames, identity(S.shape[-1]) > 0
        diagonal = self._diagonal(turned, weights)[..., None]
        allowed = np.where(on_diagonal, diagonal, self._off_diagonal(turned, weights))
        tangent: Array = self.frames @ allowed @ self.frames.mT
        return tangent


class _OwnTangents(_EigenTangents):
    def __init__(self, kind: CovarianceType, factors: Array) -> None:
        super().__init__(kind, factors)
        self.frames = np.linalg.svd(factors)[2].mT

    def _off_diagonal(self, turned: Array, weights: Array | None) -> Array:
        return turned

    def retract(self, S: Array) -> Array:
        """Step freely, and then go to the nearest point: keep the axes, and pool the log a."""
        axes, deviations, _ = np.linalg.svd(self.factors @ stretch(S))
        logs = self._diagonal(2 * np.log(deviations)[..., None] * identity(S.shape[-1]), None)
        return _factors(axes, np.exp(logs))


class _CommonTangents(_EigenTangents):
    def __init__(self, kind: CovarianceType, factors: Array) -> None:
        super().__init__(kind, factors)
        self.axes = _common_axes(factors)
        turned = self.axes.mT @ factors
        self.deviations = np.linalg.norm(turned, axis=-1)
        self.frames = (turned / self.deviations[..., None]).mT
        ratios = self.deviations[..., None, :] / self.deviations[..., None]
        self.rates = ratios - ratios.mT

    def _spin(self, turned: Array, weights: Array | None) -> Array:
        """Ω, by least squares. A plane in which every component is round has no angle."""
        spin: Array = pooled("E", self.rates * turned, weights)
        return spin / (pooled("E", self.rates**2, weights) + 1e-18)

    def _off_diagonal(self, turned: Array, weights: Array | None) -> Array:
        entries: Array = self.rates * self._spin(turned, weights)
        return entries

    def retract(self, S: Array) -> Array:
        turned = self.frames.mT @ S @ self.frames
        spin = self._spin(turned, None)
        variances = self.deviations**2 * np.exp(self._diagonal(turned, None))
        return _factors(self.axes @ cayley(0.5 * (spin - spin.mT)), variances)


def _common_axes(factors: Array) -> Array:
    """The eigenvectors (..., 1, 1, d, d) of a sum of the covariances, with unrelated weights.

    Eigenvalues that are equal in one component are then apart, unless they are equal in all.
    """
    k, _, d, _ = factors.shape[-4:]
    mix = 1 + (np.arange(k) * 0.6180339887 % 1)[:, None, None, None]
    side_by_side = np.moveaxis(mix * factors / np.sqrt(volumes_of(factors)), -4, -2)
    wide = side_by_side.reshape(*factors.shape[:-4], 1, 1, d, k * d)
    axes: Array = np.linalg.svd(np.linalg.qr(wide.mT, mode="r"))[2].mT
    return axes


def _fit(kind: CovarianceType, spreads: Array, weights: Array, volumes: Array) -> Array:
    """The eigenvalues (..., k, 1, d) of `kind` that best fit these variances along the axes."""
    roots = _as_blocks(np.sqrt(spreads + 1e-300))
    return _as_spectra(fit_volumes_and_shapes(kind, roots, weights, volumes) ** 2)


def _factors(axes: Array, variances: Array) -> Array:
    """The Cholesky factors of D·diag(a)·Dᵀ. Forming that product would lose its small a."""
    triangles: Any = np.linalg.qr(np.sqrt(variances)[..., None] * axes.mT, mode="r")
    factors: Array = triangles.mT * np.sign(diagonals(triangles))[..., None, :]
    return factors


def _as_blocks(spectra: Array) -> Array:
    """(..., k, 1, d) → (..., k, d, 1, 1)."""
    return spectra.mT[..., None]


def _as_spectra(blocks: Array) -> Array:
    return blocks[..., 0].mT


def _differences(values: Array) -> Array:
    """v_p − v_q: (..., d) → (..., d, d)."""
    differences: Array = values[..., None] - values[..., None, :]
    return differences
