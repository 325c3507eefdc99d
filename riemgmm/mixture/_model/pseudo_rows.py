"""Rows that a small component borrows from the pooled variances."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array, diagonals
from riemgmm.mixture._model.model import Model

# A covariance can be singular on e complete rows, whatever others it has. So a component has no
# more rows than its complete and its incomplete ones are worth at these rates.
WORTH = np.array([1.25, 0.04])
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
    """

    n: float
    pooled: Callable[[], Array]

    def at(
        self, model: Model, whiteners: Array, counts: Array, incomplete: Array | None
    ) -> Borrowed | None:
        """The penalty for L⁻¹ (..., k, g, e, e) and the shares N (..., k); None if it is zero."""
        enough, sharers = 2 * whiteners.shape[-1] + 1, model.kind.sharers(model.k)
        if incomplete is None and self.n * counts.min() >= enough:
            return None
        shares = _pooled_shares(model, counts)
        worth = np.ones((2,) + (1,) * counts.ndim)
        if incomplete is not None:
            gappy = _pooled_shares(model, incomplete)
            most = WORTH[0] * (shares - gappy) + WORTH[1] * gappy
            worth = np.where(most < shares, WORTH.reshape(worth.shape), 1)
            shares = np.minimum(shares, most)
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


def _pooled_shares(model: Model, shares: Array) -> Array:
    return model.kind.share(shares[..., None, None, None])[..., 0, 0, 0]
