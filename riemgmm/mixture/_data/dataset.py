"""The caller's data, checked and made ready for any number of fits."""

from functools import cached_property
from typing import Any

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._covariance import CovarianceType
from riemgmm.mixture._data import table
from riemgmm.mixture._data.distinct import distinct_rows
from riemgmm.mixture._data.limits import check_size
from riemgmm.mixture._data.rows import LocalRows, Rows
from riemgmm.mixture._data.survey import survey
from riemgmm.mixture._data.threads import Workers

FLOOR_SHARE = 1e-6
SMALLEST_GAP = 1e-100
# Merging repeats sorts a copy of the data, so it is for arrays of up to this many cells.
MERGE_CELLS = 2**22


def open_rows(X: Any, weights: Any, workers: Workers, k: int, kind: CovarianceType) -> Rows:
    """The source for X. A model that is too large is refused before any row is read."""
    if lazy := table.is_dask(X):
        from riemgmm.mixture._data.dask_rows import DaskRows, as_row_chunks
    X = as_row_chunks(X) if lazy else table.as_matrix(X)
    check_size(k, *kind.block_shape(X.shape[1]))
    if weights is not None and not lazy:
        weights = table.as_numbers(weights, "sample_weight")
        table.check_weight_shape(weights.shape, len(X))
    rows = DaskRows(X, weights) if lazy else LocalRows(X, weights, workers)
    if not rows.n or not rows.d:
        raise ValueError(f"X is empty: it has {rows.n} rows and {rows.d} columns. Pass some data.")
    return rows


class Dataset:
    """Rows, their survey and their units, for models of up to k components.

    With `drop_constant`, constant columns are left out of `rows`, `sample` and `gaps`;
    `columns` lists those that remain.
    """

    def __init__(
        self,
        rows: Rows,
        names: table.Names,
        k: int,
        workers: Workers,
        reg_covar: float | None = None,
        drop_constant: bool = True,
    ) -> None:
        self.reg_covar = reg_covar
        self.constant_variance = reg_covar or FLOOR_SHARE
        self.names = names
        self.workers = workers
        self.survey = found = survey(rows, sample_size(k, rows.d), names)
        if found.n_rows < k:
            raise ValueError(
                f"{k} components need at least {k} rows of positive weight, but X has "
                f"{found.n_rows}. Ask for fewer components, or pass more rows."
            )
        ranges = found.highest - found.lowest
        if len(tiny := np.flatnonzero((ranges > 0) & (ranges < SMALLEST_GAP))):
            where = table.describe_columns(tiny, names)
            raise ValueError(f"X varies by less than {SMALLEST_GAP:g} in {where}. Rescale it.")
        self.constant = ranges == 0
        drop = drop_constant and self.constant.any() and not self.constant.all()
        self.columns = np.flatnonzero(~self.constant) if drop else np.arange(rows.d)
        self.rows = rows.restricted(self.columns if drop else None, found.has_missing)

    @cached_property
    def gaps(self) -> Array:
        """Each column's unit g, shape (d,), from which the default floor is 1e-6·g²."""
        ordered = np.sort(self.survey.sample.T[self.columns])
        return np.array([_typical_gap(values) for values in ordered])

    @property
    def floor(self) -> Array:
        """The variance that is added to each column, shape (d,)."""
        if self.reg_covar:
            return np.full(self.rows.d, self.reg_covar)
        # Asked for no floor, keep one too small to see, so that the likelihood stays bounded.
        return np.square(self.gaps) * (FLOOR_SHARE if self.reg_covar is None else FLOOR_SHARE**2)

    @cached_property
    def sample(self) -> LocalRows:
        """The distinct rows of the survey's sample, with weights that sum to 1."""
        found = self.survey
        rows, weights = distinct_rows(found.sample[:, self.columns], found.sample_weights)
        sample = LocalRows(rows, weights / weights.sum(), self.workers)
        return sample.restricted(None, found.has_missing)

    @cached_property
    def merged_rows(self) -> Rows:
        """The rows, with repeats merged into weights where that shortens a pass."""
        rows, drawn = self.rows, len(self.survey.sample)
        if not isinstance(rows, LocalRows) or rows.X.size > MERGE_CELLS or rows.n < 4 * drawn:
            return rows
        # A sample of a share p of the rows shows about p² of the repeats, or more.
        if drawn - self.sample.n < 0.25 * drawn**2 / rows.n:
            return rows
        distinct, weights = distinct_rows(rows.X, rows.weights)
        if len(distinct) > 0.9 * rows.n:
            return rows
        merged = LocalRows(distinct, weights, self.workers)
        return merged.restricted(rows.columns, rows.maybe_missing)

    @property
    def all_columns(self) -> Rows:
        """`merged_rows`, with the constant columns."""
        return self.merged_rows.restricted(None, self.survey.has_missing)


def sample_size(k: int, d: int) -> int:
    """Enough rows to rank starts: 20 for each row that the covariances need, within 256 MB."""
    return max(2048, 4 * k, min(20 * k * (d + 1), 2**25 // max(d, k)))


def _typical_gap(ordered: Array) -> float:
    """The lower quartile of the gaps between 64 quantiles of the distinct values; 1 if constant.

    Unlike a variance, it is not inflated by distant clusters or stray values. `ordered` is
    sorted, with NaN last.
    """
    # Values a few roundings apart, such as 0.1 + 0.2 and 0.3, are the same value.
    rises = ordered[1:] - ordered[:-1] > 2 * np.spacing(abs(ordered[1:]))
    distinct = np.concatenate([ordered[:1], ordered[1:][rises]])
    if len(distinct) == 1:
        spread = float(np.nanmax(ordered) - ordered[0])
        return spread or 1.0
    ranks = np.arange(64) * ((len(distinct) - 1) / 63)
    quantiles = np.interp(ranks, np.arange(len(distinct)), distinct - distinct[len(distinct) // 2])
    return max(float(np.sort(quantiles[1:] - quantiles[:-1])[15]), SMALLEST_GAP)
