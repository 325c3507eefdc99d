"""Row-by-row results of a fixed mixture for rows on a device, where they stay."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data import table
from riemgmm.mixture._data.device import Device, DeviceArray, refuse
from riemgmm.mixture._data.device_rows import MISSING_CELLS, DeviceBlock, DeviceRows
from riemgmm.mixture._distribution.distant import DISTANT, log_odds
from riemgmm.mixture._estep.device_kernel import DeviceKernel, exponentiate
from riemgmm.mixture._estep.features import FeatureKernel
from riemgmm.mixture._model.family import Densities


class DeviceScorer:
    """`Scorer`'s operations by the same names, on float64 rows (b, d), with a `DeviceKernel`."""

    def __init__(self, device: Device, densities: Densities, plan: FeatureKernel | None) -> None:
        self.device, self.xp, self.densities = device, device.xp, densities
        self.kernel = DeviceKernel(device, densities, plan)

    def _comparable(self, rows: DeviceArray, log_joint: DeviceArray) -> DeviceArray:
        """As in `Scorer`."""
        device, xp = self.device, self.xp
        far = ~(xp.max(log_joint, axis=0) > -DISTANT)
        (at,) = xp.nonzero(far)
        if not (count := at.shape[0]):
            return log_joint
        own, distant = self.densities, xp.take(rows, at, axis=0)
        means, whiteners, log_peaks = map(device.put, (own.means, own.whiteners, own.log_peaks))
        blocks = (distant[span, :] for span in device.spans(count, own.whiteners.nbytes))
        odds = xp.concat([log_odds(xp, means, whiteners, log_peaks, b) for b in blocks], axis=1)
        places = xp.where(far, xp.cumulative_sum(device.cast(far, np.int64)) - 1, 0)
        return xp.where(far, xp.take(odds, places, axis=1), log_joint)

    def _normalized(self, rows: DeviceArray, log_joint: DeviceArray) -> DeviceArray:
        shares, totals, _ = exponentiate(self.device, self._comparable(rows, log_joint))
        shares /= totals
        return shares

    def logpdf(self, rows: DeviceArray) -> DeviceArray:
        """Shape (b,)."""
        values = exponentiate(self.device, self.kernel.log_joint(rows)[0]).log_densities
        return self.xp.where(self.xp.isnan(values), -np.inf, values)  # NaN is overflow.

    def responsibilities(self, rows: DeviceArray) -> DeviceArray:
        """Shape (b, k)."""
        return self.xp.matrix_transpose(self._normalized(rows, self.kernel.log_joint(rows)[0]))

    def uncertainty(self, rows: DeviceArray) -> DeviceArray:
        """Shape (b,). Summing the other shares keeps the digits of a small one."""
        xp, shares = self.xp, self.responsibilities(rows)
        components = xp.arange(shares.shape[1], device=self.device.place)
        is_best = components == xp.argmax(shares, axis=1, keepdims=True)
        return xp.sum(xp.where(is_best, 0.0, shares), axis=1)

    def label_entropy(self, rows: DeviceArray) -> DeviceArray:
        """Shape (b,)."""
        xp, shares = self.xp, self.responsibilities(rows)
        return 0.0 - xp.sum(shares * xp.log(xp.where(shares > 0, shares, 1.0)), axis=1)

    def predict(self, rows: DeviceArray) -> DeviceArray:
        """Shape (b,)."""
        return self.xp.argmax(self._comparable(rows, self.kernel.log_joint(rows)[0]), axis=0)

    def logpdf_and_doubt(self, rows: DeviceArray) -> DeviceArray:
        """The log density, and −log of the largest responsibility: shape (2, b)."""
        _, totals, log_densities = exponentiate(self.device, self.kernel.log_joint(rows)[0])
        return self.xp.stack([log_densities, self.xp.log(totals[0, :])])

    def expectation(self, rows: DeviceArray, offsets: Array, loadings: Array | None) -> DeviceArray:
        """Σ_j r_j(offset_j + loading_j·z_j), shape (b, p). It needs a kernel with no plan."""
        log_joint, (z,) = self.kernel.log_joint(rows)
        shares = self._normalized(rows, log_joint)
        expected = self.device.put(offsets.T) @ shares
        if loadings is not None:
            weighted = self.xp.reshape(z * shares[:, None, None, :], (-1, rows.shape[0]))
            expected += self.device.put(np.hstack(list(loadings))) @ weighted
        return self.xp.matrix_transpose(expected)

    def impute(self, rows: DeviceArray) -> DeviceArray:
        """Shape (b, d). No cell is missing on a device."""
        return rows

    def method_for(self, operation: Callable[..., Any]) -> Callable[[DeviceArray], DeviceArray]:
        """The method that stands for one of `Scorer`'s, with the same bound arguments."""
        if isinstance(operation, partial):
            return partial(self.method_for(operation.func), **operation.keywords)
        if not hasattr(self, operation.__name__):
            refuse(operation.__name__)
        method: Callable[[DeviceArray], DeviceArray] = getattr(self, operation.__name__)
        return method

    def blocks(self, rows: DeviceRows, results: int = 1) -> Iterator[DeviceBlock]:
        """Blocks that leave room for this many `results` for each row."""
        return rows.blocks(self.kernel.row_bytes + 8 * results)

    def apply(self, operation: Callable[..., Any], rows: DeviceRows, example: Array) -> DeviceArray:
        """`operation` on every row. `example` is its result for no rows, in NumPy."""
        xp, method, shape = self.xp, self.method_for(operation), (rows.n, *example.shape[1:])
        out = xp.empty(shape, dtype=getattr(xp, example.dtype.name), device=self.device.place)
        for block in self.blocks(rows, int(np.prod(shape[1:]))):
            out[block.index, ...] = method(block.rows)
        return out


def check_values(rows: DeviceRows, names: table.Names) -> None:
    """Raise if a cell is missing, infinite or nearly so. It fetches one value a column."""
    xp, largest = rows.device.xp, rows.device.put(np.zeros(rows.d))
    for block in rows.blocks(0):
        largest = xp.maximum(largest, xp.max(xp.abs(block.rows), axis=0))
    if np.isnan(found := rows.device.get(largest)).any():
        refuse(MISSING_CELLS)
    table.refuse_huge_values(found[None], names)
