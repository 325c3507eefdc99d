"""Compare components at rows so far away that their squared distances round alike, or overflow."""

import numpy as np

from riemgmm._arrays import Array, cholesky, diagonals, invert_lower
from riemgmm.mixture._model.family import Densities

# Below minus this, a log density's rounding error would show in the responsibilities.
DISTANT = 1e7
BLOCK_CELLS = 2**18


def distant_log_odds(densities: Densities, rows: Array) -> Array:
    """log(w_j·p_j), shape (k, b), less a constant for each of `rows` (b, d), to keep it finite."""
    odds = np.empty((len(densities.means), len(rows)))
    patterns, which = np.unique(~np.isnan(rows), axis=0, return_inverse=True)
    for i, seen in enumerate(patterns):
        own, marginal = np.flatnonzero(which == i), _marginal(densities, seen)
        for some in np.array_split(own, 1 + len(own) * marginal.whiteners.size // BLOCK_CELLS):
            cells = rows[some][:, seen].reshape(len(some), 1, *marginal.means.shape[1:])
            odds[:, some] = _log_odds(marginal, cells).T
    return odds


def _marginal(densities: Densities, seen: Array) -> Densities:
    if seen.all():
        return densities
    means, factors = densities.means, densities.factors
    if means.shape[-1] == 1:
        means, factors = means[:, seen], factors[:, seen]
    else:
        means, factors = means[..., seen], cholesky(factors[:, :, seen] @ factors[:, :, seen].mT)
    log_volumes = np.log(diagonals(factors)).sum((1, 2))
    log_peaks = densities.log_peaks + densities.log_volumes - log_volumes
    return Densities(means, factors, invert_lower(factors), log_volumes, log_peaks)


def _log_odds(densities: Densities, cells: Array) -> Array:
    """By ‖z_j‖² − ‖z_r‖² = (z_j − z_r)·(z_j + z_r) for the nearest r, shape (b, k).

    With W = L⁻¹, z_j − z_r = (W_j − W_r)(x − μ_r) + W_j(μ_r − μ_j) has no large terms that cancel.
    """
    means, whiteners, alive = densities.means, densities.whiteners, densities.log_peaks > -np.inf
    z = np.vecdot(whiteners, (cells - means)[..., None, :])
    scales = np.where(alive, abs(z).max((2, 3), initial=1), np.inf).min(1)[:, None]
    z /= scales[..., None, None]
    nearest = np.where(alive, (z * z).sum((2, 3)), np.inf).argmin(1)[:, None]
    gaps = np.vecdot(whiteners - whiteners[nearest], (cells - means[nearest])[..., None, :])
    gaps += np.vecdot(whiteners, (means[nearest] - means)[..., None, :])
    excess = (gaps * (z + z[np.arange(len(z))[:, None], nearest])).sum((2, 3))
    excess = np.where(alive, np.fmin(excess, np.inf), np.inf)
    odds: Array = densities.log_peaks - 0.5 * scales * (excess - excess.min(1, keepdims=True))
    return odds
