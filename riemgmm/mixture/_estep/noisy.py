"""The kernel for rows with known measurement errors (Bovy, Hogg & Roweis 2011)."""

from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import Array, identity
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._estep.kernel import Kernel, whole_tiles
from riemgmm.mixture._estep.scratch import scratch
from riemgmm.mixture._model.family import HALF_LOG_TWO_PI, Densities

BLOCK_CELLS = 2**18
# Fewer pairs than this leave each array operation mostly to Python.
LEAST_PAIRS = 4096


class Swept(NamedTuple):
    """The upper triangles of [[−T⁻¹, y], [yᵀ, −δ]], shape (e+1, e+1, K, g, b)."""

    matrices: Array


class NoisyKernel(Kernel[Swept]):
    """Row i has the covariance T = Σ + E_i, and y = T⁻¹(x − μ). A missing cell has infinite error.

    The moments are those of the true row's z, whose mean is Lᵀy and covariance I − LᵀT⁻¹L. Every
    pair's T is inverted at once, by the sweep operator, so the loops are over columns only.
    `correlated` errors join the blocks of a diagonal Σ into one.
    """

    def __init__(self, densities: Densities, correlated: bool, dtype: Any = np.float64) -> None:
        count, g, _ = self.shape = densities.means.shape
        means, factors = densities.means, densities.factors
        if correlated and g > 1:
            means, factors = (
                means.reshape(count, 1, g),
                factors.reshape(count, 1, g, 1) * identity(g),
            )
        # Units in which products of variances neither overflow nor vanish.
        self.units = np.exp(np.log(np.vecdot(factors, factors)).mean(0) / 2)
        self.means, self.factors = means / self.units, factors / self.units[..., None]
        covariances = (self.factors @ self.factors.mT).transpose(2, 3, 0, 1)
        self.covariances: Array = covariances[..., None].astype(dtype)
        log_weights = densities.log_peaks + densities.log_volumes
        self.log_weights = (log_weights - np.log(self.units).sum())[:, None]
        cells = means.shape[1] * (means.shape[2] + 1) ** 2
        pairs = max(BLOCK_CELLS / cells, min(LEAST_PAIRS, 32 * BLOCK_CELLS / cells))
        self.block_rows = whole_tiles(pairs / count)

    def _bordered(self, block: Block) -> Array:
        """[[T, x − μ], [·, 0]], in `units`."""
        (count, g, e), size, dtype = self.means.shape, block.size, self.covariances.dtype
        matrices = scratch("swept", (e + 1, e + 1, count, g, size), dtype)
        errors, units = block.notes.known_errors(block.rows), self.units.reshape(-1, 1)
        if errors.ndim == 3:
            noise = np.ascontiguousarray((errors / units / units.T).T, dtype)[:, :, None, None]
            for a in range(e):
                np.add(self.covariances[a, a:], noise[a, a:], out=matrices[a, a:e])
        else:
            noise = np.square(errors.T / units, order="C").astype(dtype).reshape(g, e, size)
            for a in range(e):
                np.add(self.covariances[a, a], noise[:, a], out=matrices[a, a])
                matrices[a, a + 1 : e] = self.covariances[a, a + 1 :]
        columns = (block.columns() / units).reshape(g, e, size).swapaxes(0, 1)[:, None]
        means = self.means.transpose(2, 0, 1)[..., None]
        np.subtract(columns, means, out=matrices[:e, e], casting="same_kind")
        matrices[e, e] = 0
        return matrices

    def log_joint(self, block: Block) -> tuple[Array, Swept]:
        matrices = self._bordered(block)
        e, shape, dtype = len(matrices) - 1, matrices.shape[1:], matrices.dtype
        column, scaled, update = (scratch(name, shape, dtype) for name in ("col", "row", "update"))
        inverses = scratch("pivots", (e, *shape[1:]), dtype)
        seen = block.observed.reshape(-1, e, block.size).swapaxes(0, 1) if block.n_missing else None
        for p in range(e):
            column[:p], column[p:] = matrices[:p, p], matrices[p, p:]
            np.divide(
                1 if seen is None else seen[p], column[p], out=inverses[p], casting="same_kind"
            )
            np.multiply(column, inverses[p], out=scaled)
            for a in (*range(p), *range(p + 1, e + 1)):
                matrices[a, a:] -= np.multiply(column[a:], scaled[a], out=update[a:])
            matrices[:p, p], matrices[p, p + 1 :] = scaled[:p], scaled[p + 1 :]
            np.negative(inverses[p], out=matrices[p, p])
        log_weights = self.log_weights
        if seen is not None:
            inverses += 1 - seen[:, None]
            sides = np.log(self.units.ravel()) + HALF_LOG_TWO_PI
            log_weights = log_weights + sides @ (1 - block.observed)
        log_joint: Array = np.log(inverses, out=inverses).sum((0, 2)) + matrices[e, e].sum(1)
        log_joint *= 0.5
        log_joint += log_weights.astype(dtype)
        return log_joint, Swept(matrices)

    def accumulate(self, terms: Swept, responsibilities: Array) -> Array:
        """Σ r·[[yyᵀ − T⁻¹, y], [·, 1]], shape (K, g, e+1, e+1), with only the upper triangle."""
        (matrices,), shares = terms, responsibilities[:, None]
        e, y = len(matrices) - 1, matrices[:-1, -1]
        weighted = np.multiply(y, shares, out=scratch("update", y.shape, y.dtype))
        sums = np.zeros(matrices.shape[:-1])
        for a in range(e):
            sums[a, a:] = np.vecdot(matrices[a, a:], shares)
            sums[a, a:e] += np.vecdot(y[a:], weighted[a])
        sums[e, e] = shares.sum(-1)
        return sums.transpose(2, 3, 0, 1)

    def moments(self, accumulated: Array) -> Array:
        (_, g, e), size = self.shape, accumulated.shape[-1]
        frames = np.zeros_like(accumulated)
        frames[..., :-1, :-1], frames[..., -1, -1] = self.factors, 1
        moments: Array = frames.mT @ (accumulated + np.triu(accumulated, 1).mT) @ frames
        moments[..., :-1, :-1] += moments[..., -1:, -1:] * identity(size - 1)
        if size > e + 1:
            at = np.c_[np.arange(g), np.full(g, g)]
            moments = moments[:, 0, at[..., None], at[:, None]]
        return moments

    def posterior_means(self, terms: Swept) -> Array:
        """μ + Σy, the true row's expected value under each component: (K, d, b)."""
        y = terms.matrices[:-1, -1].transpose(1, 2, 0, 3)
        means = self.means[..., None] + self.factors @ (self.factors.mT @ y)
        expected: Array = (means * self.units[..., None]).reshape(len(y), -1, y.shape[-1])
        return expected
