"""Rows in a Dask collection. Tasks travel to the chunks, and only their results come back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.utils import key_split

from riemgmm._arrays import Array
from riemgmm.mixture._data import frames, table
from riemgmm.mixture._data.blocks import Block, BlockSizes, Part
from riemgmm.mixture._data.rows import LocalRows, Rows, Sums, add_up
from riemgmm.mixture._data.threads import Workers, workers

T = TypeVar("T")

FAN_IN = 16


def as_row_chunks(X: Any, labels: list[Any] | None = None) -> Any:
    """A Dask array, or a frame's columns `labels`, as a lazy (n, d) array of whole rows."""
    if frames.is_dask_frame(X):
        X = X[labels] if labels else X
        for label, dtype in X.dtypes.items() if X.ndim == 2 else ():
            if dtype.kind not in table.NUMERIC_KINDS:
                raise ValueError(f"Column {label!r} holds {dtype}. Drop it, or make it numeric.")
        X = X.astype(float).to_dask_array()
    elif isinstance(X, Delayed):
        raise ValueError("X is a Delayed. Compute it, or wrap it with dask.array.from_delayed.")
    X = da.asarray(X)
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


def _with_known_sizes(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape[0]) else array


def _unordered_shuffles(collection: Any) -> set[Any]:
    """The barriers in a graph. The shuffles that have one deliver rows in order of arrival."""
    keys = collection.__dask_graph__() if frames.is_dask(collection) else ()
    return {key for key in keys if key_split(key).endswith("barrier")}


def _check_alignment(X: Any, values: Any) -> None:
    """Raise where the position of a value does not tell its row."""
    if frames.is_dask_frame(X) and frames.is_dask_frame(values):
        return
    if _unordered_shuffles(X) != _unordered_shuffles(values):
        raise ValueError(
            "X or sample_weight comes from a Dask shuffle of its own, whose order can change, so "
            "their rows would not match. Pass both as columns of one Dask frame, or call persist() "
            "on that frame before you make arrays of it."
        )
    index, ordered = frames.row_index(values), frames.is_dask_frame(X) and X.known_divisions
    if ordered and index is not None and not index.is_monotonic_increasing:
        raise ValueError(
            "Dask has sorted X by its index, and sample_weight is in another order. Pass it as a "
            "column of the same Dask frame, or match by position with sample_weight.to_numpy()."
        )


def _persist_together(X: Any, weights: Any) -> tuple[Any, Any]:
    """X and its weights, computed in one graph, as a shuffle may give a new order each time.

    This must come before a frame becomes an array, which would give it a graph of its own.
    """
    if weights is not None:
        _check_alignment(X, weights)
    X, weights = dask.persist(X, weights, traverse=False)
    return X, weights


def computed_together(X: Any, weights: Any) -> tuple[Any, Any]:
    """X and its weights, in memory and still aligned."""
    X, weights = _persist_together(X, weights)
    return X.compute(), weights.compute() if frames.is_dask(weights) else weights


def _in_chunks_of(X: Any, weights: Any) -> Any:
    if frames.is_dask_frame(weights):
        weights = weights.astype(float).to_dask_array()
    if not frames.is_dask(weights):
        weights = table.as_numbers(weights, "sample_weight")
    weights = _with_known_sizes(da.asarray(weights))
    table.check_weight_shape(weights.shape, len(X))
    return weights.rechunk(X.chunks[:1]).persist()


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

    def __init__(self, X: Any, weights: Any, workers: Workers) -> None:
        self.workers = workers
        X, weights = _persist_together(X, weights)
        self._X = X = _with_known_sizes(as_row_chunks(X).persist())
        self.n, self.width = X.shape
        self._weights = None if weights is None else _in_chunks_of(X, weights)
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
