"""The objective of factor analysers on one set of rows, and its EM step."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import Array, from_spectrum, identity, matvec, outer
from riemgmm.mixture._data.blocks import Block, BlockSizes
from riemgmm.mixture._data.rows import Rows
from riemgmm.mixture._estep.block_pass import BlockPass
from riemgmm.mixture._estep.meter import Meter
from riemgmm.mixture._factor.analysers import Analysers, FactorDensities
from riemgmm.mixture._factor.kernels import CompleteKernel, IncompleteKernel
from riemgmm.mixture._factor.moments import FactorMoments, of_scatter, of_uncertainty
from riemgmm.mixture._factor.screen import Screen
from riemgmm.mixture._local.penalised import EMPTY
from riemgmm.mixture._model.floor import Floor
from riemgmm.mixture._model.parameters import SMALLEST_WEIGHT
from riemgmm.mixture._model.pseudo_rows import NOTICEABLE

Memberships = Callable[[Block], Array]


class Borrowing(NamedTuple):
    """The penalty's slope by each component's share of the rows, and who borrows noticeably."""

    slopes: Array
    noticeable: Array


class FactorStep(NamedTuple):
    """The objective's `value` a row, the rows' `shares` (k,), and `moments` with the penalties'."""

    analysers: Analysers
    value: float
    densities: FactorDensities
    shares: Array
    moments: FactorMoments
    borrowed: Borrowing | None


def _has_share(given: Memberships, block: Block) -> Array:
    return given(block) > 0


@dataclass(frozen=True)
class FactorLikelihood:
    """The mean log-likelihood of `rows`, less two penalties, for Ψ ⪰ R, the `floor`.

    A ridge costs each row ½tr(RΣ⁻¹), which adds R to the sample covariance. A component with N of
    the `n` rows pays ν·KL(N(0, T) ‖ N(0, Σ)), for ν = m·(1 − N/m)₊², m = 2q + 3 and the `pooled`
    variances T (d,). The `meter` takes a pass for this `share` of all the data.
    """

    rows: Rows
    total_weight: float
    n: float
    floor: Floor
    pooled: Callable[[], Array]
    meter: Meter
    share: float = 1.0

    @property
    def least_noise(self) -> Array:
        """The diagonal of R, shape (d,)."""
        return self.floor.variances.ravel()

    def sweep(
        self, densities: FactorDensities, given: Memberships | None = None, **options: Any
    ) -> tuple[float, FactorMoments]:
        """The value and the moments a row, from one pass. The options are `BlockPass`'s."""
        pairs = given and partial(_has_share, given)
        complete = CompleteKernel(densities, pairs or Screen(densities))
        incomplete = IncompleteKernel(densities, pairs)
        task = BlockPass(complete, incomplete, given=given, **options)
        sizes = BlockSizes(complete.block_rows, incomplete.block_rows)
        value, whole, gappy, *_ = self.rows.sum(task, sizes)
        self.meter.tick(self.share)
        packed = gappy + (complete.moments(whole) if isinstance(whole, np.ndarray) else 0)
        moments = FactorMoments(packed / self.total_weight)
        if self.floor.is_ridge:
            jitter = of_scatter(densities.basis, self.least_noise * densities.whiteners**2)
            moments.packed[:] += moments.counts[:, None, None] * jitter
        return float(value[0]) / self.total_weight, moments

    def e_step(self, analysers: Analysers, given: Memberships | None = None) -> FactorStep:
        """One pass. `given(block)`, shape (k, b), replaces the responsibilities."""
        densities = FactorDensities.of(analysers)
        basis = densities.basis
        if self.floor.is_ridge:
            charges = 0.5 * np.vecdot(self.least_noise / analysers.noise, basis.unexplained)
            densities = replace(densities, log_weights=densities.log_weights - charges)
        value, moments = self.sweep(densities, given)
        shares, enough, borrowed = moments.counts.copy(), 2 * basis.V.shape[-1] + 3, None
        if (lack := np.maximum(1 - self.n * shares / enough, 0)).any():
            pooled, counts = self.pooled() / analysers.noise, enough * lack**2
            divergences = 0.5 * (pooled * basis.unexplained - 1 - np.log(pooled)).sum(1)
            divergences += basis.log_volumes
            row = FactorMoments(of_scatter(basis, pooled) + of_uncertainty(basis))
            row.counts[:] = 1
            moments.packed[:] += counts[:, None, None] / self.n * row.packed
            value -= float(counts @ divergences) / self.n
            borrowed = Borrowing(-2 * lack * divergences, counts > NOTICEABLE)
        return FactorStep(analysers, value, densities, shares, moments, borrowed)

    def m_step(self, found: FactorStep) -> Analysers:
        """Regress ε on f̃; then absorb the factors' own mean and covariance into μ and Λ.

        That is parameter-expanded EM. Plain EM corrects the length of a strong factor only slowly.
        """
        (_, means, loadings, noise), moments = found.analysers, found.moments
        factors = moments.factors + EMPTY * identity(loadings.shape[-1] + 1)
        counts = factors[:, -1, -1:]
        slopes = np.linalg.solve(factors, moments.cross)
        growth = (moments.excess - (slopes * moments.cross).sum(1)) / counts
        steps = slopes.mT * np.sqrt(noise)[..., None]
        loadings, centre = loadings + steps[..., :-1], factors[:, -1, :-1] / counts
        spread = factors[:, :-1, :-1] / counts[..., None] - outer(centre, centre)
        values, vectors = np.linalg.eigh(spread)
        weights = np.maximum(found.shares, SMALLEST_WEIGHT)
        return Analysers(
            weights / weights.sum(),
            means + steps[..., -1] + matvec(loadings, centre),
            # The symmetric root turns the factors least, which keeps a solver's memory valid.
            loadings @ from_spectrum(vectors, np.sqrt(abs(values))),
            np.maximum(noise * (1 + growth), self.least_noise),
        )
