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
from riemgmm.mixture._data.notes import NO_NOTES, Notes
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


def with_notes(X: Any, labels: list[Any] | None, notes: Notes) -> tuple[Any, Notes]:
    """`as_row_chunks`, and the notes in the same chunks. If there are any, both are persisted."""
    if not notes.given:
        return as_row_chunks(X, labels), notes
    X, _, notes = _persist_together(X, None, notes)
    X = _with_known_sizes(as_row_chunks(X, labels))
    return X, _notes_in_chunks_of(X, notes)


def map_rows(task: Callable[..., Array], X: Any, notes: Notes, example: Array) -> Any:
    """A lazy array of task(chunk, *notes), from `with_notes`, for a result like `example`."""
    arguments = [X, "ia"]
    for values, axes in zip(notes, ("ib", "icd"), strict=True):
        arguments += [values, None if values is None else axes[: values.ndim]]
    widths = dict(zip("j", example.shape[1:], strict=False))
    options = {"concatenate": True, "align_arrays": False, "meta": example[:0]}
    return da.blockwise(task, "ij"[: example.ndim], *arguments, new_axes=widths, **options)


def _with_known_sizes(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape[0]) else array


def _unordered_shuffles(collection: Any) -> set[Any]:
    """The barriers in a graph. The shuffles that have one deliver rows in order of arrival."""
    keys = collection.__dask_graph__() if frames.is_dask(collection) else ()
    return {key for key in keys if key_split(key).endswith("barrier")}


def _check_alignment(X: Any, values: Any, what: str) -> None:
    """Raise where the position of a value does not tell its row."""
    if frames.is_dask_frame(X) and frames.is_dask_frame(values):
        return
    if _unordered_shuffles(X) != _unordered_shuffles(values):
        raise ValueError(
            f"X or {what} comes from a Dask shuffle of its own, whose order can change, so "
            "their rows would not match. Pass both as columns of one Dask frame, or call persist() "
            "on that frame before you make arrays of it."
        )
    index, ordered = frames.row_index(values), frames.is_dask_frame(X) and X.known_divisions
    if ordered and index is not None and not index.is_monotonic_increasing:
        raise ValueError(
            f"Dask has sorted X by its index, and {what} is in another order. Pass it as a "
            f"column of the same Dask frame, or match by position with {what}.to_numpy()."
        )


def _persist_together(X: Any, weights: Any, notes: Notes = NO_NOTES) -> tuple[Any, Any, Notes]:
    """X, weights and notes, computed in one graph, as a shuffle may give a new order each time.

    This must come before a frame becomes an array, which would give it a graph of its own.
    """
    for what, values in {"sample_weight": weights, **notes._asdict()}.items():
        if values is not None:
            _check_alignment(X, values, what)
    X, weights, *persisted = dask.persist(X, weights, *notes, traverse=False)
    return X, weights, Notes(*persisted)


def computed_together(X: Any, weights: Any) -> tuple[Any, Any]:
    """X and its weights, in memory and still aligned."""
    X, weights, _ = _persist_together(X, weights)
    return X.compute(), weights.compute() if frames.is_dask(weights) else weights


def _as_array(values: Any) -> Any:
    values = values.astype(float).to_dask_array() if frames.is_dask_frame(values) else values
    return _with_known_sizes(da.asarray(values))


def _in_chunks_of(X: Any, values: Any) -> Any:
    return values.rechunk((X.chunks[0], *values.shape[1:])).persist()


def _weights_in_chunks_of(X: Any, weights: Any) -> Any:
    if not frames.is_dask(weights):
        weights = table.as_numbers(weights, "sample_weight")
    table.check_weight_shape((weights := _as_array(weights)).shape, len(X))
    return _in_chunks_of(X, weights)


def _notes_in_chunks_of(X: Any, notes: Notes) -> Notes:
    return notes.map(_as_array).shaped(*X.shape).map(partial(_in_chunks_of, X))


@dataclass(frozen=True)
class _Job:
    """What each chunk does, as rows of its own on one thread."""

    action: Callable[[LocalRows], Any]
    columns: Array | None
    maybe_missing: bool

    def run(self, chunk: Array, weights: Array | None, labels: Any, errors: Any, start: int) -> Any:
        with workers(1) as team:
            notes = Notes(labels, errors)
            rows = LocalRows(table.as_numbers(chunk, "X"), weights, team, start, notes=notes)
            return self.action(rows.restricted(self.columns, self.maybe_missing))


def _map_parts(task: Callable[[Part], T], rows: LocalRows) -> list[T]:
    return list(rows.map(task))


class DaskRows(Rows):
    """A Dask array or frame, persisted on the current client or the local scheduler."""

    def __init__(self, X: Any, weights: Any, workers: Workers, notes: Notes = NO_NOTES) -> None:
        self.workers = workers
        X, weights, notes = _persist_together(X, weights, notes)
        self._X = X = _with_known_sizes(as_row_chunks(X).persist())
        self.n, self.width = X.shape
        self._weights = None if weights is None else _weights_in_chunks_of(X, weights)
        self.notes = _notes_in_chunks_of(X, notes)
        chunks = [
            [None] * X.numblocks[0] if values is None else values.to_delayed().ravel()
            for values in (X, self._weights, *self.notes)
        ]
        starts = np.cumsum((0, *X.chunks[0][:-1])).tolist()
        self._chunks = list(zip(*chunks, starts, strict=True))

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
