"""The mean and covariance of a whole mixture."""

import numpy as np

from riemgmm._arrays import Array, identity, symmetrize
from riemgmm.mixture._covariance import CovarianceType
from riemgmm.mixture._model.background import with_background
from riemgmm.mixture._model.parameters import SMALLEST_WEIGHT, Parameters


def _degrees(parameters: Parameters) -> Array:
    """ν (k,), which is inf for a Gaussian and for a component without weight."""
    degrees = np.inf if parameters.degrees is None else parameters.degrees
    return np.where(parameters.weights > SMALLEST_WEIGHT, degrees, np.inf)


def mean(parameters: Parameters, box: Array | None) -> Array:
    """Σ_j w_j μ_j, shape (d,), with any background on `box`; NaN if some ν ≤ 1."""
    weights, centres = with_background(parameters, box)
    found: Array = weights @ centres
    return found if _degrees(parameters).min() > 1 else found * np.nan


def covariance(
    parameters: Parameters, box: Array | None, blocks: Array, kind: CovarianceType
) -> Array:
    """Σ_j w_j(Σ_j·ν/(ν − 2) + (μ_j − μ)(μ_j − μ)ᵀ), shape (d, d), for the scales `blocks`."""
    weights, centres = with_background(parameters, box)
    if (degrees := _degrees(parameters)).min() <= 2:
        return np.where(identity(centres.shape[1]), np.inf, np.nan)
    offsets, spreads = centres - weights @ centres, parameters.shares / (1 - 2 / degrees)
    within = kind.matrices(np.tensordot(spreads, blocks, 1)[None])[0]
    if box is not None:
        within = within + np.diag(weights[-1] * (box[1] - box[0]) ** 2 / 12)
    total: Array = within + symmetrize((offsets.T * weights) @ offsets)
    return total
