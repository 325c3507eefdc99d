"""Any covariance for each component."""

from riemgmm._arrays import Array
from riemgmm.mixture._covariance.structure import CovarianceType


class Full(CovarianceType):
    """One block of size d."""

    name = "full"

    def block_shape(self, d: int) -> tuple[int, int]:
        return 1, d

    def blocks(self, covariances: Array) -> Array:
        return covariances[:, None]

    def matrices(self, blocks: Array) -> Array:
        return blocks[:, 0]

    def block_index(self, columns: Array) -> tuple[slice | Array, ...]:
        return slice(None), slice(None), columns[:, None], columns

    def compact_shape(self, k: int, d: int) -> tuple[int, ...]:
        return k, d, d

    def n_parameters(self, k: int, d: int) -> int:
        return k * d * (d + 1) // 2
