"""The exact kernel: subtract each mean, whiten, and take moments in that frame."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._estep.kernel import Kernel, whole_tiles
from riemgmm.mixture._estep.scratch import scratch
from riemgmm.mixture._estep.wide import weighted_square
from riemgmm.mixture._model.family import HALF_LOG_TWO_PI, Densities

BLOCK_CELLS = 2**17
# From this many columns on, a loop over components that skips zeros beats one batched product.
WIDE = 24
PANEL = 32
NEGLIGIBLE = {4: 1e-10, 8: 1e-24}


class Whitened(NamedTuple):
    """E[z | observed cells], (K, d, b), and an orthonormal basis (K, d, m, runs) of the rest.

    `log_peaks`, which broadcast to (K, b), are those of each row's observed cells.
    """

    block: Block
    z: Array
    hidden: Array | None
    log_peaks: Array


class DirectKernel(Kernel[Whitened]):
    """Accurate for any parameters, and the only kernel for rows with missing cells.

    A missing cell frees z along one column of L⁻¹. With Q an orthonormal basis of those columns,
    z given the observed cells has mean (I − QQᵀ)z and covariance QQᵀ, and the norm of that mean
    is the marginal's Mahalanobis distance.
    """

    def __init__(self, densities: Densities, dtype: Any = np.float64) -> None:
        count, self.g, self.e = densities.means.shape
        self.means = densities.means.reshape(count, -1, 1)
        self.whiteners = densities.whiteners.reshape(count, -1, self.e).astype(dtype, order="C")
        self.log_peaks = densities.log_peaks[:, None]
        # Few enough rows for the cache, and enough to pay for the loop over components.
        cells, wide = self.means.size, self.e >= WIDE
        least = max(min(2048, 2**20 / cells), min(512, 2**22 / cells)) if wide else 0
        self.block_rows = whole_tiles(max(BLOCK_CELLS / cells, least))

    def _whiten(self, block: Block) -> Array:
        """z, shape (K, d, b), with x = μ in missing cells."""
        columns, dtype = block.columns(), self.whiteners.dtype
        z = scratch("whitened", (len(self.means), *columns.shape), dtype)
        looped = min(self.e, block.size) >= WIDE
        components: Iterable[Any] = range(len(z)) if looped else [slice(None)]
        height = PANEL if looped else self.e
        for j in components:
            centred = z if self.e == 1 else scratch("centred", z[j].shape, dtype)
            np.subtract(columns, self.means[j], out=centred, casting="same_kind")
            if block.n_missing:
                centred *= block.observed
            if self.e == 1:
                z *= self.whiteners
                continue
            # L⁻¹ is lower triangular, so each panel of its rows needs only the columns so far.
            for top in range(0, self.e, height):
                panel, end = slice(top, top + height), top + height
                np.matmul(self.whiteners[j, panel, :end], centred[..., :end, :], out=z[j, panel])
        return z

    def log_joint(self, block: Block) -> tuple[Array, Whitened]:
        z = self._whiten(block)
        log_peaks, hidden = self.log_peaks, None
        if block.n_missing:
            log_volumes, hidden = self._marginalize(block, z)
            log_peaks = log_peaks + block.n_missing * HALF_LOG_TWO_PI - log_volumes
        log_joint = _dot(z, z)
        log_joint *= -0.5
        log_joint += log_peaks
        return log_joint, Whitened(block, z, hidden, log_peaks)

    def _marginalize(self, block: Block, z: Array) -> tuple[Array, Array | None]:
        """Project z in place. Returns the log volume (K, b) of the freed columns, and Q."""
        if self.e == 1:
            return np.log(self.whiteners[..., 0]) @ (1 - block.observed), None
        missing, _, lengths = block.patterns
        hidden = self.whiteners.take(missing.T, 2)
        log_volumes = np.zeros((len(z), len(lengths)))
        for i in range(block.n_missing):  # Modified Gram-Schmidt, on all runs at once.
            unit, later = hidden[:, :, i], hidden[:, :, i + 1 :]
            norms = np.sqrt(_dot(unit, unit))
            unit /= norms[:, None]
            log_volumes += np.log(norms)
            later -= unit[:, :, None] * np.einsum("kdp,kdmp->kmp", unit, later)[:, None]
            by_row = unit.repeat(lengths, 2)
            by_row *= _dot(by_row, z)[:, None]
            z -= by_row
        return log_volumes.repeat(lengths, 1), hidden

    def quadratic(self, terms: Whitened, matrices: Array) -> Array:
        z = terms.z.reshape(len(matrices), self.g, self.e, -1)
        slopes = 0.5 * matrices[..., :-1, :-1] @ z + matrices[..., :-1, -1:]
        constants: Array = 0.5 * matrices[..., -1, -1].sum(1, keepdims=True)
        return _dot(terms.z, slopes.reshape(terms.z.shape)) + constants

    def accumulate(
        self, terms: Whitened, responsibilities: Array, of_hidden: Array | None = None
    ) -> Array:
        """The covariance of the missing cells has the weights `of_hidden`, if those differ."""
        block, z, hidden = terms[:3]
        of_hidden = responsibilities if of_hidden is None else of_hidden
        count, g, e = len(z), self.g, self.e
        moments = np.empty((count, g, e + 1, e + 1))
        moments[..., -1, -1] = responsibilities.sum(1, keepdims=True)
        first = (z @ responsibilities[..., None]).reshape(count, g, e)
        moments[..., -1, :-1] = moments[..., :-1, -1] = first
        second = moments[..., :-1, :-1]
        if e >= WIDE:
            for j, shares in enumerate(responsibilities):
                sizes = abs(shares)
                own = np.flatnonzero(sizes > NEGLIGIBLE[z.itemsize] * sizes.max())
                weighted_square(z[j].take(own, 1).T, shares[own], shares.min() < 0, second[j, 0])
        else:
            weighted = np.multiply(
                z, responsibilities[:, None], out=scratch("centred", z.shape, z.dtype)
            )
            second[...] = weighted.reshape(count, g, e, -1) @ z.reshape(count, g, e, -1).mT
        if hidden is not None:
            by_run = np.add.reduceat(of_hidden, block.patterns.starts, 1)
            weighted = (hidden * by_run[:, None, None]).reshape(count, e, -1)
            second[:, 0] += weighted @ hidden.reshape(count, e, -1).mT
        elif block.n_missing:
            second[..., 0, 0] += of_hidden @ (1 - block.observed).T
        return moments

    def moments(self, accumulated: Array) -> Array:
        return accumulated.reshape(-1, self.g, self.e + 1, self.e + 1)


def _dot(a: Array, b: Array) -> Array:
    """Dot products along the middle axis of (K, d, b)."""
    products: Array = np.einsum("kdb,kdb->kb", a, b)
    return products
