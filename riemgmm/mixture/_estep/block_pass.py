"""What a pass does with one block of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._data.rows import Sums
from riemgmm.mixture._estep.doubts import find_doubts
from riemgmm.mixture._estep.kernel import Kernel, exponentiate, hold_labels
from riemgmm.mixture._model.background import Uniform


@dataclass
class BlockPass:
    """For a `stack` of mixtures, with a kernel for `complete` rows and one for the others.

    A block gives its log-likelihood, the sums from each kernel, a list of its `Doubts`, and the
    weight of the rows that fall to the `background`.
    The other fields are as in `Likelihood.moments` and `Likelihood.rates`.
    """

    complete: Kernel[Any]
    incomplete: Kernel[Any]
    stack: int = 1
    weight_scale: float = 1.0
    given: Callable[[Block], Array] | None = None
    shifts: Array | None = None
    direction: Array | None = None
    cut: float | None = None
    background: Uniform | None = None

    # NumPy's error state is per thread, and an overflow only makes the trial point fail.
    @np.errstate(all="ignore")
    def __call__(self, block: Block) -> Sums:
        kernel = self.incomplete if block.n_missing else self.complete
        log_joint, terms = kernel.log_joint(block)
        shares = log_joint[:, : block.size].reshape(self.stack, -1, block.size)
        weights = None if block.weights is None else block.weights * self.weight_scale
        hold_labels(shares, block.notes)
        doubts = [find_doubts(block, shares[0], weights, self.cut)] if self.cut else []
        rest = self.background and self.background.log_joint(block).astype(shares.dtype)
        totals, log_densities = exponentiate(shares, rest)
        if self.given is not None:
            shares[...], totals = self.given(block), np.ones_like(totals)
        if self.shifts is not None:
            slopes = kernel.by_slot(terms, self.shifts[min(block.n_missing, 1)])
            if self.direction is not None:
                slopes = slopes + kernel.quadratic(terms, self.direction)[:, : block.size]
            mean_slopes = (shares * slopes).sum(1) / totals
            shares *= slopes - mean_slopes
            rest = None if rest is None else -rest * mean_slopes
        if weights is None:
            value = log_densities.sum(-1)
            np.reciprocal(totals, out=totals)
        else:
            value = log_densities.dot(weights)
            np.divide(weights.astype(totals.dtype, copy=False), totals, out=totals)
        shares *= totals[:, None]
        sums = kernel.accumulate(terms, log_joint)
        whole, gappy = (0.0, sums) if block.n_missing else (sums, 0.0)
        return (
            value,
            whole,
            gappy,
            doubts,
            0.0 if rest is None else np.vecdot(rest, totals).astype(float),
        )
