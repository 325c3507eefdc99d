"""How finely each column is measured, and how many rows the weights stand for."""

import numpy as np

from riemgmm._arrays import Array

SMALLEST_GAP = 1e-100
# Continuous data may repeat a row by accident, but a value that occurs this often was rounded.
TIES = 3
# A multiplicity that more rows than this reach is duplication, and not a few point masses.
POINT_MASSES = 20


class Resolution:
    """Facts about each column of `rows` (m, d), which have these `shares` (m,) of the weight.

    `scale` is a spread, `mode` the share of the commonest value, and `collisions` the chance that
    two rows have the same one, all (d,). `quantiles` (3, d) has the unweighted 1%, 50% and 99%
    points. `rows_differ` if some column alone tells all rows apart.
    """

    def __init__(self, rows: Array, shares: Array) -> None:
        self._rows, self._shares, (m, d) = rows, shares, rows.shape
        self._gap = np.full(d, np.nan)
        self.mode, self.collisions = np.full(d, shares.max()), np.full(d, shares @ shares)
        ordered = rows.T.copy()
        ordered.sort()
        rounding = 2 * np.spacing(abs(ordered[:, [0, -1]]).max(1))
        untied = (np.diff(ordered).min(1, initial=np.inf) > rounding) & (m > 1)
        self.scale, self.rows_differ = _scale(ordered), bool(untied.any())
        self._measure(~untied)
        seen = np.full(d, m)
        gappy = np.isnan(ordered[:, -1])  # NaN sorts last.
        seen[gappy] -= np.isnan(ordered[gappy]).sum(1)
        ranks = np.rint(np.multiply.outer([0.01, 0.5, 0.99], seen - 1)).astype(int)
        self.quantiles = ordered[np.arange(d), ranks]

    def _measure(self, columns: Array) -> None:
        for j in np.flatnonzero(columns):
            order = (column := self._rows[:, j].copy()).argsort()
            found = _measure_column(column[order], self._shares[order])
            self.scale[j], self._gap[j], self.mode[j], self.collisions[j] = found

    def steps(self, n: float) -> Array:
        """The step to which each column is rounded, or 0, if it comes from n rows.

        That is the least usual distance between its values.
        """
        rounded = n * self.mode > TIES - 1e-6
        self._measure(rounded & np.isnan(self._gap))
        return np.where(rounded, self._gap, 0)


def _measure_column(ordered: Array, shares: Array) -> tuple[float, float, float, float]:
    seen = ordered.searchsorted(np.inf)  # NaN sorts last.
    ordered, shares = ordered[:seen], shares[:seen]
    # Values a few roundings apart, such as 0.1 + 0.2 and 0.3, are the same value.
    rises = ordered[1:] - ordered[:-1] > 2 * np.spacing(abs(ordered[1:]))
    firsts = np.flatnonzero(np.concatenate([[True], rises]))
    if len(firsts) == 1:
        return float(ordered[-1] - ordered[0]) or 1.0, 0.0, 1.0, 1.0
    values, shares = ordered[firsts], np.add.reduceat(shares, firsts)
    observed = shares / shares.sum()
    return float(_scale(values)), _gap(values, shares), shares.max(), observed @ observed


def _scale(values: Array) -> Array:
    """The lower quartile of the gaps between 64 quantiles of distinct, sorted values (..., m).

    Unlike a variance, it is not inflated by distant clusters or stray values.
    """
    count = values.shape[-1]
    ranks = np.arange(64) * ((count - 1) / 63)
    below, middle = ranks.astype(int), values[..., count // 2, None]
    low, high = values[..., below] - middle, values[..., np.minimum(below + 1, count - 1)] - middle
    quantiles = low + (ranks - below) * (high - low)
    scale: Array = np.maximum(np.sort(np.diff(quantiles))[..., 15], SMALLEST_GAP)
    return scale


def _gap(values: Array, counts: Array) -> float:
    """A low quantile of the gaps between neighbouring values.

    A gap weighs as much as the rarer of its ends, so a few values off the grid do not refine it.
    The quantile falls with the number of values, so that a small tight cluster is not blurred.
    """
    gaps = values[1:] - values[:-1]
    order = gaps.argsort()
    masses = np.minimum(counts[1:], counts[:-1])[order].cumsum()
    level = masses[-1] / max(10.0, len(gaps) ** 0.5)
    return float(gaps[order[masses.searchsorted(level * (1 - 1e-9))]])


def count_rows(weights: Array, collisions: Array) -> float:
    """How many rows there are, with repeats, if the distinct ones have these total `weights`.

    Where the columns allow few different rows, repeats arise by chance, and all of them count.
    Elsewhere a multiplicity that many rows share comes from resampling, or from the weights' unit.
    It adds nothing to a covariance's rank, so it counts as one row.
    """
    total = float(weights.sum())
    if np.prod(collisions) * 10 * len(weights) >= 1:
        return max(total, total / float(weights.min()))
    return total / float(np.sort(weights)[-1 - min(len(weights) // 10, POINT_MASSES)])
