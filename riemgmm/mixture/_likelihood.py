"""The pass: one sweep over the rows gives the likelihood and the moments."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import Array, invert_lower
from riemgmm.mixture._data.blocks import Block, BlockSizes
from riemgmm.mixture._data.rows import Rows, Sums
from riemgmm.mixture._kernels.choice import feature_kernel, features_pay
from riemgmm.mixture._kernels.direct import DirectKernel, direct_block_rows
from riemgmm.mixture._kernels.features import Basis, FeatureKernel, feature_count
from riemgmm.mixture._kernels.kernel import Kernel, exponentiate
from riemgmm.mixture._parameters import Parameters

KEPT_BYTES = 192 * 2**20
# The most cancellation that float32 and float64 features may have.
ROUGH_LIMIT, EXACT_LIMIT = 1e5, 1e8


class Statistics(NamedTuple):
    """Means over the rows: the log-likelihood (...) and the moments (..., k, g, e+1, e+1).

    Both include the floor. The moments are [[M, s], [sᵀ, N]], the mean of r·z̃z̃ᵀ for
    z̃ = (L⁻¹(x − μ), 1), and are accurate to about `resolution` times their size.
    """

    log_likelihood: Array
    moments: Array
    resolution: float

    @property
    def rough(self) -> bool:
        """Whether they were computed in float32."""
        return self.resolution > 1e-7


@dataclass
class _Pass:
    """The work on one block: its log-likelihood, and its sums from each kind of kernel."""

    features: FeatureKernel | None
    direct: DirectKernel | None
    k: int
    weight_scale: float
    given: Callable[[Block], Array] | None = None
    direction: Array | None = None

    def __call__(self, block: Block) -> Sums:
        kernel: Kernel[Any] | None = (
            self.direct if block.n_missing else self.features or self.direct
        )
        assert kernel is not None
        # NumPy's error state is per thread, and an overflow only makes the trial point fail.
        with np.errstate(all="ignore"):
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
                value = log_densities @ weights
                np.divide(weights, totals, out=totals, casting="same_kind")
            shares *= totals[:, None]
            sums = kernel.accumulate(terms, log_joint)
        return (value, sums, 0.0) if kernel is self.features else (value, 0.0, sums)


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
        self._after_pass = after_pass
        # Weights are scaled to a mean of 1, which float32 can hold.
        self._weight_scale = rows.n / total_weight
        self._root_floor = np.sqrt(floor)
        self._basis: Basis | None = None

    def on(self, rows: Rows) -> "Likelihood":
        """The same likelihood on other rows, whose weights sum to 1."""
        return Likelihood(rows, 1.0, self.floor, self._after_pass)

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
        noise, log_peaks = self._floor_terms(parameters)
        features = None if exact else self._feature_kernel(parameters, log_peaks, rough)
        found = self._sweep(parameters, log_peaks, noise, features, given=given)
        if features is not None and not np.isfinite(found.moments.sum()):
            return self.statistics(parameters, given=given, exact=True)
        return found

    def moment_derivatives(self, parameters: Parameters, log_weights: Array, W: Array) -> Array:
        """The moments with ṙ for r, along the tangent W and the change `log_weights` (k,).

        ṙ_j = r_j(a_j − Σ_l r_l a_l), where a = log_weights + mᵀz + ½(zᵀSz − tr S). Rows must be
        complete.
        """
        noise, log_peaks = self._floor_terms(parameters)
        S, direction = W[..., :-1, :-1], W.copy()
        direction[..., -1, -1] = (S * noise).sum((-2, -1)) - S.trace(0, -2, -1)
        direction[:, 0, -1, -1] += 2 * log_weights
        features = self._feature_kernel(parameters, log_peaks, rough=False)
        return self._sweep(parameters, log_peaks, noise, features, direction=direction).moments

    def _floor_terms(self, parameters: Parameters) -> tuple[Array, Array]:
        """The whitened floor L⁻¹DL⁻ᵀ, and the log peaks less half its trace."""
        g, e = parameters.means.shape[-2:]
        root = invert_lower(parameters.factors) * self._root_floor.reshape(g, 1, e)
        noise = root @ root.mT
        return noise, parameters.log_peaks() - 0.5 * np.einsum("...gii->...", noise)

    def _fits_in_memory(self, row_bytes: int) -> bool:
        return self.rows.can_keep_blocks and self.rows.n * row_bytes <= KEPT_BYTES

    def _feature_kernel(
        self, parameters: Parameters, log_peaks: Array, rough: bool
    ) -> FeatureKernel | None:
        g, e = parameters.means.shape[-2:]
        choices = [(np.float32, 4, ROUGH_LIMIT)] * rough + [(np.float64, 8, EXACT_LIMIT)]
        for dtype, size, limit in choices:
            kept = self._fits_in_memory(size * feature_count(g, e))
            if features_pay(log_peaks.size * 8 // size, e, kept):
                kernel = feature_kernel(parameters, log_peaks, dtype, limit, self._basis)
                if kernel is not None:
                    self._basis = kernel.basis
                    return kernel
        return None

    def _sweep(
        self,
        parameters: Parameters,
        log_peaks: Array,
        noise: Array,
        features: FeatureKernel | None,
        **options: Any,
    ) -> Statistics:
        *stack, k, g, e = parameters.means.shape
        needs_direct = features is None or self.rows.maybe_missing
        direct = DirectKernel(parameters, log_peaks) if needs_direct else None
        small = direct_block_rows(log_peaks.size, g * e)
        sizes = BlockSizes(features.block_rows if features else small, small)
        row_bytes = features.coefficients[0].nbytes if features else 16 * g * e
        task = _Pass(features, direct, k, self._weight_scale, **options)
        value, by_features, moments = self.rows.sum(task, sizes, self._fits_in_memory(row_bytes))
        self.passes += log_peaks.size // k
        self._after_pass()
        resolution = 1e-14
        if features is not None and isinstance(by_features, np.ndarray):
            moments = moments + features.moments(by_features)
            rough = features.basis.dtype.itemsize == 4
            resolution += features.cancellation * (2e-7 if rough else 4e-16)
            if rough:
                # Rounding a coefficient shifts every row alike, which the moments can undo.
                errors = (features.exact_coefficients - features.coefficients) * by_features
                value = value + errors.reshape(len(value), -1).sum(1)
        moments = moments.reshape(*stack, k, g, e + 1, e + 1) / self.rows.n
        moments[..., :-1, :-1] += moments[..., -1:, -1:] * noise
        return Statistics(value.reshape(stack) / self.rows.n, moments, resolution)
