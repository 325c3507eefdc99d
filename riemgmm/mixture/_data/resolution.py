"""How finely each column is measured, and how many rows the weights stand for."""

from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array

SMALLEST_GAP = 1e-100
# Continuous data may repeat a row by accident, but a value that occurs this often was rounded.
TIES = 3
# A multiplicity that more rows than this reach is duplication, and not a few point masses.
POINT_MASSES = 20


class Resolution(NamedTuple):
    """Facts about each column's values, all of shape (d,).

    `scale` is a spread, and `gap` the least usual distance between values. `mode` is the share of
    the commonest value, and `collisions` the chance that two rows have the same one.
    """

    scale: Array
    gap: Array
    mode: Array
    collisions: Array

    def steps(self, n: float) -> Array:
        """The step to which each column is rounded, or 0, if it comes from n rows."""
        return np.where(n * self.mode > TIES - 1e-6, self.gap, 0)


def measure(rows: Array, shares: Array) -> Resolution:
    """The resolution of `rows` (m, d), which have these `shares` (m,) of the weight."""
    order = rows.T.argsort()
    columns = zip(np.take_along_axis(rows.T, order, 1), shares[order], strict=True)
    return Resolution(*np.array([_measure_column(*column) for column in columns]).T)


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
    return _scale(values), _gap(values, shares), shares.max(), observed @ observed


def _scale(values: Array) -> float:
    """The lower quartile of the gaps between 64 quantiles of the distinct values.

    Unlike a variance, it is not inflated by distant clusters or stray values.
    """
    ranks = np.arange(64) * ((len(values) - 1) / 63)
    quantiles = np.interp(ranks, np.arange(len(values)), values - values[len(values) // 2])
    return max(float(np.sort(quantiles[1:] - quantiles[:-1])[15]), SMALLEST_GAP)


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
