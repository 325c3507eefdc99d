"""The pass: one sweep over the rows gives the likelihood and the moments."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import Block, BlockSizes
from riemgmm.mixture._data.rows import Rows, Sums, add_up
from riemgmm.mixture._estep.block_pass import BlockPass
from riemgmm.mixture._estep.choice import (
    LARGEST_FEATURE_BLOCK,
    FeatureChooser,
    features_pay,
    noisy_kernel,
    single_direct_kernel,
    wide_kernel,
)
from riemgmm.mixture._estep.direct import DirectKernel
from riemgmm.mixture._estep.features import FeatureKernel, feature_count
from riemgmm.mixture._estep.heavy_tails import of_family
from riemgmm.mixture._estep.kernel import Kernel
from riemgmm.mixture._estep.meter import Meter
from riemgmm.mixture._estep.moments import Moments
from riemgmm.mixture._model.family import Densities

KEPT_BYTES = 192 * 2**20
SINGLE_FROM = 8000
# The most cancellation that float32 and float64 features may have.
SINGLE_LIMIT, EXACT_LIMIT = 3e4, 1e6


class Likelihood:
    """Passes over `rows`. It alone chooses kernels, keeps blocks and counts work.

    `n` counts the rows that are not empty, if some may be. The `meter` takes them for this `share`
    of all the data.
    """

    def __init__(
        self,
        rows: Rows,
        total_weight: float,
        meter: Meter | None = None,
        n: int | None = None,
        share: float = 1.0,
    ) -> None:
        self.rows, self.meter, self.n, self.share = rows, meter or Meter(), n or rows.n, share
        self._exact_streak = 0
        # Weights are scaled to a mean of 1, which float32 can hold.
        self._weight_scale = self.n / total_weight
        self._choosers: dict[int, list[FeatureChooser]] = {}

    def is_large(self, k: int) -> bool:
        """Whether float32 would save time on passes with k components."""
        return self.rows.n * k >= SINGLE_FROM

    def can_be_sparse(self, densities: Densities) -> bool:
        """Whether a pass can list the rows in doubt, and frozen moments stand for the other pairs.

        They do only if a log density is one quadratic for all rows.
        """
        return len(densities.means) > 1 and densities.is_gaussian and not self.rows.notes.given

    def moments(
        self,
        densities: Densities,
        shape: tuple[int, ...],
        *,
        single: bool = False,
        given: Callable[[Block], Array] | None = None,
        direct: bool = False,
        cut: float | None = None,
    ) -> Moments:
        """One pass for mixtures whose weights have this `shape`.

        `single` allows float32, and `direct` forbids features. `given(block)`, shape (..., k, b),
        replaces the responsibilities. With a `cut`, the pass also lists the rows in doubt.
        """
        single = single and self.is_large(shape[-1])
        kernel, keep = (
            (self._exact(densities), False) if direct else self._kernel(densities, single)
        )
        found = self._sweep(shape, densities, kernel, keep, given=given, cut=cut)
        if kernel.error and not math.isfinite(found.products.sum()):
            return self.moments(densities, shape, given=given, direct=True, cut=cut)
        return found

    def rates(
        self, densities: Densities, shifts: Array, forms: Array | None = None, single: bool = False
    ) -> Moments:
        """The `moments` of one mixture, with ṙ_j = r_j(a_j − Σ_l r_l a_l) for r_j.

        The log densities change by a = shifts + ½z̃ᵀ·forms·z̃. `shifts` is (2, k), for rows without
        and with missing cells; `forms` is (k, g, e+1, e+1), and needs complete rows.
        """
        kernel, keep = self._kernel(densities, single, forms is not None)
        shape = shifts.shape[1:]
        sweep = partial(self._sweep, shape, densities, shifts=shifts, direction=forms)
        found = sweep(kernel, keep)
        overflowed = kernel.error and not math.isfinite(found.products.sum())
        return sweep(self._exact(densities), False) if overflowed else found

    def feature_kernel(self, densities: Densities) -> FeatureKernel | None:
        """One for which few components are narrow, in float32 if possible."""
        kernels = (chooser.features(densities) for chooser in self._choosers_for(densities))
        return next(filter(None, kernels), None)

    def _choosers_for(self, densities: Densities) -> list[FeatureChooser]:
        if (e := densities.means.shape[-1]) not in self._choosers:
            limits = {np.float32: SINGLE_LIMIT, np.float64: EXACT_LIMIT}
            self._choosers[e] = [FeatureChooser(*choice) for choice in limits.items()]
        return self._choosers[e]

    def _keeps(self, row_bytes: int, single: bool) -> bool:
        """Whether to keep blocks: if they fit, once more passes are likely or they cost little."""
        likely = single or self._exact_streak >= 2 or self.rows.n * row_bytes < 2**14
        return likely and self.rows.is_local and self.rows.n * row_bytes <= KEPT_BYTES

    def _exact(self, densities: Densities) -> Kernel[Any]:
        """The kernel that is accurate for any parameters and any row."""
        if (errors := self.rows.notes.errors) is not None:
            return noisy_kernel(densities, errors.ndim == 3)
        return of_family(DirectKernel(densities.distances), densities)

    def _kernel(
        self, densities: Densities, single: bool, quadratic: bool = False
    ) -> tuple[Kernel[Any], bool]:
        """The cheapest kernel for complete rows that is accurate, and whether to keep blocks."""
        if (errors := self.rows.notes.errors) is not None:
            noisy = noisy_kernel(densities, errors.ndim == 3, SINGLE_LIMIT * single)
            return noisy, self._keeps(8 * (2 * self.rows.d + math.prod(errors.shape[1:])), single)
        kernel, keep = self._gaussian_kernel(densities.distances, single, quadratic)
        return of_family(kernel, densities), keep

    def _gaussian_kernel(
        self, densities: Densities, single: bool, quadratic: bool
    ) -> tuple[Kernel[Any], bool]:
        count, g, e = densities.means.shape
        wide = e > LARGEST_FEATURE_BLOCK and not quadratic
        for chooser in self._choosers_for(densities)[0 if single else 1 :]:
            size = chooser.dtype.itemsize
            kept = self._keeps(size * feature_count(g, e), single)
            pays = features_pay(self.rows.n, count, g, e, size, kept)
            if pays and (kernel := chooser.kernel(densities)):
                return kernel, kept
            if wide and (kernel := wide_kernel(densities, chooser.limit, chooser.dtype.type)):
                return kernel, False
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
        incomplete = self._exact(densities) if self.rows.maybe_missing else complete
        sizes = BlockSizes(complete.block_rows, incomplete.block_rows)
        stack, options["background"] = math.prod(shape[:-1]), densities.background
        task = BlockPass(complete, incomplete, stack, self._weight_scale, **options)
        value, whole, gappy, doubts, rest = self.rows.sum(task, sizes, keep)
        self._exact_streak = 0 if complete.single else self._exact_streak + 1
        self.meter.tick(self.share * len(value))
        n, parts = self.n, []
        for kernel, sums in (complete, whole), (incomplete, gappy):
            if isinstance(sums, np.ndarray):
                parts.append(_finished(kernel, sums))
        if complete.single and isinstance(whole, np.ndarray):
            value = value + complete.rounding_bias(whole).reshape(shape).sum(-1)
        products, tails = add_up(parts)
        return Moments(
            log_likelihood=value.reshape(shape[:-1]) / n,
            products=products.reshape(shape + products.shape[1:]) / n,
            incomplete=None
            if isinstance(gappy, float)
            else parts[-1][0][:, 0, -1, -1].reshape(shape) / n,
            error=complete.error,
            single=complete.single,
            doubts=doubts,
            tails=None if densities.degrees is None else tails.reshape(*shape, 2) / n,
            background=densities.background and rest.reshape(shape[:-1]) / n,
        )


def _finished(kernel: Kernel[Any], accumulated: Array) -> Sums:
    """A kernel's sums as `Moments.products` and `Moments.tails`, or 0 for no tails."""
    products, tails = kernel.moments(accumulated), kernel.tails(accumulated)
    if tails is None:
        return products, 0.0
    masses = products[:, 0, -1, -1].copy()
    products[..., -1, -1] = tails[:, :1]
    return products, np.column_stack([masses, tails[:, 1]])
