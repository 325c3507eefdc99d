"""How finely each column is measured, and how many rows the weights stand for."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array

SMALLEST_GAP = 1e-100
# Continuous data may repeat a row by accident, but a value that occurs this often was rounded.
TIES = 3


class Resolution(NamedTuple):
    """Each column's `scale`, and the `step` to which it is rounded, or 0. Both are (d,)."""

    scale: Array
    step: Array


def measure(rows: Array, counts: Array) -> Resolution:
    """The resolution of `rows` (m, d), which occur `counts` (m,) times."""
    order = rows.T.argsort()
    columns = zip(np.take_along_axis(rows.T, order, 1), counts[order], strict=True)
    return Resolution(*np.array([_measure_column(*column) for column in columns]).T)


def _measure_column(ordered: Array, counts: Array) -> tuple[float, float]:
    seen = ordered.searchsorted(np.inf)  # NaN sorts last.
    ordered, counts = ordered[:seen], counts[:seen]
    # Values a few roundings apart, such as 0.1 + 0.2 and 0.3, are the same value.
    rises = ordered[1:] - ordered[:-1] > 2 * np.spacing(abs(ordered[1:]))
    firsts = np.flatnonzero(np.concatenate([[True], rises]))
    if len(firsts) == 1:
        return float(ordered[-1] - ordered[0]) or 1.0, 0.0
    values = ordered[firsts]
    return _scale(values), _step(values, np.add.reduceat(counts, firsts))


def _scale(values: Array) -> float:
    """The lower quartile of the gaps between 64 quantiles of the distinct values.

    Unlike a variance, it is not inflated by distant clusters or stray values.
    """
    ranks = np.arange(64) * ((len(values) - 1) / 63)
    quantiles = np.interp(ranks, np.arange(len(values)), values - values[len(values) // 2])
    return max(float(np.sort(quantiles[1:] - quantiles[:-1])[15]), SMALLEST_GAP)


def _step(values: Array, counts: Array) -> float:
    """A low quantile of the gaps between neighbouring values, if any value is tied.

    A gap weighs as much as the rarer of its ends, so a few values off the grid do not refine it.
    The quantile falls with the number of values, so that a small tight cluster is not blurred.
    """
    if counts.max() < TIES - 1e-6:
        return 0.0
    gaps = values[1:] - values[:-1]
    order = gaps.argsort()
    masses = np.minimum(counts[1:], counts[:-1])[order].cumsum()
    level = masses[-1] / max(10.0, len(gaps) ** 0.5)
    return float(gaps[order[masses.searchsorted(level * (1 - 1e-9))]])


def rows_behind(weights: Array, total: float, effective_rows: float) -> float:
    """The number of rows, repeats included, whatever the scale of the weights.

    `weights` are some of those that sum to `total`. They are frequencies if they are whole
    multiples of one unit; otherwise the answer is Kish's `effective_rows`.
    """
    ratios, least = np.unique(weights) / weights.min(), 1
    # Any few numbers are multiples of something small, so a finer unit needs more of them.
    finest = 12 ** min(len(ratios) - 1, 6)
    while ratios[-1] * least < 1e12:
        multiples = least * ratios
        if not len(odd := multiples[abs(multiples - np.rint(multiples)) > 1e-4]):
            return float(total / weights.min() * least)
        if (factor := Fraction(odd[0]).limit_denominator(finest // least).denominator) == 1:
            break
        least *= factor
    return effective_rows
