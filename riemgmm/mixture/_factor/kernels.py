"""Densities and moments of factor analysers in float64, on the pairs that matter."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from riemgmm._arrays import Array, matvec
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._estep.kernel import Kernel, whole_tiles
from riemgmm.mixture._factor.analysers import Basis, FactorDensities
from riemgmm.mixture._factor.moments import FactorMoments, of_uncertainty
from riemgmm.mixture._model.family import HALF_LOG_TWO_PI

BLOCK_CELLS, LONGEST_BLOCK = 2**20, 8192
# A block with more cells of posteriors than this computes them twice instead of keeping them.
KEPT_CELLS = 2**22

Pairs: TypeAlias = Callable[[Block], Array]


class Posterior(NamedTuple):
    """Of b rows in one component: log(w·p(μ)), and the means of ε (b, d) and of f (b, q).

    Incomplete rows also have the basis of each of their patterns, and each row's pattern.
    """

    log_peaks: Array
    residuals: Array
    scores: Array
    patterns: tuple[Basis, Array] | None = None


class Terms(NamedTuple):
    """A block, and for each component that was measured: its rows, and maybe their posterior."""

    block: Block
    measured: list[tuple[int, Array, Posterior | None]]


class FactorKernel(Kernel[Terms]):
    """δ = ‖ε‖² + ‖f‖² at the posterior means, in which nothing cancels.

    `pairs(block)` is the mask (k, b) of the pairs to measure; the others have density zero.
    """

    def __init__(self, densities: FactorDensities, pairs: Pairs | None, pair_cells: int) -> None:
        self.densities, self._pairs, self._pair_cells = densities, pairs, pair_cells
        self.k, self.d, self.q = densities.A.shape
        row_cells = max(pair_cells, self.k * (self.q + 1))
        self.block_rows = whole_tiles(min(BLOCK_CELLS / row_cells, LONGEST_BLOCK))

    @abstractmethod
    def posterior(self, j: int, rows: Array) -> Posterior:
        """Of `rows` (b, d) in component j."""

    def _whitened(self, j: int, rows: Array) -> Array:
        z: Array = rows - self.densities.means[j]
        z *= self.densities.whiteners[j]
        return z

    def log_joint(self, block: Block) -> tuple[Array, Terms]:
        log_joint, terms = np.full((self.k, block.size), -np.inf), Terms(block, [])
        pairs = self._pairs(block) if self._pairs else np.ones(log_joint.shape, bool)
        keep = np.count_nonzero(pairs) * self._pair_cells <= KEPT_CELLS
        for j in np.flatnonzero(pairs.any(1)).tolist():
            at = pairs[j].nonzero()[0]
            log_peaks, e, f, _ = found = self.posterior(j, block.rows[at])
            log_joint[j, at] = log_peaks - 0.5 * (np.vecdot(e, e) + np.vecdot(f, f))
            terms.measured.append((j, at, found if keep else None))
        return log_joint, terms

    def accumulate(self, terms: Terms, responsibilities: Array) -> Array:
        sums = FactorMoments.zeros(self.k, self.d, self.q)
        cross, excess, factors = sums.cross, sums.excess, sums.factors
        for j, at, kept in terms.measured:
            _, e, f, patterns = kept or self.posterior(j, terms.block.rows[at])
            shares, extended = responsibilities[j, at], np.ones((self.q + 1, len(at)))
            extended[:-1] = f.T
            weighted = extended * shares
            cross[j], factors[j] = weighted @ e, weighted @ extended.T
            excess[j] = shares @ np.square(e, out=e)
            if patterns:
                basis, which = patterns
                sums.packed[j] += np.tensordot(np.bincount(which, shares), of_uncertainty(basis), 1)
                excess[j] += shares @ np.isnan(terms.block.rows[at])  # There ε is its prior.
        return sums.packed

    def moments(self, accumulated: Array) -> Array:
        """Packed as in `FactorMoments`."""
        return accumulated

    def expectation(self, terms: Terms, shares: Array, means: Array, loadings: Array) -> Array:
        """Σ_j r_j(mean_j + loading_j·f_j), shape (b, p), from r (k, b), (k, p) and (k, p, q)."""
        expected: Array = shares.T @ means
        for j, at, kept in terms.measured:
            scores = (kept or self.posterior(j, terms.block.rows[at])).scores
            expected[at] += (scores * shares[j, at, None]) @ loadings[j].T
        return expected


class CompleteKernel(FactorKernel):
    """For rows without missing cells, at O(dq) a pair."""

    def __init__(self, densities: FactorDensities, pairs: Pairs | None) -> None:
        super().__init__(densities, pairs, densities.means.shape[1])
        self._log_peaks = densities.log_peaks

    def posterior(self, j: int, rows: Array) -> Posterior:
        z, (U, V, _) = self._whitened(j, rows), self.densities.basis
        explained = z @ U[j]
        z -= explained @ U[j].T
        return Posterior(self._log_peaks[j], z, explained @ V[j].T)

    def moments(self, accumulated: Array) -> Array:
        counts = FactorMoments(accumulated).counts[:, None, None]
        packed: Array = accumulated + counts * of_uncertainty(self.densities.basis)
        return packed


class IncompleteKernel(FactorKernel):
    """For rows with missing cells. Each run of equal gaps takes a basis, at O(dq²)."""

    def __init__(self, densities: FactorDensities, pairs: Pairs | None) -> None:
        _, d, q = densities.A.shape
        super().__init__(densities, pairs, (d + q) * (q + 1))

    def posterior(self, j: int, rows: Array) -> Posterior:
        seen, densities = ~np.isnan(rows), self.densities
        begins = np.append(True, (seen[1:] != seen[:-1]).any(1))
        which, masks = begins.cumsum() - 1, seen[begins]
        basis = Basis.of(densities.A[j] * masks[..., None])
        z, U = np.where(seen, self._whitened(j, rows), 0), basis.U[which]
        explained = (z[:, None] @ U)[:, 0]
        z -= matvec(U, explained)
        log_peaks = masks @ (np.log(densities.whiteners[j]) - HALF_LOG_TWO_PI) - basis.log_volumes
        scores = matvec(basis.V[which], explained)
        return Posterior(densities.log_weights[j] + log_peaks[which], z, scores, (basis, which))
