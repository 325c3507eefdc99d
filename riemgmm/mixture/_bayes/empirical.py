"""The mean and covariance of all the rows, on which the default prior is centred."""

import numpy as np

from riemgmm._arrays import (
    Array,
    cholesky,
    clear_of_rounding,
    congruence,
    diagonals,
    identity,
    matvec,
)
from riemgmm.mixture._model.family import Densities
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._search.workspace import Search

# EM steps for rows with missing cells.
GAP_ROUNDS = 20


def mean_and_covariance(search: Search, n: float) -> tuple[Array, Array]:
    """Those of all n rows, shapes (g, e) and (g, e, e); with the ridge if that one is singular."""
    kind, survey, floor = search.model.kind, search.survey, search.exact.floor.variances
    unit, resolution = identity(floor.shape[-1]), search.data.resolution
    low, mean, high = resolution.quantiles.reshape(3, *floor.shape)
    covariance, ridge = ((high - low) / 4)[..., None] ** 2 * unit, floor[..., None] * unit
    for _ in range(GAP_ROUNDS if survey.has_missing else 1):
        factor = cholesky(clear_of_rounding(covariance + ridge))
        frame = Densities.of(Parameters(np.ones(1), mean[None], factor[None]))
        moments = search.exact.likelihood.moments(frame, (1,), direct=True)
        shift, second = moments.first[0], moments.second[0]
        mean = mean + matvec(factor, shift[..., 0])
        covariance = congruence(factor, second - shift * shift.mT)
    covariance = np.zeros_like(ridge) + kind.share(covariance[None])[0] * n / max(n - 1, 1)
    if diagonals(covariance).min() <= 0 or clear_of_rounding(covariance) is not covariance:
        covariance = clear_of_rounding(covariance + ridge)
    return mean, covariance
