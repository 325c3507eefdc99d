"""One look at all rows before a fit: their range, their weight, and a bounded sample."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data import table
from riemgmm.mixture._data.blocks import Part
from riemgmm.mixture._data.notes import Notes
from riemgmm.mixture._data.rows import Rows

GOLDEN_FRACTION = (5**0.5 - 1) / 2
# A sample is not worth drawing unless there are this many times more rows.
WHOLE_SHARE = 1.5
# A sample holds at least this many rows of each label, if there are so many.
ROWS_PER_LABEL = 32


@dataclass(frozen=True)
class Survey:
    """Facts about the rows that have a weight and a value. None depends on chunking or on an `rng`.

    The sample holds each column's extreme rows and each label's first ones at their own weight, so
    that the starts see them, and its weights estimate the weight that each of its rows stands for.
    `given_weights` are the caller's own for those rows. `n_effective` is Kish's count of all rows.
    `part_weights` has the weight of each part, by its first row. The labels speak of `n_labels`
    components.
    """

    n_rows: int
    n_effective: float
    total_weight: float
    has_missing: bool
    lowest: Array
    highest: Array
    sample: Array
    sample_weights: Array
    given_weights: Array
    sample_notes: Notes
    part_weights: dict[int, float]
    extreme_positions: Array
    n_labels: int

    @property
    def sample_is_whole(self) -> bool:
        """Whether the sample is all the rows."""
        return len(self.sample) == self.n_rows


class _Summary(NamedTuple):
    start: int
    n_rows: int
    weight: float
    weight_norm: float
    has_missing: bool
    has_empty: bool
    extremes: Array  # (2, d): the least value, and minus the greatest
    extreme_positions: Array


def _summarize(part: Part) -> _Summary:
    n_rows, weight, positions = len(part.rows), float(len(part.rows)), None
    norm = math.sqrt(n_rows)
    if part.weights is not None:
        table.check_weights(part.weights)
    if (weights := part.counted_weights()) is not None:
        positions = np.flatnonzero(weights)
        n_rows, weight, norm = len(positions), float(weights.sum()), table.weight_norm(weights)
    weighed = len(part.rows) if part.weights is None else int(np.count_nonzero(part.weights))
    has_empty = n_rows < weighed
    if not n_rows:
        nothing = np.full((2, part.rows.shape[1]), np.inf)
        return _Summary(
            part.start, 0, 0.0, 0.0, False, has_empty, nothing, np.zeros(nothing.shape, int)
        )
    extremes, where, has_missing = part.extremes(positions)
    where = where if positions is None else positions[where]
    return _Summary(
        part.start, n_rows, weight, norm, has_missing, has_empty, extremes, part.start + where
    )


def _read_notes(part: Part) -> tuple[int, dict[int, Array]]:
    """Check the notes. Returns `n_labels`, and the positions of each label's first rows."""
    counted = np.flatnonzero(part.row_weights())
    notes = part.notes.take(counted)
    notes.check(part.rows[counted])
    if notes.labels is None:
        return 0, {}
    known = np.flatnonzero(~notes.is_unlabelled)
    labels = notes.labels[known] if notes.labels.ndim == 1 else notes.labels[known].argmax(1)
    order = labels.argsort(kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    groups = np.split(part.start + counted[known[order]], starts)[1:]
    firsts = [group[:ROWS_PER_LABEL] for group in groups]
    return notes.n_labels, dict(zip(distinct.tolist(), firsts, strict=True))


def _survey_notes(rows: Rows) -> tuple[int, Array]:
    """`_read_notes` of all the rows, with the positions in one array."""
    parts = list(rows.map(_read_notes)) if rows.notes.given else []
    firsts: dict[int, Array] = {}
    for _, found in parts:
        for label, positions in found.items():
            firsts[label] = np.r_[firsts.get(label, positions[:0]), positions][:ROWS_PER_LABEL]
    count = max((count for count, _ in parts), default=0)
    return count, np.concatenate([np.empty(0, int), *firsts.values()])


def _pick(
    marks: dict[int, Array] | None, extreme: Array, mark_weight: float, part: Part
) -> tuple[Array, Array, Array, Notes]:
    """The rows whose share of the cumulative weight holds a mark, and the extreme rows.

    With them come the weights that they stand for, their own, and their notes.
    """
    n, counted = len(part.rows), part.counted_weights()
    weights = given = np.ones(n) if counted is None else counted
    if marks is not None:
        own = extreme[(extreme >= part.start) & (extreme < part.start + n)] - part.start
        hits = marks[part.start]
        if counted is not None:
            cumulative = weights.cumsum()
            last = np.searchsorted(cumulative, cumulative[-1])
            hits = np.minimum(np.searchsorted(cumulative, hits, side="right"), last)
        weights = mark_weight * np.bincount(hits.astype(int), minlength=n)
        weights[own] = given[own]
    chosen = np.flatnonzero(weights)
    rows = part.rows[chosen].astype(float, copy=False)
    return rows, weights[chosen], given[chosen], part.notes.take(chosen)


def draw(
    rows: Rows, size: int | None, part_weights: dict[int, float], extreme: Array
) -> tuple[Array, Array, Array, Notes]:
    """About `size` rows by weight, or all, and the `extreme` ones; with weights as in `Survey`."""
    edges, marks = np.cumsum([0.0, *part_weights.values()]), None
    if size is not None:
        # Multiples of the golden ratio cover sorted data evenly and match no period in it.
        spread = np.sort((0.5 + GOLDEN_FRACTION * np.arange(size)) % 1) * edges[-1]
        cuts = np.searchsorted(spread, edges)
        marks = {at: spread[cuts[i] : cuts[i + 1]] - edges[i] for i, at in enumerate(part_weights)}
    picked = rows.map(partial(_pick, marks, extreme, float(edges[-1]) / (size or 1)))
    *arrays, notes = zip(*picked, strict=True)
    sample, weights, given = map(np.concatenate, arrays)
    return sample, weights, given, Notes.join(list(notes))


def survey(rows: Rows, sample_size: int, names: table.Names) -> Survey:
    """Survey `rows`, refusing data that cannot be fitted."""
    parts = list(rows.map(_summarize))
    n_rows = sum(part.n_rows for part in parts)
    if n_rows or not any(part.has_empty for part in parts):
        table.check_total_weight(sum(part.weight for part in parts))
    extremes = np.array([part.extremes for part in parts])
    lowest, highest = extremes.min(0) * [[1], [-1]]
    if len(empty := np.flatnonzero(lowest > highest)):
        raise ValueError(
            f"X has no value at all in {table.describe_columns(empty, names)}. Drop what is empty."
        )
    table.refuse_huge_values(np.array([lowest, highest]), names)
    part_weights, size = {part.start: part.weight for part in parts}, None
    total, positions = sum(part_weights.values()), np.empty(0, int)
    n_labels, labelled = _survey_notes(rows)
    if n_rows > WHOLE_SHARE * sample_size:
        all_positions, size = np.array([part.extreme_positions for part in parts]), sample_size
        positions = np.take_along_axis(all_positions, extremes.argmin(0)[None], 0)
        positions = np.union1d(positions, labelled)
    sample = draw(rows, size, part_weights, positions)
    has_missing = any(part.has_missing or part.has_empty for part in parts)
    effective = table.effective_count(total, math.hypot(*(part.weight_norm for part in parts)))
    return Survey(
        n_rows,
        effective,
        total,
        has_missing,
        lowest,
        highest,
        *sample,
        part_weights,
        positions,
        n_labels,
    )
