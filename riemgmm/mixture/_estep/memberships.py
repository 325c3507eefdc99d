"""Responsibilities that the caller gives."""

from dataclasses import dataclass

from riemgmm._arrays import Array, identity
from riemgmm.mixture._data.blocks import Block


@dataclass(frozen=True)
class Memberships:
    """`values` are labels (n,) from 0 to k − 1, or responsibilities (n, k)."""

    values: Array
    k: int

    def __call__(self, block: Block) -> Array:
        """Those of a block, shape (k, b)."""
        own = self.values[block.index]
        shares: Array = own if own.ndim == 2 else identity(self.k)[own]
        return shares.T
