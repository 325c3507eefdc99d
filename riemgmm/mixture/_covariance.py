"""The covariance types.

Every type is block diagonal, with g blocks of size e: one block of size d, or d blocks of size 1.
A component is then g independent Gaussians, means are (..., k, g, e) and covariances are
(..., k, g, e, e). Tied and spherical types repeat their blocks along one axis. So one set of
formulas serves all four, and this table is the only place that tells them apart.
"""

from dataclasses import dataclass

import numpy as np

from riemgmm._arrays import Array, diagonals, identity

COMPONENT_AXIS, BLOCK_AXIS = -4, -3


@dataclass(frozen=True)
class CovarianceType:
    """Whether the blocks are scalars, and the axis along which they are equal, if any."""

    name: str
    diagonal: bool
    shared_axis: int | None = None

    @property
    def tied(self) -> bool:
        """Whether all components have one covariance."""
        return self.shared_axis == COMPONENT_AXIS

    def block_shape(self, d: int) -> tuple[int, int]:
        """(g, e)."""
        return (d, 1) if self.diagonal else (1, d)

    def share(self, blocks: Array) -> Array:
        """Average (..., k, g, e, e) along the shared axis, which keeps length 1."""
        if self.shared_axis is None:
            return blocks
        total: Array = blocks.sum(self.shared_axis, keepdims=True)
        total /= blocks.shape[self.shared_axis]
        return total

    def blocks(self, covariances: Array) -> Array:
        """The diagonal blocks (k, g, e, e) of full matrices (k, d, d)."""
        return diagonals(covariances)[..., None, None] if self.diagonal else covariances[:, None]

    def matrices(self, blocks: Array) -> Array:
        """Full matrices (k, d, d) from their diagonal blocks."""
        return blocks[..., 0] * identity(blocks.shape[1]) if self.diagonal else blocks[:, 0]

    def compact_shape(self, k: int, d: int) -> tuple[int, ...]:
        """The shape of the distinct entries: (k, d, d), (d, d), (k, d) or (k,)."""
        axes = {COMPONENT_AXIS: (k,), BLOCK_AXIS: (d,) if self.diagonal else ()}
        kept = [size for axis, sizes in axes.items() if axis != self.shared_axis for size in sizes]
        return (*kept, *(() if self.diagonal else (d, d)))

    def compact(self, blocks: Array) -> Array:
        """The distinct entries of (k, g, e, e), in `compact_shape`."""
        k, g, e, _ = blocks.shape
        distinct = blocks if self.shared_axis is None else blocks.take(0, self.shared_axis)
        return np.array(distinct).reshape(self.compact_shape(k, g * e))

    def expand(self, compact: Array, k: int, d: int) -> Array:
        """The inverse of `compact`."""
        g, e = self.block_shape(d)
        shape = [k, g, e, e]
        if self.shared_axis is not None:
            shape[self.shared_axis] = 1
        return np.broadcast_to(compact.reshape(shape), (k, g, e, e))

    def n_parameters(self, k: int, d: int) -> int:
        """Free entries in the covariances of k components."""
        entries = int(np.prod(self.compact_shape(k, d))) if k else 0
        return entries if self.diagonal else entries // d * (d + 1) // 2


COVARIANCE_TYPES = {
    kind.name: kind
    for kind in (
        CovarianceType("full", diagonal=False),
        CovarianceType("tied", diagonal=False, shared_axis=COMPONENT_AXIS),
        CovarianceType("diag", diagonal=True),
        CovarianceType("spherical", diagonal=True, shared_axis=BLOCK_AXIS),
    )
}
