"""Student-t components, on any Gaussian kernel."""

from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._estep.kernel import Kernel, whole_tiles
from riemgmm.mixture._estep.scratch import scratch
from riemgmm.mixture._model import student
from riemgmm.mixture._model.family import Densities


class Distances(NamedTuple):
    """The inner kernel's `terms`; x = δ/ν, 1 + x and its log, all (K, b); and a row's cells."""

    terms: Any
    ratios: Array
    sums: Array
    logs: Array
    d: int
    has_gaps: bool

    @property
    def z(self) -> Array:
        """That of a direct inner kernel."""
        z: Array = self.terms.z
        return z


class StudentKernel(Kernel[Distances]):
    """Takes δ from an `inner` kernel, which was built on `densities.distances`.

    A row's moments are weighted by u = (ν + d)/(ν + δ), while N stays Σr.
    """

    def __init__(self, inner: Kernel[Any], densities: Densities) -> None:
        assert densities.degrees is not None
        self.inner, self.single, most = inner, inner.single, float(densities.degrees.max())
        self.block_rows = whole_tiles(inner.block_rows / 2)
        # Without AVX-512, log1p takes seven times as long as log, which loses ν/2 roundings.
        self._needs_log1p = most > student.MOST
        self.error = inner.error + inner.single * min(most, student.MOST) * 2.0**-25
        self.degrees, self.log_peaks = densities.degrees[:, None], densities.log_peaks[:, None]
        self.width = densities.means[0].size
        self._log_peaks: dict[int, Array] = {}

    def log_joint(self, block: Block) -> tuple[Array, Distances]:
        log_joint, terms = self.inner.log_joint(block)
        own, dtype, d = log_joint[:, : block.size], log_joint.dtype, self.width - block.n_missing
        if d not in self._log_peaks:
            self._log_peaks[d] = self.log_peaks + student.log_peak_ratio(self.degrees, d)
        halves, log_peaks = own, self._log_peaks[d]
        if block.n_missing:
            halves = -0.5 * np.einsum("kdb,kdb->kb", terms.z, terms.z)
            log_peaks = log_peaks + terms.log_peaks
        ratios, sums, logs = (scratch(name, own.shape, dtype) for name in ("x", "1+x", "log 1+x"))
        np.multiply(halves, (-2 / self.degrees).astype(dtype), out=ratios)
        np.add(ratios, 1, out=sums)
        np.log1p(ratios, out=logs) if self._needs_log1p else np.log(sums, out=logs)
        np.multiply(logs, (-0.5 * (self.degrees + d)).astype(dtype), out=own)
        own += log_peaks.astype(dtype)
        return log_joint, Distances(terms, ratios, sums, logs, d, bool(block.n_missing))

    def accumulate(self, terms: Distances, responsibilities: Array) -> Array:
        """The inner kernel's sums, flat, and then N and the slope by ν: (K, size + 2)."""
        inner, ratios, divisors, logs, d, has_gaps = terms
        shares, degrees = responsibilities[:, : ratios.shape[1]], self.degrees[:, 0]
        counts, by_logs, scales = shares.sum(1), np.vecdot(shares, logs), 1 + d / degrees
        # What a missing cell may be is not weighted by u, as its variance is 1/u times as large.
        hidden = (shares / scales[:, None],) if has_gaps else ()
        shares /= divisors
        slopes = 0.5 * (scales * np.vecdot(shares, ratios) - by_logs)
        slopes += counts * student.peak_slope(degrees, d)
        sums = self.inner.accumulate(inner, responsibilities, *hidden)
        return np.column_stack([sums.reshape(len(sums), -1) * scales[:, None], counts, slopes])

    def moments(self, accumulated: Array) -> Array:
        return self.inner.moments(accumulated[:, :-2])

    def tails(self, accumulated: Array) -> Array:
        return accumulated[:, -2:]

    def rounding_bias(self, accumulated: Array) -> Array:
        return self.inner.rounding_bias(accumulated[:, :-2])


def of_family(kernel: Kernel[Any], densities: Densities) -> Kernel[Any]:
    """The kernel for `densities`, given one that was built on `densities.distances`."""
    return kernel if densities.degrees is None else StudentKernel(kernel, densities)
