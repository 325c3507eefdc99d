"""The caller's data, checked and made ready for any number of fits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from riemgmm._arrays import Array, identity, outer
from riemgmm._caching import cached_property
from riemgmm.mixture._data import device, device_rows, frames, table
from riemgmm.mixture._data.distinct import distinct_rows, first_of_each
from riemgmm.mixture._data.notes import NO_NOTES, Notes
from riemgmm.mixture._data.resolution import SMALLEST_GAP, Resolution, count_rows
from riemgmm.mixture._data.rows import LocalRows, Rows
from riemgmm.mixture._data.survey import draw, survey
from riemgmm.mixture._data.threads import Workers

# Merging repeats sorts a copy of the data, so it is for arrays of up to this many cells.
MERGE_CELLS = 2**22


def open_rows(
    X: Any,
    weights: Any,
    workers: Workers,
    check_width: Callable[[int], None] = lambda d: None,
    notes: Notes = NO_NOTES,
) -> Rows:
    """The source for X. `check_width` may refuse its number of columns before any row is read."""
    rows: Rows
    device.require_host(X, *notes.given)
    notes = notes.read(X, table.column_names(X)) if notes.given else notes
    if frames.is_dask(X):
        from riemgmm.mixture._data.dask_rows import DaskRows, as_row_chunks

        check_width(as_row_chunks(X).shape[1])
        rows = DaskRows(X, weights, workers, notes)
    else:
        table.check_same_order(X, weights, "sample_weight")
        X, place = (
            device_rows.as_matrix(X) if device.is_on_device(X) else (table.as_matrix(X), None)
        )
        check_width(X.shape[1])
        if weights is not None:
            weights = table.as_numbers(device.to_host(weights), "sample_weight")
            table.check_weight_shape(weights.shape, X.shape[0])
        if place is None:
            rows = LocalRows(X, weights, workers, notes=notes.local(*X.shape))
        else:
            rows = device_rows.DeviceRows(X, place, weights, workers)
    if not rows.n or not rows.d:
        raise ValueError(f"X is empty: it has {rows.n} rows and {rows.d} columns. Pass some data.")
    return rows


class Dataset:
    """Rows, their survey and their units, for models of up to k components.

    With `drop_constant`, constant columns are left out of `rows`, `sample` and `resolution`;
    `columns` lists those that remain.
    """

    def __init__(
        self,
        rows: Rows,
        names: table.Names,
        k: int,
        workers: Workers,
        drop_constant: bool = True,
    ) -> None:
        self.names = names
        self.workers = workers
        self.survey = found = survey(rows, sample_size(k, rows.d), names)
        ranges = found.highest - found.lowest
        if len(tiny := np.flatnonzero((ranges > 0) & (ranges < SMALLEST_GAP))):
            where = table.describe_columns(tiny, names)
            raise ValueError(f"X varies by less than {SMALLEST_GAP:g} in {where}. Rescale it.")
        self.constant = ranges == 0
        drop = drop_constant and self.constant.any() and not self.constant.all()
        self.columns = np.flatnonzero(~self.constant) if drop else np.arange(rows.d)
        self.rows = rows.restricted(self.columns if drop else None, found.has_missing)

    def require_rows(self, k: int) -> None:
        """Raise unless there is a row for each of k components."""
        if self.survey.n_rows < k:
            raise ValueError(
                f"{k} components need at least {k} rows of positive weight that are not empty, "
                f"but X has {self.survey.n_rows}. Ask for fewer components, or pass more rows."
            )

    @cached_property
    def _sample_rows(self) -> Array:
        sample = self.survey.sample
        return sample if self.rows.columns is None else sample.take(self.columns, 1)

    @cached_property
    def resolution(self) -> Resolution:
        """That of the sample."""
        weights = self.survey.sample_weights
        return Resolution(self._sample_rows, weights / weights.sum())

    @cached_property
    def n_counted(self) -> float:
        """The number of rows for the purpose of estimating a covariance."""
        found = self.survey
        if not found.sample_is_whole:
            typical = float(np.median(found.given_weights))
            return max(found.total_weight / typical, len(found.sample))
        weights = self._distinct_sample[1]
        if len(weights) == found.n_rows == found.total_weight and weights.max() == 1:
            return found.n_rows
        # Rows that are stored more than ten times over are point masses after all.
        return max(count_rows(weights, self.resolution.collisions), found.n_rows / 10)

    @property
    def n_sampled(self) -> float:
        """The same, for the sample."""
        return self.n_counted if self.survey.sample_is_whole else len(self.survey.sample)

    @cached_property
    def variance_errors(self) -> Array:
        """The standard error (d,) that the rows' own errors leave in a variance near 0, if any.

        That is √(2/Σ E⁻²). Correlated errors count by their narrowest direction.
        """
        notes, rows = self.survey.sample_notes, self._sample_rows
        if notes.errors is None:
            return np.zeros(rows.shape[1])
        deviations = notes.deviations(rows)
        variances = np.where(np.isnan(rows), np.inf, deviations**2)
        if notes.errors.ndim == 3:
            unknown = np.isnan(rows)[..., None] * identity(rows.shape[1])
            correlations = np.nan_to_num(notes.known_errors(rows) / outer(deviations, deviations))
            variances *= np.linalg.eigvalsh(correlations + unknown)[:, :1].clip(1e-300)
        least, weights = variances.min(0), self.survey.sample_weights
        information = np.average((least / variances) ** 2, 0, weights) * self.n_counted
        errors: Array = np.nan_to_num(least * np.sqrt(2 / information), posinf=0)
        return errors

    @cached_property
    def observed_shares(self) -> Array:
        """The share of its cells that each row of the sample has."""
        shares: Array = 1 - np.isnan(self._sample_rows).mean(1)
        return shares

    @cached_property
    def _distinct_sample(self) -> tuple[Array, Array, Notes]:
        rows, weights, notes = (
            self._sample_rows,
            self.survey.sample_weights,
            self.survey.sample_notes,
        )
        if self.resolution.rows_differ:
            return rows, weights, notes
        noted = [each.reshape(len(rows), -1) for each in notes if each is not None]
        firsts, totals = first_of_each(np.hstack([rows, *noted]), weights)
        return rows.take(firsts, 0), totals, notes.take(firsts)

    @cached_property
    def sample(self) -> LocalRows:
        """The distinct rows of the survey's sample, with weights that sum to 1.

        They are sorted, so that the starts do not depend on the order in which rows came.
        """
        rows, weights, notes = self._distinct_sample
        order = rows[:, 0].argsort()
        if not (np.diff(rows[order, 0]) > 0).all():
            order = np.lexsort(rows.T[::-1])
        shares, notes = weights[order] / weights.sum(), notes.take(order)
        sample = LocalRows(rows.take(order, 0), shares, self.workers, notes=notes)
        return sample.restricted(None, self.survey.has_missing)

    def subsample(self, size: int) -> LocalRows:
        """About `size` rows, drawn as the sample is, with weights that sum to 1."""
        found = self.survey
        rows, weights, _, notes = draw(self.rows, size, found.part_weights, found.extreme_positions)
        drawn = LocalRows(rows, weights / weights.sum(), self.workers, notes=notes)
        return drawn.restricted(self.rows.columns, found.has_missing)

    @cached_property
    def merged_rows(self) -> Rows:
        """The rows, with repeats merged into weights where that shortens a pass."""
        rows, drawn = self.rows, len(self.survey.sample)
        if not isinstance(rows, LocalRows) or rows.X.size > MERGE_CELLS or rows.n < 4 * drawn:
            return rows
        # Equal rows with other notes are no repeats. A sample of a share p of the rows shows
        # about p² of the repeats, or more.
        if rows.notes.given or drawn - len(self._distinct_sample[0]) < 0.25 * drawn**2 / rows.n:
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
    """Rows to draw starts from: 20 for each row that the covariances need, if those are few."""
    return max(2048, 4 * k, min(20 * k * (d + 1), 2**19 // d, 2**22 // k))
