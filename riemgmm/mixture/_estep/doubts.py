"""Find, during a pass, the rows that more than one component could own."""

from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._estep.scratch import scratch
from riemgmm.mixture._model.limits import MAX_COMPONENTS

INDEX_BITS = np.uint32(MAX_COMPONENTS - 1)
BIT_VALUES = 2 ** np.arange(8, dtype=np.uint64)


class Doubts(NamedTuple):
    """m rows in doubt. Each field has one entry for each, along its first axis.

    `lists` (m, ⌈k/8⌉) has a bit for each component. Rows with equal `keys` miss equally many
    cells, and have the same two likeliest components.
    """

    positions: Array
    weights: Array
    keys: Array
    lists: Array

    @staticmethod
    def drain(parts: list["Doubts"], last: Array) -> tuple["Doubts", Array]:
        """All the rows in order of rank and then key, and their ranks. It empties `parts`.

        A rank is twice the missing cells, plus 1 if the row lists a component of the mask `last`.
        """
        joined = Doubts(*map(np.concatenate, zip(*parts, strict=True)))
        parts.clear()
        ranks = 2 * (joined.keys // MAX_COMPONENTS**2)
        if last.any():
            ranks += list_lengths(joined.lists & np.packbits(last, bitorder="little")) > 0
        order = (ranks * MAX_COMPONENTS**2 + joined.keys).argsort(kind="stable")
        return Doubts(*(field.take(order, 0) for field in joined)), ranks[order]

    def take(self, index: slice) -> "Doubts":
        """Some of the rows."""
        return Doubts(*(field[index] for field in self))


def list_lengths(lists: Array) -> Array:
    """How many components each of `lists` has."""
    lengths: Array = np.einsum("ij->i", np.bitwise_count(lists), dtype=int)
    return lengths


def find_doubts(block: Block, log_joint: Array, weights: Array | None, cut: float) -> Doubts:
    """The rows with several components within `cut` nats of the best, by `log_joint` (k, b)."""
    k, size = log_joint.shape
    gaps = scratch("gaps", log_joint.shape, np.float32)
    np.subtract(log_joint.max(0), log_joint, out=gaps, casting="same_kind")
    # Eight rows at a time, as the bytes of one word: far quicker than `packbits` on this axis.
    listed = scratch("listed", (-(-k // 8), 8, -(-size // 8) * 8), bool)
    listed[-1], listed[..., size:] = False, False
    np.less(gaps, cut, out=listed.reshape(-1, listed.shape[2])[:k, :size])
    lists = np.einsum("atb,t->ab", listed.view(np.uint64), BIT_VALUES).view(np.uint8)[:, :size]
    at, index = np.flatnonzero(np.bitwise_count(lists).sum(0, np.int16) > 1), block.index
    return Doubts(
        index.start + at if isinstance(index, slice) else index[at],
        np.ones(len(at)) if weights is None else weights[at],
        _least_two(gaps)[at] + np.int64(block.n_missing * MAX_COMPONENTS**2),
        lists.T[at],
    )


def _least_two(gaps: Array) -> Array:
    """The places of each column's two least `gaps`, as the digits of one number. It spoils them."""
    # Positive floats sort as their bits do. With the index in the last bits, `min` finds it, and
    # several times sooner than `argmin`.
    codes = gaps.view(np.uint32)
    codes &= ~INDEX_BITS
    codes |= np.arange(len(gaps), dtype=np.uint32)[:, None]
    first = codes.min(0) & INDEX_BITS
    codes[first, np.arange(len(first))] = ~np.uint32(0)
    keys: Array = first * MAX_COMPONENTS + (codes.min(0) & INDEX_BITS)
    return keys
