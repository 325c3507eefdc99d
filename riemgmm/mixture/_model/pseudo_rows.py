"""Rows that a small component borrows from the pooled variances."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array, diagonals
from riemgmm.mixture._data.dataset import Dataset
from riemgmm.mixture._model.model import Model

COMPLETE_WORTH = 1.25
# Fewer pseudo-rows than this are not worth a warning.
NOTICEABLE = 0.01


class Borrowed(NamedTuple):
    """The penalty's `cost` (...) a row, from `counts` (..., k) pseudo-rows a row.

    `whitened` (..., k, g, e, e) is their covariance L⁻¹TL⁻ᵀ. `slopes` (2, ..., k) is the cost's
    derivative by a component's share of complete rows, and of the others. `noticeable` (..., k)
    marks the components that borrow more than a sliver of a row.
    """

    cost: Array
    counts: Array
    whitened: Array
    slopes: Array
    noticeable: Array


@dataclass(frozen=True)
class PseudoRows:
    """The penalty ν·KL(N(0, T) ‖ N(0, Σ)), where ν = m·(1 − N/m)₊² and m = 2e + 1.

    A covariance that rests on N of the `n` rows gains ν rows of covariance T, so none from N = m
    on. `pooled` gives the diagonal of T, shape (g, e), and is called only if they are needed.

    A covariance can be singular on e complete rows, whatever others it has. So N is at most about
    `COMPLETE_WORTH` for each complete row, plus `incomplete_worth` for each other.
    """

    n: float
    pooled: Callable[[], Array]
    incomplete_worth: float = 0.0

    @classmethod
    def of(cls, data: Dataset, pooled: Callable[[], Array]) -> "PseudoRows":
        """For `data`. An incomplete row is worth the usual share of its cells, to the sixth."""
        shares = data.observed_shares if data.survey.has_missing else np.ones(1)
        gappy = shares[shares < 1]
        return cls(data.n_counted, pooled, float(gappy.mean()) ** 6 if len(gappy) else 1.0)

    def at(
        self, model: Model, whiteners: Array, counts: Array, incomplete: Array | None
    ) -> Borrowed | None:
        """The penalty for L⁻¹ (..., k, g, e, e) and the shares N (..., k); None if it is zero."""
        enough, sharers = model.kind.rows_needed(model.k, model.d), model.kind.sharers(model.k)
        if incomplete is None and self.n * counts.min() >= enough:
            return None
        shares = model.kind.share_counts(counts)
        worth = np.ones((2,) + (1,) * counts.ndim)
        if incomplete is not None:
            rates = np.array([COMPLETE_WORTH, self.incomplete_worth]).reshape(worth.shape)
            gappy = model.kind.share_counts(incomplete) / np.maximum(shares, 1e-300)
            ratio = rates[0] + (rates[1] - rates[0]) * gappy
            # min(ratio, 1), with its corner rounded so that a solver cannot stall on it.
            slope = np.clip(10 * (1 - ratio), 0, 1)
            counted = 1 - slope * (1 - ratio) + slope**2 / 20
            shares, worth = shares * counted, counted + (rates - ratio) * slope
        # Each further mean that shares a covariance uses up one row.
        rows = np.maximum(self.n * sharers * shares - sharers + 1, 0)
        if not rows.min() < enough * (1 - 1e-6):
            return None
        lack = np.maximum(1 - rows / enough, 0) * model.free_covariances
        root = whiteners * np.sqrt(self.pooled()[:, None])
        squares = np.einsum("...gab,...gab->...", root, root)
        divergences = 0.5 * (squares - model.d) - np.log(diagonals(root)).sum((-2, -1))
        count = enough * lack**2 / (self.n * sharers)
        slopes = -2 * worth * lack * divergences
        cost, noticeable = np.vecdot(count, divergences), enough * lack**2 > NOTICEABLE
        return Borrowed(cost, count, root @ root.mT.copy(), slopes, noticeable)
