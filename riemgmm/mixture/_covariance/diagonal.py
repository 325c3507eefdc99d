"""Independent columns within each component."""

from riemgmm._arrays import Array, diagonals, identity
from riemgmm.mixture._covariance.structure import CovarianceType


class Diagonal(CovarianceType):
    """d blocks of size 1."""

    name = "diag"

    def block_shape(self, d: int) -> tuple[int, int]:
        return d, 1

    def blocks(self, covariances: Array) -> Array:
        return diagonals(covariances)[..., None, None]

    def matrices(self, blocks: Array) -> Array:
        matrices: Array = blocks[..., 0] * identity(blocks.shape[1])
        return matrices

    def block_index(self, columns: Array) -> tuple[slice | Array, ...]:
        return slice(None), columns

    def compact_shape(self, k: int, d: int) -> tuple[int, ...]:
        return k, d

    def n_parameters(self, k: int, d: int) -> int:
        return k * d
