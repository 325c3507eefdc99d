"""Choose the cheapest kernel that is accurate enough."""

from typing import Any, TypeAlias

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._kernels.direct import DirectKernel, Whitened
from riemgmm.mixture._kernels.features import Basis, FeatureKernel
from riemgmm.mixture._kernels.kernel import Densities, Kernel

LARGEST_FEATURE_BLOCK = 64
# The most components, as a share of all, that the direct kernel takes over.
NARROW_SHARE = 1 / 3

Both: TypeAlias = tuple[Array, Whitened]


def features_pay(components: int, e: int, kept: bool) -> bool:
    """Whether features beat whitening. Unless `kept`, they must also repay being built."""
    return e <= LARGEST_FEATURE_BLOCK and (kept or 8 * components >= e + 8)


class MixedKernel(Kernel[Both]):
    """Features for most components, and the direct kernel for the `narrow` few."""

    def __init__(self, features: FeatureKernel, densities: Densities) -> None:
        self.features, self.narrow = features, features.narrow
        self.direct = DirectKernel(densities.take(self.narrow))
        self.block_rows = min(features.block_rows, 2 * self.direct.block_rows)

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


def with_exact_components(features: FeatureKernel, densities: Densities) -> Kernel[Any]:
    """`features`, helped by the direct kernel if any component is too narrow for it."""
    return MixedKernel(features, densities) if len(features.narrow) else features


class FeatureChooser:
    """Finds a basis in which few components cancel by more than `limit`, and keeps it."""

    def __init__(self, dtype: Any, limit: float) -> None:
        self.dtype, self.limit = np.dtype(dtype), limit
        self._basis: Basis | None = None
        self._tolerated = 0

    def kernel(self, densities: Densities) -> FeatureKernel | None:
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
