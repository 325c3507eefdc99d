"""Compare components at rows so far away that their squared distances round alike, or overflow."""

from typing import Any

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
            parameters = marginal.means, marginal.whiteners, marginal.log_peaks
            odds[:, some] = log_odds(np, *parameters, rows[some][:, seen])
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


def log_odds(xp: Any, means: Any, whiteners: Any, log_peaks: Any, rows: Any) -> Any:
    """`distant_log_odds` of complete rows, in the arrays of the library `xp`.

    It uses ‖z_j‖² − ‖z_r‖² = (z_j − z_r)·(z_j + z_r) for the nearest r. With W = L⁻¹,
    z_j − z_r = (W_j − W_r)(x − μ_r) + W_j(μ_r − μ_j) has no large terms that cancel.
    """

    def times(matrices: Any, vectors: Any) -> Any:
        return xp.vecdot(matrices, vectors[..., None, :])

    def of_living(terms: Any) -> Any:
        sums = xp.sum(terms, axis=(2, 3))
        return xp.where((log_peaks > -np.inf) & ~xp.isnan(sums), sums, np.inf)

    b, (_, g, e) = rows.shape[0], means.shape
    cells = xp.reshape(rows, (b, 1, g, e))
    z = times(whiteners, cells - means)
    scales = 1 + xp.min(of_living(xp.abs(z)), axis=1, keepdims=True)
    z /= scales[..., None, None]
    nearest = xp.argmin(of_living(z * z), axis=1)
    own_means, own_whiteners = (
        xp.take(a, nearest, axis=0)[:, None, ...] for a in (means, whiteners)
    )
    own_z = xp.take_along_axis(
        z, xp.broadcast_to(nearest[:, None, None, None], (b, 1, g, e)), axis=1
    )
    gaps = times(whiteners - own_whiteners, cells - own_means) + times(whiteners, own_means - means)
    excess = of_living(gaps * (z + own_z))
    odds = log_peaks - 0.5 * scales * (excess - xp.min(excess, axis=1, keepdims=True))
    return xp.matrix_transpose(odds)
