"""Find repeated rows."""

from functools import lru_cache

import numpy as np

from riemgmm._arrays import Array


@lru_cache(16)
def _multipliers(d: int) -> Array:
    odd: Array = 2 * np.random.default_rng(0).integers(2**63, size=d, dtype=np.uint64) + 1
    return odd


def distinct_rows(rows: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """The distinct rows of (n, d), as float64 in their first order, and each one's total weight."""
    firsts, totals = first_of_each(rows, weights)
    return np.add(rows[firsts], 0.0, dtype=float, order="C"), totals


def first_of_each(rows: Array, weights: Array | None) -> tuple[Array, Array]:
    """The position at which each distinct row of (n, d) first occurs, and its total weight.

    Sorting one hash per row is far quicker than sorting rows. Neighbours are then compared in
    full, so a collision cannot merge different rows.
    """
    values = np.add(rows, 0.0, dtype=float, order="C")  # Adding 0 turns −0 into 0.
    bits = values.view(np.uint64)
    order = ((bits ^ (bits >> np.uint64(32))) @ _multipliers(bits.shape[1])).argsort()
    ordered = bits.take(order, 0)
    differences = np.einsum("ij->i", ordered[1:] != ordered[:-1])
    starts = np.flatnonzero(np.concatenate([[True], differences]))
    totals = np.full(len(rows), -1.0)
    totals[np.minimum.reduceat(order, starts)] = (
        np.diff(starts, append=len(rows))
        if weights is None
        else np.add.reduceat(weights[order], starts, dtype=float)
    )
    firsts = np.flatnonzero(totals >= 0)
    return firsts, totals[firsts]
