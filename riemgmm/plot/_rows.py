"""The rows of the data that a figure shows."""

from typing import Any

import numpy as np

from riemgmm._arrays import Array
from riemgmm._checks import whole_number
from riemgmm.mixture import Mixture
from riemgmm.mixture._data import frames, table
from riemgmm.mixture._data.blocks import Part
from riemgmm.mixture._data.dataset import open_rows
from riemgmm.mixture._data.rows import Rows
from riemgmm.mixture._data.threads import Workers

_MOST_LEVELS = 20


def shown_rows(
    model: Mixture, X: Any, sample_weight: Any, most: int
) -> tuple[Array, Array, table.Names]:
    """At most `most` rows (m, d), their positive frequencies (m,), and the columns' names.

    X is read part by part. The seed makes a figure repeatable.
    """
    d, names = model.n_features, model.column_names
    if X is None:
        if sample_weight is not None:
            raise ValueError("sample_weight weighs the rows of X. Pass X too.")
        return np.empty((0, d)), np.empty(0), names
    table.check_same_order(X, sample_weight, "sample_weight")
    wanted, names = table.matching_labels(X, names), names or table.column_names(X)
    if wanted:
        X = X[wanted] if frames.is_dask(X) else table.as_matrix(X, wanted)
    rows, most = open_rows(X, sample_weight, Workers()), whole_number("max_rows", most, 1)
    if rows.d != d:
        raise ValueError(f"X has {rows.d} columns, but the mixture has {d}. Pass all of them.")
    if sample_weight is not None:
        return *_by_weight(rows, most), names
    positions = np.sort(np.random.default_rng(0).choice(rows.n, min(most, rows.n), replace=False))
    return np.asarray(rows.select(positions).rows(), dtype=float), np.ones(len(positions)), names


def _by_weight(rows: Rows, most: int) -> tuple[Array, Array]:
    """All rows of positive weight, or those hit by `most` draws by weight and their hits."""

    def measure(part: Part) -> tuple[int, float, int]:
        table.check_weights(weights := part.row_weights())
        return part.start, float(weights.sum()), int(np.count_nonzero(weights))

    starts, totals, counts = zip(*rows.map(measure), strict=True)
    table.check_total_weight(total := sum(totals))
    before = dict(zip(starts, np.cumsum([0, *totals[:-1]]), strict=True))
    targets = None
    if sum(counts) > most:
        # One draw in each equal slice of the total, so that no heavy row is missed.
        targets = (np.arange(most) + np.random.default_rng(0).random(most)) * (total / most)

    def pick(part: Part) -> tuple[Array, Array]:
        weights = part.row_weights()
        if targets is not None:
            edges = before[part.start] + np.r_[0, weights.cumsum()]
            weights = np.diff(targets.searchsorted(edges)).astype(float)
        return np.asarray(part.rows[weights > 0], dtype=float), weights[weights > 0]

    picked, frequencies = zip(*rows.map(pick), strict=True)
    return np.concatenate(picked), np.concatenate(frequencies)


def level_gap(values: Array) -> float:
    """The step of a column that repeats a few levels, as an ordinal item does; otherwise 0."""
    levels = np.unique(values := values[~np.isnan(values)])
    if not 2 <= len(levels) <= min(_MOST_LEVELS, len(values) / 2):
        return 0.0
    gap = float(np.diff(levels).min())
    return gap if np.ptp(levels) <= 2 * _MOST_LEVELS * gap else 0.0
