"""Put back the constant columns that a search leaves out."""

from dataclasses import dataclass

import numpy as np

from riemgmm._arrays import Array, clear_of_rounding, identity
from riemgmm.mixture._covariance import COVARIANCE_TYPES
from riemgmm.mixture._data.dataset import Dataset
from riemgmm.mixture._data.table import Names
from riemgmm.mixture._distribution.validation import Family
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._model.family import HALF_LOG_TWO_PI
from riemgmm.mixture._model.floor import CONSTANT_VARIANCE
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import SMALLEST_WEIGHT, Parameters


@dataclass(frozen=True)
class Columns:
    """The caller's columns. Those not in `varying` have these `values` and `variances` (d,).

    A background's `box` (2, d) covers them all.
    """

    names: Names
    varying: Array
    values: Array
    variances: Array
    box: Array | None = None

    @classmethod
    def of(cls, data: Dataset, ridge: Array | None) -> "Columns":
        """Those of `data`. This keeps none of its rows alive."""
        variances = np.full(data.rows.width, CONSTANT_VARIANCE)
        if ridge is not None:
            np.copyto(variances, ridge, where=ridge > 0)
        return cls(data.names, data.columns, data.survey.lowest, variances)

    @property
    def log_density(self) -> float:
        """What the constant columns add to a row's."""
        halves = 0.5 * np.log(self.variances) + HALF_LOG_TWO_PI
        return float(halves[self.varying].sum() - halves.sum())

    def as_mixture(self, parameters: Parameters, model: Model) -> Mixture:
        """`parameters` in all the columns, with fixed values exactly as they were given."""
        kind, fixed, k = model.kind, model.fixed, model.k
        weights, means = parameters.shares.copy(), parameters.means.reshape(k, -1)
        blocks = clear_of_rounding(parameters.gaussians.covariance)
        if fixed is not None:
            weights[fixed.weights & (weights == SMALLEST_WEIGHT)] = 0
            blocks[fixed.covariances] = fixed.blocks[fixed.covariances]
        if model.d < len(self.values):
            kind, fitted = COVARIANCE_TYPES[kind.name_with_constants], (means, blocks)
            g, e = kind.block_shape(len(self.values))
            means = np.tile(self.values, (k, 1))
            blocks = np.tile(self.variances.reshape(g, e, 1) * identity(e), (k, 1, 1, 1))
            means[:, self.varying], blocks[kind.block_index(self.varying)] = fitted
        rest = 0.0 if parameters.background is None else parameters.background[0]
        family = Family(parameters.degrees, rest, self.box)
        return Mixture._from_blocks(weights, means, blocks, kind, self.names, family)
