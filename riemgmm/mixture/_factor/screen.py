"""Find in float32 the few components that may have a share in each row."""

import math

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._factor.analysers import FactorDensities

# A component this many nats under a row's best changes no digit of a float64 density.
CUT = 40.0


class Screen:
    """δ = ‖z‖² − ‖Uᵀz‖² for all components, from one product with the rows and one with squares.

    Those terms cancel, so a pair is dropped only if it is beyond the cut by more than their error.
    """

    @np.errstate(all="ignore")
    def __init__(self, densities: FactorDensities) -> None:
        whiteners, U = densities.whiteners, densities.basis.U
        self._k, d, _ = U.shape
        # Centring on the components that are narrowest in a column cancels the least.
        self._scale = whiteners.max(0)
        relative = whiteners / self._scale
        self._centre = np.average(densities.means, 0, relative**2)
        offsets = (densities.means - self._centre) * whiteners
        linear = np.concatenate([U.mT, offsets[:, None]], 1) * relative[:, None]
        self._linear = linear.reshape(-1, d).astype(np.float32)
        self._quadratic = (relative**2).astype(np.float32)
        self._shifts = (U.mT @ offsets[..., None]).astype(np.float32)
        self._norms = np.vecdot(offsets, offsets)[:, None]
        self._log_peaks = densities.log_peaks[:, None]
        self._rounding = 8 * math.sqrt(d) * float(np.finfo(np.float32).eps)

    def __call__(self, block: Block) -> Array:
        """The mask (k, b) of the pairs to measure. An overflow keeps its row's."""
        x = np.empty(block.rows.shape, np.float32)
        np.multiply(block.rows - self._centre, self._scale, out=x, casting="same_kind")
        products = (self._linear @ x.T).reshape(self._k, -1, block.size)
        sizes = self._quadratic @ np.square(x, out=x).T + self._norms
        explained = products[:, :-1] - self._shifts
        squares = np.einsum("kqb,kqb->kb", explained, explained)
        log_joint = self._log_peaks - 0.5 * (sizes - squares) + products[:, -1]
        errors = self._rounding * sizes
        kept: Array = ~(log_joint + errors < (log_joint - errors).max(0) - CUT)
        return kept
