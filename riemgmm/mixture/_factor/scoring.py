"""Row-by-row results of a fixed mixture of factor analysers."""

from typing import NoReturn

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data import device, table
from riemgmm.mixture._data.blocks import Block, BlockSizes
from riemgmm.mixture._data.notes import NO_NOTES, Notes
from riemgmm.mixture._distribution.scoring import Scorer
from riemgmm.mixture._estep.kernel import normalize
from riemgmm.mixture._factor.analysers import Analysers, FactorDensities
from riemgmm.mixture._factor.kernels import CompleteKernel, FactorKernel, IncompleteKernel
from riemgmm.mixture._factor.screen import Screen

# In noise deviations: so far that only a row's direction counts, and yet its square is finite.
HORIZON = 1e140


class FactorScorer(Scorer):
    """`Scorer`'s operations on the kernels of factor analysers."""

    def __init__(self, analysers: Analysers, names: table.Names, used: Array | None = None) -> None:
        """If `analysers` cover only some columns of the rows, `used` is their mask."""
        self.analysers, self.names = analysers, names
        self.columns = None if used is None else np.flatnonzero(used)
        self.k, self.d = len(analysers.weights), len(analysers.means[0] if used is None else used)
        densities = FactorDensities.of(analysers)
        self.complete = CompleteKernel(densities, Screen(densities))
        self.incomplete = IncompleteKernel(densities, None)

    def on(self, place: device.Device, whiten: bool = False) -> NoReturn:
        device.refuse("factor analysers")

    def block_sizes(self, n: int, whiten: bool = False, notes: Notes = NO_NOTES) -> BlockSizes:
        return BlockSizes(self.complete.block_rows, self.incomplete.block_rows)

    def _kernel(self, block: Block) -> FactorKernel:
        return self.incomplete if block.n_missing else self.complete

    def _comparable(self, block: Block, log_joint: Array) -> Array:
        """Rows whose distances overflow are pulled in to the horizon."""
        if (far := ~np.isfinite(log_joint.max(0))).any():
            rows = block.rows[far].astype(float)
            reach = np.nanmax(abs(rows) * self.complete.densities.whiteners.max(0), 1)
            rows *= HORIZON / reach[:, None]
            log_joint[:, far] = self._log_joint(Block(rows, None, far, block.n_missing))
        return log_joint

    def predicted(self, block: Block, targets: Analysers) -> Array:
        """The conditional mean (b, p) of columns that load on the same factors."""
        kernel = self._kernel(block)
        log_joint, terms = kernel.log_joint(block)
        shares = normalize(self._comparable(block, log_joint))
        return kernel.expectation(terms, shares, targets.means, targets.loadings)

    def impute(self, block: Block) -> Array:
        if not block.n_missing:
            return block.rows
        return np.where(np.isnan(block.rows), self.predicted(block, self.analysers), block.rows)

    def given(self, row: Array) -> tuple[Array, Array]:
        """The factors' means (k, q) and roots of their covariances (k, q, q), at `row` (1, d)."""
        found = [self.incomplete.posterior(j, row) for j in range(self.k)]
        roots = [each.patterns[0].V for each in found if each.patterns]
        return np.concatenate([each.scores for each in found]), np.concatenate(roots)
