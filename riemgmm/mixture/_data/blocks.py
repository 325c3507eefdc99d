"""Cut rows into the blocks that kernels work on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm._caching import cached_property
from riemgmm.mixture._data.notes import NO_NOTES, Notes

# Matrix products run on tiles of this many rows, so block sizes are multiples of it.
TILE = 128


class BlockSizes(NamedTuple):
    """The most rows in a block without, and with, missing cells."""

    complete: int
    incomplete: int


class Patterns(NamedTuple):
    """Runs of rows that miss the same m cells: `missing` is (runs, m), the others (runs,)."""

    missing: Array
    starts: Array
    lengths: Array


class Selection(NamedTuple):
    """Some rows of the array `X`, of which only `columns` count."""

    X: Array
    positions: Array
    columns: Array | None = None

    def take(self, index: slice | Array) -> "Selection":
        """Some of them."""
        return self._replace(positions=self.positions[index])

    def rows(self) -> Array:
        """A copy of their values."""
        # `take` is the quicker, but would copy all of an array that is not C-contiguous.
        X, at = self.X, self.positions
        rows: Array = X.take(at, 0) if X.flags.c_contiguous else X[at]
        return rows if self.columns is None else rows[:, self.columns]


class Block:
    """Rows (b, d) that each miss `n_missing` cells, their weights and notes, and their origin."""

    # A block that lasts between passes holds its features, and the basis they are in.
    lasts = False
    features: tuple[object, Array] | None = None
    # Likewise a background's box, and the volume that it has for each noisy row.
    log_volumes: tuple[Array, Array] | None = None
    notes = NO_NOTES
    _columns: Array | None = None

    def __init__(
        self,
        rows: Array,
        weights: Array | None,
        index: slice | Array,
        n_missing: int = 0,
        notes: Notes = NO_NOTES,
    ) -> None:
        self.rows, self.notes = rows, notes
        self.weights = weights
        self.index = index
        self.n_missing = n_missing
        self.size = len(rows)

    @cached_property
    def observed(self) -> Array:
        """1 where a cell has a value and 0 elsewhere, shape (d, b)."""
        return np.ascontiguousarray(~np.isnan(self.rows.T), dtype=float)

    def columns(self) -> Array:
        """The values as float64, shape (d, b), with 0 in missing cells."""
        if self._columns is None:
            columns = np.ascontiguousarray(self.rows.T, dtype=float)
            self._columns = np.where(self.observed, columns, 0.0) if self.n_missing else columns
        return self._columns

    @cached_property
    def patterns(self) -> Patterns:
        """The runs of equal missing cells."""
        gaps = np.isnan(self.rows)
        starts = np.flatnonzero(np.r_[True, (gaps[1:] != gaps[:-1]).any(1)])
        missing = np.nonzero(gaps[starts])[1].reshape(len(starts), self.n_missing)
        return Patterns(missing, starts, np.diff(starts, append=self.size))


class Extremes(NamedTuple):
    """Each column's least value and minus its greatest (2, d), and which rows have them."""

    values: Array
    where: Array
    has_missing: bool


@dataclass(frozen=True)
class Part:
    """Consecutive rows of a source, from row `start`, of which only `columns` count.

    A row with no value at all has weight 0, unless `keep_empty`.
    """

    rows: Array
    weights: Array | None
    start: int
    columns: Array | None = None
    keep_empty: bool = False
    notes: Notes = NO_NOTES

    def counted_weights(self) -> Array | None:
        """The weights as float64, or None if all are 1."""
        weights = None if self.weights is None else self.weights.astype(float, copy=False)
        if self.keep_empty or not (empty := np.isnan(self.rows[:, 0])).any():
            return weights
        empty[empty] = np.isnan(self.rows[empty]).all(1)
        return np.where(empty, 0.0, 1.0 if weights is None else weights) if empty.any() else weights

    def row_weights(self) -> Array:
        """`counted_weights`, written out even if all are 1."""
        weights = self.counted_weights()
        return np.ones(len(self.rows)) if weights is None else weights

    def extremes(self, counted: Array | None) -> Extremes:
        """Those of all columns, among the rows at the positions `counted`, or else among all."""
        columns = np.ascontiguousarray(self.rows.T, dtype=float)
        if counted is not None:
            columns = columns.take(counted, 1)
        each = np.arange(len(columns))
        where = np.array([columns.argmin(1), columns.argmax(1)])
        has_missing = bool(np.isnan(columns[each, where[0]]).any())  # argmin finds any NaN.
        if has_missing:
            where = np.array(
                [np.fmin(columns, np.inf).argmin(1), np.fmax(columns, -np.inf).argmax(1)]
            )
        values = np.fmin(columns[each, where] * [[1], [-1]], np.inf)
        if has_missing and np.isinf(columns).any():
            values[:, np.isinf(columns).any(1)] = -np.inf
        return Extremes(values, where, has_missing)

    def blocks(self, sizes: BlockSizes, maybe_missing: bool = True) -> Iterator[Block]:
        """The rows of positive weight: complete ones, then the rest sorted by their gaps."""
        rows = self.rows if self.columns is None else self.rows[:, self.columns]
        weights = None if self.weights is None else self.weights.astype(float, copy=False)
        gaps = np.isnan(rows) if maybe_missing and np.isnan(rows.max()) else None
        if gaps is not None:
            weights = self.counted_weights()
        if gaps is None and (weights is None or weights.all()):
            for span in even_spans(len(rows), sizes.complete):
                index = slice(self.start + span.start, self.start + span.stop)
                block_weights = None if weights is None else weights[span]
                yield Block(rows[span], block_weights, index, 0, self.notes.take(span))
            return
        for n_missing, group in _groups(gaps, weights, len(rows)):
            for span in even_spans(len(group), sizes.incomplete if n_missing else sizes.complete):
                at = group[span]
                block_weights, notes = None if weights is None else weights[at], self.notes.take(at)
                yield Block(rows.take(at, 0), block_weights, self.start + at, n_missing, notes)


def _groups(gaps: Array | None, weights: Array | None, n: int) -> Iterator[tuple[int, Array]]:
    """Positions of the rows of positive weight that miss 0, 1, 2, … cells."""
    counts = np.zeros(n, int) if gaps is None else np.einsum("ij->i", gaps, dtype=int)
    if weights is not None:
        counts[weights == 0] = -1
    for n_missing in np.flatnonzero(np.bincount(counts + 1)[1:]):
        group = np.flatnonzero(counts == n_missing)
        if gaps is not None and n_missing:
            group = group[np.lexsort(np.packbits(gaps.take(group, 0), axis=1).T)]
        yield int(n_missing), group


def even_spans(n: int, longest: int) -> list[slice]:
    """Cut range(n) into nearly equal spans of whole tiles, about `longest` rows or fewer."""
    if n <= longest:
        return [slice(0, n)] if n else []
    count = -(-n // longest)
    count += count % 2  # An odd count would leave one of two threads idle.
    length = -(-n // (count * TILE)) * TILE
    return [slice(start, min(start + length, n)) for start in range(0, n, length)]
