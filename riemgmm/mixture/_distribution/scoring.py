"""Row-by-row results of a fixed mixture, on the kernels of the fit."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from riemgmm._arrays import Array
from riemgmm._caching import cached_property
from riemgmm.mixture._data import device, device_rows, frames, table
from riemgmm.mixture._data.blocks import Block, BlockSizes
from riemgmm.mixture._data.notes import NO_NOTES, Notes, check_label_count
from riemgmm.mixture._data.rows import LocalRows, Sums
from riemgmm.mixture._data.threads import Workers, workers
from riemgmm.mixture._distribution.device_scoring import DeviceScorer, check_values
from riemgmm.mixture._distribution.distant import DISTANT, distant_log_odds
from riemgmm.mixture._estep import device_kernel
from riemgmm.mixture._estep.choice import (
    LARGEST_FEATURE_BLOCK,
    FeatureChooser,
    features_pay,
    wide_kernel,
)
from riemgmm.mixture._estep.direct import DirectKernel
from riemgmm.mixture._estep.features import FeatureKernel
from riemgmm.mixture._estep.heavy_tails import of_family
from riemgmm.mixture._estep.kernel import Kernel, exponentiate, hold_labels, normalize
from riemgmm.mixture._estep.noisy import NoisyKernel
from riemgmm.mixture._model.background import Uniform, with_background
from riemgmm.mixture._model.family import Densities
from riemgmm.mixture._model.parameters import Parameters

# Log densities from features stay within about 1e-11.
CANCELLATION_LIMIT = 1e5
# Fewer rows repay neither a basis nor threads.
FEW_ROWS = 1024

Operation: TypeAlias = Callable[["Scorer", Block], Array]


class Scorer:
    """The kernels of one mixture, and the operations that they offer on a block.

    A background follows the k components, as one more.
    """

    background: Uniform | None = None

    def __init__(
        self,
        parameters: Parameters,
        names: table.Names,
        used: Array | None = None,
        box: Array | None = None,
    ) -> None:
        """If the parameters cover only some columns of the rows, `used` is their mask."""
        self.columns = None if used is None else np.flatnonzero(used)
        self.names = names
        self.densities = Densities.of(parameters, box)
        self.direct, self.background = (
            DirectKernel(self.densities.distances),
            self.densities.background,
        )
        self.exact = of_family(self.direct, self.densities)
        self.centres = with_background(parameters, box)[1]
        self.k = len(self.direct.means)
        self.d = self.direct.means.shape[1] if used is None else len(used)

    @cached_property
    def fastest(self) -> Kernel[Any]:
        """The kernel for many complete rows."""
        k, g, e = self.densities.means.shape
        kernel: Kernel[Any] | None = None
        distances = self.densities.distances
        with np.errstate(all="ignore"):
            if e > LARGEST_FEATURE_BLOCK:
                kernel = wide_kernel(distances, CANCELLATION_LIMIT, np.float64)
            elif features_pay(2**16, k, g, e, itemsize=8, kept=False):
                kernel = FeatureChooser(np.float64, CANCELLATION_LIMIT).kernel(distances)
        return of_family(kernel, self.densities) if kernel else self.exact

    def on(self, place: device.Device, whiten: bool = False) -> DeviceScorer:
        """The same mixture on a device; with `whiten`, without features."""
        return DeviceScorer(place, self.densities, None if whiten else self._device_plan)

    @cached_property
    def _device_plan(self) -> FeatureKernel | None:
        if not device_kernel.features_pay(self.densities):
            return None
        with np.errstate(all="ignore"):
            return FeatureChooser(np.float64, CANCELLATION_LIMIT).features(self.densities)

    @cached_property
    def _for_deviations(self) -> NoisyKernel:
        return NoisyKernel(self.densities, correlated=False)

    @cached_property
    def _for_covariances(self) -> NoisyKernel:
        return NoisyKernel(self.densities, correlated=True)

    def _noisy(self, notes: Notes) -> NoisyKernel:
        """The kernel for these errors. The other may hold d × d matrices, so it is not built."""
        return self._for_covariances if notes.errors.ndim == 3 else self._for_deviations

    def block_sizes(self, n: int, whiten: bool = False, notes: Notes = NO_NOTES) -> BlockSizes:
        """The blocks that suit n rows; with `whiten`, for the direct kernel."""
        if notes.errors is not None:
            return BlockSizes(*[self._noisy(notes).block_rows] * 2)
        kernel = self.direct if whiten or n < FEW_ROWS else self.fastest
        return BlockSizes(kernel.block_rows, self.direct.block_rows)

    def _kernel(self, block: Block) -> Kernel[Any]:
        if block.notes.errors is not None:
            return self._noisy(block.notes)
        few = block.size <= min(FEW_ROWS, self.direct.block_rows) // 4
        return self.exact if block.n_missing or few else self.fastest

    def _log_joint(self, block: Block) -> Array:
        return self._completed(block, self._kernel(block).log_joint(block)[0][:, : block.size])

    def _completed(self, block: Block, log_joint: Array) -> Array:
        """A kernel's `log_joint`, under the rows' labels and with any background."""
        hold_labels(log_joint, block.notes)
        if self.background is None:
            return log_joint
        return np.vstack([np.fmax(log_joint, -np.inf), self.background.log_joint(block)])

    def _comparable(self, block: Block, log_joint: Array) -> Array:
        """`log_joint` (k, b), where distant rows are shifted so that its differences are right."""
        if not log_joint.min() > -DISTANT and (far := ~(log_joint.max(0) > -DISTANT)).any():
            # Errors, heavy tails and labels keep their own order, unless it has overflowed.
            if block.notes.given or not self.densities.is_gaussian:
                far &= ~np.isfinite(log_joint.max(0))
            odds = np.fmax(distant_log_odds(self.densities, block.rows[far]), -1e300)
            hold_labels(odds, block.notes.take(far))
            log_joint[: self.k, far] = odds
        return log_joint

    def log_joint(self, block: Block) -> Array:
        """log(w_j·p_j), shape (b, k)."""
        return self._log_joint(block).T

    def logpdf(self, block: Block) -> Array:
        """Shape (b,)."""
        values: Array = np.fmax(
            exponentiate(self._log_joint(block))[1], -np.inf
        )  # NaN is overflow.
        return values

    def responsibilities(self, block: Block) -> Array:
        """Shape (b, k)."""
        return normalize(self._comparable(block, self._log_joint(block))).T

    def uncertainty(self, block: Block) -> Array:
        """Shape (b,). Summing the other shares keeps the digits of a small one."""
        others: Array = np.sort(self.responsibilities(block))[:, :-1].sum(1)
        return others

    def label_entropy(self, block: Block) -> Array:
        """Shape (b,)."""
        from scipy.special import entr

        entropies: Array = entr(self.responsibilities(block)).sum(1)
        return entropies

    def predict(self, block: Block) -> Array:
        """Shape (b,)."""
        log_joint = self._comparable(block, self._log_joint(block))
        if block.size < FEW_ROWS:
            labels: Array = log_joint.argmax(0)
        else:  # Several times faster than argmax along the short axis.
            last = len(log_joint) - 1
            countdown = np.arange(last, -1, -1, dtype=np.min_scalar_type(last))[:, None]
            labels = last - ((log_joint == log_joint.max(0)) * countdown).max(0)
        return labels if self.background is None else np.where(labels < self.k, labels, np.intp(-1))

    def logpdf_and_doubt(self, block: Block) -> Array:
        """The log density, and −log of the largest responsibility: shape (2, b)."""
        totals, log_densities = exponentiate(self._log_joint(block))
        return np.array([log_densities, np.log(totals)])

    def expectation(self, block: Block, offsets: Array, loadings: Array | None) -> Array:
        """Σ_j r_j(offset_j + loading_j·z_j), shape (b, p), from (k, p) and (k, p, d).

        A background has one more offset, and no loadings.
        """
        log_joint, terms = self.exact.log_joint(block)
        shares = normalize(self._comparable(block, self._completed(block, log_joint)))
        expected: Array = offsets.T @ shares
        if loadings is not None:
            weighted = np.multiply(terms.z, shares[: self.k, None], out=terms.z).reshape(
                -1, block.size
            )
            expected += loadings.swapaxes(0, 1).reshape(len(expected), -1) @ weighted
        return expected.T

    def impute(self, block: Block) -> Array:
        """Shape (b, d)."""
        if not block.n_missing:
            return block.rows
        loadings = self.densities.factors[:, 0] if self.direct.e > 1 else None
        expected = self.expectation(block, self.centres, loadings)
        return np.where(np.isnan(block.rows), expected, block.rows)

    def denoise(self, block: Block) -> Array:
        """Shape (b, d)."""
        kernel = self._noisy(block.notes)
        log_joint, terms = kernel.log_joint(block)
        shares = normalize(self._comparable(block, self._completed(block, log_joint)))
        expected: Array = np.einsum("kb,kdb->bd", shares[: self.k], kernel.posterior_means(terms))
        if self.background is not None:
            expected += shares[-1, :, None] * self.background.posterior_means(block)
        return expected

    def apply(
        self,
        operation: Operation,
        X: Any,
        example: Array,
        whiten: bool = False,
        notes: Notes = NO_NOTES,
    ) -> Any:
        """`operation` on every row of X; lazily for Dask. `example` is its result for no rows.

        `whiten` says that the operation always uses the direct kernel.
        """
        labels = table.matching_labels(X, self.names)
        if has_notes := notes.given:
            device.require_host(X, *has_notes)
            notes = notes.read(X, self.names or table.column_names(X))
        if frames.is_dask(X):
            from riemgmm.mixture._data.dask_rows import map_rows, with_notes

            X, notes = with_notes(X, labels, notes)
            task = partial(self._apply_here, operation, example, whiten, 1)
            return map_rows(task, self._check_width(X), notes, example)
        if device.is_on_device(X):
            return self._apply_on_device(operation, example, whiten, X)
        rows = self._check_width(table.as_matrix(X, labels))
        notes = notes.local(*rows.shape) if has_notes else notes
        found = self._apply_here(operation, example, whiten, None, rows, *notes)
        return device.in_kind_of(X, found)

    @np.errstate(all="ignore")
    def _apply_on_device(self, operation: Operation, example: Array, whiten: bool, X: Any) -> Any:
        X, place = device_rows.as_matrix(X)
        scorer = self.on(place, whiten)
        rows = device_rows.DeviceRows(self._check_width(X), place, None, Workers())
        check_values(rows, self.names)
        return scorer.apply(operation, rows.restricted(self.columns, False), example)

    def _check_width(self, X: Any) -> Any:
        if X.shape[1] != self.d:
            hint = " For a single row, pass shape (1, d)." if X.shape == (self.d, 1) else ""
            raise ValueError(f"X must have {self.d} columns, but has {X.shape[1]}.{hint}")
        return X

    def _apply_here(
        self,
        operation: Operation,
        example: Array,
        whiten: bool,
        n_threads: int | None,
        X: Array,
        *of_rows: Any,
    ) -> Array:
        X, notes = table.as_numbers(X, "X"), Notes(*of_rows)  # A chunk may be masked.
        out = np.empty((len(X), *example.shape[1:]), example.dtype)

        def fill(block: Block) -> Sums:
            table.refuse_huge_values(
                block.rows if self.columns is None else X[block.index], self.names
            )
            block.notes.check(block.rows)
            if notes.labels is not None:
                check_label_count(notes.labels, block.notes.n_labels, self.k)
            with np.errstate(all="ignore"):
                out[block.index] = operation(self, block)
            return ()

        with nullcontext(Workers()) if len(X) < FEW_ROWS else workers(n_threads) as team:
            rows = LocalRows(X, None, team, keep_empty=True, notes=notes)
            rows.restricted(self.columns, True).sum(fill, self.block_sizes(len(X), whiten, notes))
        return out
