"""Rows in an array on a device. Only those that are asked for by position come to the host."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import numpy as np

from riemgmm._arrays import Array
from riemgmm._caching import cached_property
from riemgmm.mixture._data import table
from riemgmm.mixture._data.blocks import Block, BlockSizes, Extremes, Part
from riemgmm.mixture._data.device import Device, DeviceArray, detached, refuse
from riemgmm.mixture._data.rows import LocalRows, Rows, Sums
from riemgmm.mixture._data.threads import Workers

T = TypeVar("T")

MISSING_CELLS = "missing cells (NaN)"


def as_matrix(X: DeviceArray) -> tuple[DeviceArray, Device]:
    """X as (n, d), not copied and with no gradient, and its device."""
    device = Device(X)
    if not device.xp.isdtype(X.dtype, ("bool", "integral", "real floating")):
        raise ValueError(f"X holds {X.dtype} values. Convert them to real numbers.")
    return table.as_two_dimensional(detached(X)), device


@dataclass(frozen=True)
class DeviceBlock:
    """The `rows` (b, d) at `index` and their `weights` (b,), as float64 on the device.

    They may be the caller's own memory.
    """

    rows: DeviceArray
    weights: DeviceArray | None
    index: slice


def sum_blocks(task: Callable[[DeviceBlock], Sums], blocks: Iterable[DeviceBlock]) -> Sums:
    """Entrywise sums of task(block), in order and in place."""
    totals: list[Any] = []
    for terms in map(task, blocks):
        if not totals:
            totals = list(terms)
            continue
        for i, term in enumerate(terms):
            totals[i] += term
    return tuple(totals)


@dataclass(frozen=True)
class _Span:
    """Consecutive rows, of which an array of positions or a mask fetches some."""

    source: "DeviceRows"
    index: slice

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.source.width

    def __len__(self) -> int:
        return int(self.index.stop - self.index.start)

    def __getitem__(self, chosen: Array) -> Array:
        return self.source.fetch(np.arange(self.index.start, self.index.stop)[chosen])

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        refuse("a method that reads all of them on the host")


class DevicePart(Part):
    """A part whose `rows` stay on the device. None of them is empty."""

    rows: Any

    def counted_weights(self) -> Array | None:
        return None if self.weights is None else self.weights.astype(float, copy=False)

    def extremes(self, counted: Array | None) -> Extremes:
        source, index = self.rows.source, self.rows.index
        device, xp = source.device, source.device.xp
        rows = device.cast(source.X[index, :])
        if counted is not None:
            rows = xp.take(rows, device.put(counted, np.int64), axis=0)
        reductions = xp.min, xp.max, xp.argmin, xp.argmax
        lowest, highest, *where = device.get_all([each(rows, axis=0) for each in reductions])
        if np.isnan(lowest).any():
            refuse(MISSING_CELLS)
        return Extremes(np.array([lowest, -highest]), np.array(where, int), False)


class DeviceRows(Rows):
    """An (n, d) array on a `device`, with no missing cell. The host keeps the `weights` too.

    NumPy's tasks cannot run on it, so passes and scores take its `blocks`.
    """

    maybe_missing = False

    def __init__(
        self, X: DeviceArray, device: Device, weights: Array | None, workers: Workers
    ) -> None:
        self.X, self.device, self.weights, self.workers = X, device, weights, workers
        self.n, self.width = X.shape
        self._weights = None if weights is None else device.put(weights)

    def holding(self, sample: LocalRows) -> "DeviceRows":
        """The rows of `sample`, on this device and in the type that they came in."""
        X = self.device.xp.astype(self.device.put(sample.X), self.X.dtype, copy=False)
        rows = DeviceRows(X, self.device, sample.weights, self.workers)
        return rows.restricted(sample.columns, False)

    def fetch(self, positions: Array) -> Array:
        """The rows at `positions` on the host, as float64 and with all their columns."""
        if not len(positions):
            return np.empty((0, self.width))
        device = self.device
        # `take` would copy all of an array that is not contiguous, in some libraries.
        at, columns = device.put(positions[:, None], np.int64), np.arange(self.width)
        return device.get(device.cast(self.X[at, device.put(columns, np.int64)]))

    def _spans(self, row_bytes: int) -> list[slice]:
        size = self.device.block_rows(max(row_bytes, 8 * self.width))
        return [slice(start, min(start + size, self.n)) for start in range(0, self.n, size)]

    def map(self, task: Callable[[Part], T]) -> Iterator[T]:
        for span in self._spans(0):
            rows: Any = _Span(self, span)
            weights = None if self.weights is None else self.weights[span]
            yield task(DevicePart(rows, weights, span.start, self.columns))

    def sum(self, task: Callable[[Block], Sums], sizes: BlockSizes, keep: bool = False) -> Sums:
        refuse("a model that has only NumPy kernels")

    @cached_property
    def _stand_in(self) -> DeviceArray | None:
        """A row (1, d) to take the place of those of weight 0, which may hold anything."""
        if self.weights is None or self.weights.all():
            return None
        counted = int(self.weights.argmax())
        return self.device.cast(self.X[counted : counted + 1, :])

    def blocks(self, row_bytes: int) -> Iterator[DeviceBlock]:
        """All rows, for a task whose largest array has `row_bytes` for each. It never waits."""
        device, xp = self.device, self.device.xp
        columns = None if self.columns is None else device.put(self.columns, np.int64)
        for span in self._spans(row_bytes):
            rows = device.cast(self.X[span, :])
            weights = None if self._weights is None else self._weights[span]
            if weights is not None and self._stand_in is not None:
                rows = xp.where(weights[:, None] > 0, rows, self._stand_in)
            if columns is not None:
                rows = xp.take(rows, columns, axis=1)
            yield DeviceBlock(rows, weights, span)
