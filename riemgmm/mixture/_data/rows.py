"""Sources of rows. A source decides where a task runs, and nothing else."""

import copy
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import Block, BlockSizes, Part, Selection, even_spans
from riemgmm.mixture._data.notes import NO_NOTES, Notes
from riemgmm.mixture._data.threads import Workers

T = TypeVar("T")
Sums: TypeAlias = tuple[Any, ...]

PART_CELLS = 2**20


def add_up(terms: Iterable[Sums]) -> Sums:
    """Entrywise sums of tuples, in order. The empty tuple is zero."""
    return reduce(lambda a, b: tuple(map(operator.add, a, b)) if a and b else a or b, terms, ())


def _rows_at(positions: Array, part: Part) -> Array:
    first, last = positions.searchsorted([part.start, part.start + len(part.rows)])
    rows: Array = part.rows[positions[first:last] - part.start]
    return rows


class Rows(ABC):
    """n rows of d columns, with optional weights and notes."""

    n: int
    width: int
    columns: Array | None = None
    notes = NO_NOTES
    maybe_missing = True
    # Whether the rows are in this process, so that blocks can be kept and any row is at hand.
    is_local = False
    # The threads of this process.
    workers: Workers

    @abstractmethod
    def map(self, task: Callable[[Part], T]) -> Iterable[T]:
        """task(part) for consecutive parts that cover all rows, in order."""

    @abstractmethod
    def sum(self, task: Callable[[Block], Sums], sizes: BlockSizes, keep: bool = False) -> Sums:
        """The sum of task(block) in a fixed order. With `keep`, blocks last until the next sum."""

    def select(self, positions: Array) -> Selection:
        """The rows at these distinct `positions`, brought here if they are elsewhere."""
        order = positions.argsort()
        rows = np.concatenate(list(self.map(partial(_rows_at, positions[order]))))
        return Selection(rows, order.argsort(), self.columns)

    def holding(self, sample: "LocalRows") -> "Rows":
        """A `sample` of these rows, where passes over it are quickest."""
        return sample

    @property
    def d(self) -> int:
        """The number of columns in use."""
        return self.width if self.columns is None else len(self.columns)

    def restricted(self, columns: Array | None, maybe_missing: bool) -> Self:
        """The same rows, with only `columns` (None for all), and known to be complete or not."""
        rows = copy.copy(self)
        rows.columns, rows.maybe_missing = columns, maybe_missing
        return rows


class LocalRows(Rows):
    """An array or a memory map. It is read part by part and never copied whole."""

    is_local = True

    def __init__(
        self,
        X: Array,
        weights: Array | None,
        workers: Workers,
        start: int = 0,
        keep_empty: bool = False,
        notes: Notes = NO_NOTES,
    ) -> None:
        self.X, self.notes = X, notes
        self.weights = weights
        self.workers = workers
        self.start, self.keep_empty = start, keep_empty
        self.n, self.width = X.shape
        self._kept: tuple[BlockSizes, list[Block]] | None = None

    def __copy__(self) -> "LocalRows":
        return LocalRows(
            self.X, self.weights, self.workers, self.start, self.keep_empty, self.notes
        )

    def select(self, positions: Array) -> Selection:
        return Selection(self.X, positions - self.start, self.columns)

    def _parts(self, longest: int) -> list[Part]:
        X, weights = self.X, self.weights
        return [
            Part(
                X[s],
                None if weights is None else weights[s],
                self.start + s.start,
                self.columns,
                self.keep_empty,
                self.notes.take(s),
            )
            for s in even_spans(self.n, min(longest, max(1024, PART_CELLS // X.shape[1])))
        ]

    def map(self, task: Callable[[Part], T]) -> Iterator[T]:
        return self.workers.map(task, self._parts(self.n))

    def sum(self, task: Callable[[Block], Sums], sizes: BlockSizes, keep: bool = False) -> Sums:
        if keep:
            return add_up(self.workers.map(task, self._kept_blocks(sizes)))

        def sum_part(part: Part) -> Sums:
            return add_up(map(task, part.blocks(sizes, self.maybe_missing)))

        return add_up(self.workers.map(sum_part, self._parts(max(sizes.complete, self.n // 8))))

    def _kept_blocks(self, sizes: BlockSizes) -> list[Block]:
        if self._kept is None or self._kept[0] != sizes:
            parts = self._parts(self.n)
            blocks = [block for part in parts for block in part.blocks(sizes, self.maybe_missing)]
            for block in blocks:
                block.lasts = True
            self._kept = sizes, blocks
        return self._kept[1]
