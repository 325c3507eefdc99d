"""The least variance that a component may have: a bound by default, or the caller's ridge."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import (
    Array,
    cholesky,
    congruence,
    from_spectrum,
    invert_lower,
    leading_spectra,
    product,
    safe_cholesky,
    squared_norms,
)
from riemgmm._caching import cached_property
from riemgmm.mixture._covariance import CovarianceType
from riemgmm.mixture._data.dataset import Dataset

# A steeper barrier leaves more fits exactly as they are, but makes the cost stiffer.
STEEPNESS = 3.0
# Shares of a column's squared scale: the bound on unrounded values, and a ridge of "zero".
GUARD, LEAST_RIDGE = 1e-8, 1e-12
CONSTANT_VARIANCE = 1e-6
# Under measurement errors, a variance of this share of its standard error cannot be told from 0.
UNRESOLVED = 0.05


def resolution_bound(steps: Array | float, squared_scales: Array) -> Array:
    """The least variances (d,): Δ²/2π in a column that is rounded to steps Δ, or else a guard."""
    bound: Array = np.maximum(steps**2 / (2 * math.pi), GUARD * squared_scales)
    return bound


class Barrier(NamedTuple):
    """The floor at some covariances. Shapes broadcast to (..., k, g) and (..., k, g, e, e).

    `whitened` is A = L⁻¹RL⁻ᵀ, and `cost` is Σφ(λ) over its eigenvalues. `pseudo_moment` is ψ(A),
    which joins zzᵀ in every row. `active` projects on the directions that a bound holds.
    """

    whitened: Array
    cost: Array | None = None
    pseudo_moment: Array | None = None
    active: Array | None = None


@dataclass(frozen=True)
class Floor:
    """Each row pays Σφ(λ) over the eigenvalues of RΣ⁻¹, for R = diag(`variances`), shape (g, e).

    φ is given by 2λφ′(λ) = ψ(λ) = (κλ − κ + 1)₊, with κ the `steepness`. A sample variance s then
    becomes max(s, R + s/κ). So κ = 1 is the ridge s + R, and a larger κ is a bound Σ ⪰ R that
    leaves every variance over κR/(κ − 1) exactly as it is.
    """

    variances: Array
    steepness: float = 1.0

    @classmethod
    def of(cls, data: Dataset, kind: CovarianceType, reg_covar: Array | None) -> "Floor":
        """The ridge `reg_covar`, one value for each of the caller's columns, or else the bound."""
        constant = data.constant[data.columns]
        if reg_covar is None:
            bound = resolution_bound(
                data.resolution.steps(data.n_sampled), data.resolution.scale**2
            )
            bound = np.maximum(bound, UNRESOLVED * data.variance_errors)
            return cls.shared(kind, np.where(constant, CONSTANT_VARIANCE, bound), is_ridge=False)
        ridge = reg_covar[data.columns]
        if not ridge.all():
            least = np.where(constant, CONSTANT_VARIANCE, LEAST_RIDGE * data.resolution.scale**2)
            ridge = np.where(ridge > 0, ridge, least)
        return cls.shared(kind, ridge, is_ridge=True)

    @classmethod
    def shared(cls, kind: CovarianceType, variances: Array, is_ridge: bool) -> "Floor":
        """A ridge or a bound of these `variances` (d,), made equal where `kind` has one for all."""
        blocks = variances.reshape(1, *kind.block_shape(len(variances)), 1)
        # A geometric mean keeps the volume of a grid's cell.
        equal = kind.share(blocks) if is_ridge else np.exp(kind.share(np.log(blocks)))
        return cls((np.zeros(blocks.shape) + equal)[0, ..., 0], 1.0 if is_ridge else STEEPNESS)

    @property
    def is_ridge(self) -> bool:
        """Whether it adds to every variance."""
        return self.steepness == 1

    @property
    def onset(self) -> float:
        """The eigenvalue λ from which φ is positive."""
        return 1 - 1 / self.steepness

    @cached_property
    def _deviations(self) -> Array:
        return np.sqrt(self.variances[:, None])

    def at(self, whiteners: Array) -> Barrier:
        """The barrier for L⁻¹, shape (..., k, g, e, e); a shared axis may have length 1."""
        root = whiteners * self._deviations[: whiteners.shape[-3]]
        whitened = product(root, root.mT.copy())
        if self.is_ridge:
            return Barrier(whitened, 0.5 * whitened.trace(0, -2, -1), whitened)
        if np.vdot(root, root) < self.onset:  # The sum of all the eigenvalues.
            return Barrier(whitened)
        near = squared_norms(whitened) > self.onset**2
        if not near.any():
            return Barrier(whitened)
        values, vectors = leading_spectra(whitened[near], self.onset)
        excess = np.maximum(values / self.onset - 1, 0)
        if not excess.any():
            return Barrier(whitened)
        cost, (pseudo_moment, active) = np.zeros(near.shape), np.zeros((2, *whitened.shape))
        cost[near] = 0.5 * (self.steepness - 1) * (excess - np.log1p(excess)).sum(-1)
        pseudo_moment[near] = from_spectrum(vectors, (self.steepness - 1) * excess)
        active[near] = from_spectrum(vectors, excess > 0)
        return Barrier(whitened, cost, pseudo_moment, active)

    def lift(self, spreads: Array, whitened: Array, own: Array, least: Array) -> Array:
        """The M-step's covariances, from sample covariances B and the floor A in the same frame.

        Only a share a = `own` of the rows pays the barrier, as pseudo-rows do not. In the frame
        that makes both diagonal, B becomes max(B, (B + aκA)/(1 + aκ − a)). `least` is B's error.
        """
        pull = own * self.steepness
        if spreads.shape[-1] == 1 or self.is_ridge:
            lifted: Array = (spreads + pull * whitened) / (1 + pull - own)
            return lifted if self.is_ridge else np.maximum(spreads, lifted)
        try:
            cholesky(spreads - whitened / self.onset)
        except np.linalg.LinAlgError:
            # Either of A and B may be singular, but their sum is not.
            root = safe_cholesky(spreads + whitened, least)
            shares = congruence(invert_lower(root), whitened)
            limit = self.onset / (1 + self.onset)
            near = squared_norms(shares) > limit**2
            floors, vectors = leading_spectra(shares[near], limit)
            pull, own, samples = pull[near][..., 0], own[near][..., 0], 1 - floors
            rises = np.maximum((samples + pull * floors) / (1 + pull - own) - samples, 0)
            spreads = spreads.copy()
            spreads[near] += from_spectrum(root[near] @ vectors, rises)
        return spreads

    def overlap(self, whiteners: Array) -> Array:
        """The most that each of k components gains, in nats a row, by rows lying on a grid.

        Over a grid of step Δ, a density of variance v sums to 1 + 2·exp(−2π²v/Δ²) and not to 1.
        """
        if self.is_ridge:
            return np.zeros(len(whiteners))
        precisions = self.variances * np.einsum("kgab,kgab->kgb", whiteners, whiteners)
        gains: Array = np.log1p(2 * np.exp(-math.pi / precisions)).sum((1, 2))
        return gains

    def columns_held(self, whiteners: Array) -> Array:
        """For L⁻¹ (k, g, e, e), the columns (k, d) in which the floor sets most of a variance."""
        root = whiteners * self._deviations
        shares, held = root.mT @ root, np.zeros(whiteners.shape[:-1], bool)
        limit = max(self.onset, 0.5)
        if (near := squared_norms(shares) > limit**2).any():
            values, vectors = leading_spectra(shares[near], limit)
            loadings = np.vecdot(vectors**2, (values > limit)[:, None])
            held[near] = loadings > 1e-3 * loadings.max(-1, keepdims=True)
        return held.reshape(len(held), -1)
