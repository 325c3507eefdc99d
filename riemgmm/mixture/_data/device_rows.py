"""Rows in an array on a device. Only those that are asked for by position come to the host."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import numpy as np

from riemgmm._arrays import Array
from riemgmm._caching import cached_property
from riemgmm.mixture._data import table
from riemgmm.mixture._data.blocks import Block, BlockSizes, Extremes, Part
from riemgmm.mixture._data.device import Device, DeviceArray, detached, has_float64, refuse
from riemgmm.mixture._data.rows import LocalRows, Rows, Sums
from riemgmm.mixture._data.threads import Workers

T = TypeVar("T")

MISSING_CELLS = "missing cells (NaN)"


def as_matrix(X: DeviceArray) -> tuple[DeviceArray, Device]:
    """X as (n, d), not copied and with no gradient, and its device."""
    device = Device(X)
    if not has_float64(device.xp, device.place):
        refuse(f"the device {device.place}, which has no float64 for the exact passes")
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
        positions = np.arange(len(self))[chosen]
        if not len(positions):
            return np.empty((0, self.source.width))
        return self.source.device.get(self.on_device(positions))

    def on_device(self, positions: Array | None) -> DeviceArray:
        """All of them or some, as float64. CUDA cannot index every type, so that comes first."""
        device = self.source.device
        rows = device.cast(self.source.X[self.index, :])
        if positions is None:
            return rows
        return device.xp.take(rows, device.put(positions, np.int64), axis=0)

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        refuse("a method that reads all of them on the host")


class DevicePart(Part):
    """A part whose `rows` stay on the device. None of them is empty."""

    rows: Any

    def counted_weights(self) -> Array | None:
        return None if self.weights is None else self.weights.astype(float, copy=False)

    def extremes(self, counted: Array | None) -> Extremes:
        device, rows = self.rows.source.device, self.rows.on_device(counted)
        xp = device.xp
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
        """The rows of `sample`, on this device."""
        rows = DeviceRows(self.device.put(sample.X), self.device, sample.weights, self.workers)
        return rows.restricted(sample.columns, False)

    def _spans(self, row_bytes: int) -> list[slice]:
        return self.device.spans(self.n, max(row_bytes, 8 * self.width))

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
        """All rows, for a task whose largest array has `row_bytes` for each."""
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
