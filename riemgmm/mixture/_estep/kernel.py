"""What a kernel computes on a block, and the softmax that joins its two halves."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import TILE, Block
from riemgmm.mixture._data.notes import Notes
from riemgmm.mixture._estep.scratch import scratch

Terms = TypeVar("Terms")

# Exponents are clamped, because denormal numbers are slow.
LOWEST_EXPONENT = {4: np.float32(-55), 8: np.float64(-600)}
CLAMPED = {size: np.exp(np.full(1, lowest))[0] for size, lowest in LOWEST_EXPONENT.items()}


class Kernel(ABC, Generic[Terms]):
    """K components, evaluated on blocks. With z = L⁻¹(x − μ) and z̃ = (z, 1), it gives

    the weighted log densities, log peak − ½‖z‖², and the moments Σᵢ rᵢ z̃ᵢz̃ᵢᵀ = [[M, s], [sᵀ, N]].
    Arrays of shape (K, b) may have spare columns after the block's b rows, which count for nothing.
    """

    block_rows: int
    # Whether it works in float32, and its error in whitened units beyond float64's own rounding.
    single = False
    error = 0.0

    @abstractmethod
    def log_joint(self, block: Block) -> tuple[Array, Terms]:
        """log(w_j·p_j(xᵢ)), shape (K, b), and what the other methods need of this block."""

    def by_slot(self, terms: Terms, values: Array) -> Array:
        """A value for each component, (K,), in a shape that broadcasts to `log_joint`'s."""
        return values[:, None]

    def quadratic(self, terms: Terms, matrices: Array) -> Array:
        """½z̃ᵀWz̃ summed over the g blocks, shape (K, b), for matrices W (K, g, e+1, e+1)."""
        raise NotImplementedError

    @abstractmethod
    def accumulate(self, terms: Terms, responsibilities: Array) -> Array:
        """The block's moments, in a form that adds over blocks."""

    @abstractmethod
    def moments(self, accumulated: Array) -> Array:
        """Sums from `accumulate` as (K, g, e+1, e+1)."""

    def tails(self, accumulated: Array) -> Array | None:
        """For Student-t components, whose `moments` have U in place of N: N and ∂/∂ν, (K, 2)."""
        return None

    def rounding_bias(self, accumulated: Array) -> Array:
        """What rounding the parameters took from the log-likelihood, by component: (K,).

        It shifts every row alike, so it does not average out, but the sums can undo it.
        """
        return np.zeros(len(accumulated))


def whole_tiles(rows: float) -> int:
    """`rows` rounded down to a positive multiple of the tile."""
    return max(1, int(rows) // TILE) * TILE


def exponentiate(log_joint: Array, background: Array | None = None) -> tuple[Array, Array]:
    """Turn (..., k, b) into unnormalised responsibilities, in place.

    Returns their sums over k, and the log-sum-exp of the input as float64, both (..., b), in
    scratch memory. A `background` (..., b) is one more term, and is turned likewise.
    """
    shape, dtype = log_joint.shape[:-2] + log_joint.shape[-1:], log_joint.dtype
    top = np.maximum.reduce(log_joint, -2, out=scratch("top", shape, dtype))
    if background is not None:
        np.maximum(top, background, out=top)
    _exp_less(log_joint, top[..., None, :])
    totals = np.add.reduce(log_joint, -2, out=scratch("totals", shape, dtype))
    if background is not None:
        _exp_less(background, top)
        totals += background
    logs = np.log(totals, out=scratch("logs", shape, dtype))
    return totals, np.add(logs, top, out=scratch("log-sum-exp", shape), dtype=float)


def _exp_less(values: Array, top: Array) -> None:
    values -= top
    lowest: Any = LOWEST_EXPONENT[values.itemsize]
    values.clip(lowest, -lowest, out=values)
    np.exp(values, out=values)
    # Exactly zero, or a row that is distant enough would leak into the moments.
    values -= CLAMPED[values.itemsize]


def hold_labels(log_joint: Array, notes: Notes) -> None:
    """Make (..., k, b) −∞, in place, for the components that a row's label rules out."""
    if notes.labels is not None:
        np.copyto(log_joint, -np.inf, where=~notes.possible(log_joint.shape[-2]))


def normalize(log_joint: Array) -> Array:
    """Turn (k, b) into responsibilities, in place."""
    log_joint /= exponentiate(log_joint)[0]
    return log_joint
