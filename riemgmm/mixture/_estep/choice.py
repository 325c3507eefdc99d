"""Choose the cheapest kernel that is accurate enough."""

import math
from typing import Any, TypeAlias

import numpy as np

from riemgmm._arrays import Array, diagonals
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._estep.direct import DirectKernel, Whitened
from riemgmm.mixture._estep.features import Basis, FeatureKernel
from riemgmm.mixture._estep.kernel import Kernel
from riemgmm.mixture._estep.noisy import NoisyKernel
from riemgmm.mixture._estep.wide import WideKernel, common_centre
from riemgmm.mixture._model.family import Densities

LARGEST_FEATURE_BLOCK = 28
# The most components, as a share of all, that the direct kernel takes over.
NARROW_SHARE = 1 / 3

Both: TypeAlias = tuple[Array, Whitened]


def features_pay(n: int, count: int, g: int, e: int, itemsize: int, kept: bool) -> bool:
    """Whether features beat whitening. Unless `kept`, they must also repay being built."""
    if kept:
        return e <= LARGEST_FEATURE_BLOCK and n * count * g * e >= 2**11
    worth_a_basis = n * count * g * e >= 2**16
    return worth_a_basis and e <= LARGEST_FEATURE_BLOCK and 48 * count >= itemsize * (e + 4)


def whitening_error(densities: Densities, limit: float, dtype: type, offsets: Any = 0.0) -> float:
    """The error in z; infinite if over `limit` roundings cancel.

    The rows are first taken from a point that is `offsets` away from the mean.
    """
    _, factors, whiteners = densities[:3]
    squares, scales = np.vecdot(factors, factors) + offsets**2, diagonals(factors)
    roundings = 4 * math.sqrt(np.einsum("kgab,kgab,kgb->k", whiteners, whiteners, squares).max())
    in_range = dtype is np.float64 or 1e-15 < scales.min() <= scales.max() < 1e15
    return (
        2 * float(np.finfo(dtype).eps) * roundings if in_range and roundings < limit else math.inf
    )


def wide_kernel(densities: Densities, limit: float, dtype: type) -> WideKernel | None:
    """The wide kernel, if that is accurate."""
    centre = common_centre(densities)
    error = whitening_error(densities, limit, dtype, densities.means - centre)
    return WideKernel(densities, centre, dtype, error) if error < math.inf else None


def single_direct_kernel(densities: Densities, limit: float) -> Kernel[Any] | None:
    """The direct kernel in float32, if that is accurate."""
    if (error := whitening_error(densities, limit, np.float32)) == math.inf:
        return None
    kernel = DirectKernel(densities, np.float32)
    kernel.single, kernel.error = True, error
    return kernel


def noisy_kernel(densities: Densities, correlated: bool, limit: float = 0.0) -> NoisyKernel:
    """The kernel for rows with errors: in float32, if under `limit` roundings cancel."""
    # It inverts covariances and not their factors, which squares the cancellation.
    variances = np.vecdot(densities.factors, densities.factors)
    roundings = np.einsum("kgab,kgab,kgb->k", *[densities.whiteners] * 2, variances).max()
    if not 4 * roundings < limit:
        return NoisyKernel(densities, correlated)
    kernel = NoisyKernel(densities, correlated, np.float32)
    kernel.single, kernel.error = True, 8 * float(np.finfo(np.float32).eps * roundings)
    return kernel


class MixedKernel(Kernel[Both]):
    """Features for most components, and the direct kernel for the `narrow` few."""

    def __init__(self, features: FeatureKernel, densities: Densities) -> None:
        self.features, self.narrow = features, features.narrow
        self.direct = DirectKernel(densities.take(self.narrow))
        self.single, self.error = features.single, features.error
        self.block_rows = min(features.block_rows, 4 * self.direct.block_rows)

    def log_joint(self, block: Block) -> tuple[Array, Both]:
        log_joint, features = self.features.log_joint(block)
        log_joint[self.narrow, : block.size], whitened = self.direct.log_joint(block)
        return log_joint, (features, whitened)

    def quadratic(self, terms: Both, matrices: Array) -> Array:
        values = self.features.quadratic(terms[0], matrices)
        exact = self.direct.quadratic(terms[1], matrices[self.narrow])
        values[self.narrow, : exact.shape[1]] = exact
        return values

    def accumulate(self, terms: Both, responsibilities: Array) -> Array:
        features, whitened = terms
        own = responsibilities[self.narrow, : whitened.block.size].astype(float, copy=False)
        exact = self.direct.accumulate(whitened, own)
        sums = self.features.accumulate(features, responsibilities)
        sums[self.narrow] = exact.reshape(len(own), -1)[:, self.features.basis.layout.entry_of]
        return sums

    def moments(self, accumulated: Array) -> Array:
        moments = self.features.moments(accumulated)
        moments[self.narrow] = accumulated[self.narrow].take(
            self.features.basis.layout.feature_at, 1
        )
        return moments

    def rounding_bias(self, accumulated: Array) -> Array:
        return self.features.rounding_bias(accumulated)


class FeatureChooser:
    """Finds a basis in which few components cancel by more than `limit`, and keeps it."""

    def __init__(self, dtype: Any, limit: float) -> None:
        self.dtype, self.limit = np.dtype(dtype), limit
        self._basis: Basis | None = None
        self._tolerated = 0

    def kernel(self, densities: Densities) -> Kernel[Any] | None:
        """`features`, with the direct kernel for the narrow components."""
        best = self.features(densities)
        return MixedKernel(best, densities) if best and len(best.narrow) else best

    def features(self, densities: Densities) -> FeatureKernel | None:
        """The feature kernel, or None if too many components are narrow."""
        count, best = len(densities.means), None
        if self._basis is not None:
            best = FeatureKernel(densities, self._basis, self.limit)
        if best is None or len(best.narrow) > self._tolerated:
            # A basis made for all components suits those that are narrow in the same direction,
            # and one made for the broader half ignores those that are narrow each in its own way.
            broader = np.argsort(densities.log_volumes)[count // 2 :]
            for chosen in (slice(None), broader):
                if best is None or len(best.narrow):
                    basis = Basis(densities.take(chosen), self.dtype)
                    rival = FeatureKernel(densities, basis, self.limit)
                    best = rival if best is None or len(rival.narrow) < len(best.narrow) else best
        assert best is not None
        self._basis, self._tolerated = best.basis, len(best.narrow)
        return best if len(best.narrow) <= NARROW_SHARE * count else None
