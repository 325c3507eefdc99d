"""The components' densities. A Gaussian has log p = log peak − ½‖z‖², for z = L⁻¹(x − μ)."""

import math
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array, diagonals, invert_lower
from riemgmm.mixture._model.background import Uniform
from riemgmm.mixture._model.parameters import Parameters

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class Densities(NamedTuple):
    """K weighted components, from one mixture or from several, as the kernels need them.

    `means` is (K, g, e); `factors` L and `whiteners` L⁻¹ are (K, g, e, e); `log_volumes`,
    log det L, and `log_peaks`, log(w·p(μ)) of a Gaussian, are (K,), as are any `degrees`.
    """

    means: Array
    factors: Array
    whiteners: Array
    log_volumes: Array
    log_peaks: Array
    degrees: Array | None = None
    background: Uniform | None = None

    @classmethod
    def of(cls, parameters: Parameters, box: Array | None = None) -> "Densities":
        """Those of `parameters`, with their background if its `box` (2, d) is given."""
        g, e = parameters.means.shape[-2:]
        means, factors = parameters.means.reshape(-1, g, e), parameters.factors.reshape(-1, g, e, e)
        log_volumes = np.log(diagonals(factors)).sum((1, 2))
        log_peaks = np.log(parameters.shares.ravel()) - log_volumes - g * e * HALF_LOG_TWO_PI
        degrees, background = parameters.degrees, None
        if box is not None and parameters.background is not None:
            background = Uniform.of(parameters.background[..., 0], box)
        degrees = None if degrees is None else degrees.ravel()
        return cls(
            means, factors, invert_lower(factors), log_volumes, log_peaks, degrees, background
        )

    @property
    def is_gaussian(self) -> bool:
        """Whether they are Gaussians alone."""
        return self.degrees is None and self.background is None

    @property
    def distances(self) -> "Densities":
        """What a Gaussian kernel is built on. For Student-t, it then gives −½‖z‖² alone."""
        if self.degrees is None:
            return self
        return self._replace(log_peaks=np.zeros_like(self.log_peaks), degrees=None)

    def take(self, index: slice | Array) -> "Densities":
        """Some of them, as Gaussians."""
        return Densities._make([*(part[index] for part in self[:5]), None, None])
