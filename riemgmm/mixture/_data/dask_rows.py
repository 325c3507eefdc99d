"""Rows in a Dask collection. Tasks travel to the chunks, and only their results come back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data import table
from riemgmm.mixture._data.blocks import Block, BlockSizes, Part
from riemgmm.mixture._data.rows import LocalRows, Rows, Sums, add_up
from riemgmm.mixture._data.threads import workers

T = TypeVar("T")

FAN_IN = 16


def as_row_chunks(X: Any) -> Any:
    """A Dask array or frame as a lazy (n, d) array whose chunks are whole rows."""
    if table.is_frame(X):
        for label, dtype in X.dtypes.items():
            if dtype.kind not in table.NUMERIC_KINDS:
                raise ValueError(f"Column {label!r} holds {dtype}. Drop it, or make it numeric.")
    if hasattr(X, "to_dask_array"):
        X = X.astype(float).to_dask_array()
    if X.dtype.kind not in table.NUMERIC_KINDS:
        raise ValueError(f"X holds {X.dtype} values. Convert them to real numbers.")
    X = table.as_two_dimensional(X)
    if np.isnan(X.shape[1]):
        X = X.copy().compute_chunk_sizes()
    return X.rechunk({1: -1}) if X.numblocks[1] > 1 else X


def map_rows(task: Callable[[Array], Array], X: Any, example: Array) -> Any:
    """A lazy array of task(chunk), for `X` from `as_row_chunks` and a result like `example`."""
    chunks = (X.chunks[0], *((width,) for width in example.shape[1:]))
    return X.map_blocks(task, chunks=chunks, drop_axis=[1] * (example.ndim == 1), meta=example[:0])


def _persisted(array: Any) -> Any:
    """`array`, computed once, with known chunk sizes."""
    array = array.persist()
    return array.compute_chunk_sizes() if np.isnan(array.shape[0]) else array


def _aligned_weights(weights: Any, X: Any) -> Any:
    if hasattr(weights, "to_dask_array"):
        weights = weights.astype(float).to_dask_array()
    weights = (
        _persisted(weights)
        if table.is_dask(weights)
        else table.as_numbers(weights, "sample_weight")
    )
    table.check_weight_shape(weights.shape, X.shape[0])
    chunks = (X.chunks[0],)
    aligned = weights.rechunk(chunks) if table.is_dask(weights) else da.from_array(weights, chunks)
    return aligned.persist()


@dataclass(frozen=True)
class _Job:
    """What each chunk does, as rows of its own on one thread."""

    action: Callable[[LocalRows], Any]
    columns: Array | None
    maybe_missing: bool

    def run(self, chunk: Array, weights: Array | None, start: int) -> Any:
        with workers(1) as team:
            rows = LocalRows(table.as_numbers(chunk, "X"), weights, team, start)
            return self.action(rows.restricted(self.columns, self.maybe_missing))


def _map_parts(task: Callable[[Part], T], rows: LocalRows) -> list[T]:
    return list(rows.map(task))


class DaskRows(Rows):
    """A Dask array or frame, persisted on the current client or the local scheduler."""

    def __init__(self, X: Any, weights: Any) -> None:
        self._X = X = _persisted(X)
        self.n, self.width = X.shape
        self._weights = None if weights is None else _aligned_weights(weights, X)
        chunks = X.to_delayed().ravel()
        chunk_weights = (
            [None] * len(chunks) if self._weights is None else self._weights.to_delayed()
        )
        starts = np.cumsum((0, *X.chunks[0][:-1])).tolist()
        self._chunks = list(zip(chunks, chunk_weights, starts, strict=True))

    def _on_chunks(self, action: Callable[[LocalRows], Any]) -> list[Any]:
        # One node holds the parameters, so they reach each worker once and not once a chunk.
        job = dask.delayed(_Job(action, self.columns, self.maybe_missing), traverse=False)
        return [dask.delayed(_Job.run, pure=False)(job, *chunk) for chunk in self._chunks]

    def map(self, task: Callable[[Part], T]) -> list[T]:
        by_chunk = dask.compute(*self._on_chunks(partial(_map_parts, task)))
        return [result for results in by_chunk for result in results]

    def sum(self, task: Callable[[Block], Sums], sizes: BlockSizes, keep: bool = False) -> Sums:
        terms = self._on_chunks(partial(LocalRows.sum, task=task, sizes=sizes))
        while len(terms) > FAN_IN:
            groups = [terms[i : i + FAN_IN] for i in range(0, len(terms), FAN_IN)]
            terms = [dask.delayed(add_up, pure=False)(group) for group in groups]
        return add_up(dask.compute(*terms))
