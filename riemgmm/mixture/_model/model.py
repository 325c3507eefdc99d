"""The family of mixtures that a fit searches: what is shared, what is held, and its EM step."""

from dataclasses import dataclass, replace

import numpy as np

from riemgmm._arrays import Array, cholesky, diagonals, identity
from riemgmm.manifolds import Manifold
from riemgmm.mixture._covariance import CovarianceType
from riemgmm.mixture._estep.likelihood import Statistics
from riemgmm.mixture._model.parameters import SMALLEST_WEIGHT, Parameters

# A component with less of the data than this keeps its parameters through an EM step.
DEAD = 1e-100


@dataclass(frozen=True)
class Held:
    """Masks (k,) of the weights, means and covariances that stay at their `values`.

    `blocks` has those covariances as they were given, which their factors reproduce only nearly.
    """

    weights: Array
    means: Array
    covariances: Array
    values: Parameters
    blocks: Array


@dataclass(frozen=True)
class Model:
    """k components in d columns, of one covariance type."""

    kind: CovarianceType
    k: int
    d: int
    held: Held | None = None
    mean_manifold: Manifold[Array] | None = None

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        held = self.held
        masks = (held.weights, held.means, held.covariances) if held else (0, 0, 0)
        weights, means, covariances = (self.k - int(np.sum(mask)) for mask in masks)
        mean_size = self.mean_manifold.dim if self.mean_manifold else self.d
        return max(weights - 1, 0) + means * mean_size + self.kind.n_parameters(covariances, self.d)

    def hold(self, parameters: Parameters) -> Parameters:
        """`parameters` with the held values put back, and weights that sum to 1."""
        weights, held = np.maximum(parameters.weights, SMALLEST_WEIGHT), self.held
        if held is None:
            return Parameters(weights / weights.sum(-1, keepdims=True), *parameters[1:])
        left = max(1 - held.values.weights[held.weights].sum(), SMALLEST_WEIGHT)
        free = np.maximum(weights @ ~held.weights, SMALLEST_WEIGHT)[..., None]
        return Parameters(
            np.where(held.weights, held.values.weights, weights / free * left + SMALLEST_WEIGHT),
            np.where(held.means[:, None, None], held.values.means, parameters.means),
            np.where(
                held.covariances[:, None, None, None], held.values.factors, parameters.factors
            ),
        )

    def holding(self, covariances: Array, parameters: Parameters) -> "Model":
        """This model, with these `covariances` (k,) of `parameters` held as well."""
        none, blocks = np.zeros(self.k, bool), parameters.gaussians.covariance
        held = self.held or Held(none, none, none, parameters, blocks)
        both = held.covariances | covariances
        return replace(self, held=Held(held.weights, held.means, both, parameters, blocks))

    def em_step(
        self, parameters: Parameters, statistics: Statistics, move_means: bool = True
    ) -> Parameters:
        """The M-step: w = N, and in each whitened frame b = s/N and B = M/N − bbᵀ."""
        e = parameters.means.shape[-1]
        moments = statistics.moments + DEAD * identity(e + 1)
        if not np.isfinite(moments.sum()):  # An overflow says nothing about where to go.
            usable = np.isfinite(moments).all((-3, -2, -1), keepdims=True)
            moments = np.where(usable, moments, DEAD * identity(e + 1))
        counts, first, second = moments[..., e:, e:], moments[..., :e, e:], moments[..., :e, :e]
        shifts = first / counts
        if self.held is not None or not move_means:
            shifts[..., self.held.means if self.held and move_means else slice(None), :, :, :] = 0
        share = self.kind.share
        spreads = share(second - first * shifts.mT) / share(counts)
        sizes = diagonals(share(second) / share(counts)).max(-1, keepdims=True)
        roots = _safe_cholesky(spreads, statistics.resolution * (1 + abs(sizes)) + 1e-14 * sizes)
        means = parameters.means + (parameters.factors @ shifts)[..., 0]
        return self.hold(Parameters(counts[..., 0, 0, 0], means, parameters.factors @ roots))


def _safe_cholesky(matrices: Array, least: Array) -> Array:
    """Cholesky factors, with eigenvalues that are lost in rounding raised to `least` (..., 1)."""
    try:
        roots = cholesky(matrices)
        if (diagonals(roots) ** 2 > least).all():
            return roots
    except np.linalg.LinAlgError:
        pass
    values = np.linalg.eigvalsh(matrices)
    least = least + 1e-14 * abs(values).max(-1, keepdims=True)
    deficits = np.maximum(least - values[..., :1], 0)
    return cholesky(matrices + deficits[..., None] * identity(matrices.shape[-1]))
