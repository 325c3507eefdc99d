"""The kernel for full covariances in many columns, where most responsibilities are zero."""

import numpy as np

from riemgmm._arrays import Array, matvec
from riemgmm._caching import cached_property
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._estep.kernel import Kernel, whole_tiles
from riemgmm.mixture._estep.scratch import scratch
from riemgmm.mixture._model.family import Densities

PANEL = 20
WHITENED_CELLS = 2**20
LONGEST_PRODUCT = 512
LOG_JOINT_CELLS = 2**21
# Responsibilities under this share of a component's largest are lost in rounding, by item size.
NEGLIGIBLE = {4: 1e-7, 8: 1e-18}


def common_centre(densities: Densities) -> Array:
    """A point (g, e) near the narrow components: in each column, the precision-weighted mean."""
    precisions = np.einsum("kgab,kgab->kgb", densities.whiteners, densities.whiteners)
    centre: Array = np.average(densities.means, 0, precisions)
    return centre


class WideKernel(Kernel[Array]):
    """Whitens complete rows by one product, z̃ = T·(1, x − `centre`), for one block of covariance.

    z is not kept. The moments whiten again, but only the rows that a component has a share in.
    """

    def __init__(self, densities: Densities, centre: Array, dtype: type, error: float) -> None:
        means, whiteners = densities.means[:, 0], densities.whiteners[:, 0]
        count, e = means.shape
        self.centre, self.error, self.single = centre[0], error, dtype is np.float32
        self.transforms: Array = np.zeros((count, e + 1, e + 1), dtype)
        self.transforms[:, :e, 0] = matvec(whiteners, self.centre - means)
        self.transforms[:, :e, 1:], self.transforms[:, e, 0] = whiteners, 1
        self.log_peaks: Array = densities.log_peaks.astype(dtype)
        # Enough rows to pay for the loop over components.
        self.block_rows = whole_tiles(min(max(2048, 128 * count), LOG_JOINT_CELLS / count))

    @cached_property
    def transposed(self) -> Array:
        """Tᵀ, laid out for products with rows."""
        return self.transforms.mT.copy()

    def extend(self, block: Block) -> Array:
        """(1, x − centre), shape (b, e + 1)."""
        extended = scratch("extended", (block.size, len(self.centre) + 1), self.transforms.dtype)
        np.subtract(block.rows, self.centre, out=extended[:, 1:], casting="same_kind")
        extended[:, 0] = 1
        return extended

    def log_joint(self, block: Block) -> tuple[Array, Array]:
        extended, dtype = self.extend(block), self.transforms.dtype
        count, e = len(self.transforms), len(self.centre)
        log_joint = scratch("log joint", (count, block.size), dtype)
        length = min(whole_tiles(WHITENED_CELLS / (count * e)), LONGEST_PRODUCT)
        group = max(1, WHITENED_CELLS // (length * e))
        height = -(-e // round(e / PANEL))
        for i in range(0, block.size, length):
            columns = extended[i : i + length].T.copy()
            for j in range(0, count, group):
                transforms = self.transforms[j : j + group, :e]
                z = scratch("whitened", (len(transforms), e, columns.shape[1]), dtype)
                # T is lower triangular, so each panel of its rows needs only the columns so far.
                for top in range(0, e, height):
                    panel, end = slice(top, top + height), top + height + 1
                    np.matmul(transforms[:, panel, :end], columns[:end], out=z[:, panel])
                np.einsum("keb,keb->kb", z, z, out=log_joint[j : j + group, i : i + length])
        log_joint *= -0.5
        log_joint += self.log_peaks[:, None]
        return log_joint, extended

    def accumulate(self, terms: Array, responsibilities: Array) -> Array:
        sizes = abs(responsibilities)
        counted = sizes > NEGLIGIBLE[sizes.itemsize] * sizes.max(1, keepdims=True)
        signed = responsibilities.min() < 0
        sums = scratch("sums", self.transforms.shape, sizes.dtype)
        for j, transposed in enumerate(self.transposed):
            (own,) = counted[j].nonzero()
            z = terms.take(own, 0) @ transposed
            weighted_square(z, responsibilities[j].take(own), signed, sums[j])
        return sums[:, None].astype(float)

    def moments(self, accumulated: Array) -> Array:
        return accumulated.reshape(len(accumulated), 1, *self.transforms.shape[1:])


def weighted_square(z: Array, shares: Array, signed: bool, out: Array) -> None:
    """Σ r·zzᵀ for z (b, d), which it may spoil."""
    if signed:
        np.matmul(z.T * shares, z, out=out)
    else:
        z *= np.sqrt(shares)[:, None]
        np.matmul(z.T, z, out=out)  # NumPy sees the symmetry, and computes one triangle.
