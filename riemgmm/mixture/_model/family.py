"""The components' family, which is Gaussian: log p = log peak − ½‖z‖², for z = L⁻¹(x − μ)."""

import math
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array, diagonals, invert_lower
from riemgmm.mixture._model.parameters import Parameters

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class Densities(NamedTuple):
    """K weighted Gaussians, from one mixture or from several, as the kernels need them.

    `means` is (K, g, e); `factors` L and `whiteners` L⁻¹ are (K, g, e, e); `log_volumes`,
    log det L, and `log_peaks`, log(w·p(μ)), are (K,).
    """

    means: Array
    factors: Array
    whiteners: Array
    log_volumes: Array
    log_peaks: Array

    @classmethod
    def of(cls, parameters: Parameters) -> "Densities":
        """Those of `parameters`."""
        g, e = parameters.means.shape[-2:]
        means, factors = parameters.means.reshape(-1, g, e), parameters.factors.reshape(-1, g, e, e)
        log_volumes = np.log(diagonals(factors)).sum((1, 2))
        log_peaks = np.log(parameters.weights.ravel()) - log_volumes - g * e * HALF_LOG_TWO_PI
        return cls(means, factors, invert_lower(factors), log_volumes, log_peaks)

    def take(self, index: slice | Array) -> "Densities":
        """Some of them."""
        return Densities(*(part[index] for part in self))
