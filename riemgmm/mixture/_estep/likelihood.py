"""The pass: one sweep over the rows gives the likelihood and the moments."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import Block, BlockSizes
from riemgmm.mixture._data.rows import Rows, Sums
from riemgmm.mixture._estep.choice import FeatureChooser, features_pay, rough_direct_kernel
from riemgmm.mixture._estep.direct import DirectKernel
from riemgmm.mixture._estep.features import feature_count
from riemgmm.mixture._estep.kernel import Densities, Kernel, exponentiate
from riemgmm.mixture._model.parameters import Parameters

KEPT_BYTES = 192 * 2**20
ROUGH_FROM = 8000
# The most cancellation that float32 and float64 features may have.
ROUGH_LIMIT, EXACT_LIMIT = 3e4, 1e6


class Statistics(NamedTuple):
    """Means over the rows: the log-likelihood (...) and the moments (..., k, g, e+1, e+1).

    Both include the floor. The moments are [[M, s], [sᵀ, N]], the mean of r·z̃z̃ᵀ for
    z̃ = (L⁻¹(x − μ), 1), and the kernel may have put an error of `resolution`·N in them.
    `rough` says that it ran in float32.
    """

    log_likelihood: Array
    moments: Array
    resolution: float
    rough: bool


@dataclass
class _Pass:
    """The work on one block: its log-likelihood, and its sums from one of the two kernels."""

    complete: Kernel[Any]
    incomplete: Kernel[Any]
    k: int
    weight_scale: float
    given: Callable[[Block], Array] | None = None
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
        if self.direction is not None:
            slopes = kernel.quadratic(terms, self.direction)[:, : block.size]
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
    """The mean log-likelihood of `rows`, with each density multiplied by exp(−½ tr Σ⁻¹D).

    The floor D = diag(`floor`) acts as noise of that covariance on every row: it bounds the
    likelihood, and makes the EM step Σ = S + D. `passes` counts the mixtures evaluated.
    """

    def __init__(
        self,
        rows: Rows,
        total_weight: float,
        floor: Array,
        after_pass: Callable[[], None] = lambda: None,
    ) -> None:
        self.rows = rows
        self.floor = floor
        self.passes = 0
        self._exact_streak = 0
        self._after_pass = after_pass
        # Weights are scaled to a mean of 1, which float32 can hold.
        self._weight_scale = rows.n / total_weight
        self._root_floor = np.sqrt(floor)
        self._choosers: dict[int, list[FeatureChooser]] = {}

    def on(self, rows: Rows) -> "Likelihood":
        """The same likelihood on other rows, whose weights sum to 1."""
        return Likelihood(rows, 1.0, self.floor, self._after_pass)

    def is_large(self, k: int) -> bool:
        """Whether float32 would save time on passes with k components."""
        return self.rows.n * k >= ROUGH_FROM

    def statistics(
        self,
        parameters: Parameters,
        *,
        rough: bool = False,
        given: Callable[[Block], Array] | None = None,
        exact: bool = False,
    ) -> Statistics:
        """One pass, in float32 if `rough` allows it, and without features if `exact`.

        `given(block)`, shape (..., k, b), replaces the responsibilities.
        """
        densities, noise = self._with_floor(parameters)
        kernel, keep = (DirectKernel(densities), False) if exact else self._kernel(densities, rough)
        found = self._sweep(parameters.weights.shape, densities, noise, kernel, keep, given=given)
        if kernel.resolution and not np.isfinite(found.moments.sum()):
            return self.statistics(parameters, given=given, exact=True)
        return found

    def moment_derivatives(self, parameters: Parameters, log_weights: Array, W: Array) -> Array:
        """The moments with ṙ for r, along the tangent W and the change `log_weights` (k,).

        ṙ_j = r_j(a_j − Σ_l r_l a_l), where a = log_weights + mᵀz + ½(zᵀSz − tr S). Rows must be
        complete.
        """
        densities, noise = self._with_floor(parameters)
        S, direction = W[..., :-1, :-1], W.copy()
        direction[..., -1, -1] = (S * noise).sum((-2, -1)) - S.trace(0, -2, -1)
        direction[:, 0, -1, -1] += 2 * log_weights
        kernel, keep = self._kernel(densities, rough=False)
        return self._sweep((len(W),), densities, noise, kernel, keep, direction=direction).moments

    def _with_floor(self, parameters: Parameters) -> tuple[Densities, Array]:
        """The densities, lowered by half the trace of the whitened floor; and that, L⁻¹DL⁻ᵀ."""
        densities = Densities.of(parameters)
        count, g, e = densities.means.shape
        root = densities.whiteners * self._root_floor.reshape(g, 1, e)
        entries = root.reshape(count, -1)
        densities.log_peaks[...] -= 0.5 * np.vecdot(entries, entries)
        return densities, root @ root.mT.copy()

    def _keeps(self, row_bytes: int, rough: bool) -> bool:
        """Whether to keep blocks: if they fit, once more passes are likely to follow."""
        likely = rough or self._exact_streak >= 2
        return likely and self.rows.can_keep_blocks and self.rows.n * row_bytes <= KEPT_BYTES

    def _kernel(self, densities: Densities, rough: bool) -> tuple[Kernel[Any], bool]:
        """The cheapest kernel for complete rows that is accurate, and whether to keep blocks."""
        count, g, e = densities.means.shape
        if e not in self._choosers:
            limits = {np.float32: ROUGH_LIMIT, np.float64: EXACT_LIMIT}
            self._choosers[e] = [FeatureChooser(*choice) for choice in limits.items()]
        for chooser in self._choosers[e][0 if rough else 1 :]:
            size = chooser.dtype.itemsize
            kept = self._keeps(size * feature_count(g, e), rough)
            pays = features_pay(self.rows.n, count, g, e, size, kept)
            if pays and (kernel := chooser.kernel(densities)):
                return kernel, kept
            if size == 4 and not pays and (kernel := rough_direct_kernel(densities, ROUGH_LIMIT)):
                break
        else:
            kernel = DirectKernel(densities)
        return kernel, self._keeps(16 * self.rows.d, rough)

    def _sweep(
        self,
        shape: tuple[int, ...],
        densities: Densities,
        noise: Array,
        complete: Kernel[Any],
        keep: bool,
        **options: Any,
    ) -> Statistics:
        """The pass, for mixtures whose weights have this `shape`."""
        incomplete = DirectKernel(densities) if self.rows.maybe_missing else complete
        sizes = BlockSizes(complete.block_rows, incomplete.block_rows)
        task = _Pass(complete, incomplete, shape[-1], self._weight_scale, **options)
        value, whole, moments = self.rows.sum(task, sizes, keep)
        self.passes += len(value)
        self._exact_streak = 0 if complete.rough else self._exact_streak + 1
        self._after_pass()
        if isinstance(whole, np.ndarray):
            moments = moments + complete.moments(whole)
            if complete.rough:
                value = value + complete.rounding_bias(whole).reshape(shape).sum(-1)
        moments /= self.rows.n
        moments[..., :-1, :-1] += moments[..., -1:, -1:] * noise
        mean = value.reshape(shape[:-1]) / self.rows.n
        moments = moments.reshape(shape + moments.shape[1:])
        return Statistics(mean, moments, complete.resolution, complete.rough)
