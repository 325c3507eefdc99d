"""The pass: one sweep over the rows gives the likelihood and the moments."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import Block, BlockSizes
from riemgmm.mixture._data.rows import Rows, Sums
from riemgmm.mixture._estep.choice import FeatureChooser, features_pay, single_direct_kernel
from riemgmm.mixture._estep.direct import DirectKernel
from riemgmm.mixture._estep.features import feature_count
from riemgmm.mixture._estep.kernel import Kernel, exponentiate
from riemgmm.mixture._estep.moments import Moments
from riemgmm.mixture._model.family import Densities

KEPT_BYTES = 192 * 2**20
SINGLE_FROM = 8000
# The most cancellation that float32 and float64 features may have.
SINGLE_LIMIT, EXACT_LIMIT = 3e4, 1e6


@dataclass
class _Pass:
    """The work on one block: its log-likelihood, and its sums from one of the two kernels."""

    complete: Kernel[Any]
    incomplete: Kernel[Any]
    k: int
    weight_scale: float
    given: Callable[[Block], Array] | None = None
    shifts: Array | None = None
    direction: Array | None = None

    # NumPy's error state is per thread, and an overflow only makes the trial point fail.
    @np.errstate(all="ignore")
    def __call__(self, block: Block) -> Sums:
        kernel = self.incomplete if block.n_missing else self.complete
        log_joint, terms = kernel.log_joint(block)
        shares = log_joint[:, : block.size].reshape(-1, self.k, block.size)
        totals, log_densities = exponentiate(shares)
        if self.given is not None:
            shares[...], totals = self.given(block), np.ones_like(totals)
        if self.shifts is not None:
            slopes = self.shifts[min(block.n_missing, 1), :, None]
            if self.direction is not None:
                slopes = slopes + kernel.quadratic(terms, self.direction)[:, : block.size]
            shares *= slopes - (shares * slopes).sum(1) / totals
        if block.weights is None:
            value = log_densities.sum(-1)
            np.reciprocal(totals, out=totals)
        else:
            weights = block.weights * self.weight_scale
            value = log_densities.dot(weights)
            np.divide(weights.astype(totals.dtype, copy=False), totals, out=totals)
        shares *= totals[:, None]
        sums = kernel.accumulate(terms, log_joint)
        return (value, 0.0, sums) if block.n_missing else (value, sums, 0.0)


class Likelihood:
    """Passes over `rows`. It alone chooses kernels, keeps blocks and counts work.

    After each pass, `on_pass` is told how many mixtures shared it. `n` counts the rows that are
    not empty, if some may be.
    """

    def __init__(
        self,
        rows: Rows,
        total_weight: float,
        on_pass: Callable[[int], None] | None = None,
        n: int | None = None,
    ) -> None:
        self.rows = rows
        self.passes = 0
        self.on_pass = on_pass
        self._exact_streak = 0
        # Weights are scaled to a mean of 1, which float32 can hold.
        self._n = n or rows.n
        self._weight_scale = self._n / total_weight
        self._choosers: dict[int, list[FeatureChooser]] = {}

    def is_large(self, k: int) -> bool:
        """Whether float32 would save time on passes with k components."""
        return self.rows.n * k >= SINGLE_FROM

    def moments(
        self,
        densities: Densities,
        shape: tuple[int, ...],
        *,
        single: bool = False,
        given: Callable[[Block], Array] | None = None,
        direct: bool = False,
    ) -> Moments:
        """One pass for mixtures whose weights have this `shape`.

        `single` allows float32, and `direct` forbids features. `given(block)`, shape (..., k, b),
        replaces the responsibilities.
        """
        single = single and self.is_large(shape[-1])
        kernel, keep = (
            (DirectKernel(densities), False) if direct else self._kernel(densities, single)
        )
        found = self._sweep(shape, densities, kernel, keep, given=given)
        if kernel.error and not math.isfinite(found.products.sum()):
            return self.moments(densities, shape, given=given, direct=True)
        return found

    def rates(
        self, densities: Densities, shifts: Array, forms: Array | None = None, single: bool = False
    ) -> Array:
        """`Moments.products` of one mixture, with ṙ_j = r_j(a_j − Σ_l r_l a_l) for r_j.

        The log densities change by a = shifts + ½z̃ᵀ·forms·z̃. `shifts` is (2, k), for rows without
        and with missing cells; `forms` is (k, g, e+1, e+1), and needs complete rows.
        """
        kernel, keep = self._kernel(densities, single)
        shape = shifts.shape[1:]
        return self._sweep(shape, densities, kernel, keep, shifts=shifts, direction=forms).products

    def _keeps(self, row_bytes: int, single: bool) -> bool:
        """Whether to keep blocks: if they fit, once more passes are likely or they cost little."""
        likely = single or self._exact_streak >= 2 or self.rows.n * row_bytes < 2**14
        return likely and self.rows.can_keep_blocks and self.rows.n * row_bytes <= KEPT_BYTES

    def _kernel(self, densities: Densities, single: bool) -> tuple[Kernel[Any], bool]:
        """The cheapest kernel for complete rows that is accurate, and whether to keep blocks."""
        count, g, e = densities.means.shape
        if e not in self._choosers:
            limits = {np.float32: SINGLE_LIMIT, np.float64: EXACT_LIMIT}
            self._choosers[e] = [FeatureChooser(*choice) for choice in limits.items()]
        for chooser in self._choosers[e][0 if single else 1 :]:
            size = chooser.dtype.itemsize
            kept = self._keeps(size * feature_count(g, e), single)
            pays = features_pay(self.rows.n, count, g, e, size, kept)
            if pays and (kernel := chooser.kernel(densities)):
                return kernel, kept
            if size == 4 and not pays and (kernel := single_direct_kernel(densities, SINGLE_LIMIT)):
                break
        else:
            kernel = DirectKernel(densities)
        return kernel, self._keeps(16 * self.rows.d, single)

    def _sweep(
        self,
        shape: tuple[int, ...],
        densities: Densities,
        complete: Kernel[Any],
        keep: bool,
        **options: Any,
    ) -> Moments:
        """The pass, for mixtures whose weights have this `shape`."""
        incomplete = DirectKernel(densities) if self.rows.maybe_missing else complete
        sizes = BlockSizes(complete.block_rows, incomplete.block_rows)
        task = _Pass(complete, incomplete, shape[-1], self._weight_scale, **options)
        value, whole, gappy = self.rows.sum(task, sizes, keep)
        self.passes += len(value)
        self._exact_streak = 0 if complete.single else self._exact_streak + 1
        if self.on_pass is not None:
            self.on_pass(len(value))
        n, products = self._n, gappy
        if isinstance(whole, np.ndarray):
            products = complete.moments(whole)
            if isinstance(gappy, np.ndarray):
                products += gappy
            if complete.single:
                value = value + complete.rounding_bias(whole).reshape(shape).sum(-1)
        return Moments(
            log_likelihood=value.reshape(shape[:-1]) / n,
            products=products.reshape(shape + products.shape[1:]) / n,
            incomplete=None if isinstance(gappy, float) else gappy[:, 0, -1, -1].reshape(shape) / n,
            error=complete.error,
            single=complete.single,
        )
